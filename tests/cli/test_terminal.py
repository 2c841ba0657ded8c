"""Tables and the progress bar, in a log and on a terminal."""

import io
import os
import random
import sys

import pytest

from skipctl.cli.output import print_table, say
from skipctl.cli.progress import RunProgress
from skipctl.cli.table import table_lines
from skipctl.support.text import strip_ansi
from tests.support.processes import posix_only


def test_a_piped_table_is_never_wrapped(capsys, monkeypatch):
    monkeypatch.setenv("COLUMNS", "10")
    print_table(("issue", "n", "title"), [("a", 12, "one\ntwo"), ("longer-name", "", "")])
    assert capsys.readouterr().out.splitlines() == [
        "issue         n    title",
        "───────────────────────────",
        r"a             12   one\ntwo",
        "longer-name",
    ]
    print_table(("a", "b"), [("word " * 500, "end"), ("x", "y")])
    _, _, long, short = capsys.readouterr().out.splitlines()
    assert long == "word " * 500 + "   end"
    assert len(short) < 500


def test_a_log_in_a_code_page_gets_a_plain_rule(monkeypatch):
    monkeypatch.setattr(sys, "stdout", io.TextIOWrapper(written := io.BytesIO(), "cp1252"))
    print_table(("a", "b"), [])
    assert written.getvalue().splitlines() == [b"a   b", b"-----"]


def test_wide_characters_and_accents_keep_the_columns_in_line():
    rows = [("a", "b"), ("日本語", "1"), ("e\u0301", "2"), ("🐛", "3")]
    expected = ["a        b", "----------", "日本語   1", "e\u0301        2", "🐛       3"]
    assert list(table_lines(rows, None, "-")) == expected


def test_the_widest_column_is_folded_between_words():
    rows = [("id", "title"), ("sort", "returns the wrong order")]
    expected = ["id     title", "-" * 19, "sort   returns the", "       wrong order"]
    assert list(table_lines(rows, 19, "-")) == expected


def test_a_narrow_terminal_loses_no_character():
    chance = random.Random(0)
    for room in range(1, 60):
        row = ["".join(chance.choices("ab 日", k=chance.randrange(40))) for _ in range(3)]
        lines = list(table_lines([("1", "2", "3"), row], room, "-"))
        assert max(len(line) + line.count("日") for line in lines) <= max(room, 12)
        assert sorted("".join(lines[2:]).replace(" ", "")) == sorted("".join(row).replace(" ", ""))


@posix_only
def test_on_a_terminal_the_bar_gives_way_and_leaves_nothing_behind():
    import pty

    ours, theirs = pty.openpty()
    written = b""

    def wait_for(text):
        nonlocal written
        start = len(written)
        while text not in written[start:]:
            written += os.read(ours, 4096)

    with open(theirs, "w", encoding="utf-8") as terminal, pytest.MonkeyPatch.context() as patch:
        patch.setenv("TERM", "xterm")
        patch.setattr(sys, "stdout", terminal)
        patch.setattr(sys, "stderr", terminal)
        with RunProgress() as progress:
            progress.begin(2)
            progress.file_finished("a.py")
            wait_for(b"###############---------------] 1/2")
            progress.say("note")
            wait_for(b"1/2")
            say("result")
            progress.file_finished("b.py")
            wait_for(b"2/2")
        os.write(theirs, b"$")
        wait_for(b"$")
    os.close(ours)

    def as_shown(line):
        shown = ""
        for stroke in line.split("\r"):
            shown = stroke + shown[len(stroke) :]
        return shown.rstrip()

    screen = list(map(as_shown, strip_ansi(written.decode()).split("\n")))
    assert screen == ["Running 2 files", "note", "result", "$"]
