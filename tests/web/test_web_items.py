import io
import json

import httpx
import pytest
from fastapi import FastAPI
from fastapi.testclient import TestClient
from PIL import Image

import cbir
from cbir.web import asgi_app
from tests.support import jpeg, painting
from tests.support.recordings import save_pages
from tests.support.serving import served

TOKEN, SHOP = "a-long-token", "https://shop.example.org"
SIGNED = {"authorization": f"Bearer {TOKEN}"}


@pytest.fixture
def client(tmp_path):
    app = asgi_app(cbir.Index.create(tmp_path / "index"), token=TOKEN, writable=True, allow_origins=f"{SHOP}:443/")
    with TestClient(app, "http://localhost", headers=SIGNED) as client:
        yield client


def search(client, seed, **options):
    return client.post("/api/query", files={"image": jpeg(seed)}, **options).json()["results"]


def test_items_are_put_found_filtered_and_deleted(client):
    assert search(client, 0) == []
    form = {"metadata": json.dumps({"genre": "spy"}), "thumbnail": "true"}
    made = client.put("/api/items/shelf%2F1 é", files={"image": jpeg(0)}, data=form)
    assert (made.status_code, made.json()["key"]) == (201, "shelf/1 é")
    assert client.put("/api/items/b", content=jpeg(2)).status_code == 201
    again = client.put("/api/items/b", content=jpeg(1), params={"metadata": '{"genre": "verse"}'})
    assert (again.status_code, again.json()["replaced"]) == (200, True)

    best = search(client, 0)[0]
    assert (best["key"], best["metadata"], best["path"], best["verified"]) == (
        "shelf/1 é",
        {"genre": "spy"},
        None,
        True,
    )
    assert [r["key"] for r in search(client, 0, params={"where": "genre=verse"})] == ["b"]
    assert len(search(client, 0, data={"where": ["genre=verse", "genre=spy"], "after": "2020"})) == 2
    assert client.get("/api/items/b").json()["metadata"] == {"genre": "verse"}
    assert Image.open(io.BytesIO(client.get(f"/api/pictures/{best['id']}/image").content)).size == (320, 240)
    assert "no thumbnail" in client.get(f"/api/pictures/{again.json()['id']}/image").json()["error"]
    assert "pixels are not kept" in client.get(f"/api/pictures/{best['id']}/features").json()["error"]
    assert [client.delete("/api/items/b").status_code for _ in range(2)] == [200, 404]
    assert len(search(client, 1)) == 1


@pytest.mark.parametrize(
    ("key", "options", "status", "message"),
    [
        ("k" * 1025, {}, 400, "give from 1 to 1,024"),
        ("%FF", {}, 400, "not UTF-8"),
        ("k", {"params": {"metadata": "{oops"}}, 400, "not JSON"),
        ("k", {"params": {"metadata": "[1]"}}, 400, "give a dictionary"),
        ("k", {"content": b"text"}, 415, "cannot read the upload"),
        ("k", {"content": None, "files": {"picture": b"x"}}, 422, "a file named image"),
        (
            "k",
            {"content": None, "files": {"image": b"x"}, "data": {"metadata": f'{{"a": "{"x" * 70000}"}}'}},
            400,
            "limit",
        ),
        ("k", {"headers": {"authorization": ""}}, 401, "a token is needed"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_a_bad_put_is_refused_and_stores_nothing(client, key, options, status, message):
    answer = client.put(f"/api/items/{key}", **{"content": jpeg(0)} | options)
    assert (answer.status_code, message in answer.json()["error"]) == (status, True), answer.text
    assert client.get("/api/info").json()["images"] == 0


def test_a_last_line_break_never_reaches_the_key_without_it(client):
    client.put("/api/items/k", content=jpeg(0))
    assert (client.delete("/api/items/k%0A").is_client_error, client.get("/api/items/k").status_code) == (True, 200)


def test_only_a_named_site_may_call_and_only_with_the_token(client):
    asking = {"access-control-request-method": "PUT", "access-control-request-headers": "authorization"}
    client.get("/", params={"token": TOKEN})
    del client.headers["authorization"]
    assert client.get("/api/info").status_code == 200
    for origin, allowed, status in ((SHOP, SHOP, 200), ("https://other.example.org", None, 403)):
        preflight = client.options("/api/items/k", headers=asking | {"origin": origin})
        assert preflight.headers.get("access-control-allow-origin") == allowed
        answer = client.get("/api/info", headers=SIGNED | {"origin": origin})
        assert (answer.status_code, answer.headers.get("access-control-allow-origin")) == (status, allowed)
    assert client.get("/api/info", headers={"origin": SHOP}).status_code == 401


def test_mounted_and_read_only_it_shows_pages_and_tells_its_health_without_a_token(tmp_path, monkeypatch):
    index = cbir.Index.create(tmp_path / "index")
    index.add(save_pages(tmp_path / "scan.tif", [painting(0), painting(1, (240, 320))]))
    monkeypatch.delenv("CBIR_TOKEN", raising=False)
    with pytest.raises(cbir.UsageError, match="needs a token"):
        asgi_app(index)
    with pytest.raises(cbir.UsageError, match="is no origin"):
        asgi_app(index, token=TOKEN, allow_origins=["*"])
    monkeypatch.setenv("CBIR_TOKEN", TOKEN)
    (outer := FastAPI()).mount("/search", asgi_app(index.folder))
    client, second = TestClient(outer, "http://localhost/search"), index.pictures()[1].id
    assert (client.get("/api/health").json(), client.get("/api/info").status_code) == ({"status": "ok"}, 401)
    assert "--writable" in client.put("/api/items/k", content=jpeg(0), headers=SIGNED).json()["error"]
    assert Image.open(io.BytesIO(client.get(f"/api/pictures/{second}/image", headers=SIGNED).content)).size == (
        240,
        320,
    )
    assert client.get(f"/api/pictures/{second}/query", headers=SIGNED).json()["results"][0]["page"] == 2
    (index.folder / "catalogue.sqlite").unlink()
    assert client.get("/api/health").status_code == 503


def test_the_command_makes_the_index_and_never_writes_without_a_token(tmp_path, cli):
    assert "needs the token" in cli("serve", "--writable", "--no-token").err
    with served(tmp_path / "new", "--writable", "--token", TOKEN) as (url, _):
        assert httpx.put(f"{url.partition('?')[0]}api/items/k", content=jpeg(0), headers=SIGNED).status_code == 201
    assert cbir.Index.open(tmp_path / "new").query(painting(0))[0].key == "k"
