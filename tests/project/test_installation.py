"""Install as users do. These tests need a package index."""

import json
import shutil
import sys

import pytest

from tests.support.project import REPOSITORY

pytestmark = pytest.mark.slow


@pytest.fixture
def source(project, tmp_path):
    """A git repository with the files as they are now, committed or not."""
    folder = tmp_path / "source"
    shutil.copytree(
        REPOSITORY / "src", folder / "src", ignore=shutil.ignore_patterns("__pycache__")
    )
    for name in ("pyproject.toml", "README.md", "LICENSE", ".pre-commit-hooks.yaml"):
        shutil.copy(REPOSITORY / name, folder)
    for arguments in (["init", "-q"], ["add", "."], ["commit", "-qm", "source"]):
        project.git(*arguments, cwd=folder)
    project.environment.update(
        PYTEST_DISABLE_PLUGIN_AUTOLOAD=None,
        PYTEST_PLUGINS=None,
        PRE_COMMIT_HOME=str(tmp_path / "hooks"),
        # Compiling only the modules that get imported is much quicker than compiling all.
        PIP_COMPILE="false",
        PYTHONDONTWRITEBYTECODE=None,
        PIP_DISABLE_PIP_VERSION_CHECK="1",
    )
    project.write("test_a.py", "def test_bad(): 1 / 0\ndef test_fixed(): pass")
    project.issue("a", {"action": "skip", "when": {"platform": "cpu"}, "tests": "test_*"})
    return folder


def test_the_pre_commit_hook_and_a_wheel_built_from_a_git_address(project, source, tmp_path):
    pytest.importorskip("pre_commit")
    revision = project.git("rev-parse", "HEAD", cwd=source)
    hook = {"repo": str(source), "rev": revision, "hooks": [{"id": "skipctl-lint"}]}
    project.write(".pre-commit-config.yaml", json.dumps({"repos": [hook]}))
    malformed = project.issue("b", links="not a link")
    project.commit()
    done = project.python("-m", "pre_commit", "run", "--all-files", status=1)
    assert "[malformed-link]" in done.stdout
    malformed.unlink()

    # The hook's environment holds the declared dependencies and no others, so the wheel can use it.
    (environment,) = (tmp_path / "hooks").glob("repo*/py_env-*")
    scripts = environment / ("Scripts" if sys.platform == "win32" else "bin")
    install = ["install", "--force-reinstall", "--no-deps", f"git+{source.as_uri()}"]
    project.run(scripts / "python", "-m", "pip", *install)
    project.run(scripts / "pytest", status=1)
    assert "2 skipped" in project.run(scripts / "pytest", "--skipctl-db", "skiplists").stdout
    assert (
        "remove this 1 of its 2 tests"
        in project.run(scripts / "skipctl", "verify", "--repeat", "1").stdout
    )
    project.run(scripts / "skipctl", "report", "-o", "page.html")
