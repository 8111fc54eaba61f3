"""The error that a user can mend."""


class InputError(ValueError):
    """A fault in what the user gave. The message names the cause and needs no traceback."""


class FileFault(InputError):
    """A fault of a file that is read, such as a scan. The message names the file."""
