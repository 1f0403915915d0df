"""The JIT policy: how every Numba kernel is compiled and cached.

Kernels are serial, release the GIL and compile on first use. They run without Numba's runtime,
so they cannot allocate; in return they count no references, which threads would contend for.
"""

import functools
import hashlib
import sys
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import numba
from numba.core.caching import FunctionCache
from numba.core.ccallback import CFunc
from numba.core.runtime import rtsys
from numba.core.sigutils import normalize_signature
from numba.extending import overload, register_jitable

_OPTIONS: dict[str, Any] = {
    "error_model": "numpy",
    "fastmath": {"reassoc", "contract", "nsz"},  # NaN and infinity keep their meaning
    "_nrt": False,
}


@functools.cache
def _fingerprint(module_name: str) -> str:
    """Hash a module's source with that of the fastfs modules whose names it uses."""
    module: Any = sys.modules[module_name]
    digest = hashlib.sha256(module.__loader__.get_data(module.__file__))
    owners = {
        value.__name__ if isinstance(value, type(sys)) else getattr(value, "__module__", None)
        for value in vars(module).values()
    }
    for owner in sorted(name for name in owners if str(name).startswith("fastfs.")):  # type: ignore
        if owner != module_name:
            digest.update(_fingerprint(owner).encode())
    return digest.hexdigest()[:12]


def _name_for_cache(function: Callable[..., Any]) -> None:
    # Numba names its cache files after the function and watches only the function's own file.
    # With the fingerprint in the name, an edit to a helper elsewhere cannot leave stale code.
    function.__qualname__ += "_" + _fingerprint(function.__module__)


class _QuickCache(FunctionCache):
    """Numba's own first imports all that it can compile, which takes longer than most fits."""

    def load_overload(self, sig: Any, target_context: Any) -> Any:
        rtsys.initialize(target_context)
        with self._guard_against_spurious_io_errors():
            return self._load_overload(sig, target_context)


def _cached(compiled: Any, function: Callable[..., Any]) -> Any:
    with suppress(RuntimeError):  # no writable folder for the cache
        compiled._cache = _QuickCache(function)
    return compiled


def kernel(function: Callable[..., Any]) -> Any:
    """Compile a function that Python calls."""
    _name_for_cache(function)
    options: dict[str, Any] = _OPTIONS | {"nogil": True, "no_cfunc_wrapper": True}
    return _cached(numba.njit(**options)(function), function)


def callback(signature: str) -> Callable[[Any], Callable[[], Any]]:
    """For a function that Cython calls without the GIL. Calling the result compiles it, once."""
    # ``carray`` needs the runtime, though its arrays have no owner to count.
    options: dict[str, Any] = _OPTIONS | {"_nrt": True}

    def build(function: Any) -> Any:
        compiled = _cached(CFunc(function, normalize_signature(signature), {}, options), function)
        compiled.compile()
        return compiled

    def decorate(function: Any) -> Callable[[], Any]:
        _name_for_cache(function)
        return functools.cache(functools.partial(build, function))

    return decorate


def helper(function: Callable[..., Any]) -> Any:
    """Compile a function that only kernels call."""
    return register_jitable(no_cfunc_wrapper=True, **_OPTIONS)(function)


def inline(function: Callable[..., Any]) -> Any:
    """Compile a helper whose vectors must stay in its caller's registers."""
    return register_jitable(no_cfunc_wrapper=True, forceinline=True, **_OPTIONS)(function)


def scalar(function: Callable[..., Any]) -> Any:
    """Like ``inline``, for short loops: sums keep their order, so they are not vectorised."""
    options = _OPTIONS | {"fastmath": {"contract"}}
    return register_jitable(no_cfunc_wrapper=True, forceinline=True, **options)(function)


def by_layout(generic: Callable[..., Any], **options: Any) -> Any:
    """Make a helper whose body is picked at compile time by the class of its first argument.

    It works like ``functools.singledispatch`` over named tuples: add bodies with
    ``@generic.register(SomeTuple)``. Unlike a function passed as an argument, it can be cached.
    """
    bodies = functools.singledispatch(generic)

    jit_options: Any = {"no_cfunc_wrapper": True, **options, **_OPTIONS}

    @overload(generic, strict=False, jit_options=jit_options)
    def pick(*arguments: Any) -> Any:
        return bodies.dispatch(arguments[0].instance_class)

    generic.register = bodies.register  # type: ignore[attr-defined]
    return generic


def inline_by_layout(generic: Callable[..., Any]) -> Any:
    return by_layout(generic, forceinline=True)
