"""Tells a fault that may pass by itself from bad input, and puts either into words."""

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
    """All but bad input is. A reader takes any fault for bad input, a share that drops out too, so causes count."""
    if not isinstance(failure, InputError):
        return True
    cause: BaseException | None = failure
    while cause:
        if isinstance(cause, OSError) and _may_pass(cause):
            return True
        cause = cause.__cause__ or cause.__context__
    return False


def _may_pass(failure: OSError) -> bool:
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
