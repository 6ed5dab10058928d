"""Selection by each term's test."""

import copy
import math
from collections.abc import Sequence
from typing import Any, Self

import numpy as np

from stepsel.arguments import number, one_of
from stepsel.arrays import Floats, Ints, Mask
from stepsel.errors import StepselError
from stepsel.fitting.family import Context, Family
from stepsel.fitting.fit import Fit
from stepsel.fitting.space import Space
from stepsel.scoring.choice import in_order, lowest
from stepsel.scoring.engines import Engine
from stepsel.scoring.many_level_moves import ManyLevelScorer
from stepsel.scoring.rule import Rule
from stepsel.scoring.scorer import Fits, Lanes, Scorer
from stepsel.scoring.significance import TESTS, Moves, checked_test, tests_of
from stepsel.scoring.updating import UpdatingScorer
from stepsel.scoring.wald_moves import WaldScorer


class PartialF(Rule):
    """Select by each term's test, as SPSS and SAS do.

    Each step removes the weakest term if it fails the limit, and otherwise enters the strongest that passes.

    Parameters
    ----------
    p_enter, p_remove : float, optional
        Limits on p; by default 0.05 and 0.10.
    f_enter, f_remove : float, optional
        Limits on F in their place, or on a chi-squared statistic over its df; by default 3.84 and 2.71.
    test : {None, "F", "Chisq", "LRT", "Rao", "Wald"}
        By default F for linear and quasi models, and the likelihood ratio for the others. `"Wald"` is the rule of
        Stata's `stepwise` and of SAS's removals. With a robust covariance every test is a Wald test on it, and with
        `Imputations` it is the D1 test.
    order : {"remove_first", "add_first"}
        `"add_first"` tries to enter a term before it tries to remove one, as MATLAB does.
    tolerance : float
        A candidate of which the model leaves less than this share unexplained cannot enter.

    Examples
    --------
    >>> from stepsel import datasets, step
    >>> rule = PartialF(p_enter=0.01, p_remove=0.02)
    >>> step("rate ~ slim + acpt + lwid", criterion=rule, data=datasets.load_highway(), trace=False).terms
    ['acpt']
    """

    name = "Partial F"

    def __init__(
        self,
        p_enter: float | None = None,
        p_remove: float | None = None,
        *,
        f_enter: float | None = None,
        f_remove: float | None = None,
        test: str | None = None,
        order: str = "remove_first",
        tolerance: float = 0.0001,
    ) -> None:
        one_of("order", order, ("remove_first", "add_first"))
        one_of("test", test, (None, *TESTS))
        self.order = order
        self.test = test
        self.tolerance = number("tolerance", tolerance, most=1)
        self.by_f = f_enter is not None or f_remove is not None
        if self.by_f and (p_enter is not None or p_remove is not None):
            raise StepselError("Give limits on p (p_enter, p_remove) or on F (f_enter, f_remove), not both.")
        self.enter, self.remove = _f_limits(f_enter, f_remove) if self.by_f else _p_limits(p_enter, p_remove)

    def for_family(self, family: Family) -> Self:
        rule = copy.copy(self)
        rule.test = checked_test(self.test or family.tests[0], family)
        return rule

    def scorer(self, space: Space, start: Sequence[int], engine: Engine) -> Scorer:
        if self.test == "Wald" or space.is_robust:
            inner: Scorer = WaldScorer(space, start, engine)
        else:  # a bound on a deviance says nothing of a test that is not made from deviances
            inner = engine._replace(may_bound=engine.may_bound and self.test != "Rao").deviances(space, start)
        return _Tester(self, space, start, inner)

    def can_stack(self, space: Space) -> bool:
        return self.test in ("F", "Chisq", "LRT") and not space.is_robust

    def stacked(self, space: Space, lanes: Lanes) -> Lanes:
        return _LaneTester(self, space, lanes)

    def _weakness(self, moves: Moves) -> Floats:
        """For each move, the log of its p, or minus its F."""
        tests = tests_of(moves, str(self.test))
        return -tests.per_df if self.by_f else tests.log_p

    def values(self, fits: Fits, context: Context) -> Floats:
        assert fits.loss is not None
        return fits.loss

    def choose(self, values: Floats, offered: Mask, included: Mask, places: Ints) -> Ints:
        # A model that is too large has no option to stay, and loses its weakest term whatever the limit.
        failing = offered & included & ((values > self._limit(self.remove)) | ~offered[:, -1:])
        passing = offered & ~included & (values <= self._limit(self.enter))
        options = [(failing, -values), (passing, values)]
        move = np.full(len(values), values.shape[1] - 1)
        for among, ranking in options if self.order == "add_first" else reversed(options):
            if np.count_nonzero(among):
                move = np.where(among.any(axis=1), lowest(ranking, among, places, 0.0), move)
        return move

    def wanted(self, values: Floats) -> Mask:
        return ~(values[:-1] > self._limit(self.enter))

    def bars(self, fits: Fits) -> Mask | None:
        return None if fits.tolerance is None else fits.tolerance < self.tolerance

    def score_name(self, family: Family) -> str:
        """Tests give a model no score, so its deviance stands in."""
        return family.wording.deviance or "Deviance"

    def score(self, fits: Fits, context: Context) -> float:
        return float(fits.deviance[-1])

    def columns(self, fits: Fits, context: Context) -> dict[str, Floats]:
        return {}

    def table_rows(self, drops: list[int], adds: list[int], values: Floats) -> list[int]:
        """The weakest term in the model stands first, and the strongest outside it just below `<none>`."""
        return [*in_order(drops, -values, 0), -1, *in_order(adds, values, 0)]

    @property
    def stop_sentence(self) -> str:
        return f"No term meets the limits of {self!r}."

    def _limit(self, given: float) -> float:
        """A limit on the scale of `values`."""
        return -given if self.by_f else math.log(given) if given else -math.inf

    def __repr__(self) -> str:
        kind = "f" if self.by_f else "p"
        return f"PartialF({kind}_enter={self.enter:g}, {kind}_remove={self.remove:g})"


