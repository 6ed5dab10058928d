"""The best models found so far, and the loss that a model of each size must beat to join them."""

from typing import NamedTuple

import numpy as np

from stepsel.arrays import Floats, Ints, Mask

BEST, STOP, NODES = range(3)  # places in `Board.signals`


class Goal(NamedTuple):
    """Keep `per_size` models of each size, but only those whose score is near the best.

    Models rank as the score `slopes[size] * loss + offsets[size]` does, and being near the best means a score of at
    most `best * stretch + margin`.
    """

    per_size: int
    slopes: Floats
    offsets: Floats
    stretch: float
    margin: float


class Board(NamedTuple):
    """What the threads of a search share."""

    goal: Goal
    limits: Floats
    signals: Floats
    claimed: Mask


class Shelf(NamedTuple):
    """One thread's results by size, and lower bounds on whatever it left unsearched."""

    losses: Floats
    members: Mask
    bounds: Floats


class Shortlist:
    def __init__(self, goal: Goal, largest: int) -> None:
        sizes = len(goal.slopes)
        self.goal = goal
        self.largest = largest
        self.limits = np.where(np.arange(sizes) <= largest, np.inf, -np.inf)
        self.bounds = np.full(sizes, np.inf)
        self.signals = np.array([np.inf, 0, 0])
        self.models: list[dict[tuple[int, ...], float]] = [{} for _ in range(sizes)]

    def add(self, size: int, loss: float, model: tuple[int, ...]) -> None:
        if not (loss <= self.limits[size] and loss < np.inf):
            return
        goal = self.goal
        shelved = self.models[size]
        shelved[model] = loss
        if len(shelved) > goal.per_size:
            del shelved[max(shelved, key=lambda other: (shelved[other], other))]
        if len(shelved) == goal.per_size:
            self.limits[size] = min(self.limits[size], max(shelved.values()))
        score = goal.slopes[size] * loss + goal.offsets[size]
        if score < self.signals[BEST]:
            self.signals[BEST] = score
            near = (score * goal.stretch + goal.margin - goal.offsets) / goal.slopes
            np.minimum(self.limits, near, out=self.limits)

    def could_improve(self, bound: float, smallest: int, largest: int) -> bool:
        return bool(bound < self.limits[smallest : largest + 1].max(initial=-np.inf))

    def leave_open(self, bound: float, smallest: int, largest: int) -> None:
        sizes = slice(smallest, largest + 1)
        self.bounds[sizes] = np.minimum(self.bounds[sizes], bound)

    def board(self, terms: int) -> Board:
        return Board(self.goal, self.limits, self.signals, np.zeros((terms, terms), bool))

    def shelf(self, terms: int) -> Shelf:
        shape = (self.largest + 1, self.goal.per_size)
        return Shelf(np.full(shape, np.inf), np.empty((*shape, terms), bool), np.full(len(self.limits), np.inf))

    def collect(self, shelf: Shelf, terms: Ints, fixed: list[int]) -> None:
        """Take in a thread's results, whose members are among `terms`."""
        np.minimum(self.bounds, shelf.bounds, out=self.bounds)
        sizes, places = np.nonzero(shelf.losses <= np.minimum(self.limits[: len(shelf.losses), None], 1e308))
        for size, place in zip(sizes.tolist(), places.tolist()):
            model = sorted([*fixed, *terms[shelf.members[size, place]].tolist()])
            self.add(size, float(shelf.losses[size, place]), tuple(model))
