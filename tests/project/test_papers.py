"""The papers' scripts in quick mode, on synthetic stand-ins for their data sets."""

import json
import subprocess
import sys

import pytest
from PIL import Image

from tests.support import ENVIRONMENT, needs_shared_data, paint
from tests.support.lessons import save_spotted, save_striped, write_boxes

MEASURE = "def score(candidates):\n    return candidates.keypoints.xy[:, 0]\n"


def run_script(name, folder, *arguments):
    (folder / "rightward.py").write_text(MEASURE)
    command = [sys.executable, "-m", f"scripts.papers.{name}", "--quick", "--out", "out", *arguments]
    environment = ENVIRONMENT | {"CBIR_DATA": str(folder)}
    return subprocess.run(command, cwd=folder, env=environment, capture_output=True, encoding="utf-8", check=False)


def test_the_threshold_paper(tmp_path):
    boxes = {}
    for number, name in enumerate(("horses", "flowers", "faces")):
        boxes |= save_spotted(tmp_path / "objects" / name, range(10 * number, 10 * number + 7))
    write_boxes(tmp_path / "objects" / "boxes.csv", boxes)
    paint(tmp_path / "objects" / "negatives", range(50, 57))
    done = run_script("threshold", tmp_path, "--saliency", "rightward:score")
    assert done.returncode == 0, done.stderr
    assert "Table 1" in done.stdout
    for result in json.loads((tmp_path / "out" / "threshold.json").read_text()).values():
        first, counts = result["rows"][0], [row["n_n"] for row in result["rows"]]
        assert first["p_p"][0] > first["1-p_n"][0] + 0.1
        assert counts == sorted(counts, reverse=True)
        assert counts[3] / counts[0] == pytest.approx(0.5, abs=0.1)  # this measure keeps the right half at 0.5
    assert {Image.open(path).format for path in (tmp_path / "out").glob("*.png")} == {"PNG"}


def test_the_contextual_paper(tmp_path):
    for degrees in (0, 90):
        save_striped(tmp_path / "scenes8" / str(degrees), range(12), degrees)
        save_striped(tmp_path / "pascal01" / str(degrees), range(8), degrees)
    done = run_script("contextual", tmp_path, "--saliency", "rightward:score")
    assert done.returncode == 0, done.stderr
    curves = json.loads((tmp_path / "out" / "best-scenes8-0.json").read_text())["accuracy"]
    assert {"rightward:score", "contextual-location", "sequential"} < set(curves)
    assert min(curves["uniform"] + curves["contextual"]) > 0.9
    assert len(list((tmp_path / "out").glob("*.png"))) == 6
    for heading in ("literal recipe", "16 × 16", "Every SIFT keypoint", "pairs of patches"):
        assert heading in done.stdout


@needs_shared_data
def test_splits_are_seeded_and_keep_training_and_test_apart():
    script = (
        "import json; from scripts.splits import class_split, object_split; "
        "print(json.dumps([*(class_split('scenes8', seed) for seed in (0, 0, 1)), vars(object_split('faces'))]))"
    )
    (train, test), again, other, faces = json.loads(
        subprocess.check_output([sys.executable, "-c", script], env=ENVIRONMENT)
    )
    assert (len(train), len(test), train.keys() & test.keys()) == (800, 1888, set())
    assert again[0] == train != other[0]
    assert len({*faces["positives"], *faces["negatives"], *faces["test_positives"], *faces["test_negatives"]}) == 280
    assert faces["cover"] == pytest.approx(0.3, abs=0.02)
