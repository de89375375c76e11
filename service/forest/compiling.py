"""How kernels are compiled, and where the machine code is kept."""

import hashlib
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
import numpy as np
from numba.core import caching
from numba.misc.appdirs import user_cache_dir

Function = TypeVar("Function", bound=Callable[..., Any])

# Narrow integers and booleans are widened before arithmetic, so that it is the same with the JIT
# off. An unsigned index spares Numba's test for a negative one, on every access.
signed: Callable[[Any], int] = cast(Any, np.int64)
unsigned: Callable[[Any], np.uint64] = np.uint64


def cache_folder() -> Path | None:
    """A folder named after all the engine's source: one that exists, or else one that can be made.

    Numba checks only a kernel's own file, so an edit to a callee would leave its callers stale.
    """
    package = Path(__file__).parent
    digest = hashlib.sha256(f"boundscheck={numba.config.BOUNDSCHECK}".encode())
    for source in sorted(package.rglob("*.py")):
        digest.update(source.read_bytes())
    bases = [numba.config.CACHE_DIR, package / "__pycache__", user_cache_dir("numba", False)]
    for base in filter(None, bases):
        folder = Path(base, f"kernels-{digest.hexdigest()[:16]}")
        with suppress(OSError):
            folder.mkdir(parents=True, exist_ok=True)
            return folder
    return None


CACHE_FOLDER = cache_folder()


class Locator(caching.InTreeCacheLocator):
    def get_cache_path(self) -> str:
        return str(CACHE_FOLDER)

    def ensure_cache_path(self) -> None:
        """A folder that cannot be written to can still be read."""


class Storage(caching.CompileResultCacheImpl):
    _locator_classes = (Locator,)


class KernelCache(caching.FunctionCache):
    """Numba's cache in our folder, for our kernels alone."""

    _impl_class = Storage

    def save_overload(self, sig: Any, data: Any) -> None:
        with suppress(OSError):  # on a read-only or full disk, the next start compiles again
            super().save_overload(sig, data)


# Kernels never allocate: their callers hand them every array. That lets them run without Numba's
# runtime, whose atomic reference counts would otherwise cost more than a small node does.
OPTIONS = {"_nrt": False, "error_model": "numpy", "no_cfunc_wrapper": True}


def kernel(function: Function) -> Function:
    """Compile a function that Python calls. It runs without the GIL."""
    compiled = numba.njit(nogil=True, **OPTIONS)(function)
    if CACHE_FOLDER and not numba.config.DISABLE_JIT:
        compiled._cache = KernelCache(function)
    return cast(Function, compiled)


def inlined(function: Function) -> Function:
    """Compile a step of a kernel into its caller."""
    compile_ = numba.njit(forceinline=True, no_cpython_wrapper=True, **OPTIONS)
    return cast(Function, compile_(function))
