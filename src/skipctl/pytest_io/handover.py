"""What the runner tells the plugin in a child process."""

from typing import Any

import pytest

MACHINE = pytest.StashKey[dict[str, Any]]()
"""The machine's facts as JSON, so that no child detects them again."""
