"""What the names at the top of a module stand for, where the source leaves no doubt."""

import ast
from collections.abc import Iterator

_FUNCTIONS = (ast.FunctionDef, ast.AsyncFunctionDef, ast.Lambda)


class Names:
    def __init__(self, module: ast.Module) -> None:
        meanings: dict[str, set[str | ast.expr | None]] = {}
        values = {
            statement.targets[0]: statement.value
            for statement in module.body
            if isinstance(statement, ast.Assign)
        }
        for node in _outside_functions(module):
            if isinstance(node, ast.Name) and not isinstance(node.ctx, ast.Load):
                meanings.setdefault(node.id, set()).add(values.get(node))
            elif isinstance(node, (ast.Import, ast.ImportFrom)):
                for name, origin in _imported(node):
                    meanings.setdefault(name, set()).add(origin)
        for node in ast.walk(module):
            if isinstance(node, ast.Global):
                meanings.update({name: {None} for name in node.names})
        self._meanings = {
            name: found.pop() if len(found) == 1 else None for name, found in meanings.items()
        }

    def value(self, node: ast.expr) -> ast.expr | None:
        """Return the expression of a name that is assigned once."""
        meaning = self._meanings.get(node.id) if isinstance(node, ast.Name) else None
        return meaning if isinstance(meaning, ast.expr) else None

    def dotted(self, node: ast.expr) -> str:
        """Return the full name of something imported, such as `sys.platform`; else nothing."""
        if isinstance(node, ast.Attribute):
            owner = self.dotted(node.value)
            return owner and f"{owner}.{node.attr}"
        if not isinstance(node, ast.Name):
            return ""
        # pytest provides `sys`, `os` and `platform` to a condition that is given as text.
        meaning = self._meanings.get(node.id, node.id)
        return meaning if isinstance(meaning, str) else ""


def _outside_functions(node: ast.AST) -> Iterator[ast.AST]:
    for child in ast.iter_child_nodes(node):
        if not isinstance(child, _FUNCTIONS):
            yield child
            yield from _outside_functions(child)


def _imported(node: ast.Import | ast.ImportFrom) -> Iterator[tuple[str, str]]:
    for alias in node.names:
        if isinstance(node, ast.ImportFrom):
            yield alias.asname or alias.name, f"{'.' * node.level}{node.module}.{alias.name}"
        elif alias.asname:
            yield alias.asname, alias.name
        else:
            package = alias.name.partition(".")[0]
            yield package, package
