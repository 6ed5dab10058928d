"""An expression in R's or Python's spelling to Python code, with R's precedence and with columns and functions apart.

The code has no operators of its own: it calls those of `operators.py`. Wherever a value meets
Python's own syntax, such as an attribute or a subscript, `_python` makes it a pandas Series first.
"""

from collections.abc import Container

from stepsel.design.contrasts import R_CONTRASTS
from stepsel.design.functions import FUNCTIONS
from stepsel.formula.tokens import TOKEN, column_name, leading_column

_COMPARISONS = ("==", "!=", "<", ">", "<=", ">=", "in", "not in", "is", "is not")
# From loosest to tightest. Python's `%` and `//` keep their place beside `*`; R's `%%` and `%/%` bind tighter.
_LEVELS = (
    ("|", "||", "or"),
    ("&", "&&", "and"),
    ("!",),
    _COMPARISONS,
    ("+", "-"),
    ("*", "/", "%", "//", "@"),
    ("%%", "%/%", "%in%"),
    (":",),
    ("sign",),
    ("^", "**"),
)
_PRECEDENCE = {operator: level for level, operators in enumerate(_LEVELS) for operator in operators}
_NEGATION = _PRECEDENCE.pop("!")
_SIGN = _PRECEDENCE.pop("sign")
_CLOSERS = {"(": ")", "[": "]", "{": "}"}
_PYTHON_WORDS = frozenset({"and", "or", "not", "in", "is", "if", "else", "for", "lambda"})
_PACKAGES = frozenset({"base", "stats", "splines", "rms", "survival"})
# Calls that sum a column up, whoever defines them. The fit's value is kept for new rows.
_SUMMARIES = {"mean", "median", "sd", "std", "var", "min", "max", "sum", "range", "quantile", "percentile", "IQR"}
_SUMMARIES |= {"average", "ptp", *(f"nan{name}" for name in _SUMMARIES)}


class Translation:
    """Python source, and what its placeholders stand for."""

    def __init__(self, *, binds_names: bool) -> None:
        self.source = ""
        self.columns: dict[str, str] = {}
        self.functions: dict[str, str] = {}  # a name that came with a package starts with "::"
        self.names: dict[str, str] = {}  # anything else, looked up in the caller's namespace
        self.has_attributes = False
        self.reads_whole_column = False  # as the right side of %in% does
        self.binds_names = binds_names  # it has a lambda or a comprehension


def translate(text: str, columns: Container[str]) -> Translation:
    """Raise SyntaxError if the text is no expression.

    >>> translate("2 * x %% 3", ["x"]).source
    "_operate(2, '*', _operate(_column0, '%%', 3))"
    """
    return _Translator(text, columns).run()


