"""Apply the repairs that change no decision."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence

from skipctl.database import nodes
from skipctl.database.fields import as_list
from skipctl.database.loading import Database, Document
from skipctl.edit.changes import Changes
from skipctl.edit.patching import patch
from skipctl.features.lint.findings import Finding


def repairs(database: Database, findings: Sequence[Finding]) -> Changes:
    by_file = defaultdict(list)
    for finding in findings:
        if finding.replacement is not None and finding.node:
            by_file[finding.file].append((finding.node.serial, finding.replacement))
    changes = Changes(database)
    for document in database.all_documents:
        if replacements := by_file.get(str(document.path)):
            text = _repaired(document, dict(replacements))
            changes.contents[document.name] = text.encode(document.encoding)
    return changes


def _repaired(document: Document, replacements: dict[int, str]) -> str:
    text, file = document.text, str(document.path)
    places = [
        (path, node)
        for path, node in nodes.parse(text, file, exact=True).walk()
        if node.serial in replacements
    ]
    for _, node in reversed(places):
        if replacements[node.serial] and node.style not in ("|", ">"):
            text = text[: node.start] + replacements[node.serial] + text[node.end :]
    data = nodes.parse(text, file).plain()
    for path, node in reversed(places):
        if not replacements[node.serial]:  # a selector that its own rule repeats
            rule = as_list(data["rules"])[path[1] if isinstance(path[1], int) else 0]
            del rule["tests"][path[-1]]
    return patch(text, data, file)
