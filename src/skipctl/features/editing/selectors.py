"""Put tests under an issue's rules, and take them out, whichever way the rules select them."""

from collections.abc import Iterable, Sequence

from skipctl.edit.editor import IssueEditor
from skipctl.features.editing.choosing import only
from skipctl.features.editing.subject import Subject
from skipctl.rules.rules import Rule
from skipctl.support.errors import SkipctlError, nearest


def _exceptions(rule: Rule) -> list[str]:
    return [text for entry in rule.unless for text in entry.get("tests", ())]


class SelectorEdits:
    """`rules` are those that may change: all of the issue's, or the one that --rule names."""

    def __init__(self, editor: IssueEditor, rules: Sequence[Rule], notes: list[str]) -> None:
        self._editor = editor
        self._rules = rules
        self._notes = notes

    def apply(self, added: Sequence[Subject], removed: Sequence[Subject]) -> None:
        """Of a test and a pattern that covers it, the test has the last word."""
        last = []
        for subject in removed:
            wider = [other for other in added if other.covers(subject.text)]
            if any(subject.covers(other.text) for other in wider):
                raise SkipctlError(f"{subject.text} is both added and removed; give one")
            if wider:
                last.append(subject)
        homes = self._current()
        choices = [(subject, self._homes_of(subject, homes)) for subject in added]
        self._remove([subject for subject in removed if subject not in last])
        self._add(choices)
        if last:
            self._remove(last)

    def _current(self) -> list[Rule]:
        return list(map(self._editor.current, self._rules))

    def _remove(self, subjects: Sequence[Subject]) -> None:
        rules = self._current()
        freed = {subject for rule in rules for subject in self._remove_from(rule, subjects)}
        for subject in subjects:
            if subject not in freed:
                note = f"{subject.text} is not selected here, so there is nothing to remove"
                texts = [text for rule in rules for text in rule.tests if text != subject.text]
                if guess := nearest(subject.text, texts, 0.8):
                    note += f"; the nearest entry is {guess}"
                self._notes.append(note)

    def _remove_from(self, rule: Rule, subjects: Sequence[Subject]) -> list[Subject]:
        editor = self._editor
        covered = {s: [text for text in rule.tests if s.covers(text)] for s in subjects}
        dropped = {text for texts in covered.values() for text in texts}
        kept = [text for text in rule.tests if text not in dropped]
        exempt, unused = [], set[str]()
        for subject in subjects:
            wider = subject.meeting(rule, kept)
            if not wider and covered[subject]:
                unused.update(filter(subject.covers, _exceptions(rule)))
            if wider and not subject.is_exempt(rule) and not subject.is_filtered_out(rule):
                exempt.append(subject)
                sure = [text for text in wider if subject.is_within(rule, text)]
                cause = f"{sure[0]} selects it" if sure else f"{wider[0]} may select it"
                self._notes.append(
                    f"rule {rule.index} gets an exception for {subject.text}: {cause}"
                )
        if dropped:
            editor.remove_tests(rule, dropped)
        if unused:
            editor.remove_exceptions(rule, lambda _, text: text in unused)
        if exempt:
            editor.add_exception(rule, {}, [subject.text for subject in exempt])
        return [subject for subject in subjects if covered[subject] or subject in exempt]

    def _homes_of(self, subject: Subject, rules: Sequence[Rule]) -> list[Rule]:
        """Return the rules that select or exempt a test already, or else the one that fits it."""
        fitting = [rule for rule in rules if not subject.is_filtered_out(rule)]
        homes = [
            rule
            for rule in fitting
            if any(subject.is_within(rule, text) for text in (*rule.tests, *_exceptions(rule)))
        ]
        return homes or [only(self._editor.issue, fitting or rules, subject.text)]

    def _add(self, choices: Sequence[tuple[Subject, list[Rule]]]) -> None:
        current = {rule.index: rule for rule in self._current()}
        for subject, homes in choices:
            rules = [current[rule.index] for rule in homes]
            changed = [self._add_to(rule, subject, is_only=len(rules) == 1) for rule in rules]
            if not any(changed):
                self._notes.append(f"rule {rules[0].index} selects {subject.text} already")

    def _add_to(self, rule: Rule, subject: Subject, *, is_only: bool) -> bool:
        editor = self._editor
        is_selected = any(subject.is_within(rule, text) for text in rule.tests)
        in_the_way = set(subject.meeting(rule, _exceptions(rule)))
        lifted = set(filter(subject.covers, in_the_way))
        filters = subject.blocking_filters(rule)
        if lifted:
            editor.remove_exceptions(rule, lambda _, text: text in lifted)
            self._notes.append(f"rule {rule.index} loses its exception for {subject.text}")
        if not is_selected and not is_only:
            return bool(lifted)
        if filters or in_the_way - lifted:
            self._add_copy(rule, subject, filters, in_the_way - lifted)
            return True
        if not is_selected:
            editor.add_tests(rule, [subject.text])
        if doubtful := [key for key, passes in subject.filter_verdicts(rule).items() if not passes]:
            self._notes.append(
                f"rule {rule.index} takes {subject.text} only within its {_keys(doubtful)}"
            )
        return bool(lifted) or not is_selected

    def _add_copy(
        self, rule: Rule, subject: Subject, filters: Sequence[str], exceptions: set[str]
    ) -> None:
        """Loosening the rule itself would hide other tests too."""
        unless = [entry for entry in rule.unless if "tests" not in entry]
        changed = {**dict.fromkeys(filters), "unless": unless, "tests": [subject.text]}
        self._editor.add_rules([self._editor.copy_of(rule, **changed)], keep_kind=True)
        causes = [*filters, "unless"] if exceptions else filters
        self._notes.append(
            f"{subject.text} goes into a copy of rule {rule.index}, whose {_keys(causes)} "
            "could keep it out"
        )


def _keys(keys: Iterable[str]) -> str:
    return " and ".join(f"`{key}`" for key in keys)
