"""Formulas as R prints them."""

from collections.abc import Sequence

from stepsel.formula.parser import Chain, Node
from stepsel.formula.tokens import TOKEN

_TIGHT = frozenset({":", "/", "^", "**"})
_BREAK_AFTER = frozenset({"+", "-", "*", ",", "%in%"})
_LINE_WIDTH = 60


def written(node: Node, dot: Sequence[str], *, in_sum: bool = True) -> str:
    """Return a tree's text, with the variables in `dot` in place of `.`."""
    match node:
        case ".":
            text = " + ".join(dot) or "1"
            return text if in_sum or len(dot) < 2 else f"({text})"
        case Chain([""], [inner]):
            return f"({written(inner, dot)})"
        case Chain(operators, operands):
            parts: list[str] = []
            for before, operand, after in zip(operators, operands, [*operators[1:], ""]):
                joint = before if before in _TIGHT or not parts else f" {before} "
                is_summand = before == "+" or (not before and after == "+")
                parts.append(joint + written(operand, dot, in_sum=is_summand))
            return "".join(parts)
    return str(node)


def wrap(text: str) -> str:
    """Break a long formula where R does."""
    lines = []
    line = previous = ""
    just_broke = [False]  # by bracket depth: R indents further inside an operand that began a line
    for token in TOKEN.finditer(text):
        word = token[0]
        line += word
        if word in ("(", "["):
            just_broke.append(False)
        elif word in (")", "]"):
            just_broke.pop()
        elif token.lastgroup == "space" and previous in _BREAK_AFTER:
            just_broke[-1] = len(line) > _LINE_WIDTH
            if just_broke[-1]:
                lines.append(line)
                line = "    " * sum(just_broke)
        previous = word
    return "\n".join([*lines, line])
