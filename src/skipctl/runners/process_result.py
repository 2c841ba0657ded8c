"""What one child process did, as its journal and its exit tell it."""

from dataclasses import dataclass, field
from typing import Any

from skipctl.model.outcome import Outcome, Status
from skipctl.support.processes import describe_exit


@dataclass
class ProcessResult:
    outcomes: list[Outcome] = field(default_factory=list)
    """In the order in which the tests ran."""
    running: str | None = None
    paths: list[str] = field(default_factory=list)
    """What pytest was asked to collect, as ids."""
    imported: list[str] = field(default_factory=list)
    import_failures: dict[str, Outcome] = field(default_factory=dict)
    collected: dict[str, list[Any]] = field(default_factory=dict)
    pytest_status: int | None = None
    """None if pytest did not get to its end."""
    status: int | None = None
    """None if the process hung, or could not be started."""
    hung_after: float | None = None
    silent_seconds: float = 0
    output: str = ""
    """The end of what it printed since the last test started."""

    def read(self, event: dict[str, Any]) -> None:
        match event["event"]:
            case "session":
                self.paths = event["paths"]
            case "import":
                self.imported.append(event["file"])
            case "unimportable":
                failure = Outcome(event["file"], Status(event["status"]), event["error"])
                self.import_failures[failure.id] = failure
            case "tests":
                self.collected[event["file"]] = event["tests"]
            case "start":
                self.running = event["test"]
            case "finish":
                self.running = None
                self.outcomes.append(
                    Outcome(
                        event["test"], Status(event["status"]), event["error"], event["seconds"]
                    )
                )
            case "end":
                self.pytest_status = event["status"]

    @property
    def is_clean(self) -> bool:
        return self.pytest_status is not None and self.pytest_status == self.status

    @property
    def has_collected(self) -> bool:
        """A crash while the interpreter shuts down does not undo a collection."""
        return self.pytest_status in (0, 1, 5)

    def as_failure(self, test: str, moment: str = "") -> Outcome:
        """Charge the way it ended to a test. Users' rules match these texts: never change them."""
        if self.hung_after is not None:
            error = f"timed out after {self.hung_after:g} s{moment}"
            return Outcome(test, Status.HUNG, error, self.silent_seconds)
        cause = "killed" if self.status is None else describe_exit(self.status)
        error = f"crashed{moment}: {cause}\n{self.output}".strip()
        return Outcome(test, Status.CRASHED, error, self.silent_seconds)
