import base64
import io
import os
import shutil
import socket
import sys
from concurrent.futures import ThreadPoolExecutor

import cv2
import httpx
import numpy as np
import pytest
from fastapi.testclient import TestClient
from PIL import Image, JpegImagePlugin

import cbir
from cbir.core import trust
from cbir.web import access, schemas
from cbir.web.access import Access
from cbir.web.app import create_app
from tests.support import paint, painting
from tests.support.serving import served

LOCAL = "http://localhost:8000"


@pytest.fixture(scope="module")
def client(photo_index):
    with TestClient(create_app(photo_index, Access(token=None)), LOCAL) as client:
        yield client


@pytest.fixture
def own(tmp_path):
    """An empty index that the test may change, and a client of it."""
    index = cbir.Index.create(tmp_path / "index")
    with TestClient(create_app(cbir.Index.open(index.folder), Access(token=None)), LOCAL) as client:
        yield index, client


def upload(path):
    return {"image": (path.name, path.read_bytes())}


@pytest.mark.parametrize(
    ("parameters", "arguments"),
    [
        ({}, []),
        ({"top": 3, "box": "100,20,400,300"}, ["--top", 3, "--box", "100,20,400,300"]),
        ({"min_confidence": 0.9}, ["--min-confidence", "0.9"]),
        ({"verified_only": True, "ranking": "bof"}, ["--verified-only", "--ranking", "bof"]),
    ],
)
def test_answers_are_the_command_lines(client, cli, photo_index, photos, parameters, arguments):
    expected = cli("query", photos / "astronaut.png", "--index", photo_index.folder, "--json", *arguments).json
    uploaded = client.post("/api/query", params=parameters, files=upload(photos / "astronaut.png")).json()
    by_id = client.get(f"/api/pictures/{expected['results'][0]['id']}/query", params=parameters).json()
    assert uploaded | {"ms": 0} == expected | {"ms": 0, "query": "astronaut.png"}
    assert by_id | {"ms": 0} == expected | {"ms": 0}


def test_info_is_the_command_lines(client, cli, photo_index):
    assert client.get("/api/info").json() == cli("info", "--json", "--index", photo_index.folder).json


def test_the_openapi_page_describes_what_is_sent(client, photos):
    best = client.post("/api/query?matches=true", files=upload(photos / "coffee.png")).json()["results"][0]
    assert best.keys() == client.get("/openapi.json").json()["components"]["schemas"]["Result"]["properties"].keys()
    assert len(schemas.Result(**best).matches) == best["inliers"] > 20
    assert client.get("/api/pictures/1/features").json().keys() == schemas.Features.model_fields.keys()
    assert client.get("/api/status").json().keys() == schemas.Status.model_fields.keys()


def test_the_collection_comes_in_pages(client, photo_index):
    paths, after = [], 0
    while after is not None:
        page = client.get("/api/pictures", params={"after": after, "limit": 3}).json()
        assert page["pictures"]
        paths, after = paths + [picture["path"] for picture in page["pictures"]], page["next"]
    assert paths == [entry.path for entry in photo_index.pictures()]


@pytest.mark.parametrize("route", ["query", "preview", "features"])
@pytest.mark.parametrize(("content", "reason"), [(b"", "empty"), (b"<svg/>", "not a picture"), (None, "truncated")])
def test_an_upload_that_is_no_picture_is_told_why(client, photos, route, content, reason):
    content = (photos / "rocket.jpg").read_bytes()[:20_000] if content is None else content
    response = client.post(f"/api/{route}", files={"image": ("mine.jpg", content)})
    assert response.status_code == 415
    assert response.json()["error"].startswith("cannot read mine.jpg: ")
    assert reason in response.json()["error"]


@pytest.mark.parametrize(
    ("url", "status", "cause"),
    [
        ("/api/pictures/1/query?box=1,2,3", 400, "four numbers"),
        ("/api/pictures/1/query?box=0,0,nan,9", 400, "empty"),
        ("/api/pictures/1/query?box=0,0,9000,9000", 400, "outside"),
        ("/api/pictures/1/query?top=0", 422, "top"),
        ("/api/pictures/1/query?verified-only=1", 422, "verified-only"),
        ("/api/collection?order=size", 422, "order"),
        ("/api/collection?after=soon", 400, "give a date"),
        ("/api/pictures/999/image", 404, "999"),
        (f"/api/pictures/{10**30}", 422, "id"),
        ("/api/pictures/photo.jpg/image", 422, "id"),
        ("/static/%2e%2e/app.py", 404, "Not Found"),
    ],
)
def test_a_wrong_request_is_told_why(client, url, status, cause):
    response = client.get(url)
    assert response.status_code == status
    assert cause in response.json()["error"]


