"""How a request is turned away: with a page if a person has opened the address, and otherwise with JSON."""

import jinja2
from starlette.requests import Request
from starlette.responses import HTMLResponse, JSONResponse, Response

_POLICY = "default-src 'none'; style-src 'unsafe-inline'; form-action 'self'"
_TEMPLATES = jinja2.Environment(
    loader=jinja2.ChoiceLoader([jinja2.PackageLoader("cbir.web"), jinja2.PackageLoader("cbir.report")]), autoescape=True
)


def route_of(request: Request) -> str:
    """Its path within this app, which may be mounted inside another."""
    return request.scope["path"].removeprefix(request.scope.get("root_path", ""))


def refusal(request: Request, status: int, message: str) -> Response:
    return _page(status, message=message) if _is_a_visit(request) else JSONResponse({"error": message}, status)


def token_refusal(request: Request, is_wrong: bool) -> Response:
    if _is_a_visit(request):
        response = _page(401, is_wrong=is_wrong, home="./" + "../" * (route_of(request).count("/") - 1))
    else:
        cause = "the token is wrong, or the server has a new one" if is_wrong else "a token is needed"
        advice = "open the address that `cbir serve` printed, or send Authorization: Bearer TOKEN"
        response = refusal(request, 401, f"{cause}: {advice}")
    response.headers["www-authenticate"] = "Bearer"
    return response


def _is_a_visit(request: Request) -> bool:
    return request.method == "GET" and "text/html" in request.headers.get("accept", "")


def _page(status: int, **content: object) -> Response:
    page = _TEMPLATES.get_template("refusal.html").render(content)
    return HTMLResponse(page, status, {"content-security-policy": _POLICY})
