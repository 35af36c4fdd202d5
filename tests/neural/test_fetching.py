import hashlib
import http.server
import importlib.util
import json
import shutil
import threading
from dataclasses import replace

import huggingface_hub
import pytest

import cbir
from cbir.describe.neural import MODELS, cache, weights
from tests.support import ENVIRONMENT, names, paint, run_process, run_script
from tests.support.models import tiny_dinov2

REVISION = MODELS["dinov2-small"].source.revision


@pytest.fixture
def empty_machine(tmp_path):
    """The environment of one that has no cache and no network."""
    # Nor has it this one's settings for the hub: a huge timeout overflows in the hub's HTTP library.
    plain = {name: value for name, value in ENVIRONMENT.items() if not name.startswith("HF_HUB_")}
    return plain | {"XDG_CACHE_HOME": str(tmp_path), "HF_HOME": str(tmp_path / "hub"), "HF_HUB_OFFLINE": "1"}


@pytest.fixture
def hub(tmp_path):
    """A mock on loopback. Yields its address, the folder that it serves, and the paths that were asked for."""
    folder, asked = tiny_dinov2(tmp_path / "published", seed=7), []

    class Handler(http.server.BaseHTTPRequestHandler):
        def do_HEAD(self):
            asked.append(self.path)
            file = folder / self.path.rpartition("/")[2]
            content = file.read_bytes() if file.is_file() else b""
            self.send_response(200 if content else 404)
            self.send_header("ETag", hashlib.sha256(content).hexdigest())
            self.send_header("X-Repo-Commit", REVISION)
            self.send_header("Content-Length", len(content))
            self.end_headers()
            return content

        def do_GET(self):
            self.wfile.write(self.do_HEAD())

    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}", folder, asked
        server.shutdown()


def test_a_model_is_fetched_once_at_its_revision_with_progress_and_checked(hub, empty_machine):
    address, folder, asked = hub
    script = """
import dataclasses, shutil, sys, cbir
from cbir.describe.neural import MODELS, weights
try:
    cbir.prepare_model("dinov2-small")
except cbir.CbirError as error:
    print(error)
MODELS["dinov2-small"] = dataclasses.replace(MODELS["dinov2-small"], digest=sys.argv[1])
weights._MEGABYTE = 1000
for _ in range(2):
    steps = []
    shutil.rmtree(sys.argv[2], ignore_errors=True)
    print(cbir.prepare_model("DINOv2-small", progress=lambda *step: steps.append(step)).ready, steps[-1:])
"""
    environment = empty_machine | {"HF_ENDPOINT": address, "HF_HUB_OFFLINE": "0", "HF_HUB_DISABLE_XET": "1"}
    lines = run_script(script, weights.identify(folder).digest, environment["HF_HOME"], env=environment).splitlines()
    size = (folder / "model.safetensors").stat().st_size // 1000
    assert "are not those of dinov2-small" in lines[0]
    assert lines[1:] == [f"True [('Downloading dinov2-small, MB', {size}, {size})]", "True []"]
    assert {path for path in asked if "/resolve/" in path} == {
        f"/facebook/dinov2-small/resolve/{REVISION}/{name}" for name in ("config.json", "model.safetensors")
    }


def test_with_no_network_one_line_says_what_to_fetch_and_no_index_is_left(tmp_path, empty_machine):
    paint(tmp_path / "photos", range(2))
    done = run_process("index", "photos", "--model", "dinov2-small", cwd=tmp_path, env=empty_machine)
    (line,) = (line for line in done.err.splitlines() if not line.startswith("Fetching"))
    assert done.status == 1
    assert f"config.json, model.safetensors from https://huggingface.co/facebook/dinov2-small/tree/{REVISION}" in line
    assert not (tmp_path / "index").exists()


def test_a_folder_with_the_published_weights_is_that_model_and_needs_no_hub(dinov2, monkeypatch):
    monkeypatch.setattr(huggingface_hub, "hf_hub_download", None)
    own = cbir.prepare_model(dinov2)
    assert (own.name, own.ready, own.repository) == (f"dinov2-32-{own.digest}", True, None)
    monkeypatch.setitem(MODELS, "dinov2-small", replace(MODELS["dinov2-small"], digest=own.digest))
    assert cbir.prepare_model(dinov2).name == "dinov2-small"


@pytest.mark.parametrize(
    ("file", "content", "message"),
    [
        ("config.json", None, "config.json is missing"),
        ("model.safetensors", None, "model.safetensors is missing"),
        ("config.json", "<html>", "cannot read the model in"),
        ("config.json", '{"model_type": "bert"}', "of the type 'bert': cbir runs only dinov2 and siglip"),
        ("config.json", '{"model_type": "dinov2"}', "config.json lacks 'hidden_size'"),
        ("model.safetensors", "version https://git-lfs.github.com/spec/v1", "cannot read the model in"),
    ],
)
def test_a_bad_folder_is_named_with_its_fault(dinov2, tmp_path, cli, file, content, message):
    shutil.copytree(dinov2, tmp_path / "model")
    (tmp_path / "model" / file).unlink()
    if content:
        (tmp_path / "model" / file).write_text(content)
    done = cli("models", "model")
    assert (done.status, done.err.count("\n")) == (1, 1)
    assert message in done.err


def test_the_table_gives_each_models_source_size_and_licence(cli):
    listed = cli("models", "--json").json["models"]
    assert [(m["name"], m["megabytes"], m["licence"], m["takes_words"]) for m in listed] == [
        ("dinov2-small", 88, "Apache-2.0", False),
        ("siglip-base", 813, "Apache-2.0", True),
    ]
    assert "choose from dinov2-small, siglip-base, none" in cli("models", "dino").err


@pytest.mark.parametrize("fault", ["extra", "cache", "graph"])
def test_where_the_model_cannot_run_the_index_answers_by_its_features_and_warns_once(tmp_path, cli, monkeypatch, fault):
    paths = paint(tmp_path / "photos", range(3))
    source = tiny_dinov2(tmp_path / "model", seed=len(str(tmp_path)) + sum(map(ord, fault)))
    made = run_process("index", "photos", "--model", source, cwd=tmp_path)
    assert made.status == 0, made.err
    converted = cache.folder_of(weights.identify(source))
    if fault == "extra":
        find = importlib.util.find_spec
        monkeypatch.setattr(importlib.util, "find_spec", lambda name: None if name == "onnxruntime" else find(name))
    elif fault == "cache":
        shutil.rmtree(converted)
    else:
        (converted / "picture.onnx").write_bytes(b"cut short")
    done = cli("query", "photos", "--json", "--top", 1)
    assert [line["results"][0]["path"] for line in done.lines] == list(map(str, paths))
    advice = {"extra": 'pip install ".[neural]"', "cache": "`cbir models FOLDER`", "graph": f"delete {converted}"}
    assert (done.status, done.err.count("\n"), advice[fault] in done.err) == (0, 1, True)

    paint(tmp_path / "photos", [3])
    assert advice[fault] in cli("index").err
    assert json.loads(cli("index", "--model", "none", "--json").out)["added"] == 1
    assert names(cbir.Index.open().query(tmp_path / "photos/3.jpg", top=1)) == ["3.jpg"]


def test_a_default_index_loads_nothing_of_the_extra(tmp_path):
    paint(tmp_path / "photos", range(2))
    script = """
import sys, cbir
index = cbir.Index.create("index")
index.add("photos")
index.query("photos/0.jpg")
print({"onnx", "onnxruntime", "huggingface_hub", "safetensors", "sentencepiece", "torch"} & set(sys.modules))
"""
    assert run_script(script, cwd=tmp_path) == "set()\n"
