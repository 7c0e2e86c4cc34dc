"""Many texts in one row of tokens, in which a beginning that texts share stands only once.

Outside attention a transformer treats each token by itself, so the order of a row does not matter.
Attention alone has to know which tokens belong together, and for that it regroups the row into
blocks: one block for each group of texts, in which a token sees only those that precede it in its
own text.

    texts   A B C x      row     A B C x y z D      blocks   A B C x y z
            A B C y z                                        A D
            A D
"""

from collections.abc import Sequence
from functools import cached_property

import numpy as np
import torch
from torch import Tensor

from workers.protocol.encoding import Tokens


class Row:
    """`paths[i]` gives the places in the row of the i-th text's tokens.

    Texts under dropout must each have their own noise, so for training nothing is shared.
    """

    def __init__(self, groups: Sequence[Sequence[Tokens]], *, share: bool) -> None:
        self.tokens: Tokens = []
        self.positions: list[int] = []
        self.paths: list[list[int]] = []
        self._blocks: list[list[list[int]]] = []
        places: dict[tuple[int, int], int] = {}
        for group in groups:
            for text in group:
                if not share:
                    places.clear()
                path, place = [], -1
                for position, token in enumerate(text):
                    place = places.setdefault((place, token), len(self.tokens))
                    if place == len(self.tokens):
                        self.tokens.append(token)
                        self.positions.append(position)
                    path.append(place)
                self.paths.append(path)
            self._blocks.append(self.paths[-len(group) :])
        # True where the row is simply one text after another, each a block of its own.
        self.consecutive = not share and len(self.paths) == len(groups)

    @cached_property
    def blocks(self) -> tuple[Tensor, Tensor, Tensor]:
        """Each block's places in the row, what each may see, and each place's seat in a block."""
        members = [np.unique(np.concatenate(paths)) for paths in self._blocks]
        width = max(map(len, members))
        places = np.zeros((len(members), width), dtype=np.int64)
        # A seat that is only padding sees itself, which keeps its softmax defined.
        visible = np.tile(np.eye(width, dtype=bool), (len(members), 1, 1))
        seats = np.zeros(len(self.tokens), dtype=np.int64)
        for block, (own, paths) in enumerate(zip(members, self._blocks, strict=True)):
            places[block, : len(own)] = own
            seats[own] = block * width + np.arange(len(own))
            for path in paths:
                on_path = np.zeros(width, dtype=bool)
                on_path[np.searchsorted(own, path)] = True
                visible[block, on_path] |= on_path
        visible &= np.tri(width, dtype=bool)
        return torch.from_numpy(places), torch.from_numpy(visible), torch.from_numpy(seats)
