"""A study file, and the runs that it stands for."""

import contextlib
import functools
import hashlib
import itertools
import json
import math
import re
from dataclasses import dataclass, field, fields
from pathlib import Path
from typing import Any

import yaml

from pno_lightning.errors import InputError, require_choice

MAX_RUNS = 100_000
CHOOSES_METHOD = r'--model(=|$)|\{(.*, )?"model": ("|\{(.*, )?"class_path")'
INPUT_FILE = r'(?:"(?:path|network)": "|\.(?:path|network)[=\n])([^"\n]+)'

Where = dict[str, Any]  # axis: a level, or a list of levels


@dataclass(frozen=True)
class Run:
    levels: dict[str, Any]  # of each axis, and the seed
    args: list[str]  # for `pno fit`
    inputs: list[str]  # digests of the tables and models that they name

    @property
    def label(self) -> str:
        return " ".join(
            str(v) if k in ("data", "method") else f"{k}={v}" for k, v in self.levels.items()
        )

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
        content = _read_mapping(path)
        if (parent := content.pop("extends", None)) is not None:
            if Path(str(parent)).name != parent:  # or the paths in it would mean other files
                raise InputError(f"{path}: extends must name a file in the same folder.")
            content = _read_mapping(path.with_name(parent)) | content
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
        planned = [
            (c, self._cell_args(c)) for c in cells if not any(matches(c, w) for w in self.exclude)
        ]
        if not planned:
            raise InputError(f"{self.path}: exclude leaves no run.")
        extra = [
            _inlined(Path(a)) if before in ("-c", "--config") else a
            for before, a in itertools.pairwise(["", *extra])
        ]
        if len(self.methods) > 1 and any(re.match(CHOOSES_METHOD, arg) for arg in extra):
            raise InputError(
                "the study chooses the methods, but an option or config after it names a model, "
                "which would replace them all. Leave `model` out of it."
            )
        digest = functools.cache(_file_digest)
        inputs = [
            list(map(digest, re.findall(INPUT_FILE, "\n".join(a + extra)))) for _, a in planned
        ]
        return [
            Run(
                cell | {"seed": seed},
                [*args, f"--seed_everything={seed}", f"--data.seed={seed}", *extra],
                digests,
            )
            for seed in seeds
            for (cell, args), digests in zip(planned, inputs, strict=True)
        ]

    def _cell_args(self, cell: dict[str, Any]) -> list[str]:
        point = dict(zip(self.grid, list(cell.values())[2:], strict=True))
        adjusted = [rule["use"] for rule in self.adjust if matches(cell, rule["where"])]
        return self._args(
            [self.data[cell["data"]], self.methods[cell["method"]], self.base, point, adjusted]
        )

    def _args(self, settings: Any) -> list[str]:
        """Options from a config's path, a mapping of options, or a list of either."""
        if isinstance(settings, list):
            return [arg for part in settings for arg in self._args(part)]
        if isinstance(settings, dict):
            return [f"--{k}={v if isinstance(v, str) else _json(v)}" for k, v in settings.items()]
        return [] if settings is None else ["--config", _inlined(self.path.parent / str(settings))]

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


def _file_digest(name: str) -> str:
    with contextlib.suppress(OSError), Path(name).open("rb") as file:  # else the run will say why
        return hashlib.file_digest(file, "sha256").hexdigest()
    return ""


def _listed(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [value]


def _inlined(path: Path) -> str:
    return _json(_read_mapping(path))


def _json(value: Any) -> str:
    return json.dumps(value, default=str, ensure_ascii=False)


def _read_mapping(path: Path) -> dict[str, Any]:
    try:
        content = yaml.safe_load(path.read_bytes())
    except (OSError, yaml.YAMLError) as error:
        raise InputError(f"can't read {path}: {' '.join(str(error).split())}") from None
    if not isinstance(content, dict):
        raise InputError(f"{path} must hold a YAML mapping.")
    return content
