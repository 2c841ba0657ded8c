"""Where the history is. An address may hold a password, which is never shown."""

import os
import re
from dataclasses import dataclass, field
from pathlib import Path
from urllib.parse import unquote

from skipctl.support.errors import SkipctlError, display_path

VARIABLE = "SKIPCTL_HISTORY"
_SCHEME = re.compile(r"([A-Za-z][\w+.-]+)://")


class HistoryError(SkipctlError):
    """The history cannot be reached or used."""


@dataclass(frozen=True)
class Address:
    text: str = field(repr=False)
    is_default: bool = False

    @classmethod
    def find(cls, given: str | None, database_folder: Path) -> "Address":
        if text := (given or os.getenv(VARIABLE, "")).strip():
            return cls(text)
        return cls(str(database_folder.parent / ".skipctl" / "history.sqlite"), is_default=True)

    @property
    def file(self) -> Path | None:
        """None for a server."""
        scheme = _SCHEME.match(self.text)
        if scheme is None and not re.search(r"(?i)password=|:[^\\/:]*@", self.text):
            return Path(self.text)
        if self.text.startswith("sqlite:///"):
            return Path(self.text.removeprefix("sqlite:///"))
        if scheme is None or scheme[1].partition("+")[0].lower() not in ("postgresql", "postgres"):
            raise HistoryError("give the history as a file, or as postgresql://USER@HOST/DATABASE")
        return None

    def __str__(self) -> str:
        if self.file:
            return display_path(self.file)
        return self.scrub("postgresql://" + re.split("@|://", self.text)[-1].partition("?")[0])

    def scrub(self, message: str) -> str:
        """A driver takes a password with `@` or `/` in it for a host, and would quote its parts."""
        login = self.text.partition("://")[2].rpartition("@")[0]
        secrets = [login.partition(":")[2], *re.findall(r"(?i)password=([^&]*)", self.text)]
        parts = {part for secret in secrets for part in (secret, *re.split(r"[@/:?#]", secret))}
        for part in sorted(parts | set(map(unquote, parts)), key=len, reverse=True):
            if part:
                message = re.sub(rf"(?<!\w){re.escape(part)}(?!\w)", "***", message)
        return message
