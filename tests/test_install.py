"""Importing and compiling, in processes of their own."""

import shutil
from pathlib import Path

from helpers import ROOT, python

SOLVE = """
import sys, torch, pno_lightning as pno
from pno_lightning.problems.knapsack.kernels import take_best

oracle = pno.Oracle(pno.Knapsack(capacity=1))
assert pno.spo_plus([[1, 2, 3]], [[3, 2, 1]], oracle).item() == 6
assert pno.imle and pno.SolutionPool and pno.LinearProblem
print("lightning" in sys.modules, len(take_best.stats.cache_hits), pno.__file__)
"""


def solve_from_a_copy(**environment):
    result = python("-c", SOLVE, PYTHONPATH=str(Path("site").absolute()), **environment)
    assert result.returncode == 0, result.stderr
    has_lightning, cache_hits, place = result.stdout.split(maxsplit=2)
    assert (has_lightning, place.startswith(str(Path("site").absolute()))) == ("False", True)
    return int(cache_hits)


def test_kernels_compile_once_without_lightning_and_need_nowhere_to_write():
    shutil.copytree(ROOT / "pno_lightning", "site/pno_lightning", ignore=lambda *_: ["__pycache__"])
    # Files in the folders' places stop even root from writing there.
    blocked = [Path("home").absolute(), Path("site/pno_lightning/problems/knapsack/__pycache__")]
    for path in blocked:
        path.touch()
    nowhere = dict.fromkeys(["HOME", "XDG_CACHE_HOME", "LOCALAPPDATA"], str(blocked[0]))
    assert solve_from_a_copy(**nowhere, NUMBA_CACHE_DIR="") == 0
    blocked[1].unlink()
    assert [solve_from_a_copy(**nowhere, NUMBA_CACHE_DIR="") for _ in range(2)] == [0, 1]
