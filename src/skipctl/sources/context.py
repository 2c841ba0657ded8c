"""What the source says around a skip: its own text, its condition, and the comments beside it."""

import ast
import contextlib
import hashlib
import io
import tokenize
from collections.abc import Sequence
from dataclasses import dataclass

from skipctl.model.code_skip import CALLS, CodeSkip
from skipctl.support.errors import SkipctlError

_SCOPES = (ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef)
_BRANCHES = (ast.If, ast.IfExp, ast.ExceptHandler, ast.While, ast.match_case)
_TABLES = (ast.List, ast.Tuple, ast.Set)
# What the code may call each form. It can have imported it under any other name, too.
_NAMES = {"DecorateInfo": ("DecorateInfo",), "skipOps": ("skip", "xfail")}


@dataclass(frozen=True)
class Context:
    line: int
    """Where the skip starts."""
    fingerprint: str
    """It stays the same when lines move, and changes with the skip or with what it decorates."""
    comment: str = ""
    conditions: tuple[ast.expr, ...] = ()
    """Its own, and those of the `if` statements around it."""
    is_in_branch: bool = False


class SourceFile:
    def __init__(self, path: str) -> None:
        try:
            with tokenize.open(path) as stream:
                self._text = stream.read()
            tree = ast.parse(self._text)
        except (OSError, SyntaxError, ValueError, RecursionError) as error:
            line = getattr(error, "lineno", None)
            raise SkipctlError(f"cannot read it as Python: {error}", path, line) from None
        self._lines = self._text.split("\n")
        self._tree = tree

    def context(self, skip: CodeSkip) -> Context:
        chain = self.chain(skip)
        if not chain:
            return Context(skip.line, "")
        node = chain[-1]
        assert isinstance(node, ast.expr)
        # Only branches within its own function decide whether it applies.
        scopes = [index for index, outer in enumerate(chain) if isinstance(outer, _SCOPES)]
        inside = chain[scopes[-1] :] if scopes and skip.form in CALLS else chain
        branches = [outer for outer in inside if isinstance(outer, _BRANCHES)]
        conditions = [outer.test for outer in branches if isinstance(outer, (ast.If, ast.IfExp))]
        if skip.is_conditional and isinstance(node, ast.Call):
            conditions += [k.value for k in node.keywords if k.arg in ("condition", "active_if")]
            if skip.form not in _NAMES:
                conditions += node.args[:1]
        names = [outer.name for outer in chain if isinstance(outer, _SCOPES)]
        # A table's rows can be alike, and differ only by the operator that they belong to.
        owners = [ast.unparse(a) for o in chain[:-1] if isinstance(o, ast.Call) for a in o.args[:1]]
        text = "\n".join([*names, *owners, ast.unparse(node)])
        fingerprint = hashlib.sha256(text.encode(errors="replace")).hexdigest()[:16]
        comment = self._comment(chain, branches)
        return Context(node.lineno, fingerprint, comment, tuple(conditions), bool(branches))

    def chain(self, skip: CodeSkip) -> list[ast.AST]:
        """Return the nodes from the module down to the skip's own expression, if it is found."""
        found: list[list[ast.AST]] = []

        def visit(chain: list[ast.AST]) -> None:
            for child in ast.iter_child_nodes(chain[-1]):
                decorators = getattr(child, "decorator_list", ())
                start = min((d.lineno for d in decorators), default=getattr(child, "lineno", 0))
                if start <= skip.line <= getattr(child, "end_lineno", skip.line):
                    if isinstance(child, (ast.Call, ast.Attribute, ast.Name)):
                        found.append([*chain, child])
                    visit([*chain, child])
                    # Python 3.10 applies a decorator on the line of the `def`.
                    if decorators and getattr(child, "lineno", 0) == skip.line:
                        found.extend([*chain, child, decorator] for decorator in decorators)

        visit([self._tree])
        names = _NAMES.get(skip.form) or (skip.form.replace(" ", ".").rpartition(".")[2],)
        named = [chain for chain in found if _name(chain[-1]) in names]
        calls = [c for c in found if isinstance(c[-1], ast.Call) and c[-1].lineno == skip.line]
        return next(iter(named or calls or found), [])

    def _comment(self, chain: list[ast.AST], branches: Sequence[ast.AST]) -> str:
        """Return the comments on its lines, and those above it or above its `if`."""
        node = chain[-1]
        assert isinstance(node, ast.expr) and node.end_lineno
        first, last = node.lineno, node.end_lineno
        starts = [first, *(getattr(branch, "lineno", first) for branch in branches[-1:])]
        parent = chain[-2]
        if isinstance(parent, _SCOPES) and node in parent.decorator_list:
            starts.append(parent.decorator_list[0].lineno)
            while self._lines[last].lstrip().startswith("#"):
                last += 1
        elif isinstance(parent, _TABLES):
            # One comment often heads several rows.
            rows = [row.lineno for row in parent.elts if row.lineno <= first]
            starts += [line for line in rows if self._above(line)][-1:]
        statement = next(outer for outer in reversed(chain) if isinstance(outer, ast.stmt))
        if not isinstance(statement, _SCOPES) and first - statement.lineno <= 2:
            starts.append(statement.lineno)
        above = [text for line in sorted(set(starts)) for text in self._above(line)]
        beside = _comments_in("\n".join(self._lines[first - 1 : last]))
        return " ".join(text.lstrip("# ") for text in dict.fromkeys([*above, *beside]))

    def _above(self, line: int) -> list[str]:
        start = line - 1
        while start and self._lines[start - 1].lstrip().startswith("#"):
            start -= 1
        return [text.strip() for text in self._lines[start : line - 1]]


def _name(node: ast.AST) -> str:
    called = node.func if isinstance(node, ast.Call) else node
    return str(getattr(called, "attr", getattr(called, "id", "")))


def _comments_in(text: str) -> list[str]:
    comments = []
    # A part of a statement has open brackets, which the tokenizer notices only at its end.
    with contextlib.suppress(tokenize.TokenError, SyntaxError):
        for token in tokenize.generate_tokens(io.StringIO(f"({text}\n").readline):
            if token.type == tokenize.COMMENT:
                comments.append(token.string)
    return comments
