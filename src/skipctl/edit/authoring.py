"""Add rules, issues and configuration to a database, for the commands that write new entries."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

from skipctl.database import layout
from skipctl.database.emit import as_text, bare
from skipctl.database.fields import FORMAT_VERSION, Vocabulary, as_list
from skipctl.database.loading import compile_rule
from skipctl.edit.changes import Changes
from skipctl.rules.rules import Issue, Rule

Data = dict[str, Any]

_RULE_KEYS = (
    "action",
    "error",
    "intermittent",
    "env",
    "when",
    "unless",
    "files",
    "tests",
    "dtypes",
    "params",
)


def as_written(value: Any) -> Any:
    """Turn compiled values into fresh data, with a bare value for a list of one."""
    if isinstance(value, Mapping):
        return {key: as_written(item) for key, item in value.items()}
    if isinstance(value, (list, tuple)):
        return bare([as_written(item) for item in value])
    return as_text(value)


def written_rule(rule: Mapping[str, Any]) -> Data:
    """Put a rule's keys in reading order. `tests` stays a list, since lines get added to it."""
    data = {key: as_written(rule[key]) for key in _RULE_KEYS if rule.get(key)}
    return {**data, "tests": as_list(data["tests"])}


def _apart_from_tests(rule: Rule) -> object:
    return rule.behaviour_hash, rule.filters, rule.when, rule.unless


def add_rules(
    issue: Issue, data: Data, rules: Sequence[Mapping[str, Any]], vocabulary: Vocabulary
) -> None:
    """Add rules to an issue's data; or only their tests, to a rule that differs in nothing else."""
    written = data["rules"] = as_list(data.get("rules"))
    compiled = [
        (entry, compile_rule(issue, 0, entry, vocabulary))
        for entry in written
        if entry.get("tests")
    ]
    for entry in map(written_rule, rules):
        new = compile_rule(issue, 0, entry, vocabulary)
        same = next(
            (old for old, rule in compiled if _apart_from_tests(rule) == _apart_from_tests(new)),
            None,
        )
        if same is None:
            written.append(entry)
            compiled.append((entry, new))
        else:
            same["tests"] = list(dict.fromkeys([*as_list(same["tests"]), *entry["tests"]]))


def new_issue(title: str, rules: Sequence[Mapping[str, Any]], **fields: Any) -> Data:
    given = {
        key: value for key, value in fields.items() if value and (key, value) != ("kind", "bug")
    }
    return {
        "version": FORMAT_VERSION,
        "title": title,
        **given,
        "rules": list(map(written_rule, rules)),
    }


def extend_config(
    changes: Changes, tags: Sequence[str], targets: Mapping[str, Data], paths: Sequence[str] = ()
) -> Vocabulary:
    """Add what the configuration lacks, and return the words that it then allows."""
    database = changes.database
    document = database.config_document
    data: Data = document.root.plain() if document else {"version": FORMAT_VERSION}
    new_tags = [tag for tag in dict.fromkeys(tags) if tag not in database.tags]
    if new_tags:
        data["tags"] = [*as_list(data.get("tags")), *new_tags]
    for name, target in targets.items():
        if name not in database.targets:
            data["targets"] = data.get("targets") or {}
            data["targets"][name] = as_written(target)
    if new_paths := [path for path in paths if path not in database.config.verify.paths]:
        data["verify"] = data.get("verify") or {}
        data["verify"]["paths"] = [*as_list(data["verify"].get("paths")), *new_paths]
    if document:
        changes.edit(document, data)
    elif len(data) > 1:
        changes.create(layout.CONFIG_FILE, data)
    return Vocabulary(database.vocabulary.table, [*database.tags, *new_tags])
