"""Cells to text, HTML, LaTeX and Markdown. Names come from the data, so each format escapes them."""

import html
import re

from stepsel.report.cells import Cells
from stepsel.report.numbers import LEGEND

_LATEX = {
    **{character: "\\" + character for character in "&%$#_{}"},
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "\\": r"\textbackslash{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    "`": r"\textasciigrave{}",
    "[": "{[}",  # after a row's \\ these two would be read as its options
    "]": "{]}",
    "*": "{*}",
    "\n": " ",
}
# Notebooks hand text between dollar signs to MathJax unless a class tells them not to.
_NO_MATH = 'class="stepsel tex2jax_ignore mathjax_ignore"'


def as_text(cells: Cells) -> str:
    padded = []
    for name, texts, is_left in cells.columns:
        width = max(map(len, [name, *texts]))
        padded.append([text.ljust(width) if is_left else text.rjust(width) for text in [name, *texts]])
    return "\n".join([*map(" ".join, zip(*padded)), *([LEGEND] if cells.has_stars else [])])


def as_html(cells: Cells) -> str:
    def row(texts: tuple[str, ...], tags: list[str]) -> str:
        parts = []
        for text, tag, column in zip(texts, tags, cells.columns):
            style = f"text-align:{'left' if column.is_left else 'right'};padding:0.2em 0.6em"
            parts.append(f'<{tag} style="{style}">{html.escape(text.strip())}</{tag}>')
        return f"<tr>{''.join(parts)}</tr>"

    count = len(cells.columns)
    head = row(tuple(column.name for column in cells.columns), ["th"] * count)
    body = "".join(row(texts, ["th", *["td"] * (count - 1)]) for texts in zip(*(c.cells for c in cells.columns)))
    legend = html_text(LEGEND.partition("\n")[2]) if cells.has_stars else ""
    style = "border-collapse:collapse;font-variant-numeric:tabular-nums"
    return f'<table {_NO_MATH} style="{style}"><thead>{head}</thead><tbody>{body}</tbody></table>{legend}'


def html_text(text: str) -> str:
    style = "white-space:pre-wrap;margin:0.4em 0"
    return f'<pre {_NO_MATH} style="{style}">{html.escape(text.strip(chr(10)))}</pre>' if text.strip() else ""


def html_folded(title: str, body: str) -> str:
    return f"<details {_NO_MATH}><summary>{html.escape(title)}</summary>{body}</details>"


def latex_text(text: str) -> str:
    return "".join(_LATEX.get(character, character) for character in text.strip())


def as_latex(cells: Cells) -> str:
    columns = cells.columns[: len(cells.columns) - cells.has_stars]  # as in xtable, no stars
    head, *body = (" & ".join(map(latex_text, texts)) + r" \\" for texts in zip(*([c.name, *c.cells] for c in columns)))
    alignment = "".join("l" if column.is_left else "r" for column in columns)
    return "\n".join(
        [rf"\begin{{tabular}}{{{alignment}}}", r"\hline", head, r"\hline", *body, r"\hline", r"\end{tabular}"]
    )


def as_markdown(cells: Cells) -> str:
    def escaped(text: str) -> str:
        return re.sub(r"([\\`*_\[\]<>|$~&])", r"\\\1", " ".join(text.split()))

    head, *body = (" | ".join(map(escaped, texts)) for texts in zip(*([c.name, *c.cells] for c in cells.columns)))
    rule = " | ".join(":--" if column.is_left else "--:" for column in cells.columns)
    return "\n".join(f"| {line} |" for line in [head, rule, *body])
