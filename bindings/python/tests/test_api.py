import copy
import os
import pickle
import re
import shutil
import uuid
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from datetime import datetime, timedelta, timezone
from pathlib import Path
from typing import Any

import flakegen
import pytest

ID = 1212092628029698048
MADE = datetime(2019, 12, 31, 19, 26, 16, 771000, timezone.utc)
# A store that cannot be opened, so that only a check at once can name the bad setting.
AWAY = "file:/dev/null/ids"


def test_an_id_is_read_and_written() -> None:
    parts = flakegen.decode(str(ID), "twitter")
    assert (parts.time, parts.worker, parts.sequence) == (MADE, 327, 0)
    assert parts.worker_parts == {"datacenter": 10, "worker": 7}
    assert flakegen.decode(ID, flakegen.layouts()["twitter"]) == parts
    assert flakegen.parse("ord_11MHQTB098W00") == ID
    assert flakegen.parse(" 1RXOcR2DqUK\n", "base62") == ID
    low, high = flakegen.id_range(MADE, MADE + timedelta(milliseconds=1))
    assert (low, high) == (ID >> 22 << 22, low + (1 << 22))


@pytest.mark.parametrize("kind", ["POSTGRES", "MYSQL", "REDIS", "ZOOKEEPER", "ETCD"])
def test_each_store_is_built_in(kind: str) -> None:
    url, name = os.environ[f"FLAKEGEN_TEST_{kind}"], uuid.uuid4().hex
    assert flakegen.init(store=url, namespace=name)
    with flakegen.Generator(store=url, namespace=name, ttl=timedelta(minutes=2), pool=range(5, 6)) as ids:
        assert flakegen.decode(ids.next_id()).worker == 5
        assert ids.status()["lease_remaining_millis"] > 100_000
    with pytest.raises(flakegen.ClosedError):
        ids.next_id()
    assert flakegen.Segments(url, name, create=True, start=7).next_ids(2) == [7, 8]


def test_threads_never_repeat(store: str) -> None:
    sources: list[flakegen.Generator | flakegen.Segments]
    sources = [flakegen.Generator(store=store), flakegen.Segments(store, "n")]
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
        (lambda f: f.encode(ID, "public", prefix="ord"), ValueError, "FLAKEGEN_KEY"),
        (lambda f: f.encode(ID, "opaque", keys="hunter2"), ValueError, "64"),
        (lambda f: f.Generator(), ValueError, "no worker id"),
        (lambda f: f.Generator(worker=1, ttl=5), ValueError, "ttl"),
        (lambda f: f.Generator(worker=True), ValueError, "worker"),
        (lambda f: f.Generator(worker=1024), ValueError, "1024"),
        (lambda f: f.Generator(worker=1, namespce="a"), ValueError, "namespce"),
        (lambda f: f.Generator(worker=1, step=5), ValueError, "step"),
        (lambda f: f.Generator(worker=1).next_ids(10**12), ValueError, str(10**12)),
        (lambda f: f.Generator(store=AWAY, ttl=float("nan")), ValueError, "nan"),
        (lambda f: f.Generator(store=AWAY, ttl=timedelta(days=2)), ValueError, "a day"),
        (lambda f: f.Generator(store=AWAY, pool=range(0, 9, 2)), ValueError, "range(0, 9, 2)"),
        (lambda f: f.Generator(store=AWAY, pool=range(2000)), ValueError, "1023"),
        (lambda f: f.Generator(store="postgress://u:hunter2@h"), ValueError, "not a store URL"),
        (lambda f: f.Generator(store=b"redis://:hunter2@h"), TypeError, "bytes"),
        (lambda f: f.Segments(AWAY), TypeError, "name"),
        (lambda f: f.Segments(AWAY, "n", step=0), ValueError, "step"),
        (lambda f: f.Segments(AWAY, "n", per="week"), ValueError, "week"),
        (lambda f: f.Segments(AWAY, "n", per="day", tz="Mars/Olympus"), ValueError, "Mars/Olympus"),
        (lambda f: f.Segments("memory:", "n").next_id(), flakegen.UnknownCounterError, '"n"'),
        (lambda f: f.Segments("memory:", "n", per="day", create=True).next_id(), ValueError, "next_number"),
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