def test_an_upload_past_the_limit_is_refused_with_or_without_a_length(client, monkeypatch):
    monkeypatch.setattr(access, "MAX_UPLOAD_BYTES", 1000)
    request = client.build_request("POST", "/api/query", files={"image": ("large.jpg", bytes(50_000))})
    headers, body = {"content-type": request.headers["content-type"]}, request.read()
    for content in (body, iter([body])):
        response = client.post("/api/query", headers=headers, content=content)
        assert (response.status_code, "limit" in response.json()["error"]) == (413, True)


def test_it_sees_what_another_writer_adds_and_removes(own, tmp_path):
    index, client = own
    first, second = paint(tmp_path / "photos", [0, 1])
    assert "empty" in client.post("/api/query", files=upload(first)).json()["error"]
    for path in (first, second):
        index.add(path, workers=1)
        assert client.post("/api/query", files=upload(path)).json()["results"][0]["path"] == str(path)
    index.remove(first)
    assert [client.get(f"/api/pictures/{id_}/image").status_code for id_ in (1, 2)] == [404, 200]


def test_only_the_indexed_content_is_served(own, tmp_path):
    index, client = own
    touched, replaced, gone = paint(tmp_path / "photos", [0, 1, 2])
    index.add(touched.parent, workers=1)
    os.utime(touched, (0, 0))
    shutil.copy(paint(tmp_path / "private", [3])[0], replaced)
    gone.unlink()
    for route in ("image", "features"):
        assert [client.get(f"/api/pictures/{id_}/{route}").status_code for id_ in (1, 2, 3)] == [200, 409, 404]
    for id_ in (2, 3):  # by their stored features
        first = client.get(f"/api/pictures/{id_}/query?box=80,60,240,180").json()["results"][0]
        assert (first["id"], first["region"][0]) == (id_, pytest.approx([80, 60], abs=2))
    etag = {"if-none-match": client.get("/api/pictures/1/image").headers["etag"]}
    touched.unlink()
    assert client.get("/api/pictures/1/image", headers=etag).status_code == 404


def test_a_name_that_is_not_utf8_survives_the_json(own, tmp_path):
    index, client = own
    (path,) = paint(tmp_path / "photos", [0])
    odd = path.rename(path.with_name(os.fsdecode(b"caf\xe9\n.jpg")))
    index.add(odd, workers=1)
    assert client.get("/api/pictures").json()["pictures"][0]["path"] == str(odd)
    assert client.get("/api/collection?name=CAF&order=name").json()["pictures"][0]["path"] == str(odd)
    odd.unlink()
    assert str(odd) in client.get("/api/pictures/1/image").json()["error"]


def test_a_large_photo_is_never_decoded_in_full(own, tmp_path, monkeypatch):
    index, client = own
    sideways = Image.Exif()
    sideways[0x0112] = 6
    painting(0, (4000, 3000)).save(tmp_path / "large.jpg", exif=sideways)
    index.add(tmp_path / "large.jpg", workers=1)
    decoded, load = set(), JpegImagePlugin.JpegImageFile.load
    with monkeypatch.context() as patch:
        patch.setattr(JpegImagePlugin.JpegImageFile, "load", lambda image: decoded.add(image.size) or load(image))
        client.get("/api/pictures/1/query")
        preview = client.post("/api/preview", files=upload(tmp_path / "large.jpg")).json()
        response = client.get("/api/pictures/1/image")
    assert decoded == {(500, 375), (1000, 750)}
    assert (preview["width"], preview["height"]) == (3000, 4000)
    assert Image.open(io.BytesIO(response.content)).size == (240, 320)
    assert client.get("/api/pictures/1/image", headers={"if-none-match": response.headers["etag"]}).status_code == 304


