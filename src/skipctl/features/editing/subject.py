"""A test or pattern that the user named, and how a rule relates to it."""

import os
from collections.abc import Iterable

from skipctl.database.inventory import Inventory, named_tests
from skipctl.features.editing.overlap import may_overlap, names_a_function, paths_may_overlap
from skipctl.model.nodeid import Parts, path_parts, relative_path, split_path, without_steps_up
from skipctl.rules.patterns import SlowPatternError
from skipctl.rules.relations import selector_covers
from skipctl.rules.rules import Rule
from skipctl.rules.selectors import check_selector, parse_file, parse_selector
from skipctl.support.errors import SkipctlError
from skipctl.support.text import strip_paste_artifacts


class Subject:
    def __init__(self, typed: str, inventory: Inventory, base: Parts, root: Parts) -> None:
        typed = strip_paste_artifacts(typed).strip()
        try:
            self.text = check_selector(_portable(typed, base))
            self._selector = selector = parse_selector(self.text)
            # Empty if the inventory does not have it, which then settles nothing.
            self._known = [test for test in inventory.values() if selector.matches(test, root)]
        except (ValueError, SlowPatternError) as error:
            raise SkipctlError(str(error)) from None
        self._test = named_tests([typed], inventory, base)[typed]
        self._is_function = names_a_function(selector) and not selector.has_wildcard
        self._is_whole_id = self._is_function and selector.params is not None

    def covers(self, selector: str) -> bool:
        return selector_covers(self.text, selector)

    def is_within(self, rule: Rule, selector: str) -> bool:
        if selector_covers(selector, self.text):
            return True
        if self._known:
            return all(rule.selector_matches(selector, test) for test in self._known)
        return self._is_function and rule.selector_matches(selector, self._test)

    def may_meet(self, rule: Rule, selector: str) -> bool:
        if self.is_within(rule, selector) or self.covers(selector):
            return True
        if self._known:
            return any(rule.selector_matches(selector, test) for test in self._known)
        other = parse_selector(selector)
        if other.regex is not None and self._is_whole_id and self._selector.path:
            return False
        return may_overlap(other, self._selector)

    def meeting(self, rule: Rule, selectors: Iterable[str]) -> list[str]:
        return [text for text in selectors if self.may_meet(rule, text)]

    def is_exempt(self, rule: Rule) -> bool:
        """Whether `unless` frees it on every machine."""
        entries = (entry for entry in rule.unless if list(entry) == ["tests"])
        return any(selector_covers(text, self.text) for e in entries for text in e["tests"])

    def filter_verdicts(self, rule: Rule) -> dict[str, bool | None]:
        """Say of each of a rule's filters whether it lets this through. None: that depends."""
        verdicts: dict[str, bool | None] = dict.fromkeys(rule.filters)
        if rule.files and self._selector.path:
            if rule.allows_file(self._test.path):
                verdicts["files"] = True
            elif not any(paths_may_overlap(parse_file(f), self._selector) for f in rule.files):
                verdicts["files"] = False
        if rule.dtypes and self._is_function and (dtypes := self._test.dtypes):
            if not dtypes.isdisjoint(rule.dtypes):
                verdicts["dtypes"] = True
            elif self._is_whole_id or not self._known:
                verdicts["dtypes"] = False
        if self._known and all(rule.rejecting_filter(test) is None for test in self._known):
            return dict.fromkeys(verdicts, True)
        return verdicts

    def is_filtered_out(self, rule: Rule) -> bool:
        return False in self.filter_verdicts(rule).values()

    def blocking_filters(self, rule: Rule) -> list[str]:
        """Name the filters that must go for the rule to take it. Of one test, none may doubt."""
        return [
            key
            for key, verdict in self.filter_verdicts(rule).items()
            if verdict is False or (verdict is None and self._is_whole_id and key != "files")
        ]


def _portable(typed: str, base: Parts) -> str:
    """A path that holds this checkout's place would match in no other."""
    path = "" if parse_selector(typed).regex is not None else split_path(typed)[0]
    if not path:
        return typed
    spelled = path.replace("\\", "/")
    if os.path.isabs(path):
        spelled = relative_path(path_parts(path), base)
    if parse_selector(typed).is_folder:  # without a slash, it could read as a name
        spelled = spelled.rstrip("/") + "/"
    return without_steps_up(spelled) + typed[len(path) :]
