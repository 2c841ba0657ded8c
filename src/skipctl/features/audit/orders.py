"""Tell the audit's plugin, in each pytest process, what to report and what to switch off."""

import json
from collections.abc import Iterable, Mapping
from pathlib import Path

from skipctl.model.code_skip import VARIABLE, CodeSkip

_PLUGIN = "skipctl.pytest_io.skips.plugin"


def plugin_environment(
    path: Path,
    base: Path,
    inherited: Mapping[str, str],
    *,
    output: Path | None = None,
    off: Iterable[CodeSkip] = (),
    hidden: Mapping[str, str] | None = None,
) -> dict[str, str]:
    """Write the orders to `path`, and return the variables that make pytest follow them."""
    orders = {
        "base": str(base),
        "output": output and str(output),
        "off": [(skip.file, skip.line) for skip in off],
        "hidden": hidden or {},
    }
    path.write_text(json.dumps(orders))
    plugins = ",".join(filter(None, [inherited.get("PYTEST_PLUGINS"), _PLUGIN]))
    return {VARIABLE: str(path), "PYTEST_PLUGINS": plugins}
