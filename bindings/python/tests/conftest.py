"""scripts/check-bindings runs these: under scripts/with-stores, with the wheel installed."""

import socket
import subprocess
import sys
from collections.abc import Callable, Iterator
from pathlib import Path

import flakegen
import pytest


@pytest.fixture
def store(tmp_path: Path) -> str:
    """A folder with the namespace "default" and the counter "n". A program that is `run` knows it as file:./ids."""
    url = f"file:{tmp_path}/ids"
    flakegen.init(store=url)
    flakegen.create_counter("n", store=url)
    return url


@pytest.fixture
def silent_store() -> Iterator[str]:
    """A PostgreSQL that takes connections and never answers."""
    with socket.create_server(("127.0.0.1", 0)) as listener:
        yield f"postgres://ids:hunter2@127.0.0.1:{listener.getsockname()[1]}/shop"


@pytest.fixture
def run(tmp_path: Path) -> Callable[..., str]:
    """Runs a program in a process and a folder of its own, and gives what it printed."""

    def run(source: str, *arguments: str) -> str:
        (tmp_path / "program.py").write_text(source)
        command = [sys.executable, "program.py", *arguments]
        return subprocess.run(command, cwd=tmp_path, stdout=subprocess.PIPE, text=True, check=True, timeout=120).stdout

    return run