def test_the_slider_foretells_an_index_built_at_that_threshold(tmp_path):
    paint(tmp_path / "photos", range(40))
    indexes = {t: cbir.Index.create(tmp_path / str(t), cbir.Settings(threshold=t)) for t in (0.1, 0.3, 0.5)}
    for index in indexes.values():
        index.add(tmp_path / "photos", workers=1)
    with TestClient(create_app(indexes[0.3], Access(token=None)), LOCAL) as client:
        preview = client.get("/api/pictures/1/features").json()
    assert Image.open(io.BytesIO(base64.b64decode(preview["saliency"].split(",")[1]))).getextrema() == (0, 255)
    for threshold, index in indexes.items():
        kept = sum(highest is not None and highest >= threshold for *_, highest in preview["features"])
        assert kept == index.searcher.view().snapshot.feature_counts[0]
        assert preview["projected_bytes"][round(threshold * 100)] == pytest.approx(index.info().bytes, rel=0.1)


@pytest.mark.parametrize(
    ("host", "allowed"),
    [("127.0.0.1:8000", True), ("[::1]:80", True), ("LOCALHOST", True), ("localhost.example", False), ("", False)],
)
def test_only_loopback_names_are_answered_by_default(client, host, allowed):
    for url in ("/", "/api/info", "/api/pictures/1/image", "/docs"):
        assert client.get(url, headers={"host": host}).status_code == (200 if allowed else 400)


def test_other_sites_can_neither_ask_nor_embed(client):
    assert client.get("/api/info", headers={"origin": "https://other.example"}).status_code == 403
    assert client.get("/api/info", headers={"origin": LOCAL}).status_code == 200
    assert client.get("/api/pictures/1/image").headers["cross-origin-resource-policy"] == "same-origin"


def test_only_loopback_can_do_without_a_token_and_only_on_request():
    assert Access.at("127.0.0.1").token and Access.at("::1").token
    assert Access.at("127.0.0.1", no_token=True).token is None
    for address, names in (("0.0.0.0", []), ("127.0.0.1", ["proxy.example"])):
        with pytest.raises(cbir.UsageError, match="whole network"):
            Access.at(address, names, no_token=True)
    exposed = [Access.at("0.0.0.0"), Access.at("::"), Access.at("192.0.2.7"), Access.at("127.0.0.1", ["proxy.example"])]
    assert len({access.token for access in exposed} - {None}) == 4
    assert [exposed[0].allows_host(host) for host in ("192.0.2.7:8000", "other.example")] == [True, False]
    with pytest.raises(cbir.UsageError):
        Access.at("0.0.0.0", token="")


def test_the_token_opens_the_page_and_the_api(photo_index):
    guarded = Access.at("0.0.0.0")
    with TestClient(create_app(photo_index, guarded), LOCAL) as client:
        for url in ("/", "/?token=wröng", "/api/info", "/api/pictures/1/image", "/openapi.json"):
            assert client.get(url, headers={"authorization": "Bearer wrong"}).status_code == 401
        assert client.get("/api/info", headers={"authorization": f"Bearer {guarded.token}"}).status_code == 200
        assert client.get("/", params={"token": guarded.token}).url == f"{LOCAL}/"
        assert client.get("/api/pictures/1/image").status_code == 200


def test_a_real_server_answers_many_at_once_and_stops_cleanly(photo_index, photos):
    paths = sorted(photos.iterdir())
    with served(photo_index.folder) as (url, process), httpx.Client(timeout=120, trust_env=False) as http:
        http.base_url = url.partition("?")[0]
        assert http.get("api/pictures/1/image").status_code == 401
        http.get(url)
        assert http.base_url.host == "127.0.0.1"
        with ThreadPoolExecutor(8) as clients:
            answers = list(clients.map(lambda path: http.post("api/query", files=upload(path)).json(), paths * 2))
        with socket.create_connection(("127.0.0.1", http.base_url.port), 30) as connection:
            connection.sendall(b"POST /api/query HTTP/1.1\r\nHost: localhost\r\nContent-Length: 9000000000\r\n\r\n")
            assert connection.recv(12) == b"HTTP/1.1 413"  # before any of the body is sent
    expected = [[(result.path, result.score) for result in photo_index.query(path)] for path in paths]
    assert [[(result["path"], result["score"]) for result in answer["results"]] for answer in answers] == expected * 2
    assert process.returncode == 0


