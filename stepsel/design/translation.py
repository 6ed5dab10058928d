"""An expression in R's or Python's spelling to Python code, with columns and functions kept apart."""

import ast
from collections.abc import Container
from itertools import pairwise
from typing import Any, NamedTuple

from stepsel.design.functions import FACTOR_MAKERS, FUNCTIONS
from stepsel.formula.tokens import TOKEN, column_name

_SYMBOLS = {
    "^": "**",
    "%%": "%",
    "%/%": "//",
    "%in%": " in ",
    "!": " not ",
    "&": " and ",
    "&&": " and ",
    "|": " or ",
    "||": " or ",
}
_KEYWORDS = frozenset({"and", "or", "not", "in", "is", "if", "else", "for", "lambda", "None", "True", "False"})
_LOGIC_TRIGGERS = frozenset({"==", "!=", "<", ">", "<=", ">=", "~", "+", "-", "*", "and", "or", "not", "in", *_SYMBOLS})
_BEFORE_A_LIST = frozenset({"in", "%in%", "=", ",", "("})


class Translation(NamedTuple):
    """Python source, and what its placeholders stand for."""

    source: str
    columns: dict[str, tuple[str, bool]]  # the column's name, and whether it is passed with its own dtype
    functions: dict[str, str]
    names: dict[str, str]  # anything else, looked up in the caller's namespace
    has_attributes: bool
    has_logic: bool


def translate(text: str, columns: Container[str]) -> Translation:
    tokens = [token for token in TOKEN.finditer(text) if token.lastgroup != "space"]
    words = ["", "", *(token[0] for token in tokens), "", "", "", ""]
    parts: list[str] = []
    found = Translation("", {}, {}, {}, False, False)
    has_attributes = any(word == "[" and before not in _BEFORE_A_LIST for before, word in pairwise(words))
    skip = 0
    for position, token in enumerate(tokens):
        outer, before, word, after = words[position : position + 4]
        slot = f"_{position}"
        is_raw = before == "(" and outer in FACTOR_MAKERS and after in (",", ")")
        if skip:
            skip -= 1
        elif word == "Q" and (name := column_name("".join(words[position + 2 : position + 6]))) is not None:
            found.columns[slot], skip = (name, before == "(" and outer in FACTOR_MAKERS), 3
            parts.append(slot)
        elif token.lastgroup == "quoted":
            found.columns[slot] = (column_name(word) or "", is_raw)
            parts.append(slot)
        elif token.lastgroup != "name" or word in _KEYWORDS:
            parts.append(word.rstrip("L") if token.lastgroup == "number" else _SYMBOLS.get(word, word))
        elif after == "=":
            parts.append(word.replace(".", "_"))
        elif word.startswith(".") and word not in columns:
            has_attributes = True
            parts.append(word)
        elif after == "(" and (word in FUNCTIONS or "." not in word):
            found.functions[slot] = word
            parts.append(slot)
        else:
            name = _leading_column(word, columns, is_called=after == "(")
            if name is not None:
                found.columns[slot] = (name, is_raw and name == word)
                has_attributes |= name != word
                parts.append(slot + word[len(name) :])
            elif after == "(":
                found.functions[slot] = word
                parts.append(slot)
            else:
                # The same slot for every use, so that a comprehension's own variable still binds.
                head, dot, rest = word.partition(".")
                found.names[head] = word
                parts.append(head + dot + rest)
    has_logic = not _LOGIC_TRIGGERS.isdisjoint(words)
    return found._replace(source=" ".join(parts).strip(), has_attributes=has_attributes, has_logic=has_logic)


def _leading_column(word: str, columns: Container[str], *, is_called: bool) -> str | None:
    """Find the column in `Sepal.Length` or `Sepal.Length.mean`."""
    parts = word.split(".")
    prefixes = (".".join(parts[:count]) for count in range(len(parts) - is_called, 0, -1))
    return next((prefix for prefix in prefixes if prefix in columns), None)


def compile_translation(translation: Translation) -> Any:
    if not translation.has_logic:
        return compile(translation.source, "<formula>", "eval")
    tree = _Vectorise(translation.functions).visit(ast.parse(translation.source, mode="eval"))
    return compile(ast.fix_missing_locations(tree), "<formula>", "eval")


class _Vectorise(ast.NodeTransformer):
    """Routes logic through `logic.py`. `_settle` turns its outcome into booleans and marks unknown rows as missing."""

    def __init__(self, functions: dict[str, str]) -> None:
        self._choosers = {slot for slot, name in functions.items() if name in ("ifelse", "np.where", "numpy.where")}

    def visit(self, node: ast.AST) -> Any:
        if isinstance(node, ast.expr) and _is_logic(node):
            return _call("_settle", self._truth(node))
        if isinstance(node, ast.BinOp):
            return ast.BinOp(
                _call("_numeric", self.visit(node.left)), node.op, _call("_numeric", self.visit(node.right))
            )
        if isinstance(node, ast.Call) and getattr(node.func, "id", None) in self._choosers and node.args:
            # A branch that is not taken may be unknown without costing the row.
            return ast.Call(node.func, [self.visit(node.args[0]), *map(self._truth, node.args[1:])], node.keywords)
        return self.generic_visit(node)

    def _truth(self, node: ast.expr) -> Any:
        if not _is_logic(node):
            return self.visit(node)
        if isinstance(node, ast.UnaryOp):
            return _call("_negate", self._truth(node.operand))
        if isinstance(node, ast.BoolOp):
            joint, parts = "_both" if isinstance(node.op, ast.And) else "_either", list(map(self._truth, node.values))
        else:
            assert isinstance(node, ast.Compare)
            sides = [self.visit(side) for side in (node.left, *node.comparators)]
            names = [ast.Constant(type(operator).__name__) for operator in node.ops]
            joint, parts = "_both", [_call("_compare", *triple) for triple in zip(names, sides, sides[1:])]
        outcome = parts[0]
        for part in parts[1:]:
            outcome = _call(joint, outcome, part)
        return outcome


def _is_logic(node: ast.expr) -> bool:
    is_negation = isinstance(node, ast.UnaryOp) and isinstance(node.op, ast.Not | ast.Invert)
    return is_negation or isinstance(node, ast.Compare | ast.BoolOp)


def _call(name: str, *arguments: ast.expr) -> ast.Call:
    return ast.Call(ast.Name(name, ast.Load()), list(arguments), [])
