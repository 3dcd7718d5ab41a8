"""Locks on shared storage that end with their holder."""

import errno
import fcntl
import time
from contextlib import suppress
from pathlib import Path

from filelock import BaseFileLock, FileLock, SoftFileLease

LEASE_S = 60
_NO_LOCKS = (errno.ENOSYS, errno.ENOLCK, errno.EOPNOTSUPP, 524)  # the last is the kernel's own ENOTSUPP


def lock_at(path: Path) -> BaseFileLock:
    """Some Lustre and NFS mounts have no locks. There a file stands in, which its holder keeps fresh."""
    path.parent.mkdir(parents=True, exist_ok=True)
    path.touch()
    if _probe(path) in _NO_LOCKS:
        return SoftFileLease(path.with_suffix(".lease"), lease_duration=LEASE_S)
    return FileLock(path)


def is_held(path: Path) -> bool:
    """Writes nothing, so it serves in someone else's folder too."""
    with suppress(FileNotFoundError):
        return time.time() - path.with_suffix(".lease").stat().st_mtime < LEASE_S
    return _probe(path) == errno.EWOULDBLOCK


def _probe(path: Path) -> int | None:
    try:
        with path.open("rb") as file:
            fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
    except OSError as error:
        return error.errno
    return None
