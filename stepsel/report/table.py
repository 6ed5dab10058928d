"""The one table type, and reports made of tables and text."""

import re
from collections.abc import Iterable, Mapping
from typing import Any, Self

import pandas as pd

from stepsel.arguments import file_path, flag, of_type, whole_number
from stepsel.errors import StepselError
from stepsel.formula.tokens import as_prose
from stepsel.report import render
from stepsel.report.cells import Cells, Layout, cells_of

_MOST_DIGITS = 20


class Table(pd.DataFrame):  # type: ignore[misc]
    """A DataFrame that prints as R prints it, heading included. Anything derived from it is a plain DataFrame.

    Attributes
    ----------
    heading, footer : str
        The text that is printed over it and under it.

    Examples
    --------
    >>> from stepsel import anova, datasets, lm
    >>> table = anova(lm("rate ~ acpt", datasets.load_highway()))
    >>> table["Df"].to_dict()
    {'acpt': 1, 'Residuals': 37}
    """

    _metadata = ["heading", "footer", "layout"]  # noqa: RUF012
    heading = footer = ""
    layout: Layout = "plain"

    @classmethod
    def build(
        cls, columns: Mapping[Any, Any], index: Any, *, heading: str = "", footer: str = "", layout: Layout = "anova"
    ) -> Self:
        """Make a table from its `columns` and `index`, with text around it. `layout` says how numbers are rounded."""
        table = cls(columns, index=index)
        table.heading = heading
        table.footer = footer
        table.layout = layout
        return table

    @property
    def _constructor(self) -> type[pd.DataFrame]:
        return pd.DataFrame

    def _cells(self, digits: int | None = None) -> Cells:
        return cells_of(self, self.layout, digits)

    def _exported_cells(self, digits: int | None) -> Cells:
        """A document's reader has no use for the backticks that a formula needs."""
        cells = self._cells(digits)
        columns = [one._replace(cells=list(map(as_prose, one.cells))) if one.is_left else one for one in cells.columns]
        return cells._replace(columns=columns)

    def __repr__(self) -> str:
        return "\n".join(filter(None, [self.heading, render.as_text(self._cells()), self.footer]))

    def _repr_html_(self) -> str:
        return render.html_text(self.heading) + render.as_html(self._cells()) + render.html_text(self.footer)

    def to_latex(
        self,
        buf: Any = None,
        *,
        digits: int | None = None,
        caption: str | None = None,
        label: str | None = None,
        longtable: bool = False,
    ) -> str | None:
        r"""Write the table as a LaTeX `tabular`, which needs no package.

        Parameters
        ----------
        buf : path or file, optional
            Where to write.
        digits : int, optional
            The number of decimals; by default those that are printed.
        caption : str, optional
            Plain text. With a caption or a label the table floats.
        label : str, optional
            The key for cross-references.
        longtable : bool
            Let the table run over several pages. The document must load the package `longtable`.

        Returns
        -------
        str or None
            The LaTeX, unless it was written.

        Examples
        --------
        >>> print(Table.build({"Share %": [0.12345]}, ["a_b"]).to_latex(digits=2))
        \begin{tabular}{lr}
        \hline
         & Share \% \\
        \hline
        a\_b & 0.12 \\
        \hline
        \end{tabular}
        """
        of_type("caption", caption, str | None, "text")
        of_type("label", label, str | None, "text")
        if label and re.search(r"[\\{}%#~\n]", label):
            raise StepselError(f"A LaTeX label cannot hold a backslash, a brace, %, # or ~; got {label!r}.")
        cells = self._exported_cells(read_digits(digits))
        return deliver(render.as_latex(cells, caption, label, is_long=flag("longtable", longtable)) + "\n", buf)

    def to_markdown(self, buf: Any = None, *, digits: int | None = None) -> str | None:
        """Write the table as a Markdown pipe table.

        Parameters
        ----------
        buf : path or file, optional
            Where to write.
        digits : int, optional
            The number of decimals; by default those that are printed.

        Returns
        -------
        str or None
            The Markdown, unless it was written.

        Examples
        --------
        >>> print(Table.build({"Share": [0.12345]}, ["a"]).to_markdown(digits=2))
        |  | Share |
        | :-- | --: |
        | a | 0.12 |
        """
        return deliver(render.as_markdown(self._exported_cells(read_digits(digits))), buf)


def read_digits(digits: int | None) -> int | None:
    if digits is not None and whole_number("digits", digits) > _MOST_DIGITS:
        raise StepselError(f"digits is a number of decimals, at most {_MOST_DIGITS}; got {digits}.")
    return digits


def deliver(text: str, buf: Any) -> str | None:
    if buf is None:
        return text
    if hasattr(buf, "write"):
        buf.write(text)
    else:
        file_path("buf", buf).write_text(text, encoding="utf-8")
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
