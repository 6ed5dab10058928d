"""Rows in, a model out. A plain fit and every search are each one, so resampling takes them all."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from stepsel.fitting.fit import Fit
from stepsel.fitting.space import Space
from stepsel.formula.coding import Block
from stepsel.search.records import Plan
from stepsel.search.stepwise import search


class Selection(NamedTuple):
    """The chosen terms, and the fit that predicts, with its blocks. It need not be their maximum likelihood fit."""

    model: list[int]
    blocks: Sequence[Block]
    fit: Fit

    @classmethod
    def of(cls, space: Space, model: Sequence[int], guess: Fit | None = None) -> "Selection":
        """The ordinary fit of these terms."""
        blocks = space.blocks_of(model)
        fit = space.fit_blocks(blocks, guess)
        if fit.state.value not in space.notes:
            space.note_state(fit.state, "the selected model")
        return cls(list(model), blocks, fit)


class Selector(ABC):
    # Completes "Bootstrap of ...".
    described_as = "the whole search"

    @abstractmethod
    def select(self, space: Space) -> Selection:
        """Choose among the space's models, using only its rows. It may raise a `FitError`."""

    def limited(self, count: int) -> "Selector | None":
        """An ability: the selector that takes the first `count` terms that enter, whatever they are worth."""
        return None

    @property
    def stepwise_plan(self) -> Plan | None:
        """An ability: the plan of a stepwise search, which can advance on many samples side by side."""
        return None


class Plain(Selector):
    """Keeps the starting model."""

    described_as = "the fit"

    def select(self, space: Space) -> Selection:
        return Selection.of(space, space.scope.start)


@dataclass(frozen=True, eq=False, repr=False)
class Stepwise(Selector):
    plan: Plan

    def select(self, space: Space) -> Selection:
        path = search(self.plan, space)
        return Selection.of(space, path.selected, path.guess)

    @property
    def stepwise_plan(self) -> Plan:
        return self.plan
