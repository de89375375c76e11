"""The engine's tests again: with every index checked, on the plainest processor, and as Python."""

import hashlib
import os
import subprocess
import sys
from pathlib import Path

import pytest

from service.forest.shapley import shapley_values
from tests.forest.reference import TASKS, grow_forest, params_for, random_table

HERE = Path(__file__)
MODES = {"NUMBA_BOUNDSCHECK": "1", "NUMBA_CPU_NAME": "generic", "NUMBA_DISABLE_JIT": "1"}


def fingerprint():
    digest = hashlib.sha256()
    for criterion, n_classes in TASKS:
        table = random_table(0, 450, n_classes)
        table = table._replace(weights=table.weights / (1 + table.matrix[:, 0] ** 2))
        forest, _ = grow_forest(
            table, params_for(criterion, n_classes, max_features=3, min_split=9)
        )
        explained = shapley_values(forest, table.matrix[:3], 1)
        for array in (*forest.trees, forest.sums(table.matrix), explained):
            digest.update(array.tobytes())
    return digest.hexdigest()


@pytest.mark.parametrize("variable", MODES)
def test_the_engine_passes_its_tests_and_grows_the_same_bits(variable):
    def python(*arguments):
        run = subprocess.run(
            [sys.executable, *arguments],
            env=os.environ | {variable: MODES[variable]},
            cwd=HERE.parents[2],
            capture_output=True,
            text=True,
        )
        assert run.returncode == 0, run.stdout[-5_000:] + run.stderr[-5_000:]
        return run.stdout.strip()

    # The random generator's arithmetic wraps round on purpose, and NumPy says so.
    options = ["-q", "-x", "-W", "ignore::RuntimeWarning", "-p", "no:cacheprovider"]
    python("-m", "pytest", *options, "--ignore", HERE, HERE.parent)
    program = "from tests.forest.test_modes import fingerprint; print(fingerprint())"
    assert python("-c", program) == fingerprint()
