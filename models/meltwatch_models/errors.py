"""Errors whose text is meant for the user: what is wrong, where, and what to do."""


class MeltwatchError(Exception):
    """The work failed. Commands print the text and exit with status 1."""


class InputError(MeltwatchError, ValueError):
    """A file, flag or setting is wrong. Commands print the text and exit with status 2."""
