import os
import re
import shutil

import pytest

from tests.support.project import shared_data

FLAGS = [
    "--disable-gpu",
    "--disable-quic",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
]
SHOWN = "#matrix tbody tr:not([hidden])"


@pytest.fixture(scope="module")
def browser():
    playwright = pytest.importorskip("playwright.sync_api")
    program = os.environ.get("CHROMIUM") or shutil.which("chromium")
    if not program:
        pytest.skip("needs chromium on PATH, or named by CHROMIUM")
    with playwright.sync_playwright() as driver:
        yield driver.chromium.launch(executable_path=program, args=FLAGS)


def visit(browser, project, *arguments, scheme="light"):
    project.skipctl("report", "-o", "page.html", *arguments)
    page = browser.new_page(color_scheme=scheme)
    requests, errors = [], []
    page.on("request", lambda request: requests.append(request.url))
    page.on("pageerror", errors.append)
    page.on("console", errors.append)
    page.goto((project.root / "page.html").as_uri())
    assert (len(requests), errors) == (1, [])
    return page


def luminance(colour):
    channels = [int(value) / 255 for value in re.findall(r"\d+", colour)[:3]]
    return 0.05 + sum(
        weight * value**2.2
        for weight, value in zip((0.2126, 0.7152, 0.0722), channels, strict=True)
    )


@pytest.mark.parametrize("scheme", ["light", "dark"])
def test_the_page(browser, project, scheme):
    title = "</script><script>document.title = 'run'</script>"
    project.configure(
        targets={name: {"platform": name} for name in ("cpu", "bmg")}, verify={"repeat": 1}
    )
    project.write("test_a.py", "def test_a(): pass")
    project.write(
        "ids.txt", "test_a.py::test_a\ntest_a.py::test_b_xpu_int8\ntest_a.py::test_b_xpu_float16"
    )
    project.issue(
        "a",
        {"action": "skip", "when": {"platform": "cpu"}, "tests": "test_a"},
        title=title,
        links="javascript:alert(1)",
    )
    project.commit(env={"GIT_COMMITTER_DATE": "2020-01-01T12:00:00"})
    project.issue(
        "b",
        {"action": "xfail", "when": {"platform": "bmg"}, "tests": "test_b_*"},
        links="https://github.com/o/r/issues/1",
    )
    project.write(
        "skiplists/trackers.json",
        '{"version": 1, "tickets": {"github.com/o/r#1": {"url": "", "state": "closed"}}}',
    )
    project.commit()
    project.skipctl("verify", "-o", "e.json")
    page = visit(browser, project, "--inventory", "ids.txt", "--evidence", "e.json", scheme=scheme)
    assert page.title() == "Known issues"
    assert page.locator("#matrix summary").all_inner_texts() == ["About b", title]
    assert page.locator("a[href^=javascript]").count() == 0
    assert page.locator("td[data-target=bmg]").inner_text().split() == ["2", "xfail"]
    assert "remove the skip rule" in page.inner_text("#ready")
    assert "About b" in page.inner_text("#closed")
    assert page.locator("#trend circle").count() == 2
    assert page.locator("tr", has_text="over a year").inner_text().split()[-1] == "1"
    page.keyboard.press("/")
    page.keyboard.type("test_b")
    assert page.locator(SHOWN).count() == 1
    page.keyboard.press("Tab")
    page.keyboard.press("ArrowDown")
    assert page.inner_text("#shown") == "0 of 2 issues"
    for cell in ("body", "td.skip", "td.xfail"):
        colours = page.eval_on_selector(
            cell, "e => [getComputedStyle(e).color, getComputedStyle(e).backgroundColor]"
        )
        text, background = map(luminance, colours)
        assert (text / background if scheme == "dark" else background / text) > 7


def test_the_page_of_real_lists(browser, project):
    project.skipctl("import", "triton", shared_data("triton-skiplist"))
    page = visit(browser, project)
    assert page.locator(SHOWN).count() == len(project.json("list")["issues"])
    page.select_option("[name=target]", "lts")
    assert page.locator(SHOWN).count() == len(project.json("list", "--target", "lts")["issues"])
