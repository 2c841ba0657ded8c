"""Where a run's results came from. JUnit XML holds it as a property of the suite."""

import datetime
import json
import os
import re
from collections.abc import Iterable
from dataclasses import asdict, dataclass, field
from typing import Any

REDACTED = "[redacted]"
_SECRET_NAME = re.compile(
    r"token(?!iz|s\b)|secret|passw|passphrase|credential|cookie|auth(?!or\b)|bearer"
    r"|(?:api|access|private|license|ssh)[-_]?key|(?<![a-z])(?:key|pwd|pass|pat|dsn)(?![a-z])",
    re.IGNORECASE,
)
# A password in an address, a secret in a query or a header, and tokens with a well-known prefix.
_SECRET_VALUE = re.compile(
    r"://[^/\s]*@|(?i:token|secret|password|key|sig|authorization)[=:]|(?i:\bbearer )"
    r"|\b(?:gh[opsur]_|github_pat_|glpat-|hf_|sk-|xox[abp]-|AKIA|eyJ)[A-Za-z0-9_-]{16}"
)


def without_secret(name: str, value: str) -> str:
    return REDACTED if _SECRET_NAME.search(name) or _SECRET_VALUE.search(value) else value


def without_secrets(arguments: Iterable[str]) -> list[str]:
    """Redact `--name=value`, `--name value` and `NAME=value` where they look like a secret."""
    kept, option = [], ""
    for argument in arguments:
        name, equals, value = argument.partition("=")
        is_option = argument.startswith("-")
        if option and not argument.startswith("--") and _SECRET_NAME.search(option):
            kept.append(REDACTED)
        elif equals and not _SECRET_VALUE.search(name):
            inner_name = value.partition("=")[0] if "=" in value else ""
            kept.append(f"{name}={without_secret(f'{name} {inner_name}', value)}")
        else:
            kept.append(without_secret("", argument))
        option = argument if is_option and not equals else ""
    return kept


def _now() -> str:
    return datetime.datetime.now(datetime.timezone.utc).isoformat()


@dataclass
class RunRecord:
    machine: dict[str, Any]
    """As `Machine.to_json` gives it, with the sources."""
    options: list[str] = field(default_factory=list)
    """pytest's arguments, those from `addopts` and PYTEST_ADDOPTS first."""
    target: str | None = None
    commit: str | None = None
    time: str = field(default_factory=_now)
    id: str = field(default_factory=lambda: os.urandom(8).hex())

    def to_text(self) -> str:
        """Return the JSON that is stored. No secret gets into it."""
        data = asdict(self)
        variables = self.machine.get("env") or {}
        data["machine"]["env"] = {n: without_secret(n, v) for n, v in variables.items()}
        data["options"] = without_secrets(self.options)
        return json.dumps(data)

    @classmethod
    def from_text(cls, text: str) -> "RunRecord":
        """Raise ValueError if it is damaged. Keys of later releases are passed over."""
        try:
            data = json.loads(text)
            record = cls(dict(data["machine"]), list(map(str, data["options"])))
            record.time, record.id = str(data["time"]), str(data["id"])
        except (KeyError, TypeError, RecursionError) as error:
            raise ValueError(f"not the record of a run: {error!r}") from None
        record.target = str(data["target"]) if data.get("target") else None
        record.commit = str(data["commit"]) if data.get("commit") else None
        return record
