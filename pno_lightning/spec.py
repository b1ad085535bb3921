"""Objects as plain data, `{class_path, init_args}`, and back again without importing anything."""

import functools
import importlib
import inspect
import os
import typing
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Any, Literal, Self

import pno_lightning
from pno_lightning.errors import CheckpointError

Spec = dict[str, Any]

UNSAVED = "unsaved_object"


class Configurable:
    """Remembers its constructor's arguments, so that a checkpoint can rebuild it."""

    _constructed_with: tuple[tuple[Any, ...], dict[str, Any]]

    def __new__(cls, *args: Any, **kwargs: Any) -> Self:
        self = super().__new__(cls)
        # Past nn.Module's __setattr__, which isn't ready before __init__.
        self.__dict__["_constructed_with"] = args, kwargs
        return self

    def remember(self, **resolved: Any) -> None:
        """Store these in place of the arguments as given."""
        args, kwargs = self._constructed_with
        accepted = {name: value for name, value in resolved.items() if name in _defaults(self)}
        self.__dict__["_constructed_with"] = args, kwargs | accepted


def describe(value: Any) -> Any:
    """`value` as plain data. What can't be described is marked, and must be given on loading."""
    if isinstance(value, Configurable):
        return {"class_path": class_path(type(value)), "init_args": describe(_arguments(value))}
    if hasattr(value, "tolist"):
        return value.tolist()
    if value is None or type(value) in (bool, int, float, str):
        return value
    if isinstance(value, os.PathLike):
        return str(Path(value).absolute())
    if isinstance(value, Mapping):
        return {key: describe(item) for key, item in value.items()}
    if isinstance(value, list | tuple | range):
        return [describe(item) for item in value]
    return {UNSAVED: type(value).__qualname__}


def rebuild(value: Any, **overrides: Any) -> Any:
    """The inverse of `describe`; `overrides` replace the outermost constructor's arguments."""
    if isinstance(value, list):
        return [rebuild(item) for item in value]
    if not isinstance(value, dict):
        return value
    _refuse_unsaved(value)
    if "class_path" not in value:
        return {key: rebuild(item) for key, item in value.items()}
    stored = {key: item for key, item in value["init_args"].items() if key not in overrides}
    return find_class(value["class_path"])(**rebuild(stored), **overrides)


def class_path(cls: type) -> str:
    """Built-in classes go by their public name, which outlives any move between modules."""
    if cls.__module__.startswith("pno_lightning.") and cls.__name__ in pno_lightning.__all__:
        return f"pno_lightning.{cls.__name__}"
    return f"{cls.__module__}.{cls.__qualname__}"


def find_class(path: str) -> type:
    """The built-in or already imported class of that name."""
    package, _, name = path.rpartition(".")
    if package == "pno_lightning" and name in pno_lightning.__all__:
        getattr(pno_lightning, name)
    # The newest definition wins, as when a notebook cell is run again.
    for cls in reversed(list(subclasses(Configurable))):
        if class_path(cls) == path:
            return cls
    raise CheckpointError(
        f"the checkpoint needs the class {path}, and loading never imports a module by itself. "
        f"Import it first, or name it on the command line (such as --model {path})."
    )


def vet(value: Any, is_trusted: Callable[[str], bool], takes_text: bool = False) -> None:
    """Check that a config parser, which imports the names it meets, will meet no strange one.

    Classes that the user vouches for through `is_trusted` are imported.
    """
    if isinstance(value, str) and (not takes_text or "class_path" in value):
        raise CheckpointError(f"the checkpoint has the text {value!r} where none belongs.")
    if isinstance(value, list):
        for item in value:
            vet(item, is_trusted, takes_text)
    elif isinstance(value, dict) and "class_path" in value:
        path = value["class_path"]
        if is_trusted(path):
            importlib.import_module(path.rpartition(".")[0])
        cls = find_class(path)
        if set(value) != {"class_path", "init_args"}:
            raise CheckpointError(f"the checkpoint's entry for {path} is malformed.")
        for name, item in value["init_args"].items():
            vet(item, is_trusted, _admits_text(_annotation(cls, name)))
    elif isinstance(value, dict):
        _refuse_unsaved(value)
        vet(list(value.values()), is_trusted, takes_text)


def _refuse_unsaved(value: dict[str, Any]) -> None:
    if UNSAVED in value:
        raise CheckpointError(
            f"the run was given a {value[UNSAVED]} object, which a checkpoint can't rebuild. "
            "Pass one again by keyword to load_from_checkpoint."
        )


def subclasses(cls: type) -> Iterator[type]:
    child: type
    for child in cls.__subclasses__():
        yield child
        yield from subclasses(child)


def _arguments(instance: Configurable) -> dict[str, Any]:
    args, kwargs = instance._constructed_with
    names = list(inspect.signature(type(instance).__init__).parameters)[1:]
    # With defaults written out, a later change of default can't alter a stored run.
    return _defaults(instance) | dict(zip(names, args, strict=False)) | kwargs


def _defaults(instance: object) -> dict[str, Any]:
    kind: type = type(instance)
    return _class_defaults(kind)


@functools.cache
def _class_defaults(cls: type) -> dict[str, Any]:
    from jsonargparse import ArgumentParser  # it follows **kwargs to the parent constructors

    parser = ArgumentParser()
    parser.add_class_arguments(cls, fail_untyped=False)
    return parser.get_defaults(skip_validation=True).as_dict()


def _annotation(cls: type, name: str) -> Any:
    for owner in cls.__mro__:
        constructor = owner.__dict__.get("__init__")
        if inspect.isfunction(constructor) and name in inspect.signature(constructor).parameters:
            return typing.get_type_hints(constructor).get(name, Any)
    return None


def _admits_text(annotation: Any) -> bool:
    origin = typing.get_origin(annotation)
    if annotation in (str, Path, Any) or origin is Literal:
        return True
    imports_names = origin in (type, Callable)
    return not imports_names and any(map(_admits_text, typing.get_args(annotation)))
