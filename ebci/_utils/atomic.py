"""Writing a file so that it is either complete or untouched."""

import os
import stat
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import BinaryIO

_DESCRIPTORS = ("/dev/stdout", "/dev/stderr", "/dev/fd/", "/proc/self/fd/")


@contextmanager
def atomic_write(path: str | os.PathLike[str]) -> Iterator[BinaryIO]:
    """Yield a binary file that takes the place of `path` once the block ends without an error.

    An existing file keeps its permissions, and a symbolic link keeps pointing where it did.
    Devices, pipes and open descriptors cannot be replaced, so they are written to directly.
    """
    path = os.path.expanduser(path)
    try:
        existing = os.stat(path)
    except FileNotFoundError:
        existing = None
    is_special = existing is not None and not stat.S_ISREG(existing.st_mode)
    if is_special or path.startswith(_DESCRIPTORS) or not os.path.basename(path):
        with open(path, "ab") as stream:
            yield stream
        return
    target = os.path.realpath(path)
    if existing is not None:
        os.close(os.open(path, os.O_WRONLY))  # renaming would get past a read-only file
    temporary = os.path.join(os.path.dirname(target), f".ebci-{os.urandom(8).hex()}.tmp")
    mode = 0o666 if existing is None else 0o600
    try:
        with open(temporary, "xb", opener=lambda name, flags: os.open(name, flags, mode)) as stream:
            yield stream
            stream.flush()
            os.fsync(stream.fileno())
        if existing is not None:
            _copy_access(existing, temporary)
        os.replace(temporary, target)
    except BaseException as error:
        with suppress(OSError):
            os.remove(temporary)
        if isinstance(error, OSError) and error.filename == temporary:
            raise OSError(error.errno, error.strerror, path) from None
        raise


def _copy_access(existing: os.stat_result, path: str) -> None:
    if hasattr(os, "chown"):
        # Anyone may choose among their own groups; only root may give a file away.
        for owner in (-1, existing.st_uid):
            with suppress(OSError):
                os.chown(path, owner, existing.st_gid)
    os.chmod(path, stat.S_IMODE(existing.st_mode))
