"""Signing in, in Chromium: directly, behind a proxy, and inside another app."""

import httpx
import pytest
from playwright.sync_api import expect
from starlette.applications import Starlette
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Mount

from cbir.web import asgi_app
from tests.support.browsing import verified
from tests.support.serving import app_of, running

TOKEN = "a+long/secret"


def proxy_to(target, passes_host):
    """Serves the target under /pictures/, as nginx would."""

    async def forward(scope, receive, send):
        request = Request(scope, receive)
        headers = {name: value for name, value in request.headers.items() if passes_host or name != "host"}
        address = f"{target}{request.url.path.removeprefix('/pictures/')}?{request.url.query}"
        async with httpx.AsyncClient(trust_env=False, verify=False, timeout=60) as client:
            reply = await client.request(request.method, address, headers=headers, content=await request.body())
        await Response(reply.content, reply.status_code, reply.headers)(scope, receive, send)

    return forward


def sign_in_and_search(page, photos):
    expect(page.get_by_role("heading", name="These pictures are private")).to_be_visible()
    expect(page.get_by_role("alert")).to_be_hidden()
    page.get_by_label("Token").fill("an old one")
    page.keyboard.press("Enter")
    expect(page.get_by_role("alert")).to_contain_text("wrong or out of date")
    page.get_by_label("Token").fill(TOKEN)
    page.keyboard.press("Enter")
    expect(page.locator("#totals")).to_contain_text("11 of 11")
    assert page.url.endswith("/pictures/")
    page.set_input_files("#file", photos / "rocket.jpg")
    expect(verified(page)).to_have_text(["rocket.jpg"])
    assert [cookie["path"] for cookie in page.context.cookies()] == ["/pictures"]


@pytest.mark.parametrize("passes_host", [True, False])
def test_the_token_works_behind_a_proxy_on_loopback(visit, collection, photos, passes_host):
    with running(app_of(collection, TOKEN)) as target, running(proxy_to(target, passes_host)) as url:
        assert httpx.get(f"{url}pictures/api/pictures/1/image", trust_env=False).status_code == 401
        sign_in_and_search(visit(f"{url}pictures/"), photos)


def test_the_token_works_in_a_mounted_app_and_its_loss_is_explained(visit, collection, photos):
    with running(Starlette(routes=[Mount("/pictures", asgi_app(collection, token=TOKEN))])) as url:
        sign_in_and_search(page := visit(f"{url}pictures/"), photos)
        page.context.clear_cookies()
        page.get_by_label("Verified only").check()
        expect(page.get_by_role("alert")).to_contain_text("The server has a new token")
