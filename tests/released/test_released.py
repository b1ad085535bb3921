"""What users stored with the released code gives today what it gave then."""

import json
import re
import shutil
from pathlib import Path

import numpy as np
import observations
import pandas as pd
import pytest
from helpers import ROOT, code_blocks, fit, run

FILES = Path(__file__).parent / "format1"
EXPECTED = json.loads((FILES / "expected.json").read_text())
RUN = Path("runs/Table-QPTL-1")
pytestmark = pytest.mark.filterwarnings("ignore:Be aware that when using `ckpt_path`")
# Another CPU rounds float32 otherwise, and training carries that along.
STORED, TRAINED = 1e-5, 1e-3


@pytest.fixture(autouse=True)
def copied_files(isolated):
    shutil.copytree(FILES, ".", dirs_exist_ok=True)


def is_close(found, expected, tolerance):
    return np.abs(np.subtract(found, expected)).max() <= tolerance * np.abs(expected).max()


def assert_same(found, expected, tolerance):
    for column in ("prediction", "decision"):
        atol = tolerance * np.abs(expected[column]).max()
        np.testing.assert_allclose(found[column], expected[column], 0, atol, err_msg=column)
    assert_same_scores(found.get("scores"), expected.get("scores", {}), tolerance)


def assert_same_scores(found, expected, tolerance):
    for name, score in expected.items():
        assert found[name] == pytest.approx(score, rel=10 * tolerance, abs=tolerance), name


@pytest.mark.parametrize("name", EXPECTED["stored"])
def test_a_checkpoint_decides_and_scores_as_it_did(name):
    assert_same(observations.as_stored(name), EXPECTED["stored"][name], STORED)


@pytest.mark.parametrize("name", EXPECTED["resumed"])
def test_a_checkpoint_resumes_as_it_did(name):
    assert_same(observations.resumed(name), EXPECTED["resumed"][name], TRAINED)


def test_resuming_moved_every_network_by_more_than_the_tolerance():
    unmoved = {
        name
        for name, stored in EXPECTED["stored"].items()
        if is_close(EXPECTED["resumed"][name]["prediction"], stored["prediction"], 5 * TRAINED)
    }
    # The first epoch completed these.
    assert unmoved == {"linear", "forest", "hedged", "orders_forest", "correction_weights"}


@pytest.mark.parametrize("name", EXPECTED["tomorrow"])
def test_a_table_checkpoint_decides_without_its_training_files(name):
    expected = EXPECTED["tomorrow"][name]
    for path in ("orders.csv", "sales.csv", "roads.csv", "bakery.lp"):
        Path(path).unlink()
    assert_same(observations.tomorrow(name, expected["rows"]), expected, STORED)


def test_a_run_folder_tests_and_predicts_as_it_did():
    best = f"--ckpt_path={RUN}/checkpoints/best.ckpt"
    run("test", best, "--output=today.json")
    then, today = (json.loads(Path(path).read_text()) for path in (RUN / "test.json", "today.json"))
    scores = {name: score for name, score in then.items() if name.startswith("test/")}
    assert len(scores) >= 5
    assert_same_scores(today, scores, STORED)
    run("predict", best, "--data.path=orders_tomorrow.csv", "--output=today.csv")
    then, today = pd.read_csv(RUN / "decisions.csv"), pd.read_csv("today.csv")
    pd.testing.assert_frame_equal(today[then.columns], then, rtol=10 * STORED)


def test_a_run_folder_resumes_as_it_did_and_stays_untouched():
    before = {path: path.read_bytes() for path in RUN.rglob("*.*")}
    folder = fit(f"--ckpt_path={RUN}/checkpoints/last.ckpt", "--trainer.max_epochs=4")
    decided = observations.tomorrow(f"{folder}/checkpoints/last", "orders_tomorrow.csv")
    assert_same(decided, EXPECTED["run"], TRAINED)
    assert (folder / "checkpoints/best.ckpt").is_file()
    assert {path: path.read_bytes() for path in RUN.rglob("*.*")} == before


def test_a_run_folder_s_config_still_runs():
    assert (fit("-c", RUN / "config.yaml") / "test.json").is_file()


def test_the_released_manual_s_examples_still_run():
    """`test_docs.py` runs those that today's manual has unchanged."""
    pages = ["README.md", *ROOT.glob("docs/*.md")]
    current = {code for page in pages for code in code_blocks(page, "python")}
    released = code_blocks(FILES / "manual.txt", "python")
    assert len(released) == 14
    Path("examples").mkdir()
    shutil.copy("bakery.lp", "examples")
    # PyEPO is optional, so its example comes last.
    for code in sorted(set(released) - current, key=lambda code: ("from pyepo" in code, code)):
        if "from pyepo" in code:
            pytest.importorskip("pyepo")
        exec(code, {"__name__": __name__})


def test_the_files_name_no_machine_s_folder():
    for path in FILES.rglob("*.*"):
        assert not re.search(rb"/(tmp|home|work|Users|root)/", path.read_bytes()), path