class _Translator:
    """Precedence climbing, which writes code as it reads."""

    def __init__(self, text: str, columns: Container[str]) -> None:
        self.tokens = [token for token in TOKEN.finditer(text) if token.lastgroup != "space"]
        self.words = [token[0] for token in self.tokens]
        self.position = 0
        self.columns = columns
        self.slots: dict[str, str] = {}
        self.found = Translation(binds_names="for" in self.words or any(map(self.is_lambda, range(len(self.words)))))

    def is_lambda(self, position: int) -> bool:
        """A column can be called lambda too."""
        return self.words[position] == "lambda" and ":" in self.words[position:]

    def run(self) -> Translation:
        self.found.source = self.phrase()
        if self.peek():
            raise self.unexpected()
        return self.found

    def peek(self, ahead: int = 0) -> str:
        return self.words[self.position + ahead] if self.position + ahead < len(self.words) else ""

    def take(self, word: str | None = None) -> str:
        """Take the next word; or, given a word, only that one."""
        found = self.peek()
        if word is not None and found != word:
            return ""
        self.position += 1
        return found

    def unexpected(self) -> SyntaxError:
        return SyntaxError(f"unexpected {self.peek()!r}" if self.peek() else "it ends too soon")

    def phrase(self, *, slices: bool = False) -> str:
        """Read up to a comma or a closing bracket: one expression, or several within Python's own syntax."""
        parts: list[str] = []
        alone = None
        while (word := self.peek()) not in ("", ",", *_CLOSERS.values()):
            if word == "lambda" and self.is_lambda(self.position):
                parts += self.binding(":")
            elif word == "for":
                parts += self.binding("in")
            elif self.take("if"):
                parts += ["if", f"_holds({self.expression(0, slices)})"]
            elif word == "else" or (slices and word in (":", "::")) or (not parts and word in ("*", "**")):
                parts.append(self.take())
            elif parts and parts[-1].endswith(")"):
                raise self.unexpected()
            else:
                alone = self.expression(0, slices)
                parts.append(f"_python({alone})")
        if not parts:
            raise self.unexpected()
        return alone if alone and len(parts) == 1 and not slices else " ".join(parts)

    def binding(self, end: str) -> list[str]:
        """Read the names that a lambda or a comprehension binds. One that hides a column takes over its placeholder."""
        words = [self.take()]
        while words[-1] != end:
            if not (word := self.take()):
                raise self.unexpected()
            words.append(self.column(word) if word in self.columns and word != end else word)
        return words

    def expression(self, lowest: int, slices: bool) -> str:
        chain = [self.prefixed(slices)]
        compared = None
        while True:
            pair = f"{self.peek()} {self.peek(1)}"
            operator = pair if pair in _PRECEDENCE else self.peek()
            level = _PRECEDENCE.get(operator, -1)
            if level < lowest or (slices and operator == ":"):
                return chain[0] if len(chain) == 1 else f"_operate({', '.join(chain)})"
            self.position += len(operator.split())
            right = self.expression(level if operator in _LEVELS[-1] else level + 1, slices)
            if operator in ("%in%", "in", "not in", "@") and any(slot in right for slot in self.found.columns):
                self.found.reads_whole_column = True
            if compared and operator in _COMPARISONS:
                chain += ["'&'", f"_operate({compared}, {operator!r}, {right})"]  # Python's 0 < x < 1
            else:
                chain += [repr(operator), right]
            compared = right if operator in _COMPARISONS else None

    def prefixed(self, slices: bool) -> str:
        if self.take("!") or self.take("not"):
            return f"_negate({self.expression(_NEGATION, slices)})"
        if self.take("~"):
            return f"_negate({self.expression(_SIGN, slices)})"
        if sign := self.take("-") or self.take("+"):
            return f"_sign({sign}1, {self.expression(_SIGN, slices)})"
        return self.suffixed(self.atom())

    def suffixed(self, code: str) -> str:
        while True:
            if (self.peek(), self.peek(1)) == ("[", ","):
                self.position += 2
                code = f"_columns_of({code}, {self.items(']')})"
            elif self.take("["):
                code = f"_python({code})[{self.items(']', slices=True)}]"
            elif self.take("$"):
                code = f"_python({code})[{column_name(self.take())!r}]"
            elif self.peek().startswith(".") and self.tokens[self.position].lastgroup == "name":
                code = self.attribute(code, self.take())
            elif self.peek() == "(":
                code = f"{code}({self.arguments(foreign=True)})"
            else:
                return code
            self.found.has_attributes = True

    def attribute(self, owner: str, path: str) -> str:
        self.found.has_attributes = True
        code = f"_python({owner}){path}"
        return self.remembered(f"{code}({self.arguments(foreign=True)})", path) if self.peek() == "(" else code

    def remembered(self, call: str, name: str) -> str:
        if self.found.binds_names or name.rpartition(".")[2] not in _SUMMARIES:
            return call
        return f"_remembered('_summary{self.position}', lambda: {call}, {name == 'quantile'})"

    def atom(self) -> str:
        word = self.peek()
        kind = self.tokens[self.position].lastgroup if word else None
        if word not in _CLOSERS and (kind in (None, "symbol") or (word in _PYTHON_WORDS and word not in self.columns)):
            raise self.unexpected()
        self.position += 1
        if word == "(":
            first = self.phrase()
            return f"({first})" if self.take(")") else f"(_python({first}){self.take(',')} {self.items(')')})"
        if word in _CLOSERS:
            return word + self.items(_CLOSERS[word], slices=word == "{") + _CLOSERS[word]
        if kind == "number":
            digits = word.removesuffix("L")
            return str(int(digits)) if digits.isdigit() else digits
        if kind == "quoted":
            return self.column(column_name(word) or "")
        if kind == "string" or word[0].isdigit() or word in ("None", "True", "False"):
            return word
        if word == "Q" and (name := column_name("".join(map(self.peek, range(-1, 3))))) is not None:
            self.position += 3
            return self.column(name)
        if self.peek() == "::" and word in _PACKAGES:
            self.position += 1
            return self.call(self.take(), prefix="::") if self.peek(1) == "(" else self.name(self.take())
        if self.peek() == "::" and self.peek(2) == "(":
            raise SyntaxError(f"R's package {word} is not available; stepsel has functions of {sorted(_PACKAGES)}")
        return self.name(word)

    def name(self, word: str) -> str:
        is_called = self.peek() == "("
        if is_called and word in ("sum", "min", "max") and (self.peek(1) == "[" or self.found.binds_names):
            self.found.has_attributes = True
            return word  # Python's: sum([a, b]) adds two columns, where R's would add up all their values
        if is_called and word in FUNCTIONS:
            return self.call(word)
        if (name := leading_column(word, self.columns, is_called=is_called)) is not None:
            return self.column(name) if name == word else self.attribute(self.column(name), word[len(name) :])
        head, dot, rest = word.partition(".")
        if is_called and not (dot and self.found.binds_names):
            return self.call(word)
        if word in R_CONTRASTS:
            return repr(word)
        # The name itself is the placeholder, so that a comprehension's own variable still binds.
        self.found.names[head] = word
        return self.attribute(head, dot + rest) if dot and head not in ("np", "numpy") else word

    def column(self, name: str) -> str:
        slot = self.slots.setdefault(name, f"_column{len(self.slots)}")
        self.found.columns[slot] = name
        return slot

    def call(self, name: str, prefix: str = "") -> str:
        slot = f"_function{self.position}"
        self.found.functions[slot] = prefix + name
        return self.remembered(f"{slot}({self.arguments(takes_contrast=name == 'C')})", name)

    def arguments(self, *, foreign: bool = False, takes_contrast: bool = False) -> str:
        """R lets named arguments stand anywhere, and have any name."""
        self.take("(")
        positional: list[str] = []
        named: list[str] = []
        while not self.take(")"):
            key = ""
            if self.peek(1) == "=":
                key = self.take().replace(".", "_")
                self.position += 1
            is_contrast = takes_contrast and (key in ("contr", "contrast") or (not key and len(positional) == 1))
            if is_contrast and f"contr.{self.peek()}" in R_CONTRASTS and self.peek(1) in (",", ")"):
                code = repr(f"contr.{self.take()}")  # R's C(g, sum)
            else:
                code = self.phrase()
            code = _for_python(code) if foreign else code
            (named if key else positional).append(f"**{{{key!r}: {code}}}" if key else code)
            self.separator(")")
        return ", ".join(positional + named)

    def items(self, closer: str, *, slices: bool = False) -> str:
        code = ""
        while not self.take(closer):
            item = self.phrase(slices=slices)
            code += (item if slices else _for_python(item)) + self.separator(closer)
        return code

    def separator(self, closer: str) -> str:
        if self.peek() not in (",", closer):
            raise self.unexpected()
        return self.take(",")


def _for_python(phrase: str) -> str:
    """Wrap a phrase that is one expression; the others have their parts wrapped already."""
    return phrase if phrase.startswith(("_python(", "*", "lambda ")) else f"_python({phrase})"
