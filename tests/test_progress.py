"""Progress is a bar on a terminal, and a few whole lines in a log."""

import sys

from pno_lightning import progress as module
from pno_lightning.progress import progress


def work(title="Finished", **settings):
    with progress(title, 1000, "run", done=10, **settings) as advance:
        for _ in range(3):
            advance(330)


def test_a_log_gets_a_line_now_and_then(capsys, monkeypatch):
    work()
    assert (
        capsys.readouterr().err == "Finished: 340 of 1,000 runs.\nFinished: 1,000 of 1,000 runs.\n"
    )
    monkeypatch.setattr(module, "LINE_INTERVAL", 0)
    work()
    assert capsys.readouterr().err.splitlines()[1] == "Finished: 670 of 1,000 runs."


def test_quick_or_untitled_work_shows_nothing(capsys):
    work(delay=60)
    work(None)
    assert capsys.readouterr().err == ""


def test_a_terminal_gets_a_bar(capsys, monkeypatch):
    monkeypatch.setattr(sys.stderr, "isatty", lambda: True)
    work()
    assert "\rFinished:   1%" in capsys.readouterr().err
