"""Objects as plain data, `{class_path, init_args}`, and back again without importing anything."""

import functools
import importlib
import inspect
import os
import traceback
import typing
import weakref
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Any, Literal, Self

import numpy as np

import pno_lightning
from pno_lightning.errors import CheckpointError, InputError

Spec = dict[str, Any]

UNSAVED = "unsaved_object"
PLAIN = {bool, int, float, str, type(None)}
FLAGS = str, bool, type(None)
SNAPSHOT_SIZE = 10**6  # a larger array is a data set, which no checkpoint stores


class Configurable:
    """Remembers its constructor's arguments, so that a checkpoint can rebuild it."""

    _constructed_with: tuple[tuple[Any, ...], dict[str, Any]]

    def __new__(cls, *args: Any, **kwargs: Any) -> Self:
        self = super().__new__(cls)
        # Past nn.Module's __setattr__, which isn't ready before __init__.
        self.__dict__["_constructed_with"] = _snapshot(args), _snapshot(kwargs)
        return self

    def _remember(self, **resolved: Any) -> None:
        """Store these in place of the arguments as given."""
        self.__dict__["_resolved"] = getattr(self, "_resolved", {}) | resolved

    def _describe_as(self, cls: type, arguments: dict[str, Any]) -> None:
        """Be stored as another class, which needs less to be rebuilt."""
        self.__dict__.update(_described_as=cls, _constructed_with=((), arguments))

    def with_arguments(self, **changed: Any) -> Self:
        return _class_of(self)(**_arguments(self) | changed)


def _snapshot(value: Any) -> Any:
    """A copy of lists and small arrays, which their owner may change after they have been used."""
    if type(value) in (list, tuple):
        return type(value)(map(_snapshot, value))
    if type(value) is dict:
        return {key: _snapshot(item) for key, item in value.items()}
    if isinstance(value, np.ndarray) and value.size <= SNAPSHOT_SIZE:
        return value.copy()
    return value


class Adjustable(Configurable):
    """Also remembers a setting that is assigned later, as `lr_find` assigns `learning_rate`.

    That holds for each attribute that the constructor sets to its argument of the same name.
    """

    def __setattr__(self, name: str, value: Any) -> None:
        cls: Any = type(self)
        is_setting, own = name in _argument_names(cls), self.__dict__
        if type(value) in FLAGS and name in own and not is_setting:
            own[name] = value  # past nn.Module's checks: Lightning sets one around every hook
            return
        changed = is_setting and self._holds_argument(name)
        super().__setattr__(name, value)
        if changed:
            self._remember(**{name: value})
            self.on_setting_changed(name)

    def on_setting_changed(self, name: str) -> None:
        """Drop whatever was made from the setting's old value."""

    def _holds_argument(self, name: str) -> bool:
        is_set = name in vars(self) or name in vars(self).get("_modules", ())
        if not is_set or _is_being_constructed(self):
            return False
        arguments = _arguments(self)
        return name in arguments and describe(getattr(self, name)) == describe(arguments[name])


class Immutable(Configurable):
    """Refuses a setting that is assigned later, since what was made from it would go stale."""

    def __setattr__(self, name: str, value: Any) -> None:
        cls: Any = type(self)
        is_ours = cls.__module__.startswith("pno_lightning.")
        if is_ours and name in _argument_names(cls) and not _is_being_constructed(self):
            raise InputError(
                f"a {cls.__name__}'s {name} can't be assigned. Make a new one with it."
            )
        super().__setattr__(name, value)


def _is_being_constructed(instance: object) -> bool:
    """Rebuilding runs the constructor again, so what it assigns must not be stored as well."""
    return any(
        frame.f_code.co_name == "__init__" and frame.f_locals.get("self") is instance
        for frame, _ in traceback.walk_stack(inspect.currentframe())
    )


@functools.cache
def _argument_names(cls: type) -> frozenset[str]:
    constructors = filter(inspect.isfunction, (vars(each).get("__init__") for each in cls.__mro__))
    return frozenset(name for each in constructors for name in inspect.signature(each).parameters)


_functions: weakref.WeakValueDictionary[str, Any] = weakref.WeakValueDictionary()


def vouch_for(function: Any) -> None:
    """Let checkpoints name this function, which the user has handed over in this process."""
    if path := _function_path(function):
        _functions[path] = function


def _function_path(value: Any) -> str | None:
    named = inspect.isfunction(value) and "<" not in value.__qualname__
    return f"{value.__module__}.{value.__qualname__}" if named else None


def _class_of(instance: object) -> type:
    return getattr(instance, "_described_as", type(instance))


