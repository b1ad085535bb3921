"""The manual's examples run as written."""

import json
import shlex
from pathlib import Path

import pytest
from helpers import QUIET, ROOT, code_blocks, python

PAGES = ["README.md", *sorted(f"docs/{path.name}" for path in (ROOT / "docs").glob("*.md"))]


@pytest.mark.parametrize(
    "code", [code for page in PAGES for code in code_blocks(page, "python")], ids=lambda _: ""
)
def test_python_example(code):
    exec(code, {"__name__": __name__})


def test_new_method_is_short_and_runs_through_the_command_line():
    source = code_blocks("docs/extending.md", "python")[0]
    assert len(source.splitlines()) <= 15
    Path("hinge.py").write_text(source)
    fit, test = map(shlex.split, code_blocks("docs/extending.md", "bash")[0].splitlines())
    for command in (fit, test):
        result = python("-P", "-m", "pno_lightning", *command[1:], *QUIET)
        assert result.returncode == 0, result.stderr
    scores = json.loads(Path("runs/MNISTKnapsack-Hinge-1/test.json").read_text())
    assert scores["test/quality"] > 0.85
    unnamed = python("-m", "pno_lightning", *test[1:-2])
    assert unnamed.returncode == 1
    assert "--model hinge.Hinge" in unnamed.stderr
