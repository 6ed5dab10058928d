"""A formula's variables, evaluated on every row of a frame."""

from collections import ChainMap
from collections.abc import Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, TypeAlias

from stepsel.design.columns import Factor, Values
from stepsel.design.encoding import Encoding
from stepsel.design.frame import Frame
from stepsel.errors import DataError, caller_frame, listing
from stepsel.formula.tokens import column_name

if TYPE_CHECKING:
    from stepsel.design.expression import Expression

Namespace: TypeAlias = Mapping[str, Any]
Readers: TypeAlias = Mapping[str, "str | Expression"]


def caller_namespace() -> Namespace:
    frame, _ = caller_frame()
    return ChainMap(frame.f_locals, frame.f_globals)


class Variables:
    """How to obtain each variable: from a column, by its name, or from an expression."""

    def __init__(self, readers: Readers) -> None:
        self.readers = readers

    @classmethod
    def find(cls, labels: Iterable[str], frame: Frame, namespace: Namespace, known: Readers) -> "Variables":
        readers: dict[str, str | Expression] = {}
        for label in labels:
            if label in known:
                readers[label] = known[label]
            elif (name := column_name(label)) in frame.positions:
                readers[label] = name
            else:
                from stepsel.design import expression

                readers[label] = expression.Expression(label, frame, namespace)
        return cls(readers)

    def evaluate(self, labels: Sequence[str], frame: Frame) -> dict[str, Values]:
        plain = {label: reader for label in labels if isinstance(reader := self.readers[label], str)}
        values = dict(zip(plain, frame.read(list(plain.values()))))
        if len(values) < len(labels):
            for label in labels:
                if not isinstance(reader := self.readers[label], str):
                    values[label] = reader.evaluate(frame)
        return values

    def evaluate_anew(self, labels: Sequence[str], frame: Frame, encoding: Encoding) -> dict[str, Values]:
        """Evaluate on new rows, with the levels that the model was fitted with."""
        from_data = self.evaluate(labels, frame)
        return {label: _conform(label, values, encoding) for label, values in from_data.items()}

    def among(self, labels: Iterable[str]) -> "Variables":
        return Variables({label: self.readers[label] for label in labels})

    def columns(self, label: str) -> list[str]:
        reader = self.readers[label]
        return [reader] if isinstance(reader, str) else reader.columns

    @property
    def all_columns(self) -> set[str]:
        return {name for label in self.readers for name in self.columns(label)}

    def captured(self) -> dict[str, Any]:
        """The caller's names that the expressions hold on to."""
        expressions = [reader for reader in self.readers.values() if not isinstance(reader, str)]
        return {name: value for expression in expressions for name, value in expression.captured.items()}


def _conform(label: str, values: Values, encoding: Encoding) -> Values:
    if label not in encoding.factors:
        if isinstance(values, Factor) and not values.is_logical and values.used_levels():
            raise DataError(f"{label} was numeric in the fit, but here it holds {listing(values.levels, 3)}.")
        return values.as_numbers() if isinstance(values, Factor) else values
    return with_known_levels(label, values, encoding.factors[label].levels)


def with_known_levels(label: str, values: Values, levels: Sequence[Any]) -> Factor:
    factor = values if isinstance(values, Factor) else Factor.of(values, label)
    known = set(levels)
    if unseen := [level for level in factor.used_levels() if level not in known]:
        raise DataError(
            f"{label} has the level {listing([repr(level) for level in unseen])}, which the model was not fitted with. "
            f"Its levels are {listing([repr(level) for level in levels])}."
        )
    return factor.with_levels(levels)
