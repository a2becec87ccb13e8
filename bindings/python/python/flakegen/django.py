"""A model field that fills itself with IDs.

Its generator takes the `FLAKEGEN_*` variables, under the dict `FLAKEGEN` in Django's settings if there is one.
"""

import functools
import os
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from django.conf import settings
from django.db import models

from . import Generator

if TYPE_CHECKING:
    BigIntegerField = models.BigIntegerField[int, int]
else:
    BigIntegerField = models.BigIntegerField


@functools.cache
def generator() -> Generator:
    """The generator that all `IdField`s share."""
    return Generator(**getattr(settings, "FLAKEGEN", {}))


def next_id() -> int:
    """The next ID of that generator."""
    return generator().next_id()


class IdField(BigIntegerField):
    """A unique BIGINT that gets an ID when its object is made. Under the name `id`, it is the primary key."""

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        defaults = {"default": next_id, "editable": False, "unique": not kwargs.get("primary_key")}
        super().__init__(*args, **{**defaults, **kwargs})

    def contribute_to_class(self, cls: type[models.Model], name: str, private_only: bool = False) -> None:
        self.primary_key |= name == "id" and cls._meta.pk is None
        super().contribute_to_class(cls, name, private_only)
        # The lease is taken now, so that forked workers share it. A build that has no store needs none.
        sources = ["store", "worker", "workers"]
        own = getattr(settings, "FLAKEGEN", {})
        if any(own.get(name) or os.environ.get(f"FLAKEGEN_{name.upper()}") for name in sources):
            generator()

    def deconstruct(self) -> tuple[str, str, Sequence[Any], dict[str, Any]]:
        name, path, args, kwargs = super().deconstruct()
        # Django leaves out what equals its own defaults, which are not ours.
        return name, path, args, {**kwargs, "editable": self.editable, "unique": kwargs.get("unique", False)}
