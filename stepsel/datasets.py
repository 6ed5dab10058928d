"""Example data."""

import os
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from stepsel.arguments import one_of, whole_number
from stepsel.errors import DataError, StepselError

if TYPE_CHECKING:
    from stepsel.sources.moments import Moments

_SAT_FILE = "case1201.rda"
_SAT_URL = f"https://raw.githubusercontent.com/cran/Sleuth3/d51acd84e9d592762f3c0bbd1ad1ae4cfcba0613/data/{_SAT_FILE}"
_SAT_SHA256 = "77e53f5e358aff679635c534e83567d0860967ef45d38060f287f431ab29063a"
_HIGHWAY_TYPES = ["mc", "fai", "pa", "ma"]
_THIRD_EDITION = ["ADT", "Trks", "Lane", "Acpt", "Sigs", "Itg", "Slim", "Len", "Lwid", "Shld", "Hwy", "Rate"]


def _generator(seed: int | None) -> np.random.Generator:
    """numpy's other seeds, such as a Generator or a list, serve too."""
    try:
        return np.random.default_rng(seed)
    except (TypeError, ValueError) as error:
        raise StepselError(f"seed must be a whole number of at least 0; got {seed!r}.") from error


def _bundled(name: str) -> Path:
    package = Path(__file__).parent
    in_wheel = package / "_data"
    return (in_wheel if in_wheel.is_dir() else package.parent / "datasets") / name


def load_highway(edition: int = 4) -> pd.DataFrame:
    """Accident rates on 39 Minnesota highway segments, from Weisberg's *Applied Linear Regression*.

    Carl Hoffstedt collected the data, and the figures are those of the R package carData.

    Parameters
    ----------
    edition : {4, 3}
        The third edition has capitalised names, and `Hwy` coded 0 = mc, 1 = fai, 2 = pa, 3 = ma.

    Returns
    -------
    DataFrame
        The road type is a Categorical.

    Examples
    --------
    >>> load_highway().shape
    (39, 12)
    """
    one_of("edition", edition, (3, 4))
    highway = pd.read_csv(_bundled("highway.csv"), dtype={"htype": pd.CategoricalDtype(_HIGHWAY_TYPES)})
    if edition == 3:
        highway["htype"] = highway["htype"].cat.rename_categories(range(4))
        highway.columns = _THIRD_EDITION
    return highway


def load_sat() -> pd.DataFrame:
    """Average SAT scores by US state in 1982, from Ramsey and Schafer's *The Statistical Sleuth*.

    The publisher's file (`case1201` in the R package Sleuth3) is downloaded once, to the user's cache folder or to the
    folder that the environment variable `STEPSEL_DATA` names, and its checksum is verified.

    Returns
    -------
    DataFrame
        A row for each of the 50 states.

    Examples
    --------
    >>> load_sat().shape  # doctest: +SKIP
    (50, 8)
    """
    import pooch
    import rdata

    folder = Path(os.environ.get("STEPSEL_DATA") or pooch.os_cache("stepsel")).expanduser()
    try:
        path = pooch.retrieve(_SAT_URL, f"sha256:{_SAT_SHA256}", fname=_SAT_FILE, path=folder)
    except (OSError, ValueError) as error:
        raise DataError(
            f"There is no intact copy of the SAT data in {folder}, and the download failed ({type(error).__name__}). "
            f"Get {_SAT_URL} and save it as {folder / _SAT_FILE}, or set STEPSEL_DATA to a folder that has it."
        ) from error
    sat = rdata.read_rda(path, default_encoding="ascii")["case1201"].reset_index(drop=True)
    sat.columns = [str(name).lower() for name in sat.columns]
    return sat.astype({"state": str, "sat": "int64", "takers": "int64", "income": "int64"})


def load_sat_summary() -> "Moments":
    """The means, standard deviations and correlations of `load_sat` without Alaska. Bundled, so it works offline.

    Returns
    -------
    Moments
        It stands in for the data in a linear model.

    Examples
    --------
    >>> from stepsel import lm
    >>> lm("sat ~ expend", load_sat_summary()).nobs
    49
    """
    from stepsel.sources.moments import Moments

    table = pd.read_csv(_bundled("sat_summary.csv"), index_col=0, dtype=str).astype(float)  # to the last bit
    return Moments.from_correlation(table[table.index], nobs=49, means=table["mean"], sds=table["sd"])


