"""The worked examples run from top to bottom, for one epoch, and warn of nothing."""

import re
from functools import partial
from pathlib import Path

import matplotlib.pyplot as plt
import pandas as pd
import pytest
from helpers import ROOT

SOURCES = {path.stem: path.read_text("utf-8") for path in sorted(ROOT.glob("examples/*.py"))}
NOTEBOOKS = [name for name, source in SOURCES.items() if source.startswith("# %%")]
FILES = {"battery": ["PJM/storage"], "demand": ["YAZ"], "new_method": ["ICON/Data"]}
ROWS = {"battery": 60 * 24, "demand": 60}


@pytest.mark.parametrize("name", NOTEBOOKS)
def test_example_runs_quietly_and_draws(name, need_files, recwarn, caplog, capsys, monkeypatch):
    need_files(*FILES.get(name, []))
    if "from pyepo" in SOURCES[name]:
        pytest.importorskip("pyepo")
    source, count = re.subn(r"(?m)^EPOCHS = \d+$", "EPOCHS = 1", SOURCES[name])
    assert count == 1
    if name in ROWS:
        monkeypatch.setattr(pd, "read_csv", partial(pd.read_csv, nrows=ROWS[name]))
    plt.switch_backend("agg")
    exec(compile(source, f"{name}.py", "exec"), {"__name__": __name__})
    plt.close("all")
    assert Path(f"{name}.png").stat().st_size > 5000
    assert not re.search(r"\b(nan|inf)\b", capsys.readouterr().out)
    hidden = DeprecationWarning, PendingDeprecationWarning, ResourceWarning  # as Python has it
    assert not [str(w.message) for w in recwarn if not issubclass(w.category, hidden)]
    assert not [record.message for record in caplog.records if record.levelname == "WARNING"]
    assert f"../examples/{name}.py" in (ROOT / "docs/examples.md").read_text("utf-8")
