"""Mistakes that show in a program's source, and would otherwise show only late in a training."""

import ast
import inspect
import linecache
import textwrap
from collections.abc import Iterator
from types import FrameType
from typing import Any

from pba.core.advice import is_users_file, pointing_at
from pba.training.program.function import Mistake

LEFT_EARLY = (
    "The loop over trial.epochs is left early. All members must train equally long, so take out "
    "the early stopping, and give the number of epochs that you want."
)
_LOOPS = (ast.For, ast.While)
_SCOPES = (ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef)


def check_loop(frame: FrameType) -> None:
    """Refuses a `break` or `return` in the loop that begins at the frame's line."""
    file = frame.f_code.co_filename
    if not is_users_file(file):  # such as a progress bar's
        return
    try:
        tree = ast.parse("".join(linecache.getlines(file)))
    except SyntaxError:
        return
    for node in ast.walk(tree):
        if isinstance(node, ast.For) and node.lineno <= frame.f_lineno < node.body[0].lineno:
            for way_out in _ways_out(node, (ast.Break, ast.Return)):
                raise Mistake(LEFT_EARLY + pointing_at(file, way_out.lineno))


def _ways_out(node: ast.AST, kinds: tuple[type[ast.stmt], ...]) -> Iterator[ast.stmt]:
    for child in ast.iter_child_nodes(node):
        if isinstance(child, kinds):
            yield child
        elif isinstance(child, _LOOPS):  # its own `break` ends only itself
            yield from _ways_out(child, (ast.Return,))
        elif not isinstance(child, _SCOPES):
            yield from _ways_out(child, kinds)


def surely_never_tests(function: Any) -> bool:
    """Whether it neither calls `trial.test` nor hands the trial to other code."""
    try:
        source = inspect.getsource(getattr(function, "func", function))
        tree = ast.parse(textwrap.dedent(source))
    except (OSError, TypeError, SyntaxError):
        return False
    trial = next(iter(inspect.signature(function).parameters))

    def is_trial(node: ast.AST) -> bool:
        return isinstance(node, ast.Name) and node.id == trial

    nodes = list(ast.walk(tree))
    used = [node.attr for node in nodes if isinstance(node, ast.Attribute) and is_trial(node.value)]
    return "test" not in used and 0 < len(used) == sum(map(is_trial, nodes))
