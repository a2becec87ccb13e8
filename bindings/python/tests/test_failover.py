"""gunicorn and Celery, with workers that come and go, through a fail-over of a PostgreSQL pair.

`pytest -s` prints what each run saw.
"""

import contextlib
import json
import os
import shutil
import socket
import subprocess
import sys
import tempfile
import threading
import time
import uuid
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any
from urllib.request import ProxyHandler, build_opener

import flakegen
import pytest

TTL = float(os.environ.get("FLAKEGEN_TEST_TTL", "6"))

SHOP = """
import flakegen, json, os, time
ids = flakegen.Generator()

def job():
    began = time.monotonic()
    try:
        outcome = {"ids": ids.next_ids(500)}
    except flakegen.Error as error:
        outcome = {"error": f"{error.kind}: {error}"}
    outcome.update(process=os.getpid(), began=began, took=time.monotonic() - began)
    with open(f"{os.getpid()}.jobs", "a") as jobs:
        print(json.dumps(outcome), file=jobs)

def app(environment, start):
    job()
    start("200 OK", [])
    return []
"""

TASKS = """
import celery, os, shop
app = celery.Celery(broker=os.environ["FLAKEGEN_TEST_REDIS"])
app.conf.broker_transport_options = {"global_keyprefix": os.environ["FLAKEGEN_NAMESPACE"]}
job = app.task(name="job")(shop.job)
"""


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return int(listener.getsockname()[1])


@pytest.fixture
def fail_over(monkeypatch: pytest.MonkeyPatch) -> Iterator[Callable[[], None]]:
    """Puts a primary and its standby into FLAKEGEN_STORE. Calling it kills the one and promotes the other."""
    with tempfile.TemporaryDirectory() as folder, contextlib.ExitStack() as stops:
        user = "postgres" if os.getuid() == 0 else None
        if user:
            shutil.chown(folder, user)

        def postgres(line: str, check: bool = True) -> None:
            subprocess.run(line, shell=True, cwd=folder, user=user, check=check, stdout=subprocess.DEVNULL)

        def start(name: str) -> int:
            port = free_port()
            stops.callback(postgres, f"pg_ctl stop -D {name} -m immediate 2>&1", check=False)
            postgres(f"pg_ctl start -D {name} -l {name}.log -o '-h 127.0.0.1 -p {port} -k {folder}'")
            return port

        postgres("initdb -D primary -U ids -A trust --no-sync")
        primary = start("primary")
        postgres(f"pg_basebackup -R -N -c fast -U ids -h 127.0.0.1 -p {primary} -D standby")
        hosts = f"127.0.0.1:{primary},127.0.0.1:{start('standby')}"
        monkeypatch.setenv("FLAKEGEN_STORE", f"postgres://ids@{hosts}/postgres?target_session_attrs=read-write")
        monkeypatch.setenv("FLAKEGEN_NAMESPACE", uuid.uuid4().hex)
        monkeypatch.setenv("FLAKEGEN_TTL", f"{TTL}s")
        flakegen.init()
        yield lambda: postgres("pg_ctl stop -D primary -m immediate && sleep 1 && pg_ctl promote -D standby")


def drive(folder: Path, command: list[str], ask: Callable[[], object], fail_over: Callable[[], None], **options: Any) -> list[dict[str, Any]]:
    """Runs the server, asks for jobs until well over a ttl after the fail-over, and gives their outcomes."""
    (folder / "shop.py").write_text(SHOP)
    (folder / "tasks.py").write_text(TASKS)
    is_over = threading.Event()

    def keep_asking() -> None:
        while not is_over.wait(0.1):
            ask()

    home = {**os.environ, "HOME": str(folder)}
    with subprocess.Popen([sys.executable, "-m", *command], cwd=folder, env=home, **options) as server:
        try:
            with ThreadPoolExecutor() as clients:
                asking = [clients.submit(keep_asking) for _ in range(2)]
                try:
                    while len(list(folder.glob("*.jobs"))) < 6 and server.poll() is None:
                        time.sleep(0.1)
                    fail_over()
                    promoted = time.monotonic()
                    time.sleep(TTL + 6)
                finally:
                    is_over.set()
            for client in asking:
                client.result()
        finally:
            server.terminate()

    jobs = [json.loads(line) for file in folder.glob("*.jobs") for line in file.read_text().splitlines()]
    ids = [id for job in jobs for id in job.get("ids", [])]
    print(
        f"\n{' '.join(command)}: {len(jobs)} jobs in {len({job['process'] for job in jobs})} processes,",
        f"{len(ids)} IDs on {len(workers(jobs))} worker ids, {len(ids) - len(set(ids))} repeats,",
        f"longest call {max(job['took'] for job in jobs):.3f} s, errors {[job['error'] for job in jobs if 'error' in job]}",
    )
    assert len(set(ids)) == len(ids)
    # By then, a lease that was not renewed on the new primary has run out.
    late = [job for job in jobs if job["began"] > promoted + TTL + 2]
    assert len({job["process"] for job in late}) > 1
    assert all("ids" in job for job in late)
    return jobs


def workers(jobs: list[dict[str, Any]]) -> set[int]:
    return {flakegen.decode(job["ids"][0]).worker for job in jobs if "ids" in job}


def under_gunicorn(folder: Path, fail_over: Callable[[], None], *options: str) -> list[dict[str, Any]]:
    with socket.create_server(("127.0.0.1", 0)) as listener:
        url, opener = f"http://127.0.0.1:{listener.getsockname()[1]}", build_opener(ProxyHandler({}))
        command = ["gunicorn", *options, "--workers=3", "--max-requests=10", f"--bind=fd://{listener.fileno()}", "shop:app"]
        return drive(folder, command, lambda: opener.open(url, timeout=60).close(), fail_over, pass_fds=[listener.fileno()])


def test_gunicorn_with_preload_goes_on_with_one_worker_id(tmp_path: Path, fail_over: Callable[[], None]) -> None:
    jobs = under_gunicorn(tmp_path, fail_over, "--preload")
    assert all("ids" in job for job in jobs)
    assert len(workers(jobs)) == 1


def test_gunicorn_without_preload_never_repeats_and_recovers(tmp_path: Path, fail_over: Callable[[], None]) -> None:
    assert len(workers(under_gunicorn(tmp_path, fail_over))) >= 3


def test_celery_with_a_child_for_each_task_goes_on_with_one_worker_id(tmp_path: Path, fail_over: Callable[[], None]) -> None:
    import celery  # type: ignore[import-untyped]

    client = celery.Celery(broker=os.environ["FLAKEGEN_TEST_REDIS"])
    client.conf.broker_transport_options = {"global_keyprefix": os.environ["FLAKEGEN_NAMESPACE"]}
    command = ["celery", "-A", "tasks", "worker", "--concurrency=2", "--max-tasks-per-child=1", "--without-mingle"]
    jobs = drive(tmp_path, command, lambda: client.send_task("job"), fail_over)
    assert all("ids" in job for job in jobs)
    assert len(workers(jobs)) == 1
    assert len({job["process"] for job in jobs}) == len(jobs)