# A default gives way to the limit that was given, so that one limit alone never makes a search cycle.


def _f_limits(f_enter: float | None, f_remove: float | None) -> tuple[float, float]:
    enter = max(3.84, number("f_remove", f_remove)) if f_enter is None else number("f_enter", f_enter)
    remove = min(2.71, enter) if f_remove is None else number("f_remove", f_remove)
    if enter < remove:
        raise StepselError(f"f_enter ({f_enter}) is below f_remove ({f_remove}), so a term could cycle in and out.")
    return enter, remove


def _p_limits(p_enter: float | None, p_remove: float | None) -> tuple[float, float]:
    given = None if p_remove is None else number("p_remove", p_remove, most=1)
    enter = min(0.05, given or 1) if p_enter is None else number("p_enter", p_enter, most=1)
    remove = max(0.10, enter) if given is None else given
    if enter > remove:
        raise StepselError(f"p_enter ({p_enter}) is above p_remove ({p_remove}), so a term could cycle in and out.")
    return enter, remove


class _Tester(Scorer):
    """Adds each move's weakness as its loss, and SPSS's tolerance, which is a property of the columns alone."""

    def __init__(self, rule: PartialF, space: Space, start: Sequence[int], inner: Scorer) -> None:
        self._rule = rule
        self._space = space
        self._inner = inner
        self._columns: UpdatingScorer | ManyLevelScorer
        if space.many_level_terms:
            self._columns = ManyLevelScorer(space, start, UpdatingScorer.of)
        else:
            self._columns = inner if isinstance(inner, UpdatingScorer) else UpdatingScorer.of(space, start)

    def try_moves(self, moves: Mask) -> Fits:
        self._moves = moves
        self._tolerances = self._columns.tolerances(moves)
        return self._tested(self._inner.try_moves(moves))

    def refine(self, move: int) -> Fits:
        return self._tested(self._inner.refine(move))

    def apply(self, move: int) -> None:
        self._inner.apply(move)
        if self._columns is not self._inner:
            self._columns.apply(move)

    def guess(self) -> Fit | None:
        return self._inner.guess()

    def _tested(self, fits: Fits) -> Fits:
        moves = Moves(self._space, self._columns.model, self._moves, fits)
        return fits._replace(loss=self._rule._weakness(moves), tolerance=self._tolerances)


class _LaneTester:
    """Adds each move's weakness in every lane, by a test that reads only the fits."""

    def __init__(self, rule: PartialF, space: Space, inner: Any) -> None:
        self._rule = rule
        self._space = space
        self._inner = inner

    def try_moves(self, moves: Mask) -> Fits:
        self._moves = moves
        return self._tested(self._inner.try_moves(moves))

    def refine(self, moves: Ints) -> Fits:
        return self._tested(self._inner.refine(moves))

    def apply(self, moves: Ints) -> None:
        self._inner.apply(moves)

    def _tested(self, fits: Fits) -> Fits:
        return fits._replace(loss=self._rule._weakness(Moves(self._space, (), self._moves, fits)))