def make_noise(n_rows: int = 100, n_predictors: int = 99, *, seed: int | None = None) -> pd.DataFrame:
    """Independent standard normal columns `y`, `x1`, `x2`, ...: data in which there is nothing to find.

    Parameters
    ----------
    n_rows : int
        The number of rows.
    n_predictors : int
        The number of columns beside `y`.
    seed : int, optional
        Makes the draw repeatable.

    Returns
    -------
    DataFrame

    Examples
    --------
    >>> list(make_noise(10, 2, seed=0))
    ['y', 'x1', 'x2']
    """
    rows = whole_number("n_rows", n_rows, least=1)
    names = ["y", *(f"x{place + 1}" for place in range(whole_number("n_predictors", n_predictors)))]
    return pd.DataFrame(_generator(seed).standard_normal((rows, len(names))), columns=names)


def make_cohort(n_rows: int = 800, *, seed: int | None = None) -> pd.DataFrame:
    """Simulate patients with heart failure, who are followed for up to five years. None of it is real.

    The log hazard is 0.03 `age` - 0.03 `ef` + 0.8 log(`creatinine`) + 0.35 `diabetes`, plus 0.4 in `nyha` class III
    and 0.9 in class IV, plus 1.2 for the first year only if the patient was `admitted` lately. Each `hospital` has
    its own baseline hazard. `sex`, `bmi`, `sodium`, `haemoglobin` and `smoker` have no effect of their own.

    Parameters
    ----------
    n_rows : int
        The number of patients.
    seed : int, optional
        The same seed gives the same data.

    Returns
    -------
    DataFrame
        The outcome is `years` and `died`.

    Examples
    --------
    >>> make_cohort(50, seed=1).shape
    (50, 14)
    """
    rng = _generator(seed)
    count = whole_number("n_rows", n_rows, least=1)
    frailty, *noise = rng.standard_normal((8, count))
    data = pd.DataFrame(
        {
            "hospital": pd.Categorical.from_codes(rng.integers(0, 3, count), ["north", "south", "west"]),
            "age": np.round(68 + 4 * frailty + 9 * noise[0]),
            "sex": pd.Categorical.from_codes(rng.integers(0, 2, count), ["female", "male"]),
            "nyha": pd.Categorical.from_codes(np.digitize(frailty / 2 + noise[1], [0, 1.2]), ["II", "III", "IV"]),
            "ef": np.round(np.clip(35 - 3 * frailty + 9 * noise[2], 10, 70)),
            "creatinine": np.round(np.exp(0.15 + 0.12 * frailty + 0.3 * noise[3]), 2),
            "sodium": np.round(138 - frailty + 3 * noise[4]),
            "haemoglobin": np.round(13 - 0.5 * frailty + 1.5 * noise[5], 1),
            "bmi": np.round(27 + 4 * noise[6], 1),
        }
    )
    for name, chance in {"diabetes": 0.3, "smoker": 0.2, "admitted": 0.3}.items():
        data[name] = (rng.random(count) < chance).astype(int)
    log_risk = 0.03 * (data["age"] - data["ef"] - 33) + 0.8 * np.log(data["creatinine"]) + 0.35 * data["diabetes"]
    hospital = data["hospital"].cat.codes
    late = np.array([0.05, 0.07, 0.1])[hospital] * np.exp(log_risk + np.array([0, 0.4, 0.9])[data["nyha"].cat.codes])
    early = late * np.exp(1.2 * data["admitted"])
    endured = rng.exponential(size=count)
    death = np.where(endured < early, endured / early, 1 + (endured - early) / late)
    leaving = np.minimum(rng.uniform(1, 8, count), 5)
    return data.assign(years=np.ceil(100 * np.minimum(death, leaving)) / 100, died=(death < leaving).astype(int))
