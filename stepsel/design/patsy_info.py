"""A patsy DesignInfo with R's order and coding, from which statsmodels can predict."""

from collections import OrderedDict
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import pandas as pd
import patsy

from stepsel.arrays import Mask
from stepsel.design.columns import Factor
from stepsel.design.encoding import Encoding, patsy_name
from stepsel.design.frame import Frame
from stepsel.design.variables import Variables
from stepsel.formula.coding import Block


class _PatsyFactor:
    """What patsy asks of a factor when it builds a matrix."""

    origin = None

    def __init__(self, code: str, evaluate: Callable[[Frame], Any]) -> None:
        self.code = code
        self._evaluate = evaluate

    def name(self) -> str:
        return self.code

    def eval(self, _state: object, data: Any) -> Any:
        return self._evaluate(Frame.of(data))


def design_info(
    variables: Variables, encoding: Encoding, blocks: Sequence[Block], kept: Mask, *, intercept: bool
) -> patsy.DesignInfo:
    """Describe the blocks' columns, without the aliased ones."""

    def variable(label: str, frame: Frame) -> Any:
        values = variables.evaluate_anew([label], frame, encoding)[label]
        return pd.Categorical.from_codes(values.codes, list(values.levels)) if isinstance(values, Factor) else values

    def some_columns(block: Block, columns: Mask, frame: Frame) -> Any:
        return encoding.matrix([block], variables.evaluate_anew(block[0], frame, encoding), len(frame))[columns].T

    known: dict[str, patsy.FactorInfo] = {}
    infos = {}
    codings = OrderedDict()
    start = 0
    if intercept:
        codings[patsy.INTERCEPT] = [patsy.SubtermInfo([], {}, 1)]
    for (term, full), width in zip(blocks, encoding.widths(blocks)):
        columns = kept[start : start + width]
        start += width
        if not columns.any():
            continue
        contrasts = {}
        if columns.all():
            for label in (label for label in term if label not in known):
                known[label] = _info(_PatsyFactor(patsy_name(label), partial(variable, label)), label, encoding)
            used = [known[label] for label in term]
            for label in (label for label in term if label in encoding.factors):
                contrasts[known[label].factor] = patsy.ContrastMatrix(*encoding.factors[label].coding(label in full))
        else:
            # patsy cannot leave out part of a term, so the rest becomes one numeric factor.
            factor = _PatsyFactor(":".join(map(patsy_name, term)), partial(some_columns, (term, full), columns))
            used = [patsy.FactorInfo(factor, "numerical", None, num_columns=int(columns.sum()))]
        infos.update({info.factor: info for info in used})
        factors = [info.factor for info in used]
        codings[patsy.Term(factors)] = [patsy.SubtermInfo(factors, contrasts, int(columns.sum()))]
    names = [name for name, is_kept in zip(encoding.names(blocks), kept) if is_kept]
    return patsy.DesignInfo(["Intercept"] * intercept + names, infos, codings)


def _info(factor: _PatsyFactor, label: str, encoding: Encoding) -> patsy.FactorInfo:
    if label in encoding.factors:
        return patsy.FactorInfo(factor, "categorical", None, categories=encoding.factors[label].levels)
    return patsy.FactorInfo(factor, "numerical", None, num_columns=encoding.matrices.get(label, 1))
