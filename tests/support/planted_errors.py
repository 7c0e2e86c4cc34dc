"""Small mistakes in the packed path, of the kinds that its proof is there to catch."""

from contextlib import contextmanager
from dataclasses import replace
from unittest.mock import patch

import torch

from workers.protocol.fast.packed.attention import RowAttention
from workers.protocol.fast.packed.rows import Row

PLANTED = ("mask", "window", "position")


@contextmanager
def planted(error, window):
    """A choice sees its rivals; a window is applied that the model lacks; a branch starts late."""
    blocks, attend, lay_out = Row.blocks.func, RowAttention.in_blocks, Row.__init__

    def open_blocks(row):
        places, visible, seats = blocks(row)
        return places, torch.ones_like(visible).tril(), seats

    def narrow(self, query, key, value, layer):
        return attend(self, query, key, value, replace(layer, window=window))

    def shifted(row, groups, *, share):
        lay_out(row, groups, share=share)
        for place in set(row.paths[1 % len(row.paths)]) - set(row.paths[0]):
            row.positions[place] += 1

    with patch.object(
        *{
            "mask": (Row, "blocks", property(open_blocks)),
            "window": (RowAttention, "in_blocks", narrow),
            "position": (Row, "__init__", shifted),
        }[error]
    ):
        yield
