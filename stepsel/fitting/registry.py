"""The families that `glm`, saved files and the import of statsmodels fits can find."""

from collections.abc import Iterator
from pkgutil import resolve_name
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from stepsel.fitting.family import Family

_ADDRESSES: list[str] = []


def register(address: str) -> None:
    """Name a family's class as `module:Class`. Families are asked in this order, and imported only when asked."""
    _ADDRESSES.append(address)


def known_families() -> Iterator[type["Family"]]:
    return map(resolve_name, _ADDRESSES)


def family_named(name: str, option: Any = None) -> "Family | None":
    return next(filter(None, (kind.named(name, option) for kind in known_families())), None)
