"""A study file, and the runs that it stands for."""

import contextlib
import functools
import hashlib
import itertools
import json
import math
import os
import re
from dataclasses import dataclass, field, fields
from pathlib import Path
from typing import Any

from pno_lightning.errors import InputError, require_choice
from pno_lightning.studies.options import (
    Setting,
    as_json,
    config_text,
    read_mapping,
    self_contained,
    settings_of,
)

MAX_RUNS = 100_000

Where = dict[str, Any]  # axis: a level, or a list of levels


@dataclass(frozen=True)
class Run:
    levels: dict[str, Any]  # of each axis, and the seed
    args: list[str]  # for `pno fit`
    inputs: list[str]  # digests of the tables and models that they name

    @property
    def label(self) -> str:
        return _label(self.levels)

    @property
    def takes_any_gpu(self) -> bool:
        """Whether it runs on one device, and doesn't say which."""
        return dict(settings_of(self.args)).get("trainer.devices", 1) == 1

    @property
    def folder_name(self) -> str:
        """Changes with the settings, so that an edited study never reuses a stale result."""
        digest = hashlib.sha256(
            json.dumps([self.label, self.args, *self.inputs]).encode()
        ).hexdigest()
        return f"{file_name(self.label)}_{digest[:10]}"


@dataclass
class Study:
    """The keys of a study file; docs/studies.md describes each."""

    path: Path
    data: dict[str, Any]
    methods: dict[str, Any]
    seeds: int | list[int] = 3
    base: Any = None
    grid: dict[str, list[Any]] = field(default_factory=dict)
    adjust: list[dict[str, Any]] = field(default_factory=list)
    exclude: list[Where] = field(default_factory=list)
    metrics: list[str] = field(default_factory=lambda: ["test/quality"])
    compare: Where = field(default_factory=dict)
    plots: list[dict[str, Any]] = field(default_factory=lambda: [{"x": "epoch"}])
    keep_checkpoints: bool = True
    verdict: bool = False

    @classmethod
    def read(cls, path: Path) -> "Study":
        content = read_mapping(path)
        if (parent := content.pop("extends", None)) is not None:
            if Path(str(parent)).name != parent:  # or the paths in it would mean other files
                raise InputError(f"{path}: extends must name a file in the same folder.")
            content = read_mapping(path.with_name(parent)) | content
        try:
            for key, value in content.items():
                require_choice("key", key, [each.name for each in fields(cls)][1:])
                if not isinstance(value, KINDS.get(key, object)):
                    raise InputError(f"{key} has the wrong form: {value!r}. See docs/studies.md.")
            for key in ("data", "methods"):
                if not content.get(key):
                    raise InputError(f"{key} must give at least one name with its settings.")
            study = cls(path, **content)
            study._check()
        except InputError as error:
            raise InputError(f"{path}: {error}") from None
        return study

    @property
    def axes(self) -> dict[str, list[Any]]:
        """Each axis's levels. An option of the grid goes by its last part."""
        grid = {option.rpartition(".")[2]: levels for option, levels in self.grid.items()}
        return {"data": list(self.data), "method": list(self.methods), **grid}

    @property
    def baselines(self) -> Where:
        return self.compare or {"method": next(iter(self.methods))}

    def runs(self, extra: list[str]) -> list[Run]:
        """Seed by seed, so that a study stopped early has whole grids. `extra` overrides all."""
        seeds = range(self.seeds) if isinstance(self.seeds, int) else self.seeds
        size = len(seeds) * math.prod(map(len, self.axes.values()))
        if not 0 < size <= MAX_RUNS:
            raise InputError(f"{self.path}: {size:,} runs; a study takes from 1 to {MAX_RUNS:,}.")
        cells = [
            dict(zip(self.axes, cell, strict=True))
            for cell in itertools.product(*self.axes.values())
        ]
        cells = [c for c in cells if not any(matches(c, where) for where in self.exclude)]
        if not cells:
            raise InputError(f"{self.path}: exclude leaves no run.")
        extra = self_contained(extra)
        overrides = settings_of(extra)
        if len(seeds) > 1 and "seed_everything" in dict(overrides):
            raise InputError(
                "the study chooses the seeds, but an option or config after it sets "
                "seed_everything, which would replace them all. Leave it out, and use --seeds."
            )
        args = [self._cell_args(cell, self.base) for cell in cells]
        settings = [settings_of(each) + overrides for each in args]
        self._check_labels(cells, settings)
        digest = functools.cache(_file_digest)
        inputs = [list(map(digest, _input_files(each))) for each in settings]
        return [
            Run(
                cell | {"seed": seed},
                [*own, f"--seed_everything={seed}", f"--data.seed={seed}", *extra],
                digests,
            )
            for seed in seeds
            for cell, own, digests in zip(cells, args, inputs, strict=True)
        ]

    def _cell_args(self, cell: dict[str, Any], base: Any) -> list[str]:
        point = dict(zip(self.grid, list(cell.values())[2:], strict=True))
        adjusted = [rule["use"] for rule in self.adjust if matches(cell, rule["where"])]
        return self._args(
            [self.data[cell["data"]], self.methods[cell["method"]], base, point, adjusted]
        )

    def _args(self, settings: Any) -> list[str]:
        """Options from a config's path, a mapping of options, or a list of either."""
        if isinstance(settings, list):
            return [arg for part in settings for arg in self._args(part)]
        if isinstance(settings, dict):
            return self_contained(
                [f"--{k}={v if isinstance(v, str) else as_json(v)}" for k, v in settings.items()]
            )
        return (
            [] if settings is None else ["--config", config_text(self.path.parent / str(settings))]
        )

    def _check_labels(self, cells: list[dict[str, Any]], settings: list[list[Setting]]) -> None:
        """Settings for all runs may override the file, but not what a run's label says."""
        labelled = {"model": "the methods"} | {
            key: f"the levels of {key}" for key, _ in settings_of(self._args(self.grid))
        }
        if len(self.data) > 1:
            labelled["data"] = "the data"
        first_with: dict[str, tuple[dict[str, Any], dict[str, Any]]] = {}
        for cell, each in zip(cells, settings, strict=True):
            own, final = dict(settings_of(self._cell_args(cell, None))), dict(each)
            for key, what in labelled.items():
                if key in own and own[key] != final[key]:
                    raise InputError(
                        f"the study chooses {what}, but an option, config or `base` for all runs "
                        f"names a {key}, {final[key]}, which would run as {_label(cell)}. "
                        f"Leave `{key}` out of it."
                    )
            twin, twins_own = first_with.setdefault(as_json(sorted(final.items())), (cell, own))
            if lost := sorted(k for k in own | twins_own if own.get(k) != twins_own.get(k)):
                raise InputError(
                    f"{_label(twin)} and {_label(cell)} differ only in {', '.join(lost)}, which an "
                    "option, config or `base` sets for all runs. Leave that out."
                )

    def _check(self) -> None:
        if len(self.axes) != 2 + len(self.grid) or "seed" in self.axes:
            raise InputError("the grid's options must end in distinct names, and none in seed.")
        for name, levels in (self.axes | {"seeds": self.seeds}).items():
            if name == "seeds" and isinstance(levels, int):
                continue
            if not isinstance(levels, list) or len(set(map(str, levels))) != len(levels):
                raise InputError(f"{name} must be a list without repeats, not {levels!r}.")
        if not self.metrics:
            raise InputError("metrics must name at least one, such as test/quality.")
        if any(isinstance(level, list) for level in self.compare.values()):
            raise InputError("compare takes one level of each axis.")
        for rule in self.adjust:
            if not isinstance(rule, dict) or set(rule) != {"where", "use"}:
                raise InputError(f"each entry of adjust needs `where` and `use`, unlike {rule!r}.")
        for plot in self.plots:
            if not isinstance(plot, dict) or not {"x"} <= set(plot) <= {"x", "where"}:
                raise InputError(f"each plot needs `x`, and may have `where`, unlike {plot!r}.")
            require_choice("x", plot["x"], ["epoch", *list(self.axes)[2:]])
        rules = [*self.adjust, *self.plots]
        for where in (*self.exclude, self.compare, *(rule.get("where", {}) for rule in rules)):
            if not isinstance(where, dict):
                raise InputError(f"{where!r} should map axes to levels, like {{method: QPTL}}.")
            for axis, levels in where.items():
                require_choice("axis", axis, self.axes)
                for level in _listed(levels):
                    require_choice(axis, str(level), map(str, self.axes[axis]))


KINDS: dict[str, type | tuple[type, ...]] = {
    **dict.fromkeys(["data", "methods", "grid", "compare"], dict),
    **dict.fromkeys(["adjust", "exclude", "metrics", "plots"], list),
    "seeds": (int, list),
    **dict.fromkeys(["keep_checkpoints", "verdict"], bool),
}


def matches(levels: Any, where: Where) -> bool:
    return all(str(levels[axis]) in map(str, _listed(wanted)) for axis, wanted in where.items())


def file_name(text: str) -> str:
    return re.sub(r"[^\w.=-]+", "_", text)[:80]


def _label(levels: dict[str, Any]) -> str:
    return " ".join(str(v) if k in ("data", "method") else f"{k}={v}" for k, v in levels.items())


def _input_files(settings: list[Setting]) -> list[str]:
    """Whatever names a file, or should."""
    return [
        name
        for key, value in settings
        for name in _listed(value)
        if isinstance(name, str) and (key.endswith((".path", ".network")) or os.path.isfile(name))  # noqa: PTH113 (any text)
    ]


def _file_digest(name: str) -> str:
    with contextlib.suppress(OSError), Path(name).expanduser().open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
    return ""  # the run will say why


def _listed(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [value]
