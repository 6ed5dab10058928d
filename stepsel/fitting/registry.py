"""The families that `glm`, saved files and the import of statsmodels fits can find."""

from collections.abc import Iterator
from pkgutil import resolve_name
from typing import TYPE_CHECKING, Any

from stepsel.errors import StepselError

if TYPE_CHECKING:
    from stepsel.fitting.family import Family

_ADDRESSES: list[str] = []


def register(address: str) -> None:
    """Name a family's class as `module:Class`. Families are asked in this order, and imported only when asked."""
    _ADDRESSES.append(address)


def known_families() -> Iterator[type["Family"]]:
    return map(resolve_name, _ADDRESSES)


def family_named(family: Any, link: str | None = None) -> "Family":
    """Read `glm`'s arguments."""
    name = family.lower().replace(".", "_").replace(" ", "_") if isinstance(family, str) else family
    for kind in known_families():
        if (found := kind.named(name, link)) is not None:
            return found
    names = ", ".join(sorted(repr(known) for kind in known_families() for known in kind.names))
    raise StepselError(f"family must be one of {names}, or a statsmodels family; got {family!r}.")
