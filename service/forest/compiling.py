"""How kernels are compiled, and where the machine code is kept."""

import hashlib
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
import numpy as np

Function = TypeVar("Function", bound=Callable[..., Any])

# Narrow integers and booleans are widened before arithmetic, so that it is the same with the JIT
# off. An unsigned index spares Numba's test for a negative one, on every access.
signed: Callable[[Any], int] = cast(Any, np.int64)
unsigned: Callable[[Any], np.uint64] = np.uint64


def cache_folder() -> Path:
    """A folder named after all the engine's source.

    Numba checks only a kernel's own file, so an edit to a callee would leave its callers stale.
    """
    package = Path(__file__).parent
    digest = hashlib.sha256(f"boundscheck={numba.config.BOUNDSCHECK}".encode())
    for source in sorted(package.glob("*.py")):
        digest.update(source.read_bytes())
    base = Path(numba.config.CACHE_DIR or package / "__pycache__")
    return base / f"kernels-{digest.hexdigest()[:16]}"


numba.config.CACHE_DIR = str(cache_folder())

# Kernels never allocate: their callers hand them every array. That lets them run without Numba's
# runtime, whose atomic reference counts would otherwise cost more than a small node does.
OPTIONS = {"_nrt": False, "error_model": "numpy", "no_cfunc_wrapper": True}


def kernel(function: Function) -> Function:
    """Compile a function that Python calls. It runs without the GIL."""
    return cast(Function, numba.njit(nogil=True, cache=True, **OPTIONS)(function))


def inlined(function: Function) -> Function:
    """Compile a step of a kernel into its caller."""
    compile_ = numba.njit(forceinline=True, no_cpython_wrapper=True, **OPTIONS)
    return cast(Function, compile_(function))
