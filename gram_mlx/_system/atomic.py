"""Replace a file so that its path always holds the old contents or the new, whole."""

import errno
import fcntl
import os
import shutil
import stat
import sys
import warnings
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

StrPath = str | os.PathLike[str]

#: How a network share says that it has no such call.
_UNSUPPORTED = {errno.EINVAL, errno.ENOLCK, errno.ENOSYS, errno.ENOTSUP, errno.EOPNOTSUPP}


@contextmanager
def locked(path: StrPath, on_wait: Callable[[], None] | None = None) -> Iterator[bool]:
    """Be the only writer of `path`. A thread may nest this, and a dead process holds nothing.

    A file that may not be written is refused here, before any work is spent on its contents.
    `on_wait` is called before waiting for another writer. On a volume with no locks this warns,
    and yields False.
    """
    target = _resolved(path)
    with ExitStack() as held:
        with _explained(target):
            _require_writable(target)
            exclusive = _take_lock(target, on_wait, held)
        yield exclusive


@contextmanager
def replacing(path: StrPath) -> Iterator[Path]:
    """Yield a path to write. If the block succeeds, that file takes the place of `path`.

    It keeps the old file's permissions and, as far as this user may, its owner and group.
    """
    target = _resolved(path)
    with locked(target) as exclusive, _explained(target):
        if target.exists() and not target.is_file():
            raise OSError("it is a folder or a device, not a file")
        # A folder, since writers make temporary files of their own beside the path they are
        # given. Its name is fixed, so each save clears away what a killed one left.
        scratch = _beside(target, "saving")
        if exclusive:
            shutil.rmtree(scratch, ignore_errors=True)
        if not exclusive or scratch.exists():  # It may be in use, or be another user's.
            scratch = _beside(target, f"saving-{os.urandom(4).hex()}")
        try:
            scratch.mkdir()
            draft = scratch / target.name
            draft.touch()
            like = (target if target.exists() else draft).stat()  # A new file follows the umask.
            yield draft
            with _opened(draft) as descriptor:
                _give_to_owner(descriptor, like)
                with _where_supported():
                    os.fchmod(descriptor, stat.S_IMODE(like.st_mode))
                _sync(descriptor)
            draft.replace(target)
        finally:
            shutil.rmtree(scratch, ignore_errors=True)
    # The new file is in place, so a share that will not sync its folder has failed no save.
    with suppress(OSError), _opened(target.parent) as descriptor:
        _sync(descriptor)


def _require_writable(target: Path) -> None:
    """Renaming over a file ignores its permissions, as root always does, so check them first."""
    if not target.parent.is_dir():
        raise FileNotFoundError(errno.ENOENT, "its folder does not exist")
    if target.is_file():
        if not target.stat().st_mode & (stat.S_IWUSR | stat.S_IWGRP | stat.S_IWOTH):
            raise PermissionError(errno.EACCES, "it is read-only (chmod u+w allows changes)")
        if not os.access(target, os.W_OK):
            raise PermissionError(errno.EACCES, os.strerror(errno.EACCES))


def _take_lock(target: Path, on_wait: Callable[[], None] | None, held: ExitStack) -> bool:
    from filelock import FileLock, Timeout  # Slow to import, and readers have no use for it.

    path = _beside(target, "lock")
    if path.exists() and not os.access(path, os.W_OK):
        raise PermissionError(errno.EACCES, f"its lock is another user's, so delete {path}")
    # The empty file outlives this writer, and the next may be another user.
    lock = FileLock(path, mode=0o666, is_singleton=True)
    with suppress(NotImplementedError), _where_supported():
        try:
            lock.acquire(blocking=False)
        except Timeout:
            if on_wait:
                on_wait()
            lock.acquire()
        held.callback(lock.release)
        return True
    warnings.warn(
        f"The volume of {target} has no file locks. Saves are whole, but of two programs that "
        "save this file at the same moment the later wins, so run one at a time.",
        stacklevel=2,
    )
    return False


def _give_to_owner(descriptor: int, like: os.stat_result) -> None:
    """Any member may pass a file to a group, but only root to another user."""
    with suppress(OSError):
        os.fchown(descriptor, -1, like.st_gid)
        os.fchown(descriptor, like.st_uid, -1)


def _sync(descriptor: int) -> None:
    with _where_supported():
        os.fsync(descriptor)
    if sys.platform == "darwin":
        # There fsync stops at the drive's cache. Network volumes refuse the stronger call.
        with suppress(OSError):
            fcntl.fcntl(descriptor, fcntl.F_FULLFSYNC)


def _resolved(path: StrPath) -> Path:
    """A link is followed, so that saving through it does not replace it."""
    return Path(os.path.realpath(path))


def _beside(target: Path, suffix: str) -> Path:
    return target.parent / f".{target.name}.{suffix}"


@contextmanager
def _opened(path: Path) -> Iterator[int]:
    """Never through a link, or root could be led to give away some other file."""
    descriptor = os.open(path, os.O_RDONLY | os.O_NOFOLLOW)
    try:
        yield descriptor
    finally:
        os.close(descriptor)


@contextmanager
def _where_supported() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        if error.errno not in _UNSUPPORTED:
            raise


@contextmanager
def _explained(target: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        message = (
            f"Cannot write {target}: {error.strerror or error}. Nothing was changed. "
            "Choose a path in a writable folder with room for the file."
        )
        raise (OSError(error.errno, message) if error.errno else OSError(message)) from error
