"""The manual's examples run as written."""

import json
import re
import runpy
import shlex
import shutil
from pathlib import Path

import pytest
from forking import forked
from helpers import QUIET, ROOT, code_blocks

from pno_lightning.cli import main

PAGES = ["README.md", *sorted(f"docs/{path.name}" for path in (ROOT / "docs").glob("*.md"))]


@pytest.mark.parametrize(
    "code",  # the examples with recourse are run, and checked, by a test of their own
    [code for page in PAGES if "recourse_" not in page for code in code_blocks(page, "python")],
    ids=lambda _: "",
)
def test_python_example(code):
    if "from pyepo" in code:
        pytest.importorskip("pyepo")
    shutil.copytree(ROOT / "examples", "examples")
    exec(code, {"__name__": __name__})


def test_new_method_is_short_and_runs_through_the_command_line():
    source = code_blocks("docs/extending.md", "python")[0]
    assert len(source.splitlines()) <= 15
    Path("hinge.py").write_text(source)
    fit, test = map(shlex.split, code_blocks("docs/extending.md", "bash")[0].splitlines())
    for command in (fit, test):
        result = forked("-m", "pno_lightning", *command[1:], *QUIET)
        assert result.returncode == 0, result.stderr
    scores = json.loads(Path("runs/MNISTKnapsack-Hinge-1/test.json").read_text())
    assert scores["test/quality"] > 0.85
    unnamed = forked("-m", "pno_lightning", *test[1:-2])
    assert unnamed.returncode == 1
    assert "--model hinge.Hinge" in unnamed.stderr


def test_tutorial(capsys):
    for folder in ("examples", "configs"):
        shutil.copytree(ROOT / folder, folder)
    assert code_blocks("docs/tutorial.md", "yaml") == [Path("examples/orders.yaml").read_text()]
    for block in code_blocks("docs/tutorial.md", "bash"):
        program, *args = shlex.split(block)
        brief = ["--seeds=1", "--trainer.max_epochs=3"] if args[0] == "study" else []
        if program == "pno":
            main([*args, *brief])
        else:
            runpy.run_path(*args, run_name="__main__")
    assert "Best on validation data" in capsys.readouterr().out
    assert json.loads(Path("runs/Table-SPOPlus-1/test.json").read_text())["test/quality"] > 0.95
    decided = Path("decisions.csv").read_text().splitlines()
    assert [row.rsplit(",", 2)[0] for row in decided] == Path("tomorrow.csv").read_text().split()
    assert {row[-1] for row in decided[1:]} == {"0", "1"}


@pytest.mark.parametrize("page", PAGES)
def test_links_lead_somewhere(page):
    for file, anchor in re.findall(r"\]\(([\w./]*)#?([\w-]*)\)", (ROOT / page).read_text("utf-8")):
        target = (ROOT / page).parent / file if file else ROOT / page
        assert target.exists(), file
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text("utf-8").lower(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", h).replace(" ", "-") for h in headings]
