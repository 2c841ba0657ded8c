"""Apply the repairs that change no decision."""

from collections import defaultdict
from collections.abc import Sequence

from skipctl.database.loading import Database
from skipctl.edit.changes import Changes
from skipctl.edit.editor import FileEditor
from skipctl.features.lint.findings import Finding


def repairs(database: Database, findings: Sequence[Finding]) -> Changes:
    by_file: dict[str, dict[int, str]] = defaultdict(dict)
    for finding in findings:
        if finding.replacement is not None and finding.node:
            by_file[finding.file][finding.node.serial] = finding.replacement
    changes = Changes(database)
    for document in database.all_documents:
        if replacements := by_file.get(str(document.path)):
            editor = FileEditor(document.name, document)
            editor.respell({serial: text for serial, text in replacements.items() if text})
            # From the end, so that a removal does not shift the items still to be removed.
            for path, node in reversed(list(document.root.walk())):
                if replacements.get(node.serial) == "":
                    editor.remove_item(path)
            editor.save(changes)
    return changes
