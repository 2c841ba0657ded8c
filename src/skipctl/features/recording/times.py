"""When results were made."""

import contextlib
import datetime
import email.utils
import re

from skipctl.results.evidence import now
from skipctl.results.sources import Source

_UTC = datetime.timezone.utc
_LONGEST_TIME = 100
_TIMESTAMP = re.compile(r"""<testsuites?\s[^<>]*\btimestamp=["']([^"']+)""")
# `fromisoformat` takes few of these spellings before Python 3.11.
_YEAR_FIRST = re.compile(
    r"(\d{4})(?:[-/.](\d\d?)[-/.](\d\d?)|(\d\d)(\d\d))"
    r"(?:(?:T|_|,?\s+)(\d\d?):?(\d\d)(?::?(\d\d)(?:[.,](\d+))?)?)?"
    r"\s*(?:(Z|UTC|GMT)|([-+])(\d\d):?([0-5]\d)?(?: UTC)?)?"
)
_WITH_MONTH_NAME = re.compile(r"(?=.*\b\d{4}\b)[A-Z]{3}\b.*\d:\d\d (?!.*\b[AP]M\b).*")


def parse_time(text: str) -> datetime.datetime:
    """A time with no zone is this machine's. Raise ValueError unless the meaning is certain."""
    text = text.strip().upper()
    if len(text) > _LONGEST_TIME:
        raise ValueError(f"a text of {len(text):,} characters is not a time")
    try:
        if re.fullmatch(r"@?\d{10}", text):
            return datetime.datetime.fromtimestamp(int(text.lstrip("@")), _UTC)
        if found := _YEAR_FIRST.fullmatch(text):
            return _year_first(found).astimezone(_UTC)
        # As `date` and `git log` print it. A zone that Python does not know would be left out.
        if _WITH_MONTH_NAME.fullmatch(text):
            time = email.utils.parsedate_to_datetime(text)
            if time.tzinfo:
                return time.astimezone(_UTC)
    except (OverflowError, OSError):
        pass
    raise ValueError(f"{text!r} is not a time")


def _year_first(found: re.Match[str]) -> datetime.datetime:
    year, month, day = int(found[1]), int(found[2] or found[4]), int(found[3] or found[5])
    hour, minute, second = (int(part or 0) for part in found.group(6, 7, 8))
    microsecond = int((found[9] or "")[:6].ljust(6, "0"))
    zone = _UTC if found[10] else None
    if found[11]:
        offset = datetime.timedelta(hours=int(found[12]), minutes=int(found[13] or 0))
        zone = datetime.timezone(offset if found[11] == "+" else -offset)
    return datetime.datetime(year, month, day, hour, minute, second, microsecond, zone)


def time_of(source: Source) -> datetime.datetime:
    if found := _TIMESTAMP.search(source.head):
        with contextlib.suppress(ValueError):
            return parse_time(found[1])
    if source.path.is_file():
        return datetime.datetime.fromtimestamp(source.path.stat().st_mtime, _UTC)
    return now()
