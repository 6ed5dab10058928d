"""The two tables that SPSS users report from a stepwise regression."""

import numpy as np

from stepsel.distributions import f_log_tail
from stepsel.linalg.solution import Solution
from stepsel.report.table import Table
from stepsel.scoring.engines import make_scorer
from stepsel.scoring.scorer import Space
from stepsel.scoring.significance import PartialF, f_tests
from stepsel.search.records import Path


def change_table(path_table: Table, space: Space) -> Table:
    rss, df_resid = path_table["Resid. Dev"].to_numpy(), path_table["Resid. Df"].to_numpy()
    df = np.abs(path_table["Df"].to_numpy())
    r_squared = np.maximum(1 - rss / space.total, 0) * (df_resid < space.nobs - space.intercept)
    df_larger = np.minimum(df_resid, np.roll(df_resid, 1))
    with np.errstate(all="ignore"):
        f = path_table["Deviance"].to_numpy() / df / (np.minimum(rss, np.roll(rss, 1)) / df_larger)
    columns = {
        "Step": path_table["Step"].tolist(),
        "R2": r_squared,
        "Adj R2": 1 - (1 - r_squared) * (space.nobs - space.intercept) / df_resid,
        "Std. Error": np.sqrt(rss / df_resid),
        "R2 change": np.append(np.nan, np.diff(r_squared)),
        "F change": f,
        "Df": df,
        "Resid. Df": np.where(np.isnan(df), np.nan, df_larger),
        "Pr(>F)": np.exp(f_log_tail(f, df, df_larger)),
    }
    return Table.build(columns, path_table.index, heading="Model summary by step\n", layout="plain")


def excluded_table(path: Path, space: Space, position: int) -> Table:
    scope, model = path.plan.scope, path.models[position]
    included = scope.mask(model)
    moves = scope.movable(included[None])[0] & ~included
    fits = make_scorer(space, model, PartialF(), path.plan.engine).try_moves(moves)
    tests, rows = f_tests(fits, space), np.flatnonzero(moves)
    df = fits.rank - fits.rank[-1]
    partial = np.where(df > 0, np.sqrt(np.maximum(1 - fits.deviance / fits.deviance[-1], 0)), np.nan)
    beta = np.full(len(df), np.nan)
    current = Solution(space.problem, space.layout.columns(model))
    residual = space.problem.response - current.standard_slopes @ space.problem.vectors[current.columns]
    assert fits.tolerance is not None
    for term in rows[(space.layout.widths[rows] == 1) & (df[rows] == 1)]:
        beta[term] = space.problem.vectors[space.layout.starts[term]] @ residual / fits.tolerance[term]
        partial[term] *= np.sign(beta[term])
    columns = {
        "Df": df[rows],
        "Beta in": beta[rows],
        "Partial corr": partial[rows],
        "Tolerance": fits.tolerance[rows],
        "F value": tests.statistic[rows],
        "Pr(>F)": np.exp(tests.log_p[rows]),
    }
    return Table.build(
        columns, [scope.label(term) for term in rows.tolist()], heading="Excluded terms\n", layout="plain"
    )
