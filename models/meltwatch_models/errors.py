"""Errors whose text is meant for the user: what is wrong, where, and what to do."""

from typing import Literal, TypeAlias

ErrorCode: TypeAlias = Literal[
    "failed", "invalid", "changed", "refused", "unanswered", "no_original_set"
]


class MeltwatchError(Exception):
    """The work failed. Commands print the text and exit with status 1. Programs read `code`."""

    code: ErrorCode = "failed"

    def __init__(self, message: str, code: ErrorCode | None = None) -> None:
        super().__init__(message)
        self.code = code or self.code


class InputError(MeltwatchError, ValueError):
    """A file, flag or setting is wrong. Commands print the text and exit with status 2."""

    code: ErrorCode = "invalid"


def code_of(error: BaseException) -> ErrorCode:
    return error.code if isinstance(error, MeltwatchError) else "failed"
