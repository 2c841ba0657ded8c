"""Where a report can be read in more than one way, and the flag that settles it."""

from collections.abc import Iterable, Iterator, Mapping, Sequence

from skipctl.formats.bug_report.account import Account, lines
from skipctl.formats.bug_report.circumstances import Sighting
from skipctl.formats.bug_report.errors import Errors
from skipctl.formats.bug_report.failures import FailingTest, Sorted
from skipctl.formats.bug_report.machines import NAMED, RANKS, Said
from skipctl.formats.bug_report.mentions import Mentions
from skipctl.formats.bug_report.prose import clauses_of, says_it_passes
from skipctl.formats.bug_report.scopes import Statement
from skipctl.machine.platforms import PlatformTable


def _where(tests: Iterable[FailingTest]) -> str:
    return lines(test.listed.line.number for test in tests)


def _quoted(statements: Sequence[Statement]) -> str:
    values = ", ".join(list(dict.fromkeys(statement.value for statement in statements))[:8])
    return f"{values} ({lines(statement.line.number for statement in statements)})"


def about_tests(tests: Sorted, account: Account) -> Iterator[str]:
    if account.unread:
        yield f"{lines(account.unread)} may name tests that were not filed; add them with --test"
    if tests.passing_elsewhere:
        where = lines(mention.line.number for mention in tests.passing_elsewhere)
        yield (
            f"tests that are filed also pass, by {where}; narrow the rules with --platform or "
            "--os, or give --action flaky"
        )
    if aside := [test for test in tests.failing if all(m.is_aside for m in test.mentions)]:
        yield (
            f"the report lists no test as failing, so those that it names on {_where(aside)} "
            "were filed; if they are wrong, give --test"
        )
    models = [test for test in tests.failing if test.listed.form == "model"]
    if vague := [test for test in models if "*" in test.id or "[" not in test.id]:
        yield (
            f"the models of {_where(vague)} have no one suite, mode or dtype, so all are "
            "selected; give --test SUITE/MODE::MODEL[DTYPE]"
        )


def about_comments(mentions: Mentions) -> Iterator[str]:
    fixed = [
        line.number
        for line, words in mentions.words.items()
        if line.comment and line.kind == "prose" and "§" not in words
        if any(says_it_passes(clause.text) for clause in clauses_of(words))
    ]
    if fixed:
        yield (
            f"a comment says on {lines(fixed)} that something passes, but not which test; choose "
            "those that still fail with --test"
        )


def about_errors(errors: Mapping[FailingTest, Errors]) -> Iterator[str]:
    if borrowed := [test for test, own in errors.items() if own.is_borrowed]:
        yield (
            f"the tests of {_where(borrowed)} have no error of their own, and got that of the "
            "others; if theirs differs, file them with --test and --error"
        )
    if several := [t for t, own in errors.items() if len(own.quoted) > 1 and not own.is_own]:
        yield (
            f"several errors may be those of the tests of {_where(several)}, so each is "
            "accepted; choose with --error"
        )


def about_machines(
    sightings: Sequence[Sighting], said: Said, table: PlatformTable
) -> Iterator[tuple[str, str]]:
    """Yield each doubt after its subject."""
    for subject in ("platform", "os"):
        used = {statement for sighting in sightings for statement in sighting[subject]}
        covered = {word for statement in used for word in table.lineage(statement.value)}
        others = [s for rank in RANKS for s in said[subject, rank] if s.value not in covered]
        if others:
            yield (
                subject,
                (
                    f"the report also names {_quoted(others)}, but not as a machine on which these "
                    f"tests fail; if they do, give --{subject} for each"
                ),
            )
        guessed = [statement for statement in said[subject, NAMED] if statement in used]
        guessed += sorted((s for s in used if s.is_borrowed), key=lambda s: s.value)
        if guessed:
            yield (
                subject,
                (
                    f"took {_quoted(guessed)} for the failing machine, which the report does not "
                    f"say outright; if that is wrong, give --{subject}"
                ),
            )
    if any(len(s["platform"]) > 1 and len(s["os"]) > 1 for s in sightings):
        yield (
            "os",
            (
                "the report names several platforms and several systems, so the rules apply on "
                "each pair; narrow them with --platform and --os"
            ),
        )
    if drivers := [statement for sighting in sightings for statement in sighting["driver"]]:
        yield (
            "driver",
            (
                f"the report names the driver {_quoted(drivers)}, but the rules apply on every "
                "driver; limit them with --driver"
            ),
        )
