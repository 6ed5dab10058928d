"""The words of a formula, and how column names are spelled in one."""

import re
from collections.abc import Container, Iterable, Mapping

TOKEN = re.compile(
    r"""(?P<space>\s+)
      | (?P<string>[rRuU]?(?:"(?:\\.|[^"\\])*"|'(?:\\.|[^'\\])*'))
      | (?P<quoted>`(?:\\.|[^`\\])*`)
      | (?P<number>(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][-+]?[0-9]+)?L?(?![\w.]))
      | (?P<name>[\w.]+)
      | (?P<symbol>%in%|%%|%/%|\*\*|//|::|[<>=!]=|&&|\|\||.)""",
    re.VERBOSE | re.DOTALL,
)
BARE_NAME = re.compile(r"(?:[^\W\d]|\.[^\W\d])[\w.]*")
_QUOTED_NAME = r"(?s)`((?:\\.|[^`\\])*)`"
_PATSY_QUOTED_NAME = r"""Q\(\s*(?:"([^"\\]*)"|'([^'\\]*)')\s*\)"""
_ALWAYS_QUOTED = frozenset({"Intercept", "TRUE", "FALSE", "NA", "if", "else", "for", "in", "function"})


def quote(name: str) -> str:
    """Spell a column's name so that a formula reads it as a name and nothing else.

    >>> quote("Sepal.Length"), quote("net income")
    ('Sepal.Length', '`net income`')
    """
    if name not in _ALWAYS_QUOTED and ((name.isalnum() and name[0].isalpha()) or BARE_NAME.fullmatch(name)):
        return name
    return "`" + name.replace("\\", "\\\\").replace("`", "\\`") + "`"


def column_name(label: str) -> str | None:
    """Return the column that a variable's label names, or None if it is an expression."""
    if label.isidentifier() or BARE_NAME.fullmatch(label):
        return label
    if label.startswith("`") and (quoted := re.fullmatch(_QUOTED_NAME, label)):
        return re.sub(r"\\([\\`])", r"\1", quoted[1])
    if label.startswith("Q(") and (quoted := re.fullmatch(_PATSY_QUOTED_NAME, label)):
        return quoted[quoted.lastindex or 1]
    return None


def as_prose(label: str, names: Mapping[str, str] | None = None) -> str:
    """Write a label for a reader: without backticks, and with `names` in place of those columns' own.

    >>> as_prose("log(`net income`):age", {"age": "Age"})
    'log(net income):Age'
    """

    def word(token: re.Match[str]) -> str:
        is_called = label.startswith("(", token.end())
        if token.lastgroup not in ("quoted", "name") or is_called:
            return token[0]
        name = column_name(token[0]) or token[0]
        return str((names or {}).get(name, name))

    return TOKEN.sub(word, label)


def identity(label: str) -> str:
    """Return a key that is equal for different spellings of one variable.

    >>> identity("I(x ** 2)") == identity("I(x^2)")
    True
    """
    if (name := column_name(label)) is not None:
        return name
    words = []
    for token in TOKEN.finditer(label):
        if token.lastgroup == "string":
            words.append(token[0].replace("'", '"'))
        elif token.lastgroup != "space":
            words.append("^" if token[0] == "**" else token[0])
    return "\0" + " ".join(words)


def leading_column(word: str, columns: Container[str], *, is_called: bool) -> str | None:
    """Find the column in `Sepal.Length` or `Sepal.Length.mean`."""
    parts = word.split(".")
    prefixes = (".".join(parts[:count]) for count in range(len(parts) - is_called, 0, -1))
    return next((prefix for prefix in prefixes if prefix in columns), None)


def unused_columns(columns: Iterable[str], expressions: Iterable[str]) -> list[str]:
    """Return the columns that none of the expressions reads.

    >>> unused_columns(["y", "y.1", "base", "log"], ["log(y.1, base = 2)"])
    ['y', 'base', 'log']
    """
    known = dict.fromkeys(columns)
    used: set[str | None] = set()
    for expression in expressions:
        if "Q(" in expression:
            used.update(map("".join, re.findall(_PATSY_QUOTED_NAME, expression)))
        tokens = [token for token in TOKEN.finditer(expression) if token.lastgroup != "space"]
        for token, following in zip(tokens, [*(token[0] for token in tokens[1:]), ""]):
            if token.lastgroup == "quoted":
                used.add(column_name(token[0]))
            elif token.lastgroup == "name" and following != "=":
                used.add(leading_column(token[0], known, is_called=following == "("))
    return [name for name in known if name not in used]
