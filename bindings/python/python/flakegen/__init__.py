"""Time-ordered 64-bit Snowflake IDs that do not repeat across threads, processes or hosts.

    ids = flakegen.Generator(store="postgres://ids@db/shop", namespace="orders")
    ids.next_id()
"""

from ._errors import (
    ClockSkewError,
    ClosedError,
    CounterEndedError,
    CounterMovedBackError,
    Error,
    ExhaustedError,
    ForkedError,
    InvalidConfigError,
    InvalidIdError,
    LayoutEndedError,
    LeaseExpiredError,
    StoreDataError,
    StoreError,
    StoreWarning,
    UnknownCounterError,
    WorkerInUseError,
)
from ._native import Generator, Segments, decode, encode, id_range, layouts, parse
from ._parts import Parts

__all__ = [
    "ClockSkewError",
    "ClosedError",
    "CounterEndedError",
    "CounterMovedBackError",
    "Error",
    "ExhaustedError",
    "ForkedError",
    "Generator",
    "InvalidConfigError",
    "InvalidIdError",
    "LayoutEndedError",
    "LeaseExpiredError",
    "Parts",
    "Segments",
    "StoreDataError",
    "StoreError",
    "StoreWarning",
    "UnknownCounterError",
    "WorkerInUseError",
    "decode",
    "encode",
    "id_range",
    "layouts",
    "parse",
]
