import json
import os
import socket
import subprocess
import sys
import uuid
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from http.client import HTTPConnection
from pathlib import Path

import flakegen
import pytest

Run = Callable[..., str]

AT_IMPORT = """
import flakegen, json, multiprocessing, os, signal, sys, threading, time
ids = flakegen.Generator(store="file:./ids", ttl=3600, pool=range(8))
numbers = flakegen.Segments("file:./ids", "n", create=True)
"""


def assert_all_released(folder: Path) -> None:
    # With a ttl of an hour, a worker id that was not released could not be had.
    holders = [flakegen.Generator(store=f"file:{folder}/ids", pool=(n, n + 1), ttl=0.5) for n in range(8)]
    assert all(ids.status()["is_ready"] for ids in holders)


@pytest.mark.parametrize("method", ["fork", "spawn"])
def test_multiprocessing_never_repeats_and_releases(run: Run, tmp_path: Path, method: str) -> None:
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
    assert_all_released(tmp_path)


def test_children_and_their_threads_work_whatever_the_parents_threads_do(run: Run) -> None:
    source = """
import flakegen, os, signal, sys, threading
url, name = sys.argv[1:]
ids = flakegen.Generator(store=url, namespace=name, ttl=5)
numbers = flakegen.Segments(url, name, create=True, step=1, max_step=2)
is_done = False
def repeat(work):
    while not is_done: work()
works = [lambda: ids.next_ids(9000), ids.status, numbers.next_id, lambda: flakegen.Generator(store=url, namespace=name)]
threads = [threading.Thread(target=repeat, args=[work]) for work in works]
for thread in threads: thread.start()

def draw():
    os.write(1, f"{os.getpid()} {ids.next_id()} {numbers.next_id()}\\n".encode())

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
    for _ in range(15): in_child(lambda: in_child(lambda: None))
finally:
    is_done = True
"""
    printed = run(source, os.environ["FLAKEGEN_TEST_POSTGRES"], uuid.uuid4().hex)
    processes, ids, numbers = zip(*(line.split() for line in printed.splitlines()), strict=True)
    assert len(set(ids)) == len(set(numbers)) == 90
    assert len({(pid, flakegen.decode(id).worker) for pid, id in zip(processes, ids, strict=True)}) == 30


def test_a_fixed_worker_id_and_a_memory_store_raise_in_a_child(run: Run) -> None:
    source = """
import flakegen, os
handles = [flakegen.Generator(worker=7), flakegen.Generator(store="memory:"), flakegen.Segments("memory:", "n", create=True)]
if os.fork() == 0:
    for handle in handles:
        try: handle.next_id()
        except flakegen.Error as error: print(error.kind, "store=" in str(error))
else:
    os.wait()
"""
    assert run(source).splitlines() == ["forked True", "invalid_config False", "unknown_counter False"]


@pytest.mark.parametrize(
    "wait",
    [
        'flakegen.Generator(store="file:./ids", pool=range(1), ttl=7200)',
        'flakegen.Generator(worker=0, layout="time=41,worker=21,sequence=1,epoch=0").next_ids(10_000_000)',
    ],
)
def test_a_wait_lets_go_of_the_gil_and_answers_ctrl_c(run: Run, wait: str) -> None:
    # Python raises the interrupt anyway once a call returns, so each wait is one of an hour or more.
    source = f"""
signal.signal(signal.SIGINT, signal.default_int_handler)
threading.Timer(0.3, os.kill, [os.getpid(), signal.SIGINT]).start()
try:
    {wait}
except KeyboardInterrupt:
    print("interrupted")
"""
    assert run(AT_IMPORT + source) == "interrupted\n"


def test_a_signal_is_handled_while_a_counter_waits_for_its_store(run: Run) -> None:
    # Only the handler frees the store, so the call fails unless that runs inside it.
    source = """
import fcntl
lock = os.open("ids/n.counter.lock", os.O_RDWR)
fcntl.flock(lock, fcntl.LOCK_EX)
signal.signal(signal.SIGINT, lambda *_: os.close(lock))
threading.Timer(0.3, os.kill, [os.getpid(), signal.SIGINT]).start()
print(len(numbers.next_ids(100_000)))
"""
    assert run(AT_IMPORT + source) == "100000\n"


def test_gunicorn_with_preload_never_repeats_and_releases(tmp_path: Path) -> None:
    source = """
ids.next_id(), numbers.next_id()
def app(environment, start):
    start("200 OK", [])
    time.sleep(0.02)
    return [json.dumps([[os.getpid()], ids.next_ids(1000), numbers.next_ids(1000)]).encode()]
"""
    (tmp_path / "shop.py").write_text(AT_IMPORT + source)
    with socket.create_server(("127.0.0.1", 0)) as listener:
        options = ["--preload", "--workers=4", "--max-requests=10", f"--bind=fd://{listener.fileno()}", "shop:app"]
        command = [sys.executable, "-m", "gunicorn", *options]
        home = {**os.environ, "HOME": str(tmp_path)}
        with subprocess.Popen(command, cwd=tmp_path, env=home, pass_fds=[listener.fileno()]) as server:

            def ask(_: int) -> list[list[int]]:
                connection = HTTPConnection("127.0.0.1", listener.getsockname()[1], timeout=60)
                connection.request("GET", "/")
                return list(json.load(connection.getresponse()))

            try:
                with ThreadPoolExecutor(8) as clients:
                    answers = list(clients.map(ask, range(100)))
            finally:
                server.terminate()
    processes, ids, numbers = (len(set().union(*lists)) for lists in zip(*answers, strict=True))
    assert processes >= 10
    assert ids == numbers == 100_000
    assert_all_released(tmp_path)
