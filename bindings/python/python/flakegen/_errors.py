"""One exception for each kind of failure."""


class Error(Exception):
    """Any failure of flakegen."""

    kind = "system"
    """A label for a log or a metric."""
    retry_after: float | None = None
    """The seconds to wait before another try, or None if waiting will not help."""


class InvalidConfigError(Error, ValueError):
    """A layout, worker id, name, URL or option cannot be used."""

    kind = "invalid_config"


class InvalidIdError(Error, ValueError):
    """A number or a text is not an ID."""

    kind = "invalid_id"


class ExhaustedError(Error):
    """No ID is ready just now."""

    kind = "exhausted"


class LayoutEndedError(Error):
    """The layout's time is over."""

    kind = "layout_ended"


class ClockSkewError(Error):
    """This host's clock is far ahead of the store's."""

    kind = "clock_skew"


class WorkerInUseError(Error):
    """No worker id is free, or none may be taken so soon after a fail-over."""

    kind = "worker_in_use"


class ForkedError(Error):
    """A `memory:` store was used in a child process."""

    kind = "forked"


class ClosedError(Error):
    """The generator was closed."""

    kind = "closed"


class LeaseExpiredError(Error):
    """The store has been away for too long. The generator recovers by itself."""

    kind = "lease_expired"


class StoreError(Error):
    """The store could not be reached, or refused."""

    kind = "store"


class StoreDataError(Error):
    """The store holds a damaged or retired record, or another layout."""

    kind = "store_data"


class UnknownCounterError(Error):
    """The store has no counter of that name."""

    kind = "unknown_counter"


class CounterEndedError(Error):
    """The counter has no numbers left, or was retired."""

    kind = "counter_ended"


class CounterMovedBackError(Error):
    """The counter is below numbers that were already given out."""

    kind = "counter_moved_back"


class CounterStoppedError(Error):
    """The store may have lost some of the counter's writes. `resume` lets it go on."""

    kind = "counter_stopped"


class StoreWarning(UserWarning):
    """The store has a setting by which it can lose a write."""


def error_of(kind: str, message: str, retry_after: float | None) -> Error:
    error = next((each for each in Error.__subclasses__() if each.kind == kind), Error)(message)
    error.retry_after = retry_after
    return error
