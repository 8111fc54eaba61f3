"""The error that a user can mend."""


class InputError(ValueError):
    """A fault in what the user gave. The message names the cause and needs no traceback."""
