"""What a stepwise search is asked to do, and what it did."""

from dataclasses import dataclass
from enum import IntEnum
from functools import cached_property
from typing import NamedTuple

from stepsel.arrays import Floats, Ints, Mask
from stepsel.fitting.fit import Fit
from stepsel.formula.scope import Scope
from stepsel.formula.terms import Formula
from stepsel.scoring.criteria import Criterion
from stepsel.scoring.rule import Rule
from stepsel.scoring.scorer import Fits


class Stop(IntEnum):
    RUNNING = 0
    NO_IMPROVEMENT = 1
    NO_CANDIDATES = 2
    STEPS = 3
    MAX_SIZE = 4
    NO_RESIDUAL_DF = 5
    PERFECT_FIT = 6
    REVISITED = 7
    WORSENED = 8


@dataclass(frozen=True, eq=False, repr=False)
class Plan:
    """A stepwise search, apart from its data."""

    scope: Scope
    rule: Rule
    forward: bool = True
    backward: bool = True
    steps: int = 1000
    max_size: int | None = None
    choose: Criterion | None = None
    refits: bool = False

    def moves(self, included: Mask) -> Mask:
        """Mark the terms that may move; `included` has one model in each row."""
        moves = self.scope.movable(included)
        if not (self.forward and self.backward):
            moves &= included if self.backward else ~included & self.forward
        return moves


class Round(NamedTuple):
    """One visited model, with a row for each lane. Columns are as in `Fits`; `move` is the last column for none."""

    fits: Fits
    values: Floats
    tried: Mask
    offered: Mask
    move: Ints
    is_forced: Mask  # a term worth no degrees of freedom leaves without a table

    def lane(self, lane: int) -> "Round":
        return Round(self.fits.pick(lane), *[part[lane] for part in self[1:]])


class Visit(NamedTuple):
    """What a trace shows of one model: the move that led to it, and its table of moves, which may be empty."""

    move: str
    score: float
    formula: Formula
    labels: list[str]
    columns: dict[str, Floats]


@dataclass(frozen=True, eq=False, repr=False)
class Path:
    """One finished search. If it stopped because a move made things worse, the last round is not on the path."""

    plan: Plan
    all_rounds: list[Round]
    moves: list[int]
    stop: Stop
    guess: Fit | None = None  # the selected model's coefficients, if the scorer had them
    choose_values: Floats | None = None
    chosen: int = -1

    @cached_property
    def rounds(self) -> list[Round]:
        return [one.lane(0) for one in self.all_rounds]

    @cached_property
    def models(self) -> list[list[int]]:
        """The terms of each model visited."""
        models = [self.plan.scope.start]
        for move in self.moves:
            models.append(self.plan.scope.after(models[-1], move))
        return models

    @property
    def length(self) -> int:
        """How many models are on the path."""
        return len(self.moves) + (self.stop != Stop.WORSENED)

    @property
    def end(self) -> int:
        """The position of the selected model."""
        return self.chosen % self.length

    @property
    def selected(self) -> list[int]:
        return self.models[self.end]
