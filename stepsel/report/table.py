"""The one table type, and reports made of tables and text."""

from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any, Self

import pandas as pd

from stepsel.report import render
from stepsel.report.cells import Cells, Layout, cells_of


class Table(pd.DataFrame):  # type: ignore[misc]
    """A DataFrame that prints as R prints it, heading included. Anything derived from it is a plain DataFrame."""

    _metadata = ["heading", "footer", "layout"]  # noqa: RUF012
    heading = footer = ""
    layout: Layout = "plain"

    @classmethod
    def build(
        cls, columns: Mapping[Any, Any], index: Any, *, heading: str = "", footer: str = "", layout: Layout = "anova"
    ) -> Self:
        table = cls(columns, index=index)
        table.heading, table.footer, table.layout = heading, footer, layout
        return table

    @property
    def _constructor(self) -> type[pd.DataFrame]:
        return pd.DataFrame

    def _cells(self) -> Cells:
        return cells_of(self, self.layout)

    def __repr__(self) -> str:
        return "\n".join(filter(None, [self.heading, render.as_text(self._cells()), self.footer]))

    def _repr_html_(self) -> str:
        return render.html_text(self.heading) + render.as_html(self._cells()) + render.html_text(self.footer)

    def to_latex(self, buf: Any = None, *, caption: str | None = None, label: str | None = None) -> str | None:
        """Return or write a `tabular` with the printed precision; with a caption or label, a floating `table`."""
        text = render.as_latex(self._cells())
        if caption or label:
            extras = [rf"\caption{{{render.latex_text(caption)}}}"] if caption else []
            extras += [rf"\label{{{label}}}"] if label else []
            text = "\n".join([r"\begin{table}[ht]", r"\centering", text, *extras, r"\end{table}"])
        return _deliver(text + "\n", buf)

    def to_markdown(self, buf: Any = None) -> str | None:
        """Return or write a pipe table with the printed precision."""
        return _deliver(render.as_markdown(self._cells()), buf)


def _deliver(text: str, buf: Any) -> str | None:
    if buf is None:
        return text
    if hasattr(buf, "write"):
        buf.write(text)
    else:
        Path(buf).write_text(text, encoding="utf-8")
    return None


class Report:
    """Prints as its parts, one under the other, and shows as HTML in a notebook."""

    def _parts(self) -> Iterable["str | Table | Report"]:
        raise NotImplementedError

    def __repr__(self) -> str:
        return "\n".join(map(str, self._parts()))

    def _repr_html_(self) -> str:
        parts = (render.html_text(part) if isinstance(part, str) else part._repr_html_() for part in self._parts())
        return f"<div>{''.join(parts)}</div>"
