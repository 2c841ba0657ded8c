"""Find a table's row that kept no line, as the plain tuples of a suite's own `skipOps` do."""

import ast
import linecache
from collections.abc import Iterator
from functools import cache


def row_line(file: str, line: int, operator: str, variant: str) -> int:
    """Return the line of the one such row in the call on `line`, or else that line."""
    lines = _rows(file, line).get((operator, variant), set())
    return min(lines) if len(lines) == 1 else line


@cache
def _nodes(file: str) -> tuple[dict[int, ast.AST], dict[str, ast.AST]]:
    """Return the outermost call that starts on each line, and the module's variables."""
    try:
        tree = ast.parse("".join(linecache.getlines(file)))
    except (SyntaxError, ValueError):
        return {}, {}
    calls: dict[int, ast.AST] = {}
    for node in ast.walk(tree):
        if isinstance(node, ast.Call):
            calls.setdefault(node.lineno, node)
    variables: dict[str, ast.AST] = {
        target.id: statement.value
        for statement in tree.body
        if isinstance(statement, ast.Assign)
        for target in statement.targets
        if isinstance(target, ast.Name)
    }
    return calls, variables


def _reached_from(file: str, line: int) -> Iterator[ast.AST]:
    calls, variables = _nodes(file)
    unseen = dict(variables)
    waiting = [calls[line]] if line in calls else []
    while waiting:
        for node in ast.walk(waiting.pop()):
            yield node
            if isinstance(node, ast.Name) and node.id in unseen:
                waiting.append(unseen.pop(node.id))


@cache
def _rows(file: str, line: int) -> dict[tuple[object, ...], set[int]]:
    rows: dict[tuple[object, ...], set[int]] = {}
    for node in _reached_from(file, line):
        if isinstance(node, ast.Call) and getattr(node.func, "id", "") in ("skip", "xfail"):
            given = [*node.args, *(k.value for k in node.keywords if k.arg == "variant_name")]
            names = [getattr(argument, "value", None) for argument in given]
            rows.setdefault((*names, "")[:2], set()).add(node.lineno)
    return rows
