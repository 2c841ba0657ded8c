"""The edits that take proven tests out of a rule, the simplest first.

Each makes one change to the draft and returns True, or leaves it alone.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from typing import Any

from skipctl.database.fields import as_list
from skipctl.edit.authoring import Data
from skipctl.edit.draft import Draft, Edit, drop
from skipctl.features.prune.rule_evidence import RuleEvidence, State, TargetEvidence
from skipctl.machine.platforms import PlatformTable
from skipctl.rules.conditions import describe, holds
from skipctl.rules.machines import expand_condition
from skipctl.rules.relations import condition_covers
from skipctl.rules.rules import Rule
from skipctl.support.text import count


def record(
    draft: Draft,
    kind: str,
    description: str,
    tests: Iterable[str],
    targets: Sequence[TargetEvidence],
) -> None:
    names = sorted(tests)
    sightings = {(s.source, n): s for on in targets for n in names for s in on.sightings.get(n, ())}
    passes: dict[Any, int] = defaultdict(int)
    for (source, _), sighting in sightings.items():
        passes[source] += sighting.result.passes
    proofs = [
        {
            "machine": source.machine.describe(),
            "time": source.evidence.time.isoformat(),
            "commit": source.evidence.commit,
            "passes": number,
        }
        for source, number in passes.items()
    ]
    draft.edits.append(
        Edit(draft.issue.id, kind, description, names, [on.target.name for on in targets], proofs)
    )


class Narrowing:
    def __init__(
        self, draft: Draft, standing: RuleEvidence, table: PlatformTable, *, remove_gone: bool
    ) -> None:
        self._draft = draft
        self._standing = standing
        self._rule = standing.rule
        self._data = draft.data_of(standing.rule)
        self._table = table
        self._remove_gone = remove_gone
        self._agreeing = {State.EXEMPT, State.PROVEN, *([State.GONE] if remove_gone else [])}

    def _forget_dead_exceptions(self) -> None:
        """Drop the exceptions for tests that the rule has just stopped selecting."""
        if not self._data.get("tests"):
            return
        standing = self._standing
        after = RuleEvidence(self._draft.compile(self._data), [], [], standing.ledger).known
        matches = standing.matching(text for c in self._rule.unless for text in c.get("tests", ()))
        dead = {text for text, names in matches.items() if names and names.isdisjoint(after)}
        self._draft.drop_exceptions(self._rule, lambda _, text: text in dead)

    def remove_selectors(self) -> bool:
        standing = self._standing
        removed = []
        for text in dict.fromkeys(self._rule.tests):
            states = {on.states[text] for on in standing.on}
            has_proof = not standing.selected_by[text].isdisjoint(standing.fixed_somewhere)
            if states <= self._agreeing and (has_proof or State.GONE in states):
                removed.append(text)
        if not removed:
            return False
        drop(self._data, "tests", self._rule.tests, set(removed))
        self._forget_dead_exceptions()
        tests = {name for text in removed for name in standing.selected_by[text] or [text]}
        if "tests" in self._data:
            record(
                self._draft,
                "remove-tests",
                f"remove {count(len(removed), 'selector')}",
                tests,
                standing.on,
            )
        else:
            what = (
                "retire a workaround" if self._rule.env else f"remove the {self._rule.action} rule"
            )
            record(self._draft, "remove-rule", what, tests, standing.on)
        return True

    def _narrower_filters(self) -> Iterator[tuple[str, Data, str, list[str], str, Rule]]:
        rule = self._rule
        for key in ("dtypes", "files"):
            values = getattr(rule, key)
            for value in values if len(set(values)) > 1 else ():
                rest: dict[str, Any] = {key: [other for other in values if other != value]}
                yield key.removesuffix("s"), self._data, key, values, value, replace(rule, **rest)
        for name, values in rule.params.items():
            for value in values if len(set(values)) > 1 else ():
                params = {**rule.params, name: [other for other in values if other != value]}
                yield (
                    "parameter",
                    self._data["params"],
                    name,
                    values,
                    value,
                    replace(rule, params=params),
                )

    def drop_filter_value(self) -> bool:
        standing = self._standing
        for noun, holder, key, values, value, narrower in self._narrower_filters():
            lost = {n for n in standing.known if narrower.rejecting_filter(standing.ledger.test(n))}
            if not lost.isdisjoint(standing.fixed_somewhere) and all(
                self._can_lose(on, lost) for on in standing.on
            ):
                drop(holder, key, values, [value])
                self._forget_dead_exceptions()
                record(self._draft, f"drop-{noun}", f"drop {value} from `{key}`", lost, standing.on)
                return True
        return False

    def _can_lose(self, on: TargetEvidence, lost: set[str]) -> bool:
        lists = [on.existing(text) for text in self._rule.tests if on.states[text] != State.EXEMPT]
        if all(map(on.is_exempt, lost)):
            return True  # earlier exceptions left nothing to run there
        if any(names is None for names in lists):
            return False
        here = lost & {name for names in lists for name in names or ()}
        return (bool(here) or self._remove_gone) and all(
            n in on.fixed or on.is_exempt(n) for n in here
        )

    def drop_machines(self) -> bool:
        """Drop a value or a mapping from `when`, if all that it stands for is proven."""
        when = self._rule.when
        for index, condition in enumerate(when):
            others = [*when[:index], *when[index + 1 :]]
            if others and self._frees_only_proven(condition, others):
                drop(self._data, "when", range(len(when)), [index])
                return True
            for key in ("platform", "os", "tags"):
                values = condition.get(key, ())
                for value in values if len(set(values)) > 1 else ():
                    rest = {**condition, key: [other for other in values if other != value]}
                    if self._frees_only_proven({**condition, key: [value]}, [*others, rest]):
                        drop(as_list(self._data["when"])[index], key, values, [value])
                        return True
        return False

    def _frees_only_proven(self, piece: Any, remaining: list[Any]) -> bool:
        narrower = replace(self._rule, when=remaining)
        freed = [on for on in self._standing.on if narrower.when_holds(on.machine) is False]
        if not any(on.fixed for on in freed) or not all(on.is_clear for on in freed):
            return False
        proven = [c for on in freed if len(on.machine.tags) < 2 for c in on.target.conditions()]
        if not all(
            any(condition_covers(c, cell, self._table) for c in proven)
            for cell in expand_condition(piece, self._table)
        ):
            return False
        staying = [on for on in self._standing.on if on not in freed]
        self._draft.drop_exceptions(
            self._rule,
            lambda machines, _: (
                machines in proven and all(holds(machines, on.machine) is False for on in staying)
            ),
        )
        tests = {name for on in freed for name in on.fixed}
        record(self._draft, "drop-machines", f"no longer apply on {describe(piece)}", tests, freed)
        return True

    def rewrite_pattern(self) -> bool:
        """Replace a pattern with the tests that still need it, if they are the fewer."""
        standing = self._standing
        free = standing.free_everywhere(count_gone=self._remove_gone)
        proven = set(free)
        free.update(*standing.exempt_on_every_machine.values())
        for text in self._rule.tests:
            names = standing.selected_by[text]
            remaining = sorted(names - free)
            if (
                0 < len(remaining) < len(names & free)
                and not names.isdisjoint(proven)
                and all(
                    on.states[text] == State.EXEMPT or on.existing(text) is not None
                    for on in standing.on
                )
                and all(standing.ledger.test(name).names for name in remaining)
            ):
                spelled = [standing.spelling(name) for name in remaining]
                if any(
                    not found <= set(remaining) for found in standing.matching(spelled).values()
                ):
                    continue
                written = zip(as_list(self._data["tests"]), self._rule.tests, strict=True)
                rewritten = [
                    item
                    for old, meaning in written
                    for item in (spelled if meaning == text else [old])
                ]
                self._data["tests"] = list(dict.fromkeys(rewritten))
                self._forget_dead_exceptions()
                description = (
                    f"rewrite a pattern to the {count(len(spelled), 'test')} still unproven"
                )
                record(self._draft, "rewrite", description, names & proven, standing.on)
                return True
        return False
