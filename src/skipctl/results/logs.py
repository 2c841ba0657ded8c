"""pytest's terminal output: quiet or verbose, with or without xdist, one run or several."""

import re
from collections import Counter, defaultdict, deque
from collections.abc import Iterable, Iterator

from skipctl.model.nodeid import split_names, split_path
from skipctl.model.outcome import Event, Origin, Outcome, Problem, Status, Unnamed
from skipctl.results.log_lines import ResultLine, clean, result_line, status_alone
from skipctl.results.tracebacks import Traceback, with_type

FATAL = re.compile(
    r"(?:Fatal Python error|Windows fatal exception): .*|Segmentation fault.*|\+{5,} Timeout \+{5,}"
)
FRAME = re.compile(r'\s*File "([^"]+\.py)", line \d+,? in (test\w*)')
_BANNER = re.compile(r"=+ (.*?) =+")
_SECTION = re.compile(r"_+ (?:ERROR (?:at \w+ of|collecting) )?([^_ ].*?) _+")
_TOTALS = re.compile(
    r"(?:=+ )?((?:\d+ [a-z ]+(?:, )?)+|no tests ran) in [\d.]+ ?s(?:econds)?(?: \(.*\))?(?: =+)?"
)
_STOPPED = re.compile(r"!+ (.*?) !+|(INTERNALERROR)>.*")
_WORKER_CRASH = re.compile(r"worker '?gw\d+'? crashed while running ['\"](.*)['\"]")
_WORKER = re.compile(r"\[(gw\d+)\] ")
_ERRORS_KEPT_WHOLE = 1000
_CHARACTERS_OF_LATER_ERRORS = 400


def read_log(lines: Iterable[str]) -> Iterator[Event]:
    session = _Session(0)
    for raw in lines:
        line = clean(raw)
        if "test session starts" in line and _BANNER.fullmatch(line):
            yield from session.close(None)
            session = _Session(session.number + 1, has_begun=True)
        elif line[-1:] in ("s", "=", ")") and (totals := _TOTALS.fullmatch(line)):
            counts = re.findall(r"(\d+) ([a-z ]+)", totals[1])
            yield from session.close({word: int(number) for number, word in counts})
            session = _Session(session.number + 1)
        elif event := session.feed(line):
            yield event
    yield from session.close(None)


def _heading(test_id: str) -> str:
    """Return the title of a test's section under FAILURES."""
    path, rest = split_path(test_id)
    names, params = split_names(rest)
    return (".".join(names) or path) + ("" if params is None else f"[{params}]")


