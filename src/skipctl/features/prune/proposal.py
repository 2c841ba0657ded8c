"""Work out every edit that the evidence proves, and check the result against the evidence."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

from skipctl.database.loading import Database
from skipctl.edit.changes import Changes
from skipctl.edit.draft import Draft, Edit
from skipctl.features.prune import targets as fleet
from skipctl.features.prune.evidence_set import EvidenceSet, key_of
from skipctl.features.prune.narrowing import Narrowing
from skipctl.features.prune.reclassify import reclassify
from skipctl.features.prune.rule_evidence import RuleEvidence, State
from skipctl.features.prune.targets import Target
from skipctl.features.prune.unless_edits import TargetException, exempt_everywhere
from skipctl.model.links import link_key, parse_ticket
from skipctl.rules.matcher import Matcher
from skipctl.rules.rules import Issue, Rule
from skipctl.rules.ruleset import RuleSet
from skipctl.support.text import count


@dataclass(frozen=True)
class Options:
    remove_gone: bool = False
    driver_bound: bool = False
    skip_to_xfail: bool = False
    xfail_to_flaky: bool = False


@dataclass
class Proposal:
    changes: Changes
    edits: list[Edit] = field(default_factory=list)
    removed: list[Issue] = field(default_factory=list)
    lacking: list[dict[str, Any]] = field(default_factory=list)
    """For each issue, the targets that have not been heard on all of it."""
    notes: list[str] = field(default_factory=list)

    @property
    def closable(self) -> list[str]:
        """The tickets that no remaining known issue links to."""
        staying = [issue for issue in self.changes.database.issues if issue not in self.removed]
        in_use = {link_key(link) for issue in staying for link in issue.links}
        links = (link for issue in self.removed for link in issue.links if parse_ticket(link))
        return list(dict.fromkeys(link for link in links if link_key(link) not in in_use))


def propose(database: Database, ledger: EvidenceSet, options: Options) -> Proposal:
    proposal = Proposal(
        Changes(database), notes=[f"set aside: {text}" for text in ledger.set_aside]
    )
    configured = fleet.configured_targets(database.catalog.targets, ledger.sources)
    counted = {source for target in configured for source in target.sources}
    proposal.notes += [
        f"set aside: {source.name} ({source.machine.describe()}) satisfies no target in "
        f"skipctl.yaml"
        for source in ledger.sources
        if configured and source not in counted
    ]
    for issue in database.issues:
        targets = configured or fleet.infer_targets(
            issue.rules, ledger.sources, database.vocabulary.table
        )
        _IssuePruner(database, issue, targets, ledger, options).add_to(proposal)
    proposal.changes.result()
    return proposal


class _IssuePruner:
    def __init__(
        self,
        database: Database,
        issue: Issue,
        targets: Sequence[Target],
        ledger: EvidenceSet,
        options: Options,
    ) -> None:
        self._database = database
        self._table = database.vocabulary.table
        self._issue = issue
        self._targets = targets
        self._ledger = ledger
        self._options = options
        self._draft = Draft(database, issue)

    def _standing(self, rule: Rule, siblings: Sequence[Rule]) -> RuleEvidence:
        return RuleEvidence(
            rule, siblings, self._targets, self._ledger, by_driver=self._options.driver_bound
        )

    def _is_fleet_known(self, rule: Rule) -> bool:
        return bool(self._database.targets) or fleet.names_its_platforms(rule, self._table)

    def add_to(self, proposal: Proposal) -> None:
        draft = self._draft
        while any(self._narrow(rule) for rule in draft.rules):
            draft.refresh()
        if draft.edits and not self._is_sound():
            proposal.notes.append(
                f"{self._issue.id}: no edit frees just what is proven; edit it by hand"
            )
            return
        standings = [self._standing(rule, draft.rules) for rule in draft.rules]
        proposal.notes += dict.fromkeys(
            note for standing in standings for note in self._obstacles(standing)
        )
        self._note_lacking(proposal, standings)
        wanted = {"skip": self._options.skip_to_xfail, "xfail": self._options.xfail_to_flaky}
        for standing in standings:
            if wanted.get(standing.rule.action):
                reclassify(draft, standing, is_fleet_known=self._is_fleet_known(standing.rule))
        if not draft.edits:
            return
        draft.refresh()
        document = self._database.documents[self._issue.id]
        proposal.edits += draft.edits
        if draft.rules:
            proposal.changes.edit(document, draft.data)
        else:
            proposal.changes.delete(document)
            proposal.removed.append(self._issue)

    def _narrow(self, rule: Rule) -> bool:
        if not any(key_of(rule) in source.results for source in self._ledger.sources):
            return False
        draft, options = self._draft, self._options
        standing = self._standing(rule, draft.rules)
        if not options.driver_bound:
            narrowing = Narrowing(draft, standing, self._table, remove_gone=options.remove_gone)
            is_known = self._is_fleet_known(rule)
            if (
                (is_known and (narrowing.remove_selectors() or narrowing.drop_filter_value()))
                or narrowing.drop_machines()
                or (is_known and narrowing.rewrite_pattern())
                or (is_known and exempt_everywhere(draft, standing, count_gone=options.remove_gone))
            ):
                return True
        return any(
            TargetException(draft, standing, on, self._targets).add(by_driver=options.driver_bound)
            for on in standing.on
        )

    def _is_sound(self) -> bool:
        """Replay every known test on every target: only a proven one may leave a rule."""
        after: dict[object, list[Rule]] = defaultdict(list)
        for rule in self._draft.rules:
            after[key_of(rule)].append(rule)
        for rule in self._issue.rules:
            standing = RuleEvidence(rule, self._issue.rules, self._targets, self._ledger)
            successors = RuleSet.of_rules(after[key_of(rule)])
            for on in standing.on:
                matcher = Matcher([successors], on.machine)
                for name in standing.known - on.fixed:
                    if (
                        on.hides(name)
                        and not matcher.decide(self._ledger.test(name))
                        and not on.lacks(name)
                    ):
                        return False
        return True

    def _obstacles(self, standing: RuleEvidence) -> Iterator[str]:
        issue = self._issue.id
        for on in standing.on:
            name = on.target.name
            disputed = [
                test
                for test, seen in on.sightings.items()
                if test not in on.fixed and any(s.result.verdict == "fixed" for s in seen)
            ]
            if disputed:
                yield (
                    f"{issue}: the machines of {name} disagree on "
                    f"{count(len(disputed), 'test')}, such as {disputed[0]}"
                )
            if any(map(on.hides, on.fixed)):
                has_no_driver = self._options.driver_bound and not on.proven_driver
                cause = (
                    "its evidence has no driver version"
                    if has_no_driver
                    else "no condition or id tells it from what is not"
                )
                yield f"{issue}: something is proven on {name}, but {cause}"
            if State.GONE in on.states.values() and not self._options.remove_gone:
                yield (
                    f"{issue}: a selector is gone on {name}; --remove-gone removes it once "
                    f"every target agrees"
                )

    def _note_lacking(self, proposal: Proposal, standings: list[RuleEvidence]) -> None:
        names = [
            on.target.name for s in standings for on in s.on if State.UNKNOWN in on.states.values()
        ]
        was_verified = any(s.known for s in standings)
        if names and (was_verified or self._issue.kind != "unsupported"):
            proposal.lacking.append(
                {"issue": self._issue.id, "targets": list(dict.fromkeys(names))}
            )
