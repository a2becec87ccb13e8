"""Forks, and the end of a process."""

import json
import os
import uuid
from collections.abc import Callable

import flakegen
import pytest

Run = Callable[..., str]

AT_IMPORT = """
import flakegen, json, multiprocessing, os, signal, sys, threading, time
ids = flakegen.Generator(store="file:./ids", ttl=3600, pool=range(8))
numbers = flakegen.Segments("file:./ids", "n")
"""


def assert_all_released(store: str) -> None:
    # With a ttl of an hour, a worker id that was not released could not be had.
    for worker in range(8):
        flakegen.Generator(store=store, pool=(worker, worker + 1)).next_id()


@pytest.mark.parametrize("method", ["fork", "spawn"])
def test_multiprocessing_never_repeats_and_releases(run: Run, store: str, method: str) -> None:
    source = """
def draw(results, sent):
    os.chdir("/")
    results.put([ids.next_ids(5000) + sent.next_ids(5000), numbers.next_ids(5000)])

if __name__ == "__main__":
    context = multiprocessing.get_context(sys.argv[1])
    results = context.Queue()
    children = [context.Process(target=draw, args=(results, ids)) for _ in range(3)]
    for child in children: child.start()
    draw(results, ids)
    print(json.dumps([results.get() for _ in range(4)]))
    for child in children: child.join()
"""
    drawn = json.loads(run(AT_IMPORT + source, method))
    assert [len(set().union(*lists)) for lists in zip(*drawn, strict=True)] == [40_000, 20_000]
    assert_all_released(store)


def test_a_forked_child_releases_a_lease_that_it_took_itself(run: Run, store: str) -> None:
    source = """
def draw():
    global own
    own = flakegen.Generator(store="file:./ids", ttl=3600, pool=range(8))
    own.next_id()
child = multiprocessing.get_context("fork").Process(target=draw)
child.start(), child.join()
assert child.exitcode == 0
"""
    run(AT_IMPORT + source)
    assert_all_released(store)


@pytest.mark.parametrize("settings", ["worker=7", "store=sys.argv[1], namespace=sys.argv[2], create=True"])
def test_children_that_are_forked_at_once_share_one_worker_id(run: Run, settings: str) -> None:
    source = f"""
import flakegen, os, sys
ids = flakegen.Generator({settings})
for _ in range(50):
    if os.fork() == 0:
        os.write(1, b"%d %d\\n" % (ids.next_id(), ids.next_id()))
        os._exit(0)
for _ in range(50): os.wait()
"""
    ids = set(run(source, os.environ["FLAKEGEN_TEST_POSTGRES"], uuid.uuid4().hex).split())
    assert len(ids) == 100
    assert len({flakegen.decode(id).worker for id in ids}) == 1


def test_children_that_are_forked_while_a_counter_logs_in_can_draw(run: Run) -> None:
    source = """
import flakegen, os, sys, time
numbers = flakegen.Segments(*sys.argv[1:], step=1)
for _ in range(8):
    time.sleep(0.001)
    if os.fork() == 0:
        os.write(1, b"%d\\n" % numbers.next_id())
        os._exit(0)
for _ in range(8): os.wait()
"""
    url, name = os.environ["FLAKEGEN_TEST_MYSQL"], uuid.uuid4().hex
    flakegen.create_counter(name, store=url)
    assert sorted(int(number) for _ in range(5) for number in run(source, url, name).split()) == list(range(1, 41))


def test_a_child_that_is_forked_before_the_lease_takes_its_own(run: Run, store: str) -> None:
    # The fork gives up on the lease while the namespace is locked.
    source = """
import fcntl, flakegen, os
lock = os.open("ids/default.workers.lock", os.O_RDWR | os.O_CREAT)
fcntl.flock(lock, fcntl.LOCK_EX)
ids = flakegen.Generator(store="file:./ids", max_wait=30)
child = os.fork()
fcntl.flock(lock, fcntl.LOCK_UN)
os.write(1, b"%d\\n" % ids.next_id())
if child: assert os.wait()[1] == 0
else: os._exit(0)
"""
    assert len({flakegen.decode(id).worker for id in run(source).split()}) == 2


def test_children_and_their_threads_work_whatever_the_parents_threads_do(run: Run) -> None:
    source = """
import flakegen, os, signal, sys, threading
url, name = sys.argv[1:]
flakegen.init(store=url, namespace=name)
ids = flakegen.Generator(store=url, namespace=name, ttl=5)
numbers = flakegen.Segments(url, name, create=True, step=1, max_step=2)
is_done = False
def repeat(work):
    while not is_done: work()
works = [lambda: ids.next_ids(9000), ids.status, numbers.next_id, lambda: flakegen.Generator(store=url, namespace=name).next_id()]
threads = [threading.Thread(target=repeat, args=[work]) for work in works]
for thread in threads: thread.start()

def draw():
    os.write(1, f"{ids.next_id()} {numbers.next_id()}\\n".encode())

def in_child(then):
    if (child := os.fork()) == 0:
        signal.alarm(30)
        rivals = [threading.Thread(target=draw) for _ in range(3)]
        for rival in rivals: rival.start()
        for rival in rivals: rival.join()
        then()
        os._exit(0)
    assert os.waitpid(child, 0)[1] == 0

try:
    for _ in range(10): in_child(lambda: in_child(lambda: None))
finally:
    is_done = True
"""
    printed = run(source, os.environ["FLAKEGEN_TEST_POSTGRES"], uuid.uuid4().hex)
    ids, numbers = zip(*(line.split() for line in printed.splitlines()), strict=True)
    assert len(set(ids)) == len(set(numbers)) == 60


@pytest.mark.parametrize("call", ["flakegen.decode(1)", "ids.status()", "ids.next_ids(9000)", "dated.next_number()", "slow.next_id()"])
def test_daemon_threads_do_not_spoil_the_exit(run: Run, store: str, call: str) -> None:
    source = f"""
dated = flakegen.Segments("file:./ids", "n", per="day")
slow = flakegen.Generator(worker=0, layout="time=41,worker=21,sequence=1,epoch=0")
def repeat():
    while True: {call}
for _ in range(4): threading.Thread(target=repeat, daemon=True).start()
ids.next_id()
time.sleep(0.1)
"""
    for _ in range(3):
        run(AT_IMPORT + source)
    assert_all_released(store)


def test_a_lease_that_was_never_used_is_released(run: Run, store: str) -> None:
    run(AT_IMPORT)
    assert_all_released(store)


def test_an_atexit_handler_from_before_the_import_draws_an_id(run: Run, store: str) -> None:
    assert int(run("import atexit\natexit.register(lambda: print(ids.next_id()))" + AT_IMPORT)) > 0


def test_a_thread_draws_after_its_multiprocessing_target_has_returned(run: Run, store: str) -> None:
    source = """
def target():
    own = flakegen.Generator(store="file:./ids")
    threading.Timer(0.5, lambda: print(ids.next_id(), own.next_id(), flush=True)).start()
multiprocessing.get_context("fork").Process(target=target).start()
"""
    assert len(set(run(AT_IMPORT + source).split())) == 2
