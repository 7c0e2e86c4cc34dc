"""One module for each group of pages. Each view declares its address: see `routing`."""
