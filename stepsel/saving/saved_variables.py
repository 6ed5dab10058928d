"""A model's variables in a file. An expression is code, so only one that can do nothing but compute is let in."""

import ast
from collections.abc import Mapping
from types import SimpleNamespace
from typing import Any

import numpy as np
import pandas as pd
from patsy import builtins as patsy_builtins

from stepsel.design.expression import Expression
from stepsel.design.frame import Frame
from stepsel.design.functions import CONSTANTS, FUNCTIONS
from stepsel.design.splines import PATSY_MEANINGS
from stepsel.design.translation import translate
from stepsel.design.variables import Variables
from stepsel.errors import SavedModelError

_NUMPY_CONSTANTS = {name: getattr(np, name) for name in ("pi", "e", "inf", "nan")}
_NUMPY_NAMES = ("np", "numpy")
# By the name under which a file asks for them.
_KNOWN = {
    **{f"numpy.{name}": value for name, value in vars(np).items() if isinstance(value, np.ufunc)},
    **{f"numpy.{name}": getattr(np, name) for name in ("where", "clip", "round")},
    **{f"patsy.{name}": transform for name, transform in PATSY_MEANINGS.items()},
}
_OWN = "own"
_HELPERS = {"_operate", "_negate", "_sign", "_columns_of", "_python", "_holds", "_remembered"}
_VALUES = (ast.Expression, ast.Constant, ast.List, ast.Tuple, ast.Set, ast.Dict, ast.keyword, ast.Load)
_SYNTAX = (*_VALUES, ast.IfExp, ast.Lambda, ast.arguments, ast.UnaryOp, ast.USub, ast.UAdd)


def saved_variables(variables: Variables) -> dict[str, Any]:
    return {
        label: {"column": reader} if isinstance(reader, str) else _saved_expression(reader)
        for label, reader in variables.readers.items()
    }


def _saved_expression(expression: Expression) -> dict[str, Any]:
    if expression.row_data:
        raise SavedModelError(
            f"{expression.text} uses {min(expression.row_data)}, which has a value for each row but is no column of "
            "the data. A saved model holds no rows: make it a column, and fit again."
        )
    functions = {}
    constants = {}
    for name, value in expression.captured.items():
        if value is np or any(value is getattr(patsy_builtins, known) for known in patsy_builtins.__all__):
            continue
        if callable(value):
            functions[name] = next((key for key, known in _KNOWN.items() if known is value), _OWN)
        else:
            constants[name] = value
    saved = {"expression": expression.text, "columns": expression.columns, "functions": functions}
    saved |= {"constants": constants, "learnt": expression.learnt}
    _check_harmless(saved)
    return saved


def loaded_variables(saved: Mapping[str, Any], functions: Mapping[str, Any]) -> Variables:
    return Variables(
        {
            label: str(one["column"]) if "column" in one else _loaded_expression(one, functions)
            for label, one in saved.items()
        }
    )


def _loaded_expression(saved: Mapping[str, Any], own: Mapping[str, Any]) -> Expression:
    _check_harmless(saved)
    text = saved["expression"]
    namespace = dict(saved["constants"]) | {name: SimpleNamespace(**_NUMPY_CONSTANTS) for name in _NUMPY_NAMES}
    allowed = {}
    for name, origin in saved["functions"].items():
        if origin == _OWN and not callable(own.get(name)):
            raise SavedModelError(
                f"{text} calls {name}(), which is not one of stepsel's functions. If you trust it, pass it as "
                f"load(path, functions={{{name!r}: ...}})."
            )
        allowed[name] = own[name] if origin == _OWN else _KNOWN[origin]
        _place(namespace, name, allowed[name])
    expression = Expression(text, Frame(pd.DataFrame(columns=saved["columns"])), namespace)
    # A name that the namespace lacks is sought in numpy and Python's built-ins, so check what was really found.
    for name, found in expression.captured.items():
        if callable(found) and found is not allowed.get(name):
            raise SavedModelError(f"{text} is refused: the file was edited to make {name} mean another function.")
    expression.learnt = dict(saved["learnt"])
    return expression


def _place(namespace: dict[str, Any], name: str, function: Any) -> None:
    """A dotted name gets owners that hold nothing else, so that it leads nowhere else."""
    head, _, rest = name.partition(".")
    if not rest:
        namespace[head] = function
        return
    if not isinstance(namespace.get(head), SimpleNamespace):
        namespace[head] = SimpleNamespace()
    _place(vars(namespace[head]), rest, function)


def _check_harmless(saved: Mapping[str, Any]) -> None:
    """Allow only calls of listed functions on columns and constants, in the very code that would be run."""
    text = saved["expression"]
    translation = translate(text, saved["columns"])
    names = {*translation.columns, *saved["constants"], *saved["functions"], *CONSTANTS, *FUNCTIONS, *_NUMPY_NAMES}
    called = set(_HELPERS)
    for slot, name in translation.functions.items():
        is_builtin = name.removeprefix("::") in FUNCTIONS
        if (is_builtin or name in saved["functions"]) and not any(part.startswith("__") for part in name.split(".")):
            called.add(slot)
    names = (names & {*translation.names, *translation.columns}) | called

    def is_harmless(node: ast.AST) -> bool:
        if isinstance(node, ast.Call):
            return isinstance(node.func, ast.Name) and node.func.id in called
        if isinstance(node, ast.Attribute):
            return isinstance(node.value, ast.Name) and node.value.id in _NUMPY_NAMES and node.attr in _NUMPY_CONSTANTS
        return node.id in names if isinstance(node, ast.Name) else isinstance(node, _SYNTAX)

    is_plain = not (translation.has_attributes or translation.binds_names)
    if not (is_plain and all(map(is_harmless, ast.walk(ast.parse(translation.source, mode="eval"))))):
        raise SavedModelError(
            f"{text} is refused: a saved model may use only operators, stepsel's built-in functions, numpy's "
            "element-wise ones, and functions that are passed to load. Put the rest in a function or a column."
        )
