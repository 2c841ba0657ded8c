"""How a database has grown and shrunk, from git."""

import contextlib
import datetime
from dataclasses import dataclass, field
from pathlib import Path

from skipctl.database import layout
from skipctl.database.fields import as_list
from skipctl.database.loading import read_document
from skipctl.database.repository import files_at, open_repository, path_in
from skipctl.support.errors import SkipctlError

_POINTS = 40


@dataclass
class Point:
    day: datetime.date
    issues: int
    selectors: int


@dataclass
class History:
    points: list[Point] = field(default_factory=list)
    added: dict[str, datetime.date] = field(default_factory=dict)
    """When each file was first committed, by issue id."""
    remark: str = ""


def _selectors(folder: Path, name: str, content: bytes) -> int:
    """Count without validating: an old file may use words that have since gone."""
    with contextlib.suppress(SkipctlError, AttributeError):
        rules = as_list(read_document(folder, name, content).root.plain().get("rules"))
        return sum(len(as_list(rule.get("tests"))) for rule in rules)
    return 0


def _sample(days: list[tuple[str, str]]) -> list[tuple[str, str]]:
    """Spread the points evenly: each costs a reading of the whole database."""
    if len(days) <= _POINTS:
        return days
    return [days[round(i * (len(days) - 1) / (_POINTS - 1))] for i in range(_POINTS)]


def read_history(folder: Path) -> History:
    history = History()
    try:
        with open_repository(folder, "The trend") as repository:
            if not repository.head.is_valid():
                return History(remark="The repository has no commit yet.")
            path = path_in(repository, folder)
            log = repository.git.log("--first-parent", "--reverse", "--format=%cs %H", "--", path)
            days = sorted(dict(line.split() for line in log.splitlines()).items())
            sizes: dict[bytes, int] = {}
            blobs: dict[str, bytes] = {}
            for day, commit in _sample(days):
                files = files_at(repository.commit(commit), path, blobs)
                issues = {name: text for name, text in files.items() if not layout.is_config(name)}
                for name, text in issues.items():
                    if text not in sizes:
                        sizes[text] = _selectors(folder, name, text)
                total = sum(sizes[text] for text in issues.values())
                history.points.append(Point(datetime.date.fromisoformat(day), len(issues), total))
            additions = repository.git.log(
                "--diff-filter=A", "--no-renames", "--name-only", "--format=%x00%cs", "--", path
            )
            for entry in filter(str.strip, additions.split("\0")):
                day, *names = entry.strip().split("\n")
                ids = (layout.issue_id(name.removeprefix(f"{path}/")) for name in names)
                history.added.update(dict.fromkeys(ids, datetime.date.fromisoformat(day)))
            if repository.git.rev_parse("--is-shallow-repository") == "true":
                history.remark = "This clone is shallow, so earlier history is missing."
    except SkipctlError as error:
        history.remark = f"{error.message}."
    return history
