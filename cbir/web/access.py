"""Who may ask, and how much they may send. Every request passes through here first."""

import ipaddress
import re
import secrets
import socket
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

from starlette.datastructures import MutableHeaders
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import RedirectResponse, Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from cbir.core.errors import UsageError
from cbir.web.refusals import refusal, route_of, token_refusal

MAX_UPLOAD_BYTES = 200_000_000

_HEALTH = "/api/health"
_FORM_BYTES = 10_000  # what a form may add around its file
_TOO_LARGE = f"the upload is over the limit of {MAX_UPLOAD_BYTES // 10**6} MB: scale the picture down first"
_HEADERS = {
    "cross-origin-resource-policy": "same-origin",  # or another site could show the pictures in an <img>
    "referrer-policy": "same-origin",
    "x-content-type-options": "nosniff",
    "x-frame-options": "DENY",
}


@dataclass(frozen=True)
class Access:
    token: str | None
    names: frozenset[str] = frozenset({"localhost"})
    """The host names that requests may use."""
    any_address: bool = False
    """Whether a request may name any IP address. Unlike a name, another site cannot make one its own."""
    origins: frozenset[str] = frozenset()
    """The other sites whose pages may call the API. They still need the token."""

    @classmethod
    def at(
        cls,
        address: str,
        names: Sequence[str] = (),
        token: str | None = None,
        host: str = "localhost",
        no_token: bool = False,
        origins: Sequence[str] = (),
    ) -> Self:
        """For a server on this IP address, which `host` led to. Loopback needs a token too: it has other users."""
        if token is not None and not re.fullmatch(r"[A-Za-z0-9._~+/=-]{8,}", token):
            raise UsageError("the token is too short or odd: give 8 or more letters, digits or any of . _ ~ + / = -")
        exposed = not ipaddress.ip_address(address).is_loopback
        own = [name := socket.gethostname(), f"{name}.local"] if exposed else []
        if no_token and (exposed or names):  # another name for loopback means a proxy
            raise UsageError("--no-token would show the pictures to the whole network: leave it out, or use loopback")
        token = None if no_token else token or secrets.token_urlsafe(24)
        return cls(
            token,
            frozenset(name.lower() for name in ("localhost", host, *own, *names)),
            exposed,
            frozenset(map(_origin, origins)),
        )

    def allows_host(self, header: str) -> bool:
        host = re.sub(r":\d+$", "", header).lower()
        try:
            return ipaddress.ip_address(host.strip("[]")).is_loopback or self.any_address or host in self.names
        except ValueError:
            return host in self.names

    def accepts(self, token: str) -> bool:
        return self.token is None or secrets.compare_digest(token.encode(errors="replace"), self.token.encode())


@dataclass(frozen=True)
class Guard:
    """ASGI middleware."""

    app: ASGIApp
    access: Access

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self.app(scope, receive, send)
        received = 0

        async def receive_within_limit() -> Message:
            nonlocal received
            message = await receive()
            received += len(message.get("body", b""))
            if received > MAX_UPLOAD_BYTES + _FORM_BYTES:  # a chunked upload declares no length
                raise HTTPException(413, _TOO_LARGE)
            return message

        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                MutableHeaders(scope=message).update(_HEADERS)
            await send(message)

        handler = self._early_response(Request(scope)) or self.app
        return await handler(scope, receive_within_limit, send_with_headers)

    def _early_response(self, request: Request) -> Response | None:
        host = request.headers.get("host", "")
        if not self.access.allows_host(host):
            message = f"this server does not answer to the name {host!r}: start it with --allow-host NAME"
            return refusal(request, 400, message)
        origin = request.headers.get("origin", f"http://{host}")
        # A proxy may change the host. A browser's own word that the request is the page's cannot be forged by a site.
        is_foreign = origin.partition("://")[2] != host and request.headers.get("sec-fetch-site") != "same-origin"
        if is_foreign and origin not in self.access.origins:
            message = "the request comes from another site's page: name that site with --allow-origin"
            return refusal(request, 403, f"{message}, or have your proxy pass the Host header on")
        if int(request.headers.get("content-length", 0)) > MAX_UPLOAD_BYTES + _FORM_BYTES:
            return refusal(request, 413, _TOO_LARGE)
        return self._sign_in(request, is_foreign) if self.access.token and route_of(request) != _HEALTH else None

    def _sign_in(self, request: Request, is_foreign: bool) -> Response | None:
        cookie = f"cbir-{request.url.port or 'token'}"  # a host's cookies go to all its ports
        token = request.query_params.get("token", "").strip()
        if route_of(request) == "/" and self.access.accepts(token):
            response = RedirectResponse("./", 303)  # takes the token out of the address bar
            is_secure = "https" in (request.url.scheme, request.headers.get("x-forwarded-proto"))
            # With no path, the browser keeps it for the folder that it asked for, wherever a proxy has put that.
            response.set_cookie(cookie, token, path=None, secure=is_secure, httponly=True, samesite="lax")
            return response
        scheme, _, bearer = request.headers.get("authorization", "").partition(" ")
        remembered = "" if is_foreign else request.cookies.get(cookie, "")  # another site has to know the token itself
        if self.access.accepts(bearer if scheme.lower() == "bearer" else remembered):
            return None
        return token_refusal(request, is_wrong=bool(token or bearer or remembered))


def _origin(address: str) -> str:
    """As a browser sends it: in lower case, with no path and no usual port."""
    match = re.fullmatch(r"(https?)://([a-z0-9.-]+|\[[0-9a-f:]+\])(:\d+)?/?", address.strip().lower())
    if match is None:
        raise UsageError(f"{address!r} is no origin: name one site, with no path, such as https://shop.example.org")
    scheme, host, port = match.groups("")
    return f"{scheme}://{host}{'' if (scheme, port) in (('http', ':80'), ('https', ':443')) else port}"
