"""Numbers for models that are not public yet: held results, and self-run ones."""
