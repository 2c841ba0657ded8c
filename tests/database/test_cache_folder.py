import sys

import pytest

from skipctl.database.cache import cache_folder


@pytest.mark.parametrize(
    ("system", "variables", "expected"),
    [
        ("linux", {}, "home/.cache/skipctl"),
        ("linux", {"XDG_CACHE_HOME": "{}/other"}, "other/skipctl"),
        ("linux", {"XDG_CACHE_HOME": "relative"}, "home/.cache/skipctl"),
        ("darwin", {}, "home/Library/Caches/skipctl"),
        ("win32", {"LOCALAPPDATA": "{}/local"}, "local/skipctl/Cache"),
        ("win32", {"XDG_CACHE_HOME": "{}/other"}, "home/AppData/Local/skipctl/Cache"),
    ],
)
def test_the_cache_lies_where_the_system_keeps_caches(tmp_path, system, variables, expected):
    with pytest.MonkeyPatch.context() as patch:
        for name in ("SKIPCTL_CACHE_DIR", "XDG_CACHE_HOME", "LOCALAPPDATA"):
            patch.delenv(name, raising=False)
        for name, value in {"HOME": "{}/home", "USERPROFILE": "{}/home", **variables}.items():
            patch.setenv(name, value.format(tmp_path))
        patch.setattr(sys, "platform", system)
        found = cache_folder()
    assert found == tmp_path / expected