def test_variables_give_what_keywords_do_not(store: str, monkeypatch: pytest.MonkeyPatch) -> None:
    for name, value in {"STORE": store, "NAMESPACE": "orders", "LAYOUT": "sonyflake", "POOL": "300..301"}.items():
        monkeypatch.setenv(f"FLAKEGEN_{name}", value)
    assert [flakegen.init(), flakegen.init()] == [True, False]
    assert flakegen.decode(flakegen.Generator().next_id()).worker == 300
    assert flakegen.decode(flakegen.Generator(pool=range(7, 8)).next_id()).worker == 7
    assert flakegen.Segments("n").next_id() == 1


def test_a_missing_namespace_fails_until_it_is_made(store: str) -> None:
    ids = flakegen.Generator(store=store, namespace="orders")
    with pytest.raises(flakegen.InvalidConfigError, match="orders"):
        ids.next_id()
    flakegen.init(store=store, namespace="orders")
    assert ids.next_id() > 0


def test_dated_numbers_show_their_period(store: str) -> None:
    first, second = flakegen.Segments(store, "n", per="year", tz="Europe/Berlin").next_numbers(2)
    assert re.fullmatch(r"2\d{3}-0001", str(first))
    assert (second.period, second.number) == (int(first[:4]), 2)


def test_a_counter_with_a_step_of_one_is_ordered_across_handles(store: str) -> None:
    flakegen.create_counter("chat", store=store, step=1)
    one, other = flakegen.Segments(store, "chat"), flakegen.Segments(store, "chat")
    assert [each.next_id() for each in [one, other] * 3] == [1, 2, 3, 4, 5, 6]


def test_a_counter_in_a_copied_store_stops_until_it_is_resumed(store: str, tmp_path: Path) -> None:
    flakegen.Segments(store, "n").next_id()
    copied = f"file:{shutil.copytree(tmp_path / 'ids', tmp_path / 'copy')}"
    numbers = flakegen.Segments(copied, "n")
    with pytest.raises(flakegen.CounterStoppedError):
        numbers.next_id()
    assert flakegen.resume(store=copied, skip=1_000_000) == ["n"]
    assert numbers.next_id() > 1_000_000


def test_a_store_that_can_lose_writes_is_warned_of() -> None:
    url = os.environ["FLAKEGEN_TEST_REDIS_VOLATILE"] + "?allow_volatile=true"
    ids = flakegen.Generator(store=url, namespace=uuid.uuid4().hex, create=True)
    with pytest.warns(flakegen.StoreWarning) as caught:
        ids.next_id()
    assert ids.status()["warnings"] == [str(warning.message) for warning in caught]


def test_a_copy_never_has_the_state(store: str) -> None:
    ids, numbers = flakegen.Generator(store=store), flakegen.Segments(store, "n")
    assert copy.deepcopy(ids) is ids
    assert pickle.loads(pickle.dumps(ids)).status()["workers"] != ids.status()["workers"]
    assert [numbers.next_id(), pickle.loads(pickle.dumps(numbers)).next_id()] == [1, 1001]


def test_a_fixed_worker_id_is_not_pickled() -> None:
    with pytest.raises(TypeError, match="fixed worker id"):
        pickle.dumps(flakegen.Generator(worker=1))


@pytest.mark.parametrize("url", ["postgres://ids:hunter2@HOST/shop", "postgres://HOST/shop?password=hunter2&user=ids", "redis://:a%40hunter2@HOST"])
def test_a_pickle_holds_no_password(url: str, silent_store: str) -> None:
    url = url.replace("HOST", silent_store.split("@")[1].split("/")[0])
    for handle in flakegen.Generator(store=url), flakegen.Segments(url, "n"):
        assert b"hunter2" not in pickle.dumps(handle)


def test_a_pickle_takes_its_password_from_the_variable(monkeypatch: pytest.MonkeyPatch) -> None:
    monkeypatch.setenv("FLAKEGEN_STORE", os.environ["FLAKEGEN_TEST_POSTGRES"])
    ids = flakegen.Generator(namespace=uuid.uuid4().hex, create=True)
    assert ids.next_id() != pickle.loads(pickle.dumps(ids)).next_id()
