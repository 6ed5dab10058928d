"""Which columns belong to each term."""

from collections.abc import Sequence

import numpy as np

from stepsel.arrays import Ints


class Layout:
    """`groups` has the terms of each width, and their columns, so that one array operation can score a group."""

    def __init__(self, widths: Sequence[int] | Ints) -> None:
        self.widths = np.asarray(widths, int)
        self.starts = np.cumsum(self.widths) - self.widths
        self.owners = np.repeat(np.arange(len(self.widths)), self.widths)
        self.groups = []
        for width in sorted(set(self.widths.tolist()) - {0}):
            (terms,) = (self.widths == width).nonzero()
            self.groups.append((terms, self.starts[terms, None] + np.arange(width)))

    def of(self, term: int) -> Ints:
        return np.arange(self.starts[term], self.starts[term] + self.widths[term])

    def columns(self, model: Sequence[int]) -> Ints:
        terms = np.asarray(model, int)
        widths = self.widths[terms]
        return np.repeat(self.starts[terms] - (widths.cumsum() - widths), widths) + np.arange(widths.sum())
