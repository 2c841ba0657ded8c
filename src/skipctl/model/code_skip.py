"""A skip or xfail that is written in test code."""

from typing import NamedTuple

VARIABLE = "SKIPCTL_AUDIT"
"""It names the JSON file that tells a pytest process what to report and what to switch off."""

# Forms that show only while a test runs.
CALLS = ("pytest.skip", "pytest.xfail", "skipTest")
# Forms that cannot be switched off without editing the code.
FIXED_FORMS = ("raise SkipTest", "importorskip", "module skip")


class CodeSkip(NamedTuple):
    file: str
    """An absolute path."""
    line: int
    form: str
    """Such as `pytest.mark.skipif`, `unittest.skip` or `DecorateInfo`."""
    action: str
    reason: str = ""
    is_conditional: bool = False
    """Its form takes a condition, which is true here."""
    forbids_run: bool = False
    """As `xfail(run=False)` does."""
