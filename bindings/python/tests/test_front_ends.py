"""One set of vectors against Python, C, the command and the server. tests/suite/settings.rs runs it against Rust."""

import ctypes
import json
import os
import re
import subprocess
from collections.abc import Callable
from http.client import HTTPConnection
from pathlib import Path
from typing import Any
from urllib.parse import urlencode

import flakegen
import pytest

Row = dict[str, Any]
Convert = Callable[[str, str, str, str | None], str | None]
"""Rewrites a text from one form to another, with a prefix. Gives None if the text is refused."""

VECTORS = json.loads((Path(__file__).parents[3] / "tests/fixtures/front_ends.json").read_text())
COMMAND = os.environ["FLAKEGEN_TEST_COMMAND"]
C = ctypes.CDLL(os.environ["FLAKEGEN_TEST_C_LIBRARY"])
C_INVALID_ID = 3


def in_python(text: str, source: Any, target: Any, prefix: str | None) -> str | None:
    try:
        id = flakegen.parse(text, source, prefix=None if source == "decimal" else prefix)
    except flakegen.InvalidIdError:
        return None
    return flakegen.encode(id, target, prefix=None if target == "decimal" else prefix)


def in_c(text: str, source: str, target: str, prefix: str | None) -> str | None:
    def form(name: str) -> tuple[bytes | None, ...]:
        return name.encode(), prefix.encode() if prefix and name != "decimal" else None, None

    id, out = ctypes.c_int64(), ctypes.create_string_buffer(64)
    code = C.flakegen_parse(text.encode(), *form(source), ctypes.byref(id))
    if code == C_INVALID_ID:
        return None
    assert code == C.flakegen_encode(id, *form(target), out, ctypes.c_size_t(64)) == 0
    return out.value.decode()


def in_command(text: str, source: str, target: str, prefix: str | None) -> str | None:
    line = [COMMAND, "convert", "--from", source, "--to", target, *(["--prefix", prefix] if prefix else []), text]
    ran = subprocess.run(line, capture_output=True, text=True, check=False)
    assert ran.returncode in (0, 1), ran.stderr
    return ran.stdout.strip() if ran.returncode == 0 else None


def ask_server(path: str, **query: str | None) -> tuple[int, Any]:
    line = [COMMAND, "serve", "--worker=1", "--listen=127.0.0.1:0"]
    with subprocess.Popen(line, stderr=subprocess.PIPE, text=True) as server:
        try:
            assert server.stderr
            port = next(found[1] for line in server.stderr if (found := re.search(r"http://127.0.0.1:(\d+)", line)))
            connection = HTTPConnection("127.0.0.1", int(port), timeout=30)
            connection.request("GET", f"{path}?{urlencode({name: value for name, value in query.items() if value})}")
            answer = connection.getresponse()
            return answer.status, json.load(answer)
        finally:
            server.kill()


def in_server(text: str, source: str, target: str, prefix: str | None) -> str | None:
    status, answer = ask_server("/convert", **{"from": source, "to": target, "prefix": prefix, "id": text})
    assert status in (200, 400), answer
    return str(answer["ids"][0]) if status == 200 else None


FRONT_ENDS = [in_python, in_c, in_command, in_server]


@pytest.fixture(autouse=True)
def variables(row: Row, monkeypatch: pytest.MonkeyPatch) -> None:
    for name in row.keys() & {"key", "scope", "layout"}:
        monkeypatch.setenv(f"FLAKEGEN_{name.upper()}", row[name])


@pytest.mark.parametrize("convert", FRONT_ENDS)
@pytest.mark.parametrize("row", VECTORS["texts"], ids=lambda row: row["text"])
def test_a_form_is_written_and_read(convert: Convert, row: Row) -> None:
    assert convert(row["id"], "decimal", row["form"], row.get("prefix")) == row["text"]
    assert convert(row["text"], row["form"], "decimal", row.get("prefix")) == row["id"]


@pytest.mark.parametrize("convert", FRONT_ENDS)
@pytest.mark.parametrize("row", VECTORS["refused"], ids=lambda row: row["text"])
def test_a_bad_text_is_refused(convert: Convert, row: Row) -> None:
    assert convert(row["text"], row["form"], "decimal", row.get("prefix")) is None


@pytest.mark.parametrize("row", VECTORS["parts"], ids=lambda row: row["layout"])
def test_an_id_is_decoded_on_the_layout_of_the_variable(row: Row) -> None:
    expected = [row["unix_millis"], row["worker"], row["sequence"]]

    python = flakegen.decode(row["id"])
    assert [python.unix_millis, python.worker, python.sequence] == expected

    c = (ctypes.c_uint64 * 3)()
    assert C.flakegen_decode(ctypes.c_int64(int(row["id"])), None, c) == 0
    assert list(c) == expected

    command = json.loads(subprocess.check_output([COMMAND, "decode", "--json", row["id"]]))
    assert [command["unix_ms"], command["sequence"]] == [row["unix_millis"], row["sequence"]]
    assert command.items() >= python.worker_parts.items()

    _, server = ask_server("/decodeSnowflakeId", snowflakeId=row["id"])
    assert [int(server[name].partition("(")[0]) for name in ["timestamp", "workerId", "sequenceId"]] == expected
