"""The held-out error of each size of model, and the size that it chooses."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple, cast

import numpy as np

from stepsel.arguments import fixed_seed, one_of, whole_number
from stepsel.arrays import Floats, Ints, Mask
from stepsel.errors import FitError, FitWarning, StepselError, warn
from stepsel.fitting.held_out_rows import STRAY, WHY_STRAY, HeldOutRows
from stepsel.fitting.space import Space
from stepsel.fitting.specification import Specification
from stepsel.formula.scope import Scope
from stepsel.inference.repeating import repeat
from stepsel.public.models import model_of, selection_note
from stepsel.public.procedure import Procedure
from stepsel.public.results import Selected, StepResult
from stepsel.public.subset_results import ExactSearch
from stepsel.report.plots.validation_plots import plot_error_by_size
from stepsel.report.table import Table
from stepsel.scoring.choice import lowest
from stepsel.scoring.rule import Rule
from stepsel.search.exact.driver import ExactPlan, search_exactly
from stepsel.search.records import Plan
from stepsel.search.selector import Selection, Selector
from stepsel.search.stepwise import search
from stepsel.sources.folds import TRAINING_ONLY, Folds
from stepsel.sources.in_memory import row_source


class _Curve(NamedTuple):
    """For each size that the data give a model of: that model, and the held-out error of finding one."""

    sizes: Ints
    models: list[list[int]]
    errors: Floats
    standard_errors: Floats
    has_stray_rows: bool

    def place(self, rule: str) -> int:
        best = int(self.errors.argmin())
        return best if rule == "min" else int(np.argmax(self.errors <= self.errors[best] + self.standard_errors[best]))


@dataclass(frozen=True, eq=False, repr=False)
class _BySize(Selector):
    """`plan` finds a model of each size, up to `largest` columns."""

    plan: Plan | ExactPlan
    largest: int
    folds: Folds
    rule: str

    def select(self, space: Space) -> Selection:
        curve = self.curve(space, n_jobs=1, progress=False)
        return Selection.of(space, curve.models[curve.place(self.rule)])

    def curve(self, space: Space, *, n_jobs: int, progress: bool) -> _Curve:
        numbers = space.folds_for_choosing(self.folds)
        held_out = np.unique(numbers[numbers != TRAINING_ONLY])
        sizes, models = self._models(space)
        weights = np.array([space.source.rows().prior_weights[numbers == fold].sum() for fold in held_out])
        work = partial(self._held_out, space, numbers, held_out, sizes)
        folds = repeat(work, len(weights), title="Cross-validating", unit="folds", n_jobs=n_jobs, progress=progress)
        deviances, has_strays = zip(*folds)
        means = np.array(deviances) / weights[:, None]
        shares = weights / weights.sum()
        errors = np.nan_to_num(shares @ means, nan=np.inf, posinf=np.inf)
        if np.isinf(errors).all():
            raise FitError(
                "At every size, some fold's model gives a held-out row an impossible mean. Try the log link."
            )
        with np.errstate(invalid="ignore"):
            spreads = np.hypot.reduce(np.sqrt(shares)[:, None] * (means - errors)) / np.sqrt(max(len(weights) - 1, 1))
        return _Curve(sizes, models, errors, spreads, any(has_strays))

    def _models(self, space: Space) -> tuple[Ints, list[list[int]]]:
        """The sizes that have a model, rising, and those models."""
        plan = self.plan
        if isinstance(plan, Plan):
            path = search(plan, space)
            models = path.models[: path.length]
            ranks = np.array([one.fits.rank[-1] for one in path.rounds[: path.length]])
        else:
            found = search_exactly(plan, space)
            models = [list(model) for model in found.models]
            ranks = found.fits.rank
        sizes, places = np.unique(
            (ranks - space.rank_of(0)) // space.family.predictors(space.source), return_index=True
        )
        count = max(int(np.sum(sizes <= self.largest)), 1)
        return sizes[:count], [models[place] for place in places[:count]]

    def _held_out(self, space: Space, numbers: Ints, folds: Ints, sizes: Ints, place: int) -> tuple[Floats, bool]:
        """Also says if a row strayed. Where factors make a fold skip a size, the next smaller model stands in."""
        space = space.quiet()
        sample = space.source.rows()
        is_held_out = numbers == folds[place]
        training = space.on_rows(sample.take(~is_held_out))
        own_sizes, models = self._models(training)
        standing_in = np.maximum(np.searchsorted(own_sizes, sizes, side="right") - 1, 0)
        places, by_size = np.unique(standing_in, return_inverse=True)
        fits = (Selection.of(training, models[place]) for place in places)
        held_out = HeldOutRows(space, is_held_out)
        deviances = [held_out.deviance(one.blocks, one.fit) for one in fits]
        return np.array(deviances)[by_size], STRAY in space.notes


class _Unstopped:
    """A rule that makes its best move in one direction even when it would rather stay."""

    def __init__(self, rule: Rule) -> None:
        self._rule = rule

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        return getattr(self._rule, name)

    def choose(self, values: Floats, offered: Mask, included: Mask, places: Ints) -> Ints:
        moves = offered.copy()
        moves[:, -1] = False
        if not moves.any():
            return np.full(len(values), values.shape[1] - 1)
        if (moves & included).any():
            return self._rule.choose(values, moves, included, places)
        return lowest(values, moves, places, 0.0)

    def has_worsened(self, before: Floats, after: Floats) -> bool:
        return False

    def check_end(self, values: Floats) -> None:
        """The last model need not have a score."""


class ChosenSize(Selected):
    """The outcome of `choose_size`. It answers everything that its `model` does.

    Attributes
    ----------
    table : DataFrame
        By size, the held-out `error`, its standard error `se`, and the `terms` of that size on all the rows.
    size_min, size_1se : int
        The size with the least error, and the smallest whose error is within one standard error of that.
    size : int
        The one that `rule` chose.
    model : Model
        The model of that size on all the rows.
    seed : int
        The seed that repeats random folds.
    """

    def __init__(self, procedure: Procedure, curve: _Curve, place: int, seed: int) -> None:
        scope = procedure.space.scope
        self.procedure = procedure
        self.seed = seed
        self.size = int(curve.sizes[place])
        self.size_min = int(curve.sizes[curve.place("min")])
        self.size_1se = int(curve.sizes[curve.place("1se")])
        terms = [scope.formula_of(model).labels for model in curve.models]
        columns = {"error": curve.errors, "se": curve.standard_errors, "terms": terms}
        self.table = Table.build(columns, curve.sizes, layout="plain")
        spec = procedure.start.with_formula(scope.formula_of(procedure.selected))
        self.model = model_of(spec, selection_note(spec), procedure=procedure)

    def plot(self, ax: Any = None) -> Any:
        """Draw the held-out error against size, with its standard errors and the two choices.

        Parameters
        ----------
        ax : Axes, optional
            By default a new figure.
        """
        name = f"Held-out mean {self.procedure.space.family.wording.error}"
        return plot_error_by_size(self.table, self.size_min, self.size_1se, name, ax)

    def _parts(self) -> Iterator[str | Table]:
        yield "Held-out error by size, with the search repeated in each fold\n"
        yield Table.build({name: self.table[name] for name in ("error", "se")}, self.table.index, layout="plain")
        yield f"\nThe error is least at size {self.size_min}, and within one standard error of that at {self.size_1se}."
        yield f"Chosen: {self.model.formula}"


def choose_size(
    result: Any,
    *,
    folds: Any = 10,
    rule: str = "1se",
    max_size: int | None = None,
    seed: int | None = None,
    n_jobs: int = 1,
    progress: bool = True,
) -> ChosenSize:
    """Choose a model's size by cross-validation, with the search repeated in each fold.

    Best subsets give the best model of each size. A stepwise search gives its path, followed past the point where its
    rule would stop: backward or forward, as it went. One that went both ways goes backward if it started from the
    upper model, and otherwise forward from the lower one. A size counts columns, the intercept not among them.

    Parameters
    ----------
    result : StepResult, BestSubsets or the model from `best_model`
        The search to repeat.
    folds : int, array, Series or str
        A count, or one label for each row (or a column of them, by name). If the model has `cluster=`, a fold has
        whole clusters.
    rule : {"1se", "min"}
        Take the smallest size whose error is within one standard error of the least, or the size with the least.
    max_size : int, optional
        The largest size to try. By default it is the search's own limit, and at most half of what the rows allow.
    seed : int, optional
        The same seed gives the same answer. Without one, one is drawn and kept as the outcome's `seed`.
    n_jobs : int
        The number of processes, or -1 for one on each core. It does not change the answer.
    progress : bool
        Whether a long run shows a progress bar.

    Returns
    -------
    ChosenSize
        It has the `table` by size, its `plot`, and the chosen `model`. Resampling it repeats the choice of size too.

    Examples
    --------
    >>> from stepsel import best_subsets, datasets, lm
    >>> subsets = best_subsets(lm("rate ~ len + slim + acpt + sigs + lwid + shld", datasets.load_highway()))
    >>> chosen = choose_size(subsets, seed=0)
    >>> chosen.size_min, chosen.size_1se, chosen.terms
    (3, 1, ['acpt'])
    """
    one_of("rule", rule, ("1se", "min"))
    start, space, plan = _search_of(result)
    source = row_source(space.source, "choose_size")
    seed = fixed_seed(seed)
    width = space.family.predictors(source)
    if max_size is None:
        limit = min(plan.max_size or np.inf, (space.rank_of(0) + space.family.largest_rank(source)) // 2)
        largest = int(limit - space.rank_of(0)) // width
    else:
        largest = whole_number("max_size", max_size)
    bound = source.expect(Folds.checked(folds, seed, is_split=False))
    selector = _BySize(_through_all_sizes(plan, space.rank_of(largest)), largest, bound, rule)
    space = space.quiet()
    curve = selector.curve(space, n_jobs=n_jobs, progress=progress)
    if curve.has_stray_rows:
        warn(WHY_STRAY, FitWarning)
    place = curve.place(rule)
    chosen = ChosenSize(Procedure(start, space, selector, curve.models[place]), curve, place, seed)
    chosen.model.checked()
    return chosen


def _search_of(result: Any) -> tuple[Specification, Space, Plan | ExactPlan]:
    if isinstance(result, StepResult):
        return result.procedure.start, result.space, result.path.plan
    if isinstance(exact := getattr(result, "search", None), ExactSearch):
        return exact.start, exact.space, exact.plan
    raise StepselError(
        f"choose_size needs the result of step, best_subsets or best_model; got {type(result).__name__}."
    )


def _through_all_sizes(plan: Plan | ExactPlan, rank: int) -> Plan | ExactPlan:
    """`rank` is the largest that is needed."""
    if isinstance(plan, ExactPlan):
        return replace(plan, nbest=1, margin=None, max_size=rank, time_limit=None, n_jobs=1, progress=False, known=())
    scope = plan.scope
    goes_back = not plan.forward or (plan.backward and len(scope.start) == len(scope.terms))
    if plan.backward and not goes_back:
        lower = scope.formula_of(np.flatnonzero(scope.required()))
        scope = Scope(lower, scope.terms, lower.terms)
    rule = cast(Rule, _Unstopped(plan.rule))
    return Plan(scope, rule, not goes_back, goes_back, len(scope.terms), None if goes_back else rank, None, plan.refits)
