"""Skip the work that takes most of a history's time and decides nothing."""

import contextlib
import functools

from skipctl.database import emit, loading
from skipctl.database.fields import Vocabulary
from skipctl.machine.facts import Machine
from skipctl.machine.platforms import PlatformTable
from skipctl.runners.supervisor import StoppedError

_TABLE = PlatformTable()
_TABLE.lineage = functools.cache(_TABLE.lineage)
_read_document = functools.lru_cache(1000)(loading.read_document)


_machines = {}
_validated = {}


def _machine(facts, table, read=Machine.from_json):
    key = repr(facts)
    if key not in _machines:
        _machines[key] = read(facts, table)
    return _machines[key]


def _validate(model, document, vocabulary, validate=loading._validate):
    key = model, document.text
    if key not in _validated:
        if len(_validated) > 1000:
            _validated.clear()
        _validated[key] = validate(model, document, vocabulary)
    return _validated[key]


@functools.lru_cache(1)  # prune loads its result to check it, and then the driver does
def _load(folder, files):
    return loading.load_database(folder, dict(files))


def _run_in_this_thread(runners, work, tick):
    with contextlib.suppress(StoppedError):
        work(*runners)
    tick()


SHORTCUTS = {
    "database.loading.PlatformTable": lambda _: _TABLE,
    "database.compiled.PlatformTable": lambda _: _TABLE,
    "database.loading.Vocabulary": lambda table=_TABLE, *tags: Vocabulary(table, *tags),
    "database.loading.read_document": _read_document,
    "database.loading._validate": _validate,
    "machine.facts.Machine.from_json": _machine,
    "edit.changes.load_database": lambda folder, files: _load(folder, tuple(files.items())),
    "edit.editor.patch": lambda _text, data, _file: emit.document(data),
    "features.verify.run.run_in_parallel": _run_in_this_thread,
}
