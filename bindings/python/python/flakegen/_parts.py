"""An ID taken apart, and times as Python has them."""

from dataclasses import dataclass
from datetime import datetime, timedelta, timezone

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


def unix_micros(name: str, time: object) -> int:
    if not isinstance(time, datetime):
        raise TypeError(f"{name} must be a datetime, not {time!r}")
    if time.utcoffset() is None:
        raise ValueError(f"{name} must have a time zone, and {time!r} has none")
    return max(0, (time - UNIX_EPOCH) // timedelta(microseconds=1))
