"""Errors in a caller's input. Every message names the cause."""

from collections.abc import Sequence

import msgspec


class SectorcastError(Exception):
    """An error that the caller can correct. Its message is safe to show to them."""


class InputError(SectorcastError):
    def __init__(self, message: str, field: str | None = None) -> None:
        super().__init__(f"{field}: {message}" if field else message)
        self.field = field


class NotFoundError(InputError):
    pass


class TooLargeError(InputError):
    pass


class ChoiceError(InputError):
    """The caller can correct it by setting `option` to one of `choices`, such as a file's columns."""

    def __init__(self, message: str, option: str, choices: Sequence[str]) -> None:
        super().__init__(message)
        self.field = option
        self.option = option
        self.choices = list(choices)


class MissingExtraError(SectorcastError):
    """The input needs an optional package that is not installed."""


class Rejected(msgspec.Struct, frozen=True):
    """An item that could not be used. `index` is its position in the list named by `input`."""

    index: int
    id: str | None
    reason: str
    input: str = "flights"