class _Session:
    def __init__(self, number: int, *, has_begun: bool = False) -> None:
        self.number = number
        self._workers: dict[str, str] = {}
        """xdist's worker, by a test's id or the title of its section."""
        self._has_begun = has_begun
        self._part = ""
        self._failures: dict[str, list[str]] = {}
        """Each failing test's messages in the short summary."""
        self._sections: dict[str, deque[str]] = defaultdict(deque)
        self._section: tuple[str, Traceback] | None = None
        self._errors: dict[str, str] = {}
        self._running: str | None = None
        self._fatal: Outcome | None = None
        self._named = self._failure_lines = self._section_count = 0
        self._has_progress_lines = False
        self._problems: list[Problem] = []

    def feed(self, line: str) -> Event | None:
        if line.startswith(("=", "_", "-")) and self._read_rule(line):
            return None
        if crash := ("crashed while" in line and _WORKER_CRASH.search(line)):
            self._failures[crash[1].replace("\\", "/")] = [crash[0]]
        elif self._section:
            self._note_worker(self._section[0], line)
            self._section[1].feed(line)
        elif stopped := _STOPPED.fullmatch(line):
            self._problems.append(Problem(f"the run was cut short: {stopped[1] or stopped[2]}"))
        elif self._part in ("", "short test summary info"):
            return self._read_progress(line)
        return None

    def _note_worker(self, test: str, line: str) -> None:
        if worker := _WORKER.match(line):
            self._workers.setdefault(test, worker[1])

    def _read_rule(self, line: str) -> bool:
        banner, section = _BANNER.fullmatch(line), _SECTION.fullmatch(line)
        if not (banner or section or re.match(r"-+ (Captured|generated) ", line)):
            return False
        self._end_section()
        if banner:
            self._part, self._running = banner[1], None
        elif section and self._part in ("", "FAILURES", "ERRORS"):
            title = section[1].replace("\\", "/") if section[1].endswith(".py") else section[1]
            self._section = title, Traceback()
        return True

    def _end_section(self) -> None:
        if self._section and (error := self._section[1].error):
            self._section_count += 1
            if len(self._errors) > _ERRORS_KEPT_WHOLE:
                error = error[:_CHARACTERS_OF_LATER_ERRORS]
            title = re.sub(r"(?<=[\w\]]) [(\[].*[)\]]$", "", self._section[0])  # a subtest's values
            if "[" in title and not title.endswith("]"):  # they were the test's own parameters
                title = self._section[0]
            self._sections[title].append(self._errors.setdefault(error, error))
        self._section = None

    def _read_progress(self, line: str) -> Event | None:
        result = result_line(line) if "::" in line or line.startswith("ERROR") else None
        if result is None and self._running and (status := status_alone(line)):
            result = ResultLine(self._running, status)
        if result is None or result.status is None:
            self._running = result.id if result else self._running
            self._read_crash(line)
            return None
        self._has_begun, self._running = True, None
        if result.status is Status.FAILED:
            self._note_worker(result.id, line)
            self._failure_lines += bool(self._part)
            messages = self._failures.setdefault(result.id, [])
            if result.message:
                messages.append(with_type(result.message))
            return None
        if self._part and self._has_progress_lines:
            return None  # the summary repeats it
        self._has_progress_lines = not self._part
        self._named += 1
        return Outcome(result.id, result.status)

    def _read_crash(self, line: str) -> None:
        if self._fatal:
            if not self._fatal.id and (frame := FRAME.match(line)):
                self._fatal.id = f"{frame[1]}::{frame[2]}".replace("\\", "/")
                self._fatal.is_class_unknown = True
        # Most lines come here, and the substring tests are much quicker than the pattern.
        elif ("atal " in line or "fault" in line or "+++" in line) and (
            fatal := FATAL.search(line)
        ):
            self._has_begun = True
            if fatal[0].startswith("+"):
                self._fatal = Outcome(self._running or "", Status.HUNG, "timed out")
            else:
                self._fatal = Outcome(self._running or "", Status.CRASHED, fatal[0])

    def close(self, totals: dict[str, int] | None) -> Iterator[Event]:
        self._end_section()
        sharing = Counter(map(_heading, self._failures))
        for test_id, messages in self._failures.items():
            yield from self._outcomes(test_id, messages, sharing)
        for heading, errors in self._sections.items():
            chain, bracket, params = heading.partition("[")
            if re.fullmatch(r"[\w.]*test[\w.]*|\S+\.py", chain, re.IGNORECASE):
                names = chain if chain.endswith(".py") else chain.replace(".", "::")
                test_id = names + bracket + params
                yield from (self._failure(test_id, heading, error) for error in errors)
        yield from dict.fromkeys(self._problems)
        if totals is not None:
            yield from self._check_totals(totals)
        elif self._has_begun or self._sections:
            if self._fatal and self._fatal.id and self._fatal.id not in self._failures:
                yield self._fatal
            cause = (
                f"crashed ({self._fatal.error})" if self._fatal else "ends before pytest's summary"
            )
            yield Problem(f"the run {cause}" + (f", in {self._running}" if self._running else ""))

    def _outcomes(
        self, test_id: str, messages: list[str], sharing: dict[str, int]
    ) -> Iterator[Outcome]:
        heading = _heading(test_id)
        sections = self._sections.get(heading, deque())
        sharing[heading] -= 1
        # Tests of one name in several files have their sections in the order of the summary.
        own = min(len(sections), 1) if sharing[heading] else len(sections)
        errors = [sections.popleft() for _ in range(own)]
        for error in dict.fromkeys(errors or messages or [""]):
            outcome = self._failure(test_id, heading, error)
            if not errors and outcome.status is Status.FAILED:  # the summary cuts long messages
                outcome.is_error_partial = not error or error.endswith("...")
            yield outcome

    def _failure(self, test_id: str, heading: str, error: str) -> Outcome:
        worker = self._workers.get(test_id) or self._workers.get(heading, "")
        return Outcome(test_id, Status.of_error(error), error, origin=Origin(self.number, worker))

    def _check_totals(self, totals: dict[str, int]) -> Iterator[Event]:
        failed = sum(totals.get(word, 0) for word in ("failed", "error", "errors"))
        named = max(self._failure_lines, len(self._failures), self._section_count)
        if failed > named:
            yield Problem(f"{failed} tests failed, but the log names {named}; run pytest with -rfE")
        others = sum(totals.get(word, 0) for word in ("passed", "skipped", "xfailed", "xpassed"))
        if others > self._named:
            yield Unnamed(others - self._named)
