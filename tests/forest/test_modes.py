"""The engine's tests again, with every index checked, and as plain Python."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

HERE = Path(__file__)


@pytest.mark.parametrize("variable", ["NUMBA_BOUNDSCHECK", "NUMBA_DISABLE_JIT"])
def test_the_engine_passes_its_tests_with(variable):
    # The random generator's arithmetic wraps round on purpose, and NumPy says so.
    options = ["-q", "-x", "-W", "ignore::RuntimeWarning", "-p", "no:cacheprovider"]
    run = subprocess.run(
        [sys.executable, "-m", "pytest", *options, "--ignore", HERE, HERE.parent],
        env=os.environ | {variable: "1"},
        capture_output=True,
        text=True,
    )
    assert run.returncode == 0, run.stdout[-5_000:]
