"""Tell evidence from results, among files and in folders."""

from collections.abc import Sequence
from pathlib import Path

from skipctl.results.sources import open_source, result_files
from skipctl.support.errors import SkipctlError


def sort_out(paths: Sequence[Path]) -> tuple[list[Path], list[tuple[Path, bool]]]:
    """Return the evidence, and each file of results with whether it was only found in a folder."""
    evidence: list[Path] = []
    results: dict[Path, tuple[Path, bool]] = {}
    for path in paths:
        found = []
        if path.is_dir():
            found = [f for f in sorted(path.rglob("*")) if _is_json(f) and _is_evidence(f)]
            evidence += found
        elif _is_json(path):
            # `record out/*` also names the file by which `skipctl run` resumes.
            if path.name != "run.json" or _is_evidence(path):
                evidence.append(path)
            continue
        try:
            for file, is_found in result_files([path]):
                results.setdefault(file.resolve(), (file, is_found))
        except SkipctlError:  # a folder with no results
            if not found:
                raise
    # XML comes first, since it decides whether the log beside it is read.
    return evidence, sorted(results.values(), key=lambda pair: not is_xml(pair[0]))


def is_xml(path: Path) -> bool:
    return path.name.lower().removesuffix(".gz").endswith(".xml")


def _is_json(path: Path) -> bool:
    return path.name.lower().removesuffix(".gz").endswith(".json") and not path.is_dir()


def _is_evidence(file: Path) -> bool:
    """A folder of results holds other JSON too."""
    with open_source(file) as source:
        return all(f'"{key}"' in source.head for key in ("skipctl", "machine", "time"))
