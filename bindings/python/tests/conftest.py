"""Run these under scripts/with-stores, with the wheel installed."""

import subprocess
import sys
from collections.abc import Callable
from pathlib import Path

import pytest


@pytest.fixture
def store(tmp_path: Path) -> str:
    return f"file:{tmp_path}/ids"


@pytest.fixture
def run(tmp_path: Path) -> Callable[..., str]:
    """Runs a program in a process and a folder of its own, and gives what it printed."""

    def run(source: str, *arguments: str) -> str:
        (tmp_path / "program.py").write_text(source)
        command = [sys.executable, "program.py", *arguments]
        return subprocess.run(command, cwd=tmp_path, stdout=subprocess.PIPE, text=True, check=True, timeout=120).stdout

    return run
