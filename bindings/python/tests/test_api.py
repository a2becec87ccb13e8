import copy
import os
import pickle
import uuid
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from datetime import datetime, timedelta, timezone
from typing import Any

import flakegen
import pytest

ID = 1212092628029698048
MADE = datetime(2019, 12, 31, 19, 26, 16, 771000, timezone.utc)


def test_an_id_is_read_and_written() -> None:
    parts = flakegen.decode(str(ID), "twitter")
    assert (parts.time, parts.worker, parts.sequence) == (MADE, 327, 0)
    assert parts.worker_parts == {"datacenter": 10, "worker": 7}
    assert flakegen.decode(ID, flakegen.layouts()["twitter"]) == parts
    assert flakegen.encode(ID, "base32") == "11MHQTB098W00"
    assert flakegen.parse(" 1RXOcR2DqUK\n", "base62") == ID
    low, high = flakegen.id_range(MADE, MADE + timedelta(milliseconds=1))
    assert (low, high) == (ID >> 22 << 22, low + (1 << 22))


@pytest.mark.parametrize("kind", ["POSTGRES", "MYSQL", "REDIS", "ZOOKEEPER", "ETCD"])
def test_each_store_is_built_in(kind: str) -> None:
    url, name = os.environ[f"FLAKEGEN_TEST_{kind}"], uuid.uuid4().hex
    with flakegen.Generator(store=url, namespace=name, ttl=timedelta(minutes=2), pool=range(5, 6)) as ids:
        assert flakegen.decode(ids.next_id()).worker == 5
        assert ids.status()["lease_remaining_millis"] > 100_000
    with pytest.raises(flakegen.ClosedError):
        ids.next_id()
    assert flakegen.Segments(url, name, create=True, start=7).next_ids(2) == [7, 8]


def test_threads_never_repeat(store: str) -> None:
    sources: list[flakegen.Generator | flakegen.Segments]
    sources = [flakegen.Generator(store=store), flakegen.Segments(store, "n", create=True)]
    for ids in sources:

        def draw(_: int, ids: flakegen.Generator | flakegen.Segments = ids) -> list[int]:
            return [ids.next_id() for _ in range(20_000)] + ids.next_ids(20_000)

        with ThreadPoolExecutor(4) as threads:
            lists = list(threads.map(draw, range(4)))
        assert all(each == sorted(each) for each in lists)
        assert len(set().union(*lists)) == 160_000


@pytest.mark.parametrize(
    ("call", "error", "words"),
    [
        (lambda f: f.decode(float(ID)), TypeError, "1.212092628029698e+18"),
        (lambda f: f.decode(True), TypeError, "True"),
        (lambda f: f.decode(-1), ValueError, "-1"),
        (lambda f: f.decode(2**64), ValueError, str(2**64)),
        (lambda f: f.decode(ID, "js-safe"), ValueError, str(ID)),
        (lambda f: f.decode(ID, "twiter"), ValueError, "twiter"),
        (lambda f: f.encode(ID, "base64"), ValueError, "base64"),
        (lambda f: f.id_range(MADE.replace(tzinfo=None), MADE), ValueError, "time zone"),
        (lambda f: f.Generator(), TypeError, "worker="),
        (lambda f: f.Generator(worker=1, ttl=5), TypeError, "ttl"),
        (lambda f: f.Generator(worker="7"), TypeError, "'7'"),
        (lambda f: f.Generator(worker=1024), ValueError, "1024"),
        (lambda f: f.Generator(worker=1).next_ids(10**12), ValueError, str(10**12)),
        (lambda f: f.Generator(store="memory:", ttl=float("nan")), ValueError, "nan"),
        (lambda f: f.Generator(store="memory:", pool=range(0, 9, 2)), ValueError, "range(0, 9, 2)"),
        (lambda f: f.Generator(store=b"redis://:hunter2@h"), TypeError, "bytes"),
        (lambda f: f.Segments("memory:", "n"), flakegen.UnknownCounterError, '"n"'),
    ],
)
def test_a_bad_argument_is_named(call: Callable[[Any], object], error: type[Exception], words: str) -> None:
    with pytest.raises(error) as raised:
        call(flakegen)
    assert words in str(raised.value)
    assert "hunter2" not in str(raised.value)


def test_an_error_says_when_to_come_back_also_in_another_process() -> None:
    ids = flakegen.Generator(worker=1, layout="time=41,worker=2,sequence=1,epoch=2020-01-01,tick=200ms")
    with pytest.raises(flakegen.ExhaustedError) as raised:
        list(iter(ids.try_next_id, None))
    sent = pickle.loads(pickle.dumps(raised.value))
    assert sent.kind == "exhausted"
    assert 0 <= sent.retry_after <= 0.2


def test_a_copy_never_has_the_state(store: str) -> None:
    ids, numbers = flakegen.Generator(store=store), flakegen.Segments(store, "n", create=True)
    assert copy.deepcopy(ids) is ids
    assert flakegen.decode(pickle.loads(pickle.dumps(ids)).next_id()).worker == 1
    assert pickle.loads(pickle.dumps(numbers)).next_id() == 1001
    with pytest.raises(TypeError, match="fixed worker id"):
        pickle.dumps(flakegen.Generator(worker=1))
    with pytest.raises(flakegen.InvalidConfigError, match="does not exist"):
        pickle.loads(pickle.dumps(flakegen.Generator(store="memory:")))
