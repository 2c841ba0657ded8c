"""The files that torch-xpu-ops' runners take from the skip dicts, and how they run them."""

from collections import defaultdict
from pathlib import Path

from skipctl.formats.entries import ImportedEntries, Suite
from skipctl.support.text import count

_ENV = {"PYTORCH_TEST_WITH_SLOW": "1"}
_TIMEOUTS = {"suite": 600, "verify": 3600}


class FilesToRun:
    def __init__(self, root: Path, imported: ImportedEntries, *, has_tests: bool) -> None:
        self._root = root
        self._imported = imported
        self._has_tests = has_tests
        """False for a copy of the lists alone, where no file can be looked for."""
        self._is_in_pytorch = root.parent.name == "third_party" and (root / "../../test").is_dir()
        self._unseen: dict[Path, list[int]] = defaultdict(list)
        self._listed: set[str] = set()

    def add(self, suite: str, file: str, source: Path, line: int) -> None:
        """`file` starts from the checkout's root; `source` is the list that names it."""
        imported, is_pytorchs = self._imported, file.startswith("../")
        self._listed.add(file)
        if (self._root / file).is_file():
            if suite == "common":  # the others run in another folder, or on several GPUs
                if not imported.suite.paths:
                    imported.suite = Suite([], source.parent, dict(_ENV), _TIMEOUTS)
                imported.suite.paths.append(self._root / file)
        elif self._is_in_pytorch if is_pytorchs else self._has_tests:
            message = f"{file} does not exist, so it is not among the files to run"
            imported.remark(source, line, f"{message}; delete the key, or correct it")
            return
        elif is_pytorchs:
            self._unseen[source].append(line)
        imported.file_lists.setdefault(suite, []).append(file)

    def note_if_unlisted(self, file: str, source: Path, line: int) -> None:
        """For a list of some machines, whose runner would run the file on those alone."""
        if file not in self._listed:
            message = f"only this list runs {file}, so it is not among the files to run"
            self._imported.remark(source, line, f"{message}; give it to `skipctl run` yourself")

    def note_unseen(self) -> None:
        for source, lines in self._unseen.items():
            message = (
                f"PyTorch is not around this checkout, so its own files ({count(len(lines), 'key')}"
                ") were not looked for, and are in files-to-run but not in `suite.paths`; "
                "import again in pytorch/third_party/torch-xpu-ops"
            )
            self._imported.remark(source, lines[0], message)
