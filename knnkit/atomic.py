"""Replace a file whole or not at all."""

import os
import secrets
import stat
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import IO, Any

Path = str | os.PathLike[str]


@contextmanager
def replacing(path: Path, mode: str = "wb", **options: Any) -> Iterator[IO[Any]]:
    """Like `open` for writing, but the path changes only once the block has ended well.

    A symbolic link is followed, an existing file keeps its permissions, and a read-only one is
    refused. A device or a pipe cannot be replaced, so it is written directly.
    """
    try:
        earlier = os.stat(path)
    except FileNotFoundError:
        earlier = None
    if not os.path.basename(path) or (earlier and not stat.S_ISREG(earlier.st_mode)):
        with open(path, mode, **options) as file:
            yield file
        return
    if earlier:
        os.close(os.open(path, os.O_WRONLY))  # A rename would ignore the file's permissions.

    target = os.path.realpath(path)
    folder = os.path.dirname(target)
    draft = os.path.join(folder, f".knnkit-{secrets.token_hex(8)}.tmp")
    permissions = 0o600 if earlier else 0o666  # The umask applies, as for any new file.
    try:
        descriptor = os.open(draft, os.O_RDWR | os.O_CREAT | os.O_EXCL, permissions)
        with open(descriptor, mode, **options) as file:
            if earlier:
                _inherit(descriptor, earlier)
            yield file
            file.flush()
            os.fsync(descriptor)
        os.replace(draft, target)
    except BaseException as error:
        with suppress(OSError):
            os.unlink(draft)
        if isinstance(error, OSError) and error.filename == draft:
            raise OSError(error.errno, error.strerror, os.fspath(path)) from None
        raise
    _sync_folder(folder)


def _inherit(descriptor: int, earlier: os.stat_result) -> None:
    # Only root may give a file away, and some file systems have no owners or modes.
    for owner, group in (-1, earlier.st_gid), (earlier.st_uid, -1):
        with suppress(OSError):
            os.fchown(descriptor, owner, group)
    with suppress(OSError):
        os.fchmod(descriptor, stat.S_IMODE(earlier.st_mode))


def _sync_folder(folder: str) -> None:
    """Make the rename outlast a power cut, where the file system can."""
    with suppress(OSError):
        descriptor = os.open(folder, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)
