"""Write outcomes as JUnit XML that CI systems show and that `check` reads back exactly."""

import re
from collections.abc import Sequence
from itertools import groupby
from xml.etree import ElementTree
from xml.etree.ElementTree import Element, SubElement

from skipctl.model import junit
from skipctl.model.nodeid import split_names
from skipctl.model.outcome import Outcome, Status
from skipctl.model.run_record import RunRecord
from skipctl.support.text import strip_ansi

_ILLEGAL = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]")


def junit_xml(
    name: str, outcomes: Sequence[Outcome], record: RunRecord, problem: str | None = None
) -> str:
    """`problem` says why the run is not complete."""
    root = Element("testsuites")
    suite = SubElement(root, "testsuite", name=name, timestamp=record.time)
    _add_properties(suite, [(junit.RUN, record.to_text())])
    for _, of_test in groupby(outcomes, lambda outcome: outcome.id):
        _add_case(suite, list(of_test))
    if problem:
        SubElement(suite, "error", message=problem)
    for attribute, path in (("tests", "testcase"), ("failures", "testcase[failure]")):
        suite.set(attribute, str(len(suite.findall(path))))
    suite.set("skipped", str(len(suite.findall("testcase[skipped]"))))
    suite.set("errors", "1" if problem else "0")
    suite.set("time", f"{sum(outcome.seconds for outcome in outcomes):.3f}")
    text = ElementTree.tostring(root, encoding="unicode")
    return '<?xml version="1.0" encoding="utf-8"?>\n' + _ILLEGAL.sub("\ufffd", text) + "\n"


def _add_properties(parent: Element, properties: Sequence[Sequence[str]]) -> None:
    holder = SubElement(parent, "properties")
    for name, value in properties:
        SubElement(holder, "property", name=name, value=value)


def _add_case(suite: Element, outcomes: list[Outcome]) -> None:
    first = outcomes[0]
    file, _, rest = first.id.partition("::")
    names, params = split_names(rest or junit.WHOLE_FILE)
    module = file.removesuffix(".py").replace("../", "").replace("/", ".")
    case = SubElement(suite, "testcase", classname=".".join([module, *names[:-1]]))
    case.set("name", names[-1] if params is None else f"{names[-1]}[{params}]")
    case.set("time", f"{first.seconds:.3f}")
    own = [(junit.ID, f"{file}::{rest or junit.WHOLE_FILE}")]
    if any(outcome.is_fatal for outcome in outcomes):
        own.append((junit.FATAL, "true"))
    recorded = [pair for pair in first.properties if pair[0] not in dict(own)]
    _add_properties(case, [*own, *recorded])
    failures = [outcome for outcome in outcomes if outcome.is_failure]
    for failure in failures:
        kind = junit.EXACT_TYPE + failure.status.value
        element = SubElement(case, "failure", type=kind, message=failure.error)
        element.text = strip_ansi(failure.details or failure.error)
    if failures:
        return
    if first.status is Status.XFAILED:
        SubElement(case, "skipped", type="pytest.xfail", message=first.details).text = first.error
    elif first.status is Status.SKIPPED:
        SubElement(case, "skipped", type="pytest.skip", message=first.error)
    elif first.status is Status.RERUN:
        SubElement(case, "flakyFailure", message="it passed when it was run again")
