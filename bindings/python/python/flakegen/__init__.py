"""Time-ordered 64-bit Snowflake IDs that do not repeat across threads, processes or hosts.

    ids = flakegen.Generator(store="postgres://ids@db/shop", namespace="orders")
    ids.next_id()
"""

import os

from . import _native
from ._errors import (
    ClockSkewError,
    ClosedError,
    CounterEndedError,
    CounterMovedBackError,
    CounterStoppedError,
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
from ._native import Generator, Segments, create_counter, init, layouts, resume
from ._reading import Parts, decode, encode, id_range, parse
from ._support import DatedNumber

__all__ = [
    "ClockSkewError",
    "ClosedError",
    "CounterEndedError",
    "CounterMovedBackError",
    "CounterStoppedError",
    "DatedNumber",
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
    "create_counter",
    "decode",
    "encode",
    "id_range",
    "init",
    "layouts",
    "parse",
    "resume",
]

if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_native.await_leases)
