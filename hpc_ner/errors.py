"""Failures that the user can act on. They are shown as one message, with no traceback."""

import difflib
from collections.abc import Iterable


class InputError(ValueError):
    """A config, corpus, model or run folder cannot be used as it is (exit status 2)."""


class NotDownloadedError(InputError):
    """A file is on the Hub, or may be, but not on this machine."""


class WorkError(RuntimeError):
    """Valid work could not be done (exit status 1)."""


def suggest(name: object, valid: Iterable[object]) -> str:
    """The nearest valid name, then all of them."""
    names = {str(option).lower(): str(option) for option in valid}
    nearest = difflib.get_close_matches(str(name).lower(), names, n=1, cutoff=0.4)
    return (f"Did you mean '{names[nearest[0]]}'? " if nearest else "") + f"Use one of: {', '.join(names.values())}."


def explain(error: BaseException) -> str:
    return f"Error: {error}"


def first_line(error: BaseException) -> str:
    return next(iter(str(error).strip().splitlines()), type(error).__name__)
