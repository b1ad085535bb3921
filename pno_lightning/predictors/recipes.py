"""Objects of other libraries as plain data: optimisers, schedulers and scikit-learn estimators."""

import functools
import importlib.util
import inspect
from collections.abc import Callable
from typing import Any

import torch
from torch.optim import Optimizer
from torch.optim.lr_scheduler import LRScheduler

from pno_lightning.errors import CheckpointError, InputError
from pno_lightning.spec import Configurable, subclasses

UNNAMED = "a function"


class Recipe(Configurable):
    """A class's name and keywords, which is how a checkpoint holds an optimiser or an estimator.

    Methods make one from what they are given, so you need it only to write such a thing into a
    config by hand. It imports no module but scikit-learn's.

    Args:
        name: The class with its module, such as `torch.optim.SGD`.
        settings: Its keywords, as plain values or further recipes.

    Example:
        >>> Recipe("sklearn.linear_model.Ridge", {"alpha": 3}).estimator()
        Ridge(alpha=3)
    """

    def __init__(self, name: str, settings: dict[str, Any] | None = None) -> None:
        self.name, self.settings = name, dict(settings or {})
        self.maker: Callable[..., Any] | None = None  # in the process that was given it

    @classmethod
    def of(cls, maker: Callable[..., Any], base: type) -> "Recipe":
        """The recipe for a class of that `base`, a partial of one, or a function that makes one."""
        if isinstance(maker, Recipe):
            return maker
        if not callable(maker):
            raise InputError(
                f"expected the {base.__name__} class itself, or a function that "
                f"makes one, but got a {type(maker).__name__} object."
            )
        named, settings = maker, {}
        if isinstance(maker, functools.partial):
            # A config parser puts a function of its own in front of the class.
            named, settings = (*maker.args, maker.func)[0], maker.keywords
        if not inspect.isclass(named):
            named, settings = _tried_out(maker, base)
        if inspect.isclass(named) and _is_plain(settings):
            recipe = cls(f"{named.__module__}.{named.__qualname__}", settings)
            recipe.maker = named
        else:
            recipe = cls(UNNAMED)
            recipe.maker = maker
        return recipe

    @classmethod
    def of_estimator(cls, value: Any) -> Any:
        """`value`, with a recipe in place of each estimator in it."""
        if isinstance(value, list | tuple):
            return type(value)(map(cls.of_estimator, value))
        if not hasattr(value, "get_params") or inspect.isclass(value):
            return value
        settings = {name: cls.of_estimator(v) for name, v in value.get_params(deep=False).items()}
        recipe = cls(f"{type(value).__module__}.{type(value).__qualname__}", settings)
        recipe.maker = type(value)
        return recipe

    def __call__(self, subject: Any, **settings: Any) -> Any:
        """The optimiser for these parameters, or the scheduler for this optimiser."""
        base = LRScheduler if isinstance(subject, Optimizer) else Optimizer
        return self.find(base)(subject, **self.settings | settings)

    def estimator(self) -> Any:
        """A new, unfitted scikit-learn estimator."""
        from sklearn.base import BaseEstimator
        from sklearn.gaussian_process.kernels import Kernel

        package, *inner = self.name.split(".")
        if self.maker is None and package == "sklearn" and len(inner) > 1:
            public = inner[0].isidentifier() and not inner[0].startswith("_")
            if public and importlib.util.find_spec(f"sklearn.{inner[0]}"):
                importlib.import_module(f"sklearn.{inner[0]}")
        maker = self.find(BaseEstimator, Kernel)
        made = {name: _made(value) for name, value in self.settings.items()}
        # Plain data has no tuples, which some estimators insist on. `RidgeCV` writes to its alphas.
        usual = inspect.signature(maker).parameters
        for name, value in made.items():
            is_tuple = type(getattr(usual.get(name), "default", 0)) is tuple
            if isinstance(value, list) and is_tuple and name != "alphas":
                made[name] = tuple(value)
        return maker(**made)

    def find(self, *bases: type) -> Callable[..., Any]:
        """The class, among the subclasses of `bases` that are imported already."""
        if self.maker is not None:
            return self.maker
        if self.name == UNNAMED:
            raise CheckpointError(
                "the run's optimizer or scheduler was a function, which a checkpoint can't hold. "
                "To train on, pass it again by keyword to load_from_checkpoint."
            )
        module, _, name = self.name.rpartition(".")
        for base in bases:
            for each in reversed(list(subclasses(base))):
                if each.__qualname__ == name and f"{each.__module__}.".startswith(f"{module}."):
                    return each
        raise CheckpointError(
            f"there is no {bases[0].__name__} called {self.name}, and loading never imports a "
            "module by itself. Import it first, or name it on the command line."
        )


def _tried_out(function: Callable[..., Any], base: type) -> tuple[Any, dict[str, Any]]:
    """The class and keywords of what a function makes, where it is torch's own and shows them."""
    weights = [torch.zeros(2, 2, requires_grad=True)]
    try:
        made = function(iter(weights) if base is Optimizer else torch.optim.SGD(weights))
    except Exception:  # it needs the real parameters
        return function, {}
    names = [n for n in list(inspect.signature(type(made)).parameters)[1:] if n != "last_epoch"]
    shown, is_whole = vars(made), type(made).__module__.startswith("torch.")
    if isinstance(made, Optimizer):
        shown, group = made.param_groups[0], made.param_groups[0]["params"]
        is_whole &= len(made.param_groups) == 1 and list(map(id, group)) == [id(weights[0])]
    if is_whole and all(name in shown for name in names):
        return type(made), {name: shown[name] for name in names}
    return function, {}


def _made(value: Any) -> Any:
    if isinstance(value, list | tuple):
        # A pipeline's steps are pairs of a name and an estimator.
        is_step = len(value) > 1 and isinstance(value[0], str) and isinstance(value[1], Recipe)
        return (tuple if is_step else type(value))(map(_made, value))
    return value.estimator() if isinstance(value, Recipe) else value


def _is_plain(value: Any) -> bool:
    if isinstance(value, dict | list | tuple):
        return all(map(_is_plain, value.values() if isinstance(value, dict) else value))
    return value is None or isinstance(value, int | float | str)
