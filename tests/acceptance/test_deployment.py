"""What docs/deployment.md prints, run against the real programs."""

import os
import re
import shutil
import sqlite3
import ssl
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path

import httpx
import pytest
import yaml

from tests.api.calls import customers, ok, predict, train, upload
from tests.postgres import free_port
from tests.processes import Processes, wait_until

CHECKOUT = Path(__file__).parents[2]
PAGE = (CHECKOUT / "docs" / "deployment.md").read_text()
KEY = "full-key"
ROWS = [{"tenure": 3, "plan": "basic"}]
NGINX = """
daemon off; master_process off; pid nginx.pid; error_log stderr;
events {{}}
http {{
    access_log off;
    client_body_temp_path .; proxy_temp_path .; fastcgi_temp_path .; uwsgi_temp_path .;
    scgi_temp_path .;
    {}
}}
"""


def printed(language):
    (code,) = re.findall(f"```{language}\n(.*?)```", PAGE, re.S)
    return code


@pytest.fixture(scope="module")
def proxied(tmp_path_factory):
    """A client of nginx, which is set up as printed but for its ports and certificate."""
    if not shutil.which("nginx"):
        pytest.skip("nginx is not installed")
    folder, port = tmp_path_factory.mktemp("nginx"), free_port()
    command = (
        "openssl req -x509 -newkey rsa:2048 -nodes -days 1 -subj /CN=forest "
        "-addext subjectAltName=IP:127.0.0.1 -keyout forest.key -out forest.crt"
    )
    subprocess.run(command.split(), cwd=folder, check=True, capture_output=True)
    trust = ssl.create_default_context(cafile=folder / "forest.crt")
    url = f"https://127.0.0.1:{port}/forest"
    with (
        Processes(folder) as processes,
        httpx.Client(base_url=url, verify=trust, auth=("", KEY), timeout=90) as client,
    ):
        service = processes.serve(api_keys=KEY, root_path="/forest")
        site = printed("nginx").replace(":8000", f":{service.port}")
        site = site.replace("443", f"127.0.0.1:{port}").replace("/etc/ssl", str(folder))
        (folder / "nginx.conf").write_text(NGINX.format(site))
        nginx = processes.start("-p", folder, "-c", "nginx.conf", "-e", "stderr", program=["nginx"])
        nginx.wait_for(lambda: client.get("/health/ready").is_success)
        yield client


@pytest.fixture(scope="module")
def model(proxied):
    # Past nginx's own limit of 1 MB.
    dataset = upload(proxied, customers(50_000).write_csv())
    return train(proxied, dataset, "churn", exclude=["spend"], params={"n_estimators": 20})


def test_the_main_job_works_through_nginx_and_needs_the_key(proxied, model):
    assert predict(proxied, model, ROWS)["predictions"] == ["yes"]
    for path in ("/", "/v1/models", "/forest/v1/models", "/v2/../v1/models"):
        assert proxied.get(path, auth=None).status_code == 401


def test_locations_keep_the_prefix_and_the_scheme(proxied):
    created = proxied.post("/v1/datasets", content="x,y\n1,a")
    assert created.headers["location"] == f"/forest/v1/datasets/{created.json()['id']}"
    redirected = proxied.get("/v1/datasets/?limit=1", follow_redirects=True)
    assert (redirected.status_code, redirected.url) == (
        200,
        f"{proxied.base_url}v1/datasets?limit=1",
    )
    assert ok(proxied.get("/openapi.json"))["servers"] == [{"url": "/forest"}]


def test_the_page_may_write_through_nginx_and_no_other(proxied):
    def upload_from(origin):
        files = {"file": ("customers.csv", customers().write_csv())}
        return proxied.post("/", files=files, headers={"origin": origin})

    accepted = upload_from(str(proxied.base_url).removesuffix("/forest/"))
    assert accepted.headers["location"].startswith("/forest/datasets/")
    assert upload_from("https://other.example").status_code == 403


def test_no_link_of_any_page_leaves_the_prefix(proxied, model):
    waiting, seen = ["/forest/", "/forest/docs", "/forest/models/nothing"], set()
    while waiting:
        answer = proxied.get(waiting.pop().removeprefix("/forest"), follow_redirects=True)
        assert answer.status_code < 500 and (answer.is_success or "html" in answer.text), answer.url
        if "text/html" in answer.headers["content-type"]:
            links = re.findall(r"""(?:=|url: )["'](/[^"'?#]*)""", answer.text)
            assert [link for link in links if not link.startswith("/forest/")] == [], answer.url
            targets = re.findall(r"""(?:href|src)="(/[^"?#]*)["?#]""", answer.text)
            waiting += {link for link in targets if "/plots/" not in link} - seen
            seen.update(targets)
    assert {f"/forest/models/{model['id']}", "/forest/static/page.js"} <= seen


