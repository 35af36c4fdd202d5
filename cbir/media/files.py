"""A file's identity: what the file system says of it, its digest, and why it cannot be read."""

import contextlib
import errno
import hashlib
import os
from collections.abc import Callable, Iterator
from typing import BinaryIO, NamedTuple

from cbir.core.errors import CbirError, PictureError, PictureUnavailableError, UnreadableError
from cbir.core.progress import keep_alive

DAMAGED = "the file is damaged or truncated"

_BYTES_A_READ = 1 << 18


class Stat(NamedTuple):
    """What tells, without reading it, that a file has not changed."""

    bytes: int
    modified: int
    """In nanoseconds. Any program can set it back."""
    changed: int = 0
    """When the file system last saw any change to the file. Copying it moves this too, but remounting does not."""

    @classmethod
    def of(cls, status: os.stat_result) -> Stat:
        return cls(status.st_size, status.st_mtime_ns, status.st_ctime_ns)


def file_digest(path: str) -> bytes:
    """What identifies a file's content: the first half of its SHA-256."""
    with failures_named(path), open(path, "rb") as stream:
        return stream_digest(stream)


def stream_digest(stream: BinaryIO) -> bytes:
    digest = hashlib.sha256()
    while block := stream.read(_BYTES_A_READ):
        digest.update(block)
        keep_alive()
    return digest.digest()[:16]


def has_content(path: str, stat: Stat, digest: bytes, digest_of: Callable[[str, Stat], bytes] | None = None) -> bool:
    """Whether the file still has the content that it had with this stat. Raises PictureError if it is out of reach.

    `digest_of` is given the path and its present stat, so that it can remember.
    """
    with failures_named(path):
        now = Stat.of(os.stat(path))
    if now == stat or now.bytes != stat.bytes:
        return now == stat
    return digest == (digest_of(path, now) if digest_of else file_digest(path))


@contextlib.contextmanager
def failures_named(name: str) -> Iterator[None]:
    try:
        yield
    except CbirError:
        raise
    except MemoryError as error:
        raise PictureUnavailableError(name, "not enough memory to decode it") from error
    except IsADirectoryError as error:
        raise PictureUnavailableError(name, "it is a folder") from error
    except FileNotFoundError as error:
        raise PictureUnavailableError(name, "no such file; check the path") from error
    except UnreadableError as error:
        raise PictureError(name, str(error)) from error
    except Exception as error:  # decoders raise anything on damaged data, in words meant for their own authors
        if isinstance(error, OSError) and is_read_error(error):
            raise PictureUnavailableError(name, str(error.strerror).lower()) from error
        raise PictureError(name, DAMAGED) from error


def is_read_error(error: Exception) -> bool:
    """Decoders' own OSErrors have no errno, or EINVAL from seeking to an offset that the file gave them."""
    return getattr(error, "errno", None) not in (None, errno.EINVAL)
