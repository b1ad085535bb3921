import os
import subprocess
import sys
from pathlib import Path

import pytest
from helpers import ROOT


@pytest.mark.parametrize(("reason", "status"), [("needs a GPU", 0), ("X is not in PNO_DATA", 1)])
def test_a_skip_for_want_of_data_fails_the_checks(reason, status):
    Path("test_it.py").write_text(f"import pytest\ndef test(): pytest.skip({reason!r})")
    result = subprocess.run(
        [sys.executable, "-m", "pytest", "-p", "require_data", "-p", "xdist.plugin", "-n1"],
        env=os.environ
        | {
            "PYTHONPATH": str(ROOT / ".ci"),
            "PYTEST_ADDOPTS": "",
            "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1",
        },
        capture_output=True,
        text=True,
    )
    assert "1 skipped" in result.stdout
    assert (result.returncode, "The data should be here" in result.stdout) == (status, bool(status))