def test_the_probes_keep_a_process_that_has_lost_its_database(processes, postgres):
    service = processes.serve("--no-worker", database_url=postgres.create_database(), api_keys=KEY)

    def passing():
        probes = yaml.safe_load(printed("yaml")).items()
        return {name for name, p in probes if service.client.get(p["httpGet"]["path"]).is_success}

    assert passing() == {"startupProbe", "readinessProbe", "livenessProbe"}
    postgres.stop()
    try:
        assert passing() == {"readinessProbe", "livenessProbe"}
        # The client is told less than the log.
        wait_until(lambda: re.search(r'"database_unavailable","cause":"connection', service.log))
    finally:
        postgres.start()


@pytest.mark.skipif(not shutil.which("sqlite3"), reason="sqlite3 is not installed")
def test_the_sqlite_backup_waits_for_a_writer(tmp_path):
    (command,) = re.findall(r"^sqlite3 .*", PAGE, re.MULTILINE)
    with closing(sqlite3.connect(tmp_path / "forest.db", check_same_thread=False)) as writer:
        writer.executescript("BEGIN EXCLUSIVE; CREATE TABLE kept AS SELECT 7;")
        threading.Timer(0.5, writer.commit).start()
        subprocess.run(command, shell=True, cwd=tmp_path, check=True)
    with closing(sqlite3.connect(tmp_path / "backup.db")) as backup:
        assert backup.execute("SELECT * FROM kept").fetchall() == [(7,)]


def test_compose_overrides_no_optional_setting_of_the_env_files():
    services = yaml.safe_load((CHECKOUT / "docker-compose.yml").read_text())["services"]
    named = {name for role in ("api", "worker") for name in services[role]["environment"]}
    assert named == {"FOREST_DATABASE_URL", "PGPASSWORD", "FOREST_API_KEYS"}


def in_own_mounts(script):
    """A program that runs the script where only it sees the mounts, and then the service."""
    if subprocess.run("unshare -rm true", shell=True, capture_output=True).returncode:
        pytest.skip("this system gives a process no mounts of its own")
    command = f'{script} && exec {sys.executable} -m service "$@"'
    return "unshare", "-rm", "sh", "-c", command, "sh"


def test_a_read_only_root_serves_from_its_compiled_kernels(processes, postgres):
    assert processes.start("compile").popen.wait(600) == 0
    # Only the root's own mount turns read-only, and /tmp may be on it.
    script = (
        "mount -o remount,bind,ro / && mount -t tmpfs none /dev/shm && "
        "export TMPDIR=/dev/shm NUMBA_DEBUG_CACHE=1 PYTHONUNBUFFERED=1 && ! touch /usr/written"
    )
    service = processes.serve(
        program=in_own_mounts(script), database_url=postgres.create_database()
    )
    model = train(service.client, upload(service.client, customers().write_csv()), "churn")
    assert service.client.get(f"/v1/models/{model['id']}/plots/roc.svg").is_success
    assert "data loaded from" in service.log and "saved" not in service.log


def test_a_read_only_package_never_runs_a_stale_kernel(tmp_path):
    engine = tmp_path / "service" / "forest"
    engine.mkdir(parents=True)
    shutil.copy(CHECKOUT / "service" / "forest" / "compiling.py", engine)
    # A file in the place of the package's cache refuses even root.
    (engine / "__pycache__").touch()
    for folder in (engine, engine.parent):
        (folder / "__init__.py").touch()
    head = "from service.forest.compiling import kernel\n"
    (engine / "caller.py").write_text(
        f"{head}from service.forest.callee import inner\n@kernel\ndef outer(): return inner()"
    )
    environment = {"HOME": str(tmp_path), "PATH": os.environ["PATH"]}
    report = "from service.forest.caller import outer; print(outer(), len(outer.stats.cache_hits))"

    def result_and_hits(release):
        (engine / "callee.py").write_text(f"{head}@kernel\ndef inner(): return {release}")
        command = [sys.executable, "-c", report]
        return subprocess.check_output(command, cwd=tmp_path, env=environment, text=True).split()

    assert list(map(result_and_hits, (1, 1, 2))) == [["1", "0"], ["1", "1"], ["2", "0"]]


@pytest.mark.parametrize("size", ["16m", "4m"], ids=["fills-later", "too-small-at-start"])
def test_a_full_tmpdir_ends_no_process(processes, tmp_path, size):
    folder = tmp_path / "small"
    folder.mkdir()
    program = in_own_mounts(
        f"mount -t tmpfs -o size={size} none {folder} && export TMPDIR={folder}"
    )
    service = processes.serve("--no-worker", "--processes", 2, program=program)
    wait_until(lambda: service.log.count('"listening"') == 2)
    seen_inside = Path(f"/proc/{service.pid}/root{folder}")
    with pytest.raises(OSError, match="No space"):
        (seen_inside / "filler").write_bytes(bytes(20 << 20))
    # Each route adds series, and with them new pages of the mapped files.
    paths = [*ok(service.client.get("/openapi.json"))["paths"], "/metrics"]
    with (
        httpx.Client(base_url=service.url, headers={"connection": "close"}) as client,
        ThreadPoolExecutor(4) as pool,
    ):
        assert all(answer.status_code < 500 for answer in pool.map(client.get, paths * 4))
    assert service.log.count('"listening"') == 2
    for file in seen_inside.glob("*/*.db"):
        assert file.stat().st_blocks * 512 >= file.stat().st_size, file.name
    assert service.stop() == 0
