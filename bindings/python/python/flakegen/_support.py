"""What the native module calls: conversions, sleeps, warnings and pickles."""

import logging
import os
import re
import sys
import threading
import time
import warnings
from collections.abc import Callable
from datetime import timedelta
from json import loads
from typing import Any

from ._errors import StoreWarning, error_of

__all__ = ["DatedNumber", "error_of", "loads"]

MAX_COUNT = 10_000_000
"""A list of this many IDs takes about 400 MB."""


class DatedNumber(str):
    """A number with the period in which it is unique, such as "20261229-0001"."""

    __slots__ = ()

    @property
    def period(self) -> int:
        """20261229 for a day, 202612 for a month, or 2026."""
        return int(self.partition("-")[0])

    @property
    def number(self) -> int:
        """The number within the period."""
        return int(self.partition("-")[2])


def dated_numbers(texts: list[str]) -> list[DatedNumber]:
    return list(map(DatedNumber, texts))


def as_text(name: str, value: object, kind: str | None) -> str:
    """A keyword's value as the text that its variable would hold."""
    match value:
        case str():
            return absolute(value) if kind == "URL" else value
        case bool():
            return str(value)
        case timedelta():
            return f"{value.total_seconds():f}s"
        case int() | float():
            return f"{value:f}s" if kind == "TIME" else str(value)
        case range(step=1):
            return f"{value.start}..{value.stop}"
        case range():
            raise ValueError(f"{name} must be a range with no step, not {value}")
        case (int(start), int(stop)):
            return f"{start}..{stop}"
    # The value is not shown, since it may hold a password.
    raise TypeError(f"{name} cannot be a {type(value).__name__}")


def absolute(url: str) -> str:
    """Resolves a relative folder, so that a pickle means the same store in a process with another one."""
    folder = re.fullmatch(r"file:([^/~].*)", url.strip())
    return f"file:{os.path.abspath(folder[1])}" if folder else url


def as_int(name: str, value: object, most: int) -> int:
    """Never takes a float, which may have lost digits."""
    if isinstance(value, bool) or not hasattr(value, "__index__"):
        raise TypeError(f"{name} must be an int, not {value!r:.80}")
    if not 0 <= (number := int(value.__index__())) <= most:
        raise ValueError(f"{name} must be from 0 to {most}, not {number}")
    return number


def as_count(count: object) -> int:
    return as_int("count", count, MAX_COUNT)


def sleep(seconds: float) -> None:
    # Where gevent runs a hub, it need not have patched `time`.
    gevent = sys.modules.get("gevent")
    is_greenlet = gevent and hasattr(gevent, "Greenlet") and isinstance(gevent.getcurrent(), gevent.Greenlet)
    (gevent.sleep if gevent and is_greenlet else time.sleep)(seconds)


def report(events: list[str], store_warnings: list[str]) -> None:
    for event in dict.fromkeys(events):
        if event not in store_warnings:
            logging.getLogger("flakegen").warning("%s", event)
    for warning in store_warnings:
        warnings.warn(warning, StoreWarning, stacklevel=2)


def release_in_multiprocessing(release_leases: Callable[[], None]) -> None:
    """A child that multiprocessing forks ends without the usual exit, so the leases that it took are released here."""
    multiprocessing = sys.modules.get("multiprocessing")
    if multiprocessing and multiprocessing.parent_process() and multiprocessing.get_start_method(True) != "spawn":
        from multiprocessing.util import Finalize

        def release() -> None:
            # A thread that outlives the child's target may still draw IDs.
            if threading.active_count() == 1:
                release_leases()

        Finalize(None, release, exitpriority=-100)


def without_password(url: str) -> str:
    url = re.sub(r"(?i)(?<=[?&])[^&=]*password=[^&]*&?", "", url).rstrip("?&")
    return re.sub(r"(?s)(://[^:/]*):.*@", r"\1@", url)


def recipe(kind: type, name: str | None, given: list[tuple[str, str]]) -> object:
    # If the namespace or the counter is missing where this is loaded, that is another store.
    settings = {**dict(given), "create": "false"}
    settings["store"] = without_password(absolute(settings["store"]))
    return rebuild, (kind, {**settings, "name": name} if name else settings)


def rebuild(kind: Callable[..., object], settings: dict[str, Any]) -> object:
    """Takes the password from FLAKEGEN_STORE, if that is the same store."""
    url = os.environ.get("FLAKEGEN_STORE", "").strip().strip("\"'")
    if without_password(url) == settings["store"]:
        settings["store"] = url
    return kind(**settings)
