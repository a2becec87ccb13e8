"""What goes on while a call waits for its store."""

import fcntl
import time
from collections.abc import Callable
from pathlib import Path

import flakegen
import pytest

Run = Callable[..., str]

HANDLES = ["flakegen.Generator(store=sys.argv[1], max_wait=WAIT)", 'flakegen.Segments(sys.argv[1], "n", max_wait=WAIT)']


def test_a_silent_store_fails_the_call_and_not_the_constructor(silent_store: str) -> None:
    for handle in flakegen.Generator(store=silent_store, max_wait=0.1), flakegen.Segments(silent_store, "n", max_wait=0.1):
        with pytest.raises(flakegen.StoreError, match="has not answered") as raised:
            handle.next_id()
        assert raised.value.retry_after
        assert not handle.status()["is_ready"]


def test_a_full_pool_is_named_and_the_call_works_once_an_id_is_free(store: str) -> None:
    holder = flakegen.Generator(store=store, pool=range(1))
    holder.next_id()
    ids = flakegen.Generator(store=store, pool=range(1), max_wait=2)
    with pytest.raises(flakegen.WorkerInUseError) as raised:
        ids.next_id()
    assert raised.value.retry_after
    assert ids.status()["last_store_error"]
    holder.close()
    assert flakegen.decode(ids.next_id()).worker == 0


def test_a_lease_that_ran_out_gives_its_cause(store: str, tmp_path: Path, caplog: pytest.LogCaptureFixture) -> None:
    ids = flakegen.Generator(store=store, ttl=0.5, max_wait=3)
    ids.next_id()
    with (tmp_path / "ids/default.workers.lock").open() as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        time.sleep(0.6)
        with pytest.raises(flakegen.LeaseExpiredError, match=r"run out: .*file") as raised:
            ids.next_id()
    assert raised.value.retry_after
    assert ids.status()["failed_renewals"]
    assert "cannot renew the lease" in caplog.text


@pytest.mark.parametrize(
    "wait",
    [
        *(handle.replace("WAIT", "3600") + ".next_id()" for handle in HANDLES),
        'flakegen.Generator(worker=0, layout="time=41,worker=21,sequence=1,epoch=0").next_ids(10_000_000)',
    ],
)
def test_a_wait_lets_go_of_the_gil_and_answers_ctrl_c(run: Run, silent_store: str, wait: str) -> None:
    # Python raises the interrupt anyway once a call returns, so each wait is one of an hour or more.
    source = f"""
import flakegen, os, signal, sys, threading
signal.signal(signal.SIGINT, signal.default_int_handler)
threading.Timer(0.3, os.kill, [os.getpid(), signal.SIGINT]).start()
try:
    {wait}
except KeyboardInterrupt:
    print("interrupted")
"""
    assert run(source, silent_store) == "interrupted\n"


@pytest.mark.parametrize("handle", HANDLES)
def test_a_signal_handler_draws_while_its_thread_waits(run: Run, store: str, handle: str) -> None:
    # Only the handler frees the store, so the outer call fails unless the handler runs inside it.
    source = f"""
import fcntl, flakegen, os, signal, sys
locks = [os.open(f"ids/{{name}}.lock", os.O_RDWR | os.O_CREAT) for name in ["n.counter", "default.workers"]]
for lock in locks: fcntl.flock(lock, fcntl.LOCK_EX)
ids = {handle.replace("WAIT", "20")}
def handler(*_):
    for lock in locks: os.close(lock)
    print("inner", ids.next_id())
signal.signal(signal.SIGALRM, handler)
signal.setitimer(signal.ITIMER_REAL, 0.3)
print("outer", ids.next_id())
"""
    inner, first, outer, second = run(source, store).split()
    assert (inner, outer) == ("inner", "outer")
    assert int(first) < int(second)


@pytest.mark.parametrize("patch", ["gevent.monkey.patch_all()", ""])
@pytest.mark.parametrize("handle", HANDLES)
def test_other_greenlets_run_during_a_wait(run: Run, silent_store: str, handle: str, patch: str) -> None:
    source = f"""
import gevent.monkey; {patch}
import flakegen, sys
waiter = gevent.spawn({handle.replace("WAIT", "3600")}.next_id)
for _ in range(10): gevent.sleep(0.01)
print(waiter.ready())
"""
    assert run(source, silent_store) == "False\n"
