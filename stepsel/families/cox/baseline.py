"""What predictions need beside the coefficients: the reference row and the baseline hazard, as plain arrays."""

from dataclasses import dataclass

import numpy as np

from stepsel.arrays import Floats, Ints
from stepsel.design.sample import Sample
from stepsel.errors import SavedModelError
from stepsel.families.cox.partial_likelihood import PartialLikelihood
from stepsel.families.cox.strata import strata_of
from stepsel.families.cox.times import time_noise
from stepsel.fitting.fit import Fit
from stepsel.linalg.design_matrix import DenseMatrix


@dataclass(frozen=True, eq=False, repr=False)
class Baseline:
    """`reference` has the columns against which risks are relative, and `levels` names the strata.

    The other arrays have an entry for each time at which a stratum has events, by stratum and then by time.
    `log_hazards` are cumulative, for a row at the fit's centre, and `variances` are theirs at fixed coefficients.
    `means` is minus their gradient in the coefficients that are not aliased, with a row for each.
    """

    reference: Floats
    levels: tuple[str, ...]
    strata: Ints
    times: Floats
    log_hazards: Floats
    variances: Floats | None
    means: Floats | None

    @classmethod
    def estimate(cls, likelihood: PartialLikelihood, sample: Sample, columns: Floats, fit: Fit) -> "Baseline":
        from stepsel.families.cox.passes import accumulate, accumulate_logs

        is_indicator = np.array([((column == 0) | (np.abs(column) == 1)).all() for column in columns], bool)
        predictors = sample.with_offset(fit.predictors(columns))
        logs, variances, means = likelihood.hazards(
            DenseMatrix((columns - fit.centre[:, None])[fit.is_kept]), predictors
        )
        sets = likelihood.sets
        is_first = np.diff(sets.strata, prepend=-1) > 0
        cumulative = logs.copy()
        accumulate_logs(cumulative, is_first)
        new = np.exp(logs - cumulative)
        old = ~is_first * np.exp(np.minimum(np.roll(cumulative, 1) - cumulative, 0))
        means *= new
        variances *= new**2
        accumulate(means, old)
        accumulate(variances[None], old**2)
        # R's means are weighted, except for start-stop rows.
        reference = np.where(is_indicator, 0, columns.mean(axis=1) if sample.y.shape[1] == 3 else fit.centre)
        return cls(reference, strata_of(sample).levels, sets.strata, sets.times, cumulative, variances, means)

    def places(self, strata: Ints, times: Floats) -> Ints:
        """For each row's stratum and each time, the last entry up to then; -1 if there is none."""
        known, ranks = np.unique(self.times, return_inverse=True)
        passed = np.searchsorted(known, times + time_noise(times, known), side="right")
        places = np.searchsorted(self.strata * len(known) + ranks, strata[:, None] * len(known) + passed) - 1
        return np.where(self.strata[places] == strata[:, None], places, -1)

    def log_hazard(self, places: Ints) -> Floats:
        return np.append(self.log_hazards, -np.inf)[places]

    def log_hazard_errors(self, places: Ints, centred: Floats, root: Floats) -> Floats:
        """The standard errors of rows' log cumulative hazards. `root` times its transpose is the covariance."""
        if self.means is None or self.variances is None:
            raise SavedModelError("A survival curve's intervals need a file from save(path, survival_intervals=True).")
        own = root.T @ centred
        means = root.T @ self.means
        errors = np.empty(places.shape)
        for column, at in enumerate(places.T):
            errors[:, column] = np.sqrt(self.variances[at] + np.sum((own - means[:, at]) ** 2, axis=0))
        return errors
