"""What one machine's results suggest for each known issue."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

from skipctl.results.evidence import Evidence, Result
from skipctl.rules.matcher import Matcher
from skipctl.rules.rules import Issue
from skipctl.support.text import count

# Where rules disagree about one test, the first of these is its verdict.
_WORST_FIRST = ("changed", "still-failing", "flaky", "not-run", "gone", "fixed")


@dataclass
class Advice:
    issue: Issue
    counts: Counter[str]
    steps: list[str]
    notable: list[Result]
    """The results that the steps are about."""
    removable: int
    """The fixed tests that `prune` may free."""


def advise(issues: Sequence[Issue], evidence: Evidence, matcher: Matcher) -> list[Advice]:
    by_issue: dict[str, dict[str, Result]] = defaultdict(dict)
    for result in sorted(evidence.results, key=lambda result: _WORST_FIRST.index(result.verdict)):
        by_issue[result.issue].setdefault(result.test, result)
    seen: dict[str, set[str]] = defaultdict(set)
    partly_seen = {coverage.issue for coverage in evidence.coverage if coverage.incomplete}
    for coverage in evidence.coverage:
        seen[coverage.issue].update(coverage.selected)
    advice = []
    for issue in issues:
        results = by_issue.get(issue.id)
        if not results:
            continue
        is_whole = issue.id not in partly_seen
        if evidence.shard and not seen[issue.id] <= set(results):
            is_whole = False
        advice.append(_advise(issue, list(results.values()), matcher, is_whole=is_whole))
    return advice


def _advise(issue: Issue, results: list[Result], matcher: Matcher, *, is_whole: bool) -> Advice:
    counts: Counter[str] = Counter(result.verdict for result in results)
    known_flaky = {rule.index for rule in issue.rules if rule.is_flaky_or_intermittent}
    newly_flaky = [r for r in results if r.verdict == "flaky" and r.rule not in known_flaky]
    slow = {rule.index for rule in issue.rules if rule.is_slow_skip}
    fixed = sum(r.verdict == "fixed" and r.rule not in slow for r in results)
    steps = []
    if fixed < counts["fixed"]:
        steps.append("keep what is skipped for being slow")
    if fixed < len(results) or not is_whole:
        these = "this 1" if fixed == 1 else f"these {fixed:,}"
        where = "" if is_whole else " seen here"
        if fixed:
            steps.append(f"remove {these} of its {count(len(results), 'test')}{where}")
    elif all(map(matcher.covers, issue.rules)):
        steps.append("remove this issue")
    else:
        steps.append("remove its rules for this machine")
    if counts["changed"]:
        steps.append(f"look at {count(counts['changed'], 'new failure')}")
    if newly_flaky:
        steps.append(f"mark {count(len(newly_flaky), 'test')} as flaky")
    if counts["gone"]:
        steps.append(f"drop {count(counts['gone'], 'dead selector')} if every target agrees")
    if not steps:
        steps.append("nothing proven" if counts["not-run"] == len(results) else "keep")
    notable = [r for r in results if r.verdict not in ("still-failing", "flaky") and r.finished]
    notable += [r for r in results if r.verdict == "still-failing" and r.rehearsed]
    notable = sorted(notable + newly_flaky, key=lambda r: (r.verdict, r.test))
    return Advice(issue, counts, steps, notable, fixed)
