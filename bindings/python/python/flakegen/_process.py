"""What happens when a process ends, or is sent a handle."""

import atexit
import contextlib
import sys
import weakref
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from ._errors import Error

if TYPE_CHECKING:
    from ._native import Generator

leased: "weakref.WeakSet[Generator]" = weakref.WeakSet()


def release_at_exit(ids: "Generator") -> None:
    leased.add(ids)
    # A child that multiprocessing has forked ends without atexit.
    multiprocessing = sys.modules.get("multiprocessing")
    if multiprocessing and multiprocessing.parent_process():
        from multiprocessing.util import Finalize

        Finalize(ids, release_if_alive, [weakref.ref(ids)], exitpriority=-100)


def release_if_alive(reference: "weakref.ref[Generator]") -> None:
    # A lease that cannot be released expires.
    with contextlib.suppress(Error):
        if ids := reference():
            ids.close()


@atexit.register
def release_all() -> None:
    for ids in list(leased):
        release_if_alive(weakref.ref(ids))


def rebuild(kind: Callable[..., object], settings: dict[str, Any]) -> object:
    return kind(**settings)
