"""Where release 0.1 kept these."""

from consortium.spec.terminal import print_columns
from consortium.stats.table_options import add_table_options, fraction, names, print_notes

__all__ = ["add_table_options", "fraction", "names", "print_columns", "print_notes"]
