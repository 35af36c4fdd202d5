"""Listen, and run the app in one process."""

import contextlib
import ipaddress
import socket
from collections.abc import Callable, Sequence
from urllib.parse import urlencode

import uvicorn

from cbir.api.index import Index
from cbir.core.errors import CbirError
from cbir.web.access import Access
from cbir.web.app import create_app
from cbir.workers.threads import one_thread


def serve(
    index: Index,
    host: str,
    port: int,
    names: Sequence[str],
    token: str | None,
    no_token: bool,
    origins: Sequence[str],
    writable: bool,
    ready: Callable[[str, bool], None],
) -> None:
    """Answer until interrupted. `ready` is given the address to open, and whether other devices can."""
    with _listen(host, port) as listener:
        address, port = listener.getsockname()[:2]
        access = Access.at(address, names, token, host, no_token, origins)
        app = create_app(index, access, writable)
        config = uvicorn.Config(
            app, log_level="error", ws="none", proxy_headers=False, timeout_keep_alive=75, timeout_graceful_shutdown=5
        )
        with one_thread(), contextlib.suppress(KeyboardInterrupt):
            ready(_url(address, port, access.token), access.any_address)
            uvicorn.Server(config).run([listener])


def _listen(host: str, port: int) -> socket.socket:
    try:
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        listener = socket.create_server((host.strip("[]"), port), family=family)
    except (OSError, TypeError) as error:  # TypeError: a host name that cannot be encoded
        reason = str(getattr(error, "strerror", error)).partition(" (while")[0].lower()
        raise CbirError(f"cannot listen on {host} port {port} ({reason}): choose another --port or --host") from None
    # Connections inherit this. Without it, a short answer waits 40 ms for the client to acknowledge its headers.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


def _url(address: str, port: int, token: str | None) -> str:
    if ipaddress.ip_address(address).is_unspecified:
        address = _network_address(ipaddress.ip_address(address).version)
    host = f"[{address}]" if ":" in address else address
    return f"http://{host}:{port}/" + (f"?{urlencode({'token': token})}" if token else "")


def _network_address(version: int) -> str:
    """The one that other devices reach this machine at. A phone can seldom look up the machine's name."""
    family, elsewhere = (socket.AF_INET, "192.0.2.1") if version == 4 else (socket.AF_INET6, "2001:db8::1")
    try:
        with socket.socket(family, socket.SOCK_DGRAM) as probe:
            probe.connect((elsewhere, 9))  # sends nothing: it only makes the system choose a route
            return probe.getsockname()[0]
    except OSError:
        return socket.gethostname()
