"""Checks of the options that users pass, and of the extras that a feature needs."""

import importlib
import math
import random
from collections.abc import Collection, Iterable
from numbers import Integral, Real
from os import PathLike
from pathlib import Path
from types import ModuleType, UnionType

import numpy as np

from stepsel.errors import MissingExtraError, StepselError


def one_of(name: str, value: object, options: Collection[object]) -> None:
    if not isinstance(value, str | Integral | np.bool_ | None) or value not in options:
        raise StepselError(f"{name} must be one of {', '.join(map(repr, options))}; got {value!r}.")


def flag(name: str, value: object) -> bool:
    """A text such as "no" would otherwise count as true."""
    one_of(name, value, (True, False))
    return bool(value)


def of_type(name: str, value: object, kind: type | UnionType, wanted: str) -> None:
    if not isinstance(value, kind):
        raise StepselError(f"{name} must be {wanted}; got {value!r}.")


def name_list(name: str, value: str | Iterable[object]) -> list[str]:
    """Read one name or several."""
    of_type(name, value, Iterable, "a name or a list of names")
    return [value] if isinstance(value, str) else list(map(str, value))


def file_path(name: str, value: str | PathLike[str]) -> Path:
    of_type(name, value, str | PathLike, "a file's path")
    return Path(value).expanduser()


def whole_number(name: str, value: object, *, least: int = 0) -> int:
    if isinstance(value, bool) or not isinstance(value, Integral) or int(value) < least:
        raise StepselError(f"{name} must be a whole number of at least {least}; got {value!r}.")
    return int(value)


def number(name: str, value: object, *, least: float = 0, most: float = math.inf) -> float:
    if not isinstance(value, Real) or not math.isfinite(value) or not least <= float(value) <= most:
        bounds = f"of at least {least}" if most == math.inf else f"from {least} to {most}"
        raise StepselError(f"{name} must be a finite number {bounds}; got {value!r}.")
    return float(value)


def positive(name: str, value: object) -> float:
    if not isinstance(value, Real) or not 0 < float(value) < math.inf:
        raise StepselError(f"{name} must be a positive, finite number; got {value!r}.")
    return float(value)


def share(name: str, value: object) -> float:
    if not isinstance(value, Real) or not 0 < float(value) < 1:
        raise StepselError(f"{name} must lie strictly between 0 and 1; got {value!r}.")
    return float(value)


def fixed_seed(seed: int | None) -> int:
    """Without a seed, draw one, so that a result can still say how to repeat it."""
    return random.SystemRandom().randrange(2**32) if seed is None else whole_number("seed", seed)


def job_count(value: object) -> int:
    if isinstance(value, bool) or not isinstance(value, Integral) or value == 0:
        raise StepselError(f"n_jobs must be a number of cores, or -1 for all of them; got {value!r}.")
    return int(value)


def import_extra(module: str, extra: str) -> ModuleType:
    try:
        return importlib.import_module(module)
    except ImportError as error:
        raise MissingExtraError(
            f'This needs {module.partition(".")[0]}. In your clone of stepsel, run: pip install ".[{extra}]"'
        ) from error
