"""The rows of a file, in each format that people save."""
