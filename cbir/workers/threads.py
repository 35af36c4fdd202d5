"""How many cores there are to use, and keeping the libraries to one of them."""

import contextlib
from collections.abc import Iterator


def core_count() -> int:
    """The cores that this process may use: its affinity, and its container's CPU quota."""
    from loky import cpu_count

    return cpu_count()


@contextlib.contextmanager
def one_thread() -> Iterator[None]:
    """Stop the libraries' own thread pools: they waste time on small pictures, and do not survive a fork."""
    import cv2
    from threadpoolctl import threadpool_limits

    threads = cv2.getNumThreads()
    cv2.setNumThreads(1)
    try:
        with threadpool_limits(1):
            yield
    finally:
        cv2.setNumThreads(threads)
