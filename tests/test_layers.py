"""The package's layout: layers, no cycles, and Lightning's internals in one place."""

import ast
import graphlib
import re
from functools import cache

import pytest
import torch
from helpers import ROOT
from lightning.pytorch import LightningDataModule, LightningModule, Trainer
from lightning.pytorch.callbacks import ModelCheckpoint, ProgressBar
from lightning.pytorch.cli import LightningCLI
from lightning.pytorch.loggers import CSVLogger

PACKAGE = "pno_lightning"
HELPERS = [
    *("errors", "files", "jit", "spec", "checkpoint", "migrations", "ranks", "yaml_text"),
    *("docstrings", "progress"),
]
LAYERS = [
    HELPERS,
    *(["problems"], ["oracles"], ["losses"], ["evaluation"], ["predictors"], ["data"]),
    *(["runtime"], ["methods"], ["api", "checks"], ["studies"], ["cli"], ["__main__"]),
]
LEVEL = {name: level for level, names in enumerate(LAYERS) for name in names}
INTERNALS = f"{PACKAGE}.runtime.internals"


@cache
def modules():
    paths = (path.relative_to(ROOT) for path in (ROOT / PACKAGE).rglob("*.py"))
    return {
        ".".join(path.with_suffix("").parts).removesuffix(".__init__"): ast.parse(
            (ROOT / path).read_text("utf-8")
        )
        for path in paths
    }


def imports(tree, known):
    """The package's modules that `tree` imports, inside functions too, but not for types alone."""
    if isinstance(tree, ast.If) and "TYPE_CHECKING" in ast.unparse(tree.test):
        return set()
    if isinstance(tree, ast.Import):
        return {alias.name for alias in tree.names} & known.keys() - {PACKAGE}
    if isinstance(tree, ast.ImportFrom):
        assert not tree.level, "imports are absolute"
        named = (f"{tree.module}.{alias.name}" for alias in tree.names)
        return {name if name in known else tree.module for name in named} & known.keys()
    return {name for child in ast.iter_child_nodes(tree) for name in imports(child, known)}


def upward_imports(trees):
    def level(module):  # the package itself can load any name
        return len(LAYERS) if module == PACKAGE else LEVEL[module.split(".")[1]]

    return [
        f"{module} imports {other}"
        for module, tree in trees.items()
        for other in imports(tree, trees)
        if level(other) > level(module)
    ]


def find_cycle(trees):
    try:
        graphlib.TopologicalSorter({m: imports(tree, trees) for m, tree in trees.items()}).prepare()
    except graphlib.CycleError as error:
        return error.args[1]


@cache
def private_names():
    """Those of Lightning's classes that we use or extend, less what torch and Python define."""
    owners = [Trainer(logger=False), LightningModule(), LightningDataModule(), ModelCheckpoint()]
    names = {
        name
        for owner in [*owners, CSVLogger("."), ProgressBar, LightningCLI]
        for name in dir(owner)
    }
    return {n for n in names - set(dir(torch.nn.Module())) if re.match("_[a-z]", n)}


def internals_used(tree):
    """Private names imported from Lightning, and those of its classes where it is imported."""
    found = set()
    for node in ast.walk(tree):
        if isinstance(node, ast.ImportFrom) and node.module.startswith("lightning"):
            names = [*node.module.split("."), *(alias.name for alias in node.names)]
            found |= {name for name in names if name.startswith("_")}
        elif isinstance(node, ast.Attribute | ast.FunctionDef):
            found |= {getattr(node, "attr", None) or node.name} & private_names()
    return found


def reaches_into_a_method(tree):
    text = ast.unparse(tree)
    return re.findall(r"lightning_module|pl_module|trainer\.(?:model|strategy\.model)\b", text)


def test_each_layer_imports_only_from_those_before_it():
    assert upward_imports(modules()) == []


def test_there_are_no_cycles():
    assert find_cycle(modules()) is None


def test_data_never_reaches_into_a_method():
    data = {name: tree for name, tree in modules().items() if name.startswith(f"{PACKAGE}.data")}
    assert [name for name, tree in data.items() if reaches_into_a_method(tree)] == []


def test_lightnings_internals_are_used_in_one_place():
    uses_lightning = LEVEL["data"]
    found = {
        name: used
        for name, tree in modules().items()
        if name != PACKAGE and LEVEL[name.split(".")[1]] >= uses_lightning
        if (used := internals_used(tree))
    }
    assert list(found) == [INTERNALS], found


@pytest.mark.parametrize(
    "source",
    [
        "self._trainer",
        "class Own(LightningCLI):\n def _parse_ckpt_path(self): pass",
        "from lightning.pytorch.loops import _FitLoop",
    ],
)
def test_an_internal_is_noticed(source):
    assert internals_used(ast.parse(source))


def test_a_broken_layout_is_noticed():
    trees = {
        f"{PACKAGE}.data.x": ast.parse(f"def f():\n from {PACKAGE}.methods import y"),
        f"{PACKAGE}.methods.y": ast.parse(f"import {PACKAGE}.data.x"),
    }
    assert upward_imports(trees) == [f"{PACKAGE}.data.x imports {PACKAGE}.methods.y"]
    assert set(find_cycle(trees)) == set(trees)
    assert reaches_into_a_method(ast.parse("self.trainer.lightning_module.oracle"))
