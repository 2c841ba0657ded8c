"""Whether a run was made on the code and the rules that are here now."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

from skipctl.database import layout
from skipctl.database.loading import Database, build_issue, read_document
from skipctl.features.prune.set_aside import Doubt
from skipctl.model.nodeid import path_parts
from skipctl.rules.ruleset import RuleSet
from skipctl.support import commits
from skipctl.support.commits import Contents, GitError, git
from skipctl.support.errors import SkipctlError

_RAW_CHANGE = re.compile(r":\d+ \d+ (\w+) (\w+) \w+\0([^\0]*)\0")
_RAW = ("--raw", "--no-renames", "--no-abbrev", "-z")


class CodeHistory:
    """The history of a folder that is not under git: it speaks against no run."""

    def doubt(self, commit: str | None, uncommitted: Contents) -> Doubt | None:
        """Say why a run's code is not the code that is here."""
        return None

    def has_changed(self, commit: str | None, issue: str) -> bool:
        """Whether an issue's file may have changed since a commit."""
        return commit is not None

    def lacks(self, commit: str | None, other: str | None) -> bool:
        """Whether `other` is in HEAD's history but not in that of `commit`."""
        return False

    def was_hidden_since(
        self, commit: str | None, issue: str, hides: Callable[[RuleSet], bool]
    ) -> bool:
        """Whether a test was put under a rule after a commit. `hides` is asked about earlier
        versions of the issue."""
        return False


def code_history(database: Database) -> CodeHistory:
    root = layout.repository_root(database.folder)
    return GitHistory(database, root) if (root / ".git").exists() else CodeHistory()


@dataclass
class _Since:
    """What happened between one commit and HEAD."""

    commits: set[str] = field(default_factory=set)
    changes: dict[str, list[tuple[str, str]]] = field(default_factory=lambda: defaultdict(list))
    """By issue: git's ids of its file before and after each change."""
    doubt: Doubt | None = None


