"""A file's concrete syntax tree, with each node's parent and place in the text."""

from collections import defaultdict
from collections.abc import Iterator

import libcst as cst
from libcst.metadata import MetadataWrapper, PositionProvider

from skipctl.sources.cutting import SourceText


class _Index(cst.CSTVisitor):
    def __init__(self) -> None:
        self.parents: dict[cst.CSTNode, cst.CSTNode] = {}
        self._open: list[cst.CSTNode] = []

    def on_visit(self, node: cst.CSTNode) -> bool:
        if self._open:
            self.parents[node] = self._open[-1]
        self._open.append(node)
        return True

    def on_leave(self, original_node: cst.CSTNode) -> None:
        self._open.pop()


class Syntax:
    def __init__(self, text: str) -> None:
        module = cst.parse_module(text)
        if module.code.rstrip("\r\n") != text.rstrip("\r\n"):
            raise ValueError("its whitespace cannot be reproduced")
        self.source = SourceText(text)
        self._positions = MetadataWrapper(module, unsafe_skip_copy=True).resolve(PositionProvider)
        index = _Index()
        module.visit(index)
        self.parents = index.parents
        self.imports: list[cst.ImportAlias] = []
        self.names: dict[str, list[cst.Name]] = defaultdict(list)
        """Where each variable is read or bound, apart from imports."""
        self.strings: list[cst.SimpleString] = []
        self.starting_on: dict[int, list[cst.BaseExpression]] = defaultdict(list)
        for node, parent in self.parents.items():
            if isinstance(node, cst.ImportAlias):
                self.imports.append(node)
            elif isinstance(node, cst.SimpleString):
                self.strings.append(node)
            elif isinstance(node, (cst.Call, cst.Attribute, cst.Name)):
                if node in (getattr(parent, "attr", None), getattr(parent, "keyword", None)):
                    continue
                self.starting_on[self.line(node)].append(node)
                if isinstance(node, cst.Name) and not self.around(node, cst.Import, cst.ImportFrom):
                    self.names[node.value].append(node)

    def line(self, node: cst.CSTNode) -> int:
        return self._positions[node].start.line

    def start(self, node: cst.CSTNode) -> int:
        position = self._positions[node].start
        return self.source.offset(position.line, position.column)

    def end(self, node: cst.CSTNode) -> int:
        position = self._positions[node].end
        return self.source.offset(position.line, position.column)

    def lineage(self, node: cst.CSTNode) -> Iterator[cst.CSTNode]:
        """Yield the node, and then those around it."""
        yield node
        while node in self.parents:
            node = self.parents[node]
            yield node

    def around(self, node: cst.CSTNode, *kinds: type[cst.CSTNode]) -> cst.CSTNode | None:
        return next((outer for outer in self.lineage(node) if isinstance(outer, kinds)), None)


def last_name(node: cst.CSTNode) -> str:
    """Return `c` for `a.b.c` and for `a.b.c()`."""
    if isinstance(node, cst.Call):
        node = node.func
    if isinstance(node, cst.Attribute):
        node = node.attr
    return node.value if isinstance(node, cst.Name) else ""


def bound_name(alias: cst.ImportAlias) -> str:
    return alias.evaluated_alias or alias.evaluated_name.partition(".")[0]
