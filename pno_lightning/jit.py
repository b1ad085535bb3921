"""How kernels are compiled."""

from collections.abc import Callable, Iterable
from typing import Any, TypeVar, cast

import numba

Function = TypeVar("Function", bound=Callable[..., Any])


def kernel(function: Function, **options: Any) -> Function:
    """Compile on first use, free of the GIL, and cache the result on disk where possible.

    Kernels are serial: numba's own threads change torch's thread count and break forked workers.
    """
    options |= {"nogil": True, "error_model": "numpy"}
    try:
        return cast(Function, numba.njit(cache=True, **options)(function))
    except RuntimeError:  # neither the install nor the user's cache is writable
        return cast(Function, numba.njit(**options)(function))


def summing_kernel(function: Function) -> Function:
    """A kernel whose sums may be reordered, which lets them vectorise."""
    return kernel(function, fastmath={"reassoc", "nsz"})


def outer_kernel(function: Function) -> Function:
    """A kernel that allocates nothing, and so need not count references to its arrays."""
    return kernel(function, _nrt=False, no_cfunc_wrapper=True)


def summing_outer_kernel(function: Function) -> Function:
    return kernel(function, fastmath={"reassoc", "nsz"}, _nrt=False, no_cfunc_wrapper=True)


def inner_kernel(function: Function, fastmath: Iterable[str] = ()) -> Function:
    """A part of an `outer_kernel`. It compiles faster because Python can't call it."""
    options = {"no_cpython_wrapper": True, "no_cfunc_wrapper": True, "_nrt": False}
    compiled = numba.njit(error_model="numpy", fastmath={*fastmath}, **options)(function)
    return cast(Function, compiled)


def summing_inner_kernel(function: Function) -> Function:
    return inner_kernel(function, {"reassoc", "nsz"})
