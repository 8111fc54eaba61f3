"""Tells a transient fault, which may go away by itself, from bad input, and puts either into words."""

import errno
import re

from tomoloom import InputError

_LASTING = {errno.ENOENT, errno.EACCES, errno.EPERM, errno.EISDIR, errno.ENOTDIR, errno.EINVAL, errno.ELOOP, None}
# Python maps these to ENOENT, EACCES or EINVAL. The names are those of winerror.h.
_TRANSIENT_ON_WINDOWS = {
    21,  # NOT_READY
    32,  # SHARING_VIOLATION
    33,  # LOCK_VIOLATION
    *range(51, 60),  # REM_NOT_LIST to UNEXP_NET_ERR, among them BAD_NETPATH
    64,  # NETNAME_DELETED
    67,  # BAD_NET_NAME
    121,  # SEM_TIMEOUT
    1231,  # NETWORK_UNREACHABLE
    1232,  # HOST_UNREACHABLE
}


def is_transient(failure: BaseException) -> bool:
    """Every fault but bad input is. Readers report even a lost share as bad input, so its causes are looked at too."""
    if not isinstance(failure, InputError):
        return True
    cause: BaseException | None = failure
    while cause:
        if isinstance(cause, OSError) and _is_transient_os_error(cause):
            return True
        cause = cause.__cause__ or cause.__context__
    return False


def _is_transient_os_error(failure: OSError) -> bool:
    if isinstance(failure, TimeoutError | ConnectionError) or failure.errno not in _LASTING:
        return True
    if not hasattr(failure, "winerror"):
        return False
    if failure.winerror is None:  # `open` and `read` give no code, and a locked file or a lost share looks like this
        return failure.errno in (errno.EACCES, errno.EINVAL)
    return failure.winerror in _TRANSIENT_ON_WINDOWS


def in_words(failure: BaseException) -> str:
    """On one line."""
    text = re.sub(r"\n +", " ", str(failure))
    if isinstance(failure, InputError | OSError):
        return text
    return f"{type(failure).__name__}: {text}"
