"""Installed in an empty environment outside the checkout, the package runs the main job."""

import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from tests.acceptance.user import User
from tests.processes import Processes

CHECKOUT = Path(__file__).parents[2]


def run(*command):
    result = subprocess.run(command, capture_output=True, text=True)
    assert result.returncode == 0, result.stdout + result.stderr


def main_job(folder, from_git):
    run(sys.executable, "-m", "venv", folder / "venv")
    pip = folder / "venv" / "bin" / "pip"
    if from_git:
        source = f"git+{CHECKOUT.as_uri()}"
    else:
        run(pip, "wheel", "--no-deps", "--wheel-dir", folder, CHECKOUT)
        [source] = folder.glob("*.whl")
    run(pip, "install", "--no-compile", "--constraint", CHECKOUT / "constraints.txt", source)

    with Processes(folder, program=[pip.with_name("forest-service")]) as processes:
        client = processes.serve().client
        user = User(client)
        answer = user.predict(user.train())
        assert client.get("/").is_success
        assert client.get("/docs").is_success
    return answer["predictions"][0], answer["predictions"][-1]


def test_a_wheel_and_a_git_url(tmp_path_factory):
    if not (CHECKOUT / ".git").exists():
        pytest.skip("this copy of the source is not a git repository")
    folders = [tmp_path_factory.mktemp(name) for name in ("wheel", "git")]
    # Side by side, since each spends most of its time compiling kernels on one core.
    with ThreadPoolExecutor(2) as pool:
        assert list(pool.map(main_job, folders, [False, True])) == [("no", "yes")] * 2