def test_serve_explains_what_stops_it(cli, photo_index, monkeypatch):
    assert "no index" in cli("serve").err
    with socket.create_server(("127.0.0.1", 0)) as taken:
        outcome = cli("serve", "--index", photo_index.folder, "--port", taken.getsockname()[1])
    assert (outcome.status, "already in use" in outcome.err, outcome.err.count("\n")) == (1, True, 1)
    monkeypatch.setitem(sys.modules, "cbir.web.server", None)
    assert '".[web]"' in cli("serve", "--index", photo_index.folder).err


def test_options_may_be_fields_of_the_form(client, photos):
    def post(data, **params):
        return client.post("/api/query", files=upload(photos / "coffee.png"), data=data, params=params)

    assert (
        len(post({"top": "1"}).json()["results"]) == len(post({"verified_only": "true"}, top=5).json()["results"]) == 1
    )
    for response in (post({"top": "0"}), post({"tpo": "1"}), post({"top": "1"}, top=2)):
        assert (response.status_code, response.json()["error"][0]) == (422, "t")


def test_a_deleted_index_is_no_longer_served(own, tmp_path):
    index, client = own
    index.add(*paint(tmp_path / "private", [1, 2]))
    assert client.get("/api/pictures/2/image").status_code == 200
    shutil.rmtree(index.folder)
    assert "no index" in client.get("/api/pictures/2/image").json()["error"]
    cbir.Index.create(index.folder).add(*paint(tmp_path / "other", [3]))
    assert client.get("/api/pictures/2/image").status_code == 404
    answer = client.post("/api/query", files=upload(tmp_path / "private/1.jpg")).json()
    assert [result["path"] for result in answer["results"]] == [str(tmp_path / "other/3.jpg")]


def test_the_collection_is_sorted_by_date_and_its_folders_open_one_by_one(own, tmp_path):
    index, client = own
    root = tmp_path / "photos"
    paths = [paint(root / folder, [seed])[0] for seed, folder in enumerate(["b/deep/er", "a", "b", "a-z"])]
    for year, path in zip((3, 1, 4, 2), paths, strict=True):
        os.utime(path, (0, year * 10**8))
    index.add(root, workers=1)

    def listed(**parameters):
        page = client.get("/api/collection", params=parameters).json()
        return [os.path.basename(picture["path"])[0] for picture in page["pictures"]], page["matching"]

    def tree(**parameters):
        folders = client.get("/api/folders", params=parameters).json()["folders"]
        return [(os.path.basename(folder["path"]), folder["depth"]) for folder in folders]

    assert listed(order="oldest") == (["1", "3", "0", "2"], 4)
    assert listed(order="newest", start=1, limit=2) == (["0", "3"], 4)
    assert listed(order="name", within="b", limit=1) == (["0"], 2)
    assert listed(name=".JPG 2", start=9) == ([], 1)
    assert tree() == [("photos", 0), ("a", 1), ("a-z", 1), ("b", 1)]
    assert tree(opened=str(root / "b"))[3:] == [("b", 1), ("deep", 2)]


def test_serving_on_a_network_prints_a_code_that_a_phone_can_read(cli, photo_index, monkeypatch):
    url = "http://192.0.2.7:8000/?token=a-long-secret-of-the-usual-length"
    monkeypatch.setattr("cbir.web.server.serve", lambda *arguments: arguments[-1](url, True))
    lines = cli("serve", "--index", photo_index.folder).out.splitlines()[2:]
    modules = [[block in lit for block in line] for line in lines for lit in ("█▀", "█▄")]
    drawing = np.kron(modules, np.full((6, 6), 255)).astype(np.uint8)
    assert cv2.QRCodeDetector().detectAndDecode(drawing)[0] == url


def test_a_custom_measure_is_previewed_once_the_server_is_told_to_trust_it(cli, tmp_path, monkeypatch):
    (tmp_path / "served_measure.py").write_text("def score(candidates):\n    return candidates.keypoints.scale\n")
    cli("index", paint(tmp_path / "photos", [0])[0], "--saliency", "served_measure:score", "--workers", 1)
    trust._trusted.clear()
    replies = []

    def serve(index, *arguments):
        replies.append(TestClient(create_app(index, Access(token=None)), LOCAL).get("/api/pictures/1/features").json())

    monkeypatch.setattr("cbir.web.server.serve", serve)
    cli("serve")
    cli("serve", *replies[0]["error"].partition("start the server with ")[2].split())
    assert replies[1]["features"]
