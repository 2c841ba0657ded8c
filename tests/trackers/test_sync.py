import base64
import contextlib
import http.server
import json
import threading
import time

import pytest

TOKEN = "s3cret-token"


class Server(http.server.ThreadingHTTPServer):
    """Answers each path with its (status, body, headers) in turn; the last one repeats."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.answers, self.requests = {}, []


class Handler(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.requests.append((self.path, self.headers["Authorization"]))
        answers = self.server.answers.get(self.path.partition("?fields")[0], [(404, {}, {})])
        status, body, headers = answers.pop(0) if len(answers) > 1 else answers[0]
        if status is None:
            time.sleep(2)
            return
        self.send_response(status)
        for name, value in headers.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write((body if isinstance(body, str) else json.dumps(body)).encode())

    def log_message(self, *_):
        pass


@contextlib.contextmanager
def serving():
    with Server() as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield server
        server.shutdown()


@pytest.fixture
def tracker(project):
    with serving() as server:
        project.environment.update(
            GITHUB_API_URL=f"{server.url}/api/v3",
            GITHUB_TOKEN=TOKEN,
            JIRA_URL=f"{server.url}/jira",
            JIRA_TOKEN=TOKEN,
            NO_PROXY="127.0.0.1",
        )
        yield server


@pytest.fixture
def stranger():
    with serving() as server:
        yield server


def ok(**body):
    return 200, body, {}


def sync(project, tracker, answers, status=0):
    tracker.answers = {
        f"/api/v3/repos/o/r/issues/{n}": list(a) for n, a in answers.items()
    } | tracker.answers
    project.issue("a", links=[f"{tracker.url}/o/r/issues/{n}" for n in answers])
    done = project.skipctl("sync", "--timeout", "1", status=status)
    assert TOKEN not in done.text + project.read("skiplists/trackers.json")
    return {
        key.rpartition("#")[2]: record
        for key, record in json.loads(project.read("skiplists/trackers.json"))["tickets"].items()
    }


def test_github_states(project, tracker):
    tracker.answers["/moved"] = [ok(state="open", html_url=f"{tracker.url}/o/new/issues/70")]
    answers = {
        1: [ok(state="closed", state_reason="completed")],
        2: [ok(state="closed", state_reason="not_planned")],
        3: [ok(state="closed", state_reason="duplicate")],
        4: [ok(state="closed", pull_request={"merged_at": "2026-01-01T00:00:00Z"})],
        5: [ok(state="closed", pull_request={"merged_at": None})],
        6: [(403, {}, {"Retry-After": "0"}), (502, "", {}), ok(state="open")],
        7: [(301, {}, {"Location": "/moved"})],
    }
    records = sync(project, tracker, answers)
    assert [r["resolution"] or r["state"] for r in records.values()] == [
        "fixed",
        "not-planned",
        "duplicate",
        "fixed",
        "not-planned",
        "open",
        "open",
    ]
    assert records["7"]["moved_to"].endswith("/o/new/issues/70")
    assert {authorization for _, authorization in tracker.requests} == {f"Bearer {TOKEN}"}


@pytest.mark.parametrize(
    ("answer", "problem"),
    [
        ((404, {}, {}), "not found"),
        ((410, {}, {}), "deleted"),
        ((401, {}, {}), "credentials"),
        ((200, "<html>Sign in</html>", {}), "login required"),
        ((200, [], {}), "not an issue"),
        (
            (403, {}, {"x-ratelimit-remaining": "0", "x-ratelimit-reset": "99999999999"}),
            "rate limited",
        ),
        ((None, "", {}), "no answer in 1 s"),
    ],
)
def test_a_fault_keeps_the_last_known_state(project, tracker, answer, problem):
    sync(project, tracker, {1: [ok(state="closed")]})
    tracker.answers.clear()
    records = sync(project, tracker, {1: [answer], 2: [answer]}, status=1)
    assert [(r["state"], r["stale"]) for r in records.values()] == [
        ("closed", True),
        ("unknown", True),
    ]
    assert problem in records["1"]["problem"]


def test_no_other_host_is_contacted(project, tracker, stranger):
    project.issue("b", links=[f"{stranger.url}/o/r/issues/5", f"{stranger.url}/browse/GSD-5"])
    records = sync(
        project, tracker, {1: [(302, "", {"Location": f"{stranger.url}/login"})]}, status=1
    )
    assert "another host" in records["1"]["problem"]
    assert "not contacted" in records["5"]["problem"]
    assert stranger.requests == []


@pytest.mark.parametrize("email", [None, "ci@example.invalid"])
def test_jira_and_verify_closed(project, tracker, email):
    for number, category in ((1, "done"), (2, "indeterminate")):
        fields = {
            "status": {"statusCategory": {"key": category}},
            "resolution": {"name": "Won't Do"},
        }
        tracker.answers[f"/jira/rest/api/2/issue/GSD-{number}"] = [
            ok(key=f"NEW-{number}", fields=fields)
        ]
        project.issue(
            f"i{number}",
            {"action": "skip", "tests": f"test_{number}"},
            links=f"{tracker.url}/jira/browse/GSD-{number}",
        )
    first, second = project.json("sync", env={"JIRA_EMAIL": email})["tickets"].values()
    assert (first["resolution"], second["state"]) == ("not-planned", "open")
    assert first["moved_to"].endswith("/jira/browse/NEW-1")
    basic = base64.b64encode(f"{email}:{TOKEN}".encode()).decode()
    assert tracker.requests[0][1] == (f"Basic {basic}" if email else f"Bearer {TOKEN}")
    project.write("test_a.py", "def test_1(): pass\ndef test_2(): pass")
    assert project.verdicts("--closed", "--repeat", "1") == {"test_1": "fixed"}


def test_labelled_issues_page_by_page(project, tracker):
    def page(number):
        body = f"Cases:\nop_ut,test_a.TestA,test_{number}"
        return [
            {
                "html_url": f"{tracker.url}/o/r/issues/{number}",
                "title": "T",
                "body": body,
                "labels": [{"name": "skipped"}],
            }
        ]

    tracker.answers = {
        "/api/v3/repos/o/r/issues?state=open&labels=skipped&per_page=100": [
            (200, page(1), {"Link": f'<{tracker.url}/second>; rel="next"'})
        ],
        "/second": [(200, page(2), {})],
    }
    project.skipctl("import", "github-issues", "o/r", "--label", "skipped")
    assert project.actions([f"test_a.py::TestA::test_{n}" for n in (1, 2, 3)]) == [
        "xfail",
        "xfail",
        None,
    ]


def test_add_from_a_tickets_address(project, tracker):
    body = "FAILED t/test_a.py::test_f - ValueError: bad tile"
    tracker.answers["/api/v3/repos/o/r/issues/3"] = [
        ok(state="open", title="Wrong tiles on B580", body=body)
    ]
    project.skipctl("add", "--from", f"{tracker.url}/o/r/issues/3")
    assert project.actions(["t/test_a.py::test_f"], "--platform", "bmg") == ["xfail"]
    assert project.json("list")["issues"][0]["links"] == [f"{tracker.url}/o/r/issues/3"]
