"""The platforms and systems on which a bug report says that something fails."""

import re
from collections.abc import Iterable, Iterator

from skipctl.formats.bug_report.prose import Report, failing_clauses
from skipctl.machine.platforms import PlatformTable, parse_pci_id
from skipctl.model.links import without_links

_WORD = re.compile(r"(?<![\w.\\])[A-Za-z0-9]+(?![\w\\]|\.\w)")
_LONGEST_NAME = 3
_NEVER_A_PLATFORM = {"xpu", "intel", "cpu", "cuda", "hip", "gpu-max"}
_ONLY_IN_CAPITALS = {"cri", "acm", "adl", "rpl", "ada", "l4", "t4"}
_HOST_CPU = re.compile(
    r"(?:\b(?:host )?(?:CPU|processor|model name)\s*(?:model)?\s*[:=|]|\bhost CPU\b"
    r"|\b(?:AMD )?(?:EPYC|Ryzen|Threadripper)\b"
    r"|\bXeon\b|\bCore ?(?:\(TM\) )?(?:Ultra|i[3579])\b)[^,;]*|\b(?:\w+ ){1,2}(?:CPU"
    r"|processor|host)\b",
    re.IGNORECASE,
)
_DEVICE_LINE = re.compile(
    r"DeviceProperties|GPU ?\d+:|GPU models and configuration"
    r"|\[(?:ext_oneapi_)?level_zero:gpu|\b(?:device|GPU)(?: name)?\s*[:=]|^skipctl: ",
    re.IGNORECASE,
)
_DEVICE_ID = re.compile(r"device_id['\"]?[=:] ?(0x[0-9a-fA-F]+|\d{3,5})")
_SYSTEMS = {
    "linux": re.compile(
        r"(?<![\w/-])(?i:linux|ubuntu|debian|rhel|centos|fedora|sles|wsl2?)(?![a-zA-Z_])"
    ),
    "windows": re.compile(
        r"\bWindows\b|\bWINDOWS\b|(?i:(?<=on )windows|\[win(?:dows)?\]|\bwin ?(?:32|1[01])\b"
        r"|(?<=[:,] )win(?:dows)?\b)"
    ),
    "macos": re.compile(r"(?i:\bmac ?os\b|\bdarwin\b)"),
}
_SYSTEM_LINE = re.compile(
    r"\s*(?:OS:|Python platform:|platform \w+ --|\[gw\d+\] \w+ --|Windows fatal)"
)


def _named_platforms(text: str, table: PlatformTable) -> Iterator[str]:
    text = re.sub(r"\((?:R|TM)\)", "", without_links(text), flags=re.I)
    words = _WORD.findall(_HOST_CPU.sub(" , ", text))
    index = 0
    while index < len(words):
        for size in range(min(_LONGEST_NAME, len(words) - index), 0, -1):
            phrase = " ".join(words[index : index + size])
            name = table.lookup(phrase)
            is_vague = name in ("xpu", "cpu") or phrase.lower() in _NEVER_A_PLATFORM
            is_unlisted_id = name and name.startswith("0x") and not table.by_pci_id(name)
            is_plain_word = phrase.lower() in _ONLY_IN_CAPITALS and not phrase.isupper()
            if name and not (is_vague or is_unlisted_id or is_plain_word):
                yield table.by_pci_id(name) or name
                break
        index += size


def _narrowest(names: Iterable[str], table: PlatformTable) -> list[str]:
    unique = list(dict.fromkeys(names))
    return [
        name for name in unique if not any(name in table.lineage(other)[1:] for other in unique)
    ]


def platforms_in(report: Report, table: PlatformTable) -> list[str]:
    """What people say counts first. A dump only shows the reporter's own machine."""
    clauses = [clause for text in report.paragraphs() for clause in failing_clauses(text)]
    if said := [name for clause in clauses for name in _named_platforms(clause, table)]:
        return _narrowest(said, table)
    seen: list[str] = []
    for line in report.lines:
        if (line.is_code or line.is_dump) and (
            _DEVICE_LINE.search(line.text) or _DEVICE_ID.search(line.text)
        ):
            ids = [
                parse_pci_id(n if n.startswith("0x") else f"{int(n):#06x}")
                for n in _DEVICE_ID.findall(line.text)
            ]
            by_id = list(filter(None, (table.by_pci_id(pci_id or "") for pci_id in ids)))
            seen += by_id or _named_platforms(line.text, table)
    discrete = [
        name for name in seen if name not in table.platforms or table.platforms[name].discrete
    ]
    intel = [name for name in discrete if table.lineage(name)[-1] == "xpu"]
    if not seen and any(re.search(r"\bon CUDA\b|\[CUDA\]", clause) for clause in clauses):
        return ["cuda"]
    return _narrowest(intel or discrete or seen, table)


def systems_in(report: Report) -> list[str]:
    clauses = [
        clause for text in report.paragraphs() for clause in failing_clauses(without_links(text))
    ]
    headers = [line.text for line in report.lines if _SYSTEM_LINE.match(line.text)]
    for texts in (clauses, headers):
        if found := [name for name, pattern in _SYSTEMS.items() if any(map(pattern.search, texts))]:
            return found
    return []