def describe(value: Any) -> Any:
    """`value` as plain data. What can't be described is marked, and must be given on loading."""
    if type(value) in PLAIN:
        return value
    if type(value) is list and PLAIN.issuperset(map(type, value)):  # such as a matrix's entries
        return value.copy()
    if isinstance(value, Configurable):
        return {
            "class_path": class_path(_class_of(value)),
            "init_args": describe(_arguments(value)),
        }
    if hasattr(value, "tolist"):
        return value.tolist()
    if isinstance(value, os.PathLike):
        return str(Path(value).absolute())
    if isinstance(value, Mapping):
        return {key: describe(item) for key, item in value.items()}
    if isinstance(value, list | tuple | range):
        return [describe(item) for item in value]
    if path := _function_path(value):
        return {UNSAVED: "function", "path": path}
    return {UNSAVED: type(value).__qualname__}


def rebuild(value: Any, **overrides: Any) -> Any:
    """The inverse of `describe`; `overrides` replace the outermost constructor's arguments."""
    if isinstance(value, list):
        return [rebuild(item) for item in value]
    if not isinstance(value, dict):
        return value
    if UNSAVED in value and value.get("path") in _functions:
        return _functions[value["path"]]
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
        built_in = getattr(pno_lightning, name)
        if isinstance(built_in, type) and issubclass(built_in, Configurable):
            return built_in
    # The newest definition wins, as when a notebook cell is run again.
    for cls in reversed(list(subclasses(Configurable))):
        if class_path(cls) == path:
            return cls
    raise CheckpointError(
        f"the checkpoint needs the class {path}, and loading never imports a module by itself. "
        f"Import it first, or name it on the command line (such as --model {path})."
    )


def safe_to_parse(value: Any, is_trusted: Callable[[str], bool], takes_text: bool = False) -> Any:
    """`value` for a config parser, which imports the names it meets, with no strange one in it.

    Classes and functions that the user vouches for through `is_trusted` may be imported.
    """
    if isinstance(value, str) and (not takes_text or "class_path" in value):
        raise CheckpointError(f"the checkpoint has the text {value!r} where none belongs.")
    if isinstance(value, list):
        return [safe_to_parse(item, is_trusted, takes_text) for item in value]
    if not isinstance(value, dict):
        return value
    if UNSAVED in value and is_trusted(str(value.get("path"))):
        return value["path"]
    _refuse_unsaved(value)
    if "class_path" not in value:
        return {key: safe_to_parse(item, is_trusted, takes_text) for key, item in value.items()}
    path = value["class_path"]
    if is_trusted(path):
        importlib.import_module(path.rpartition(".")[0])
    cls = find_class(path)
    if set(value) != {"class_path", "init_args"}:
        raise CheckpointError(f"the checkpoint's entry for {path} is malformed.")
    arguments = {
        name: safe_to_parse(item, is_trusted, _admits_text(_annotation(cls, name)))
        for name, item in value["init_args"].items()
    }
    return {"class_path": path, "init_args": arguments}


def _refuse_unsaved(value: dict[str, Any]) -> None:
    if UNSAVED in value and "path" in value:
        raise CheckpointError(
            f"the checkpoint needs the function {value['path']}, and loading never imports one by "
            f"itself. Name it on the command line (--data.problem.solve {value['path']}), or pass "
            "problem= to load_from_checkpoint."
        )
    if UNSAVED in value:
        raise CheckpointError(
            f"the run was given a {value[UNSAVED]} object, which a checkpoint can't rebuild. "
            "Pass one again by keyword, as in Method.load_from_checkpoint(path, predictor=network)."
        )


def files_named(value: Any) -> list[str]:
    """The existing files among described settings."""
    if isinstance(value, dict):
        return [path for item in value.values() for path in files_named(item)]
    if isinstance(value, list) and value and isinstance(value[0], str | dict):
        return [path for item in value for path in files_named(item)]
    is_file = isinstance(value, str) and os.path.isfile(value)  # noqa: PTH113 (takes any text)
    return [str(Path(value).absolute())] if is_file else []


def subclasses(cls: type) -> Iterator[type]:
    child: type
    for child in cls.__subclasses__():
        yield child
        yield from subclasses(child)


def _arguments(instance: Configurable) -> dict[str, Any]:
    args, kwargs = instance._constructed_with
    cls: Any = _class_of(instance)
    names = _positional_names(cls)
    # With defaults written out, a later change of default can't alter a stored run.
    given = _class_defaults(cls) | dict(zip(names, args, strict=False)) | kwargs
    resolved = getattr(instance, "_resolved", {})
    return {name: resolved.get(name, value) for name, value in given.items()}


@functools.cache
def _positional_names(cls: Any) -> list[str]:
    return list(inspect.signature(cls.__init__).parameters)[1:]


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