class GitHistory(CodeHistory):
    """It starts git a few times for each commit that is asked about, whatever the tests."""

    def __init__(self, database: Database, root: Path) -> None:
        self._database = database
        self._root = root
        self._folder = database.folder.relative_to(root).as_posix()
        self._by_commit: dict[str, _Since] = {}
        self._blobs: dict[str, bytes] = {}
        self._versions: dict[tuple[str, str], RuleSet] = {}

    def doubt(self, commit: str | None, uncommitted: Contents) -> Doubt | None:
        if commit is None:
            return None
        if doubt := self._since(commit).doubt:
            return doubt
        try:
            lost = self._lost(commit, uncommitted) if uncommitted else []
        except GitError as error:
            return _cannot_tell(commit, error)
        if not lost:
            return None
        more = f" and {len(lost) - 1} more" if lost[1:] else ""
        return Doubt(
            "uncommitted",
            f"it was made with uncommitted changes to {lost[0]}{more}, which are now neither in "
            "the work tree nor in HEAD",
        )

    def has_changed(self, commit: str | None, issue: str) -> bool:
        return commit is not None and issue in self._since(commit).changes

    def lacks(self, commit: str | None, other: str | None) -> bool:
        return commit is not None and other in self._since(commit).commits

    def was_hidden_since(
        self, commit: str | None, issue: str, hides: Callable[[RuleSet], bool]
    ) -> bool:
        changes = self._since(commit).changes.get(issue, []) if commit else []
        steps = [[hides(self._version(issue, blob)) for blob in change] for change in changes]
        # It is hidden now, so whatever let it out has been undone, if only in the work tree.
        return any(before != after for before, after in steps)

    @cached_property
    def _is_shallow(self) -> bool:
        return git(self._root, "rev-parse", "--is-shallow-repository").strip() == "true"

    def _since(self, commit: str) -> _Since:
        if commit not in self._by_commit:
            try:
                self._by_commit[commit] = self._read_since(commit)
            except GitError as error:
                self._by_commit[commit] = _Since(doubt=_cannot_tell(commit, error))
        return self._by_commit[commit]

    def _read_since(self, commit: str) -> _Since:
        if not self._is_in_history(commit):
            if self._is_shallow:
                reason = f"this clone is too shallow to tell whether HEAD has commit {commit[:10]}"
                return _Since(doubt=Doubt("history-unknown", reason, "git fetch --unshallow"))
            reason = f"its commit {commit[:10]} is not in HEAD's history"
            return _Since(doubt=Doubt("not-in-history", reason))
        since = _Since(set(git(self._root, "rev-list", f"{commit}..HEAD", "--").split()))
        if not since.commits:
            return since
        # The log leaves out what a merge itself changed, which the diff has.
        overall = git(self._root, "diff", *_RAW, commit, "HEAD", "--", self._folder)
        for before, after, path in [*self._log(commit, [self._folder]), *_changes(overall)]:
            name = path.removeprefix(f"{self._folder}/")
            if layout.is_database_file(name) and layout.issue_id(name) in self._database.documents:
                since.changes[layout.issue_id(name)].append((before, after))
        blobs = {blob for c in since.changes.values() for pair in c for blob in pair}
        self._blobs |= commits.read_blobs(self._root, blobs - self._blobs.keys())
        return since

    def _is_in_history(self, commit: str) -> bool:
        if not re.fullmatch(r"[0-9a-f]{7,64}", commit):
            return False
        kind = git(self._root, "cat-file", "--batch-check=%(objecttype)", lines=[commit])
        if kind.strip() != "commit" or not commits.current_commit(self._root):
            return False
        return not git(self._root, "rev-list", "-1", f"HEAD..{commit}", "--")

    def _log(self, commit: str, paths: Sequence[str]) -> Iterator[tuple[str, str, str]]:
        options = ("--full-history", "--no-merges", "--no-follow", "--format=", *_RAW)
        return _changes(git(self._root, "log", *options, f"{commit}..HEAD", "--", *paths))

    def _version(self, issue: str, blob: str) -> RuleSet:
        """A file that is absent or invalid hides nothing."""
        if (issue, blob) not in self._versions:
            database, root = self._database, path_parts(str(self._root))
            try:
                document = read_document(database.folder, f"{issue}.yaml", self._blobs[blob])
                issues = [build_issue(document, database.vocabulary, root)]
            except (KeyError, SkipctlError):
                issues = []
            self._versions[issue, blob] = RuleSet(issues, root)
        return self._versions[issue, blob]

    def _lost(self, commit: str, uncommitted: Contents) -> list[str]:
        paths = [path for path in uncommitted if _is_inside(path)]
        here = commits.work_tree_contents(self._root, paths)
        head = commits.committed_contents(self._root, "HEAD", paths)
        lost = [path for path in paths if uncommitted[path] not in (here[path], head[path])]
        if lost:
            # A change that was committed is still in HEAD when later commits build on it.
            base = commits.committed_contents(self._root, commit, lost)
            moved_on = [path for path in lost if head[path] != base[path]]
            if moved_on:
                log = self._log(commit, moved_on)
                kept = {path for _, after, path in log if after == uncommitted.get(path)}
                lost = [path for path in lost if path not in kept]
        return [*lost, *(path for path in uncommitted if not _is_inside(path))]


def _is_inside(path: str) -> bool:
    return not Path(path).anchor and ".." not in Path(path).parts and not set(path) & set("\n\0")


def _changes(raw: str) -> Iterator[tuple[str, str, str]]:
    return ((match[1], match[2], match[3]) for match in _RAW_CHANGE.finditer(raw))


def _cannot_tell(commit: str, error: GitError) -> Doubt:
    reason = f"its commit cannot be checked, as {error.message}"
    return Doubt("history-unknown", reason, "make `git log` work here, then prune again")
