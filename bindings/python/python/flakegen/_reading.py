"""Reading and writing IDs, which needs no generator."""

from dataclasses import dataclass
from datetime import datetime, timedelta, timezone
from typing import Literal

from . import _native
from ._support import as_int

Format = Literal["decimal", "base32", "base62", "hex", "typed", "public", "opaque", "code"]

UNIX_EPOCH = datetime(1970, 1, 1, tzinfo=timezone.utc)


@dataclass(frozen=True)
class Parts:
    """The fields of an ID, from `decode`."""

    unix_millis: int
    worker: int
    sequence: int
    worker_parts: dict[str, int]
    """The worker id by the layout's own names, such as datacenter and worker."""

    @property
    def time(self) -> datetime:
        """When the ID was made, in UTC."""
        return UNIX_EPOCH + timedelta(milliseconds=self.unix_millis)


def decode(id: int | str, layout: str | None = None) -> Parts:
    """The time, worker id and sequence of an ID, which is an int, its decimal text or a typed ID."""
    return Parts(*_native.decode(as_id(id), layout=layout))


def encode(
    id: int | str, format: Format, *, prefix: str | None = None, keys: str | None = None, scope: str | None = None
) -> str:
    """An ID as text. "typed" and "public" need a `prefix`. "public", "opaque" and "code" need `keys` or FLAKEGEN_KEY."""
    return _native.encode(as_id(id), format, prefix, key=keys, scope=scope)


def parse(
    text: str,
    format: Format | None = None,
    *,
    prefix: str | None = None,
    keys: str | None = None,
    scope: str | None = None,
) -> int:
    """Reverses `encode`. Without a format it reads decimal and typed IDs. With a `prefix`, it refuses any other."""
    return _native.parse(text, format or ("typed" if prefix else "decimal"), prefix, key=keys, scope=scope)


def id_range(start: datetime, end: datetime, layout: str | None = None) -> tuple[int, int]:
    """`(low, high)`, such that the IDs made from `start` until before `end` have `low <= id < high`."""
    return _native.id_range(unix_micros("start", start), unix_micros("end", end), layout=layout)


def as_id(id: int | str) -> int:
    return parse(id) if isinstance(id, str) else as_int("id", id, 2**63 - 1)


def unix_micros(name: str, time: object) -> int:
    if not isinstance(time, datetime):
        raise TypeError(f"{name} must be a datetime, not {time!r}")
    if time.utcoffset() is None:
        raise ValueError(f"{name} must have a time zone, and {time!r} has none")
    return max(0, (time - UNIX_EPOCH) // timedelta(microseconds=1))
