import csv
import os
import re
import shlex
import shutil
import signal
import subprocess
import time
from dataclasses import replace

import numpy as np
import pytest
from PIL import Image

import cbir
from cbir.core.budget import Budget
from cbir.core.units import format_size, parse_size
from cbir.describe.query import query_passes
from cbir.indexing import retune
from cbir.media.images import load_picture
from cbir.tuning import costs, metrics
from cbir.tuning.labels import Labels
from cbir.tuning.pool import Pool
from cbir.workers.batch import BatchReader
from tests.support import COMMAND, ENVIRONMENT, answers, contents, names, paint, painting, stored
from tests.support.pages import Page

QUICK = ("--queries", 24)

pytestmark = pytest.mark.usefixtures("quick_tuning")


@pytest.fixture(scope="module")
def original(tmp_path_factory):
    """Six groups of four views, a subfolder for each, and their index."""
    folder = tmp_path_factory.mktemp("tuning")
    rows = ["path,group"]
    for seed in range(6):
        (folder / f"photos/{seed}").mkdir(parents=True)
        for view in range(4):
            painting(seed).rotate(10 * view).save(folder / f"photos/{seed}/{view}.jpg")
            rows.append(f"photos/{seed}/{view}.jpg,{seed}")
    (folder / "groups.csv").write_text("\n".join(rows))
    cbir.Index.create(folder / "index").add(folder / "photos")
    return folder


@pytest.fixture
def index(original, tmp_path):
    return cbir.Index.open(shutil.copytree(original / "index", tmp_path / "index"))


@pytest.fixture(scope="module")
def plan(original):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(costs, "_TIMED_PICTURES", 2)
        return cbir.Index.open(original / "index").tuner.plan(Budget(150_000), evidence=cbir.Evidence(queries=24))


def afresh(settings, original, folder):
    fresh = cbir.Index.create(folder, settings)
    fresh.add(original / "photos")
    return fresh


@pytest.mark.parametrize(
    ("text", "size"),
    [
        ("50MB", 50_000_000),
        (" 50 mb ", 50_000_000),
        ("50M", 50_000_000),
        ("1.5GiB", 1_610_612_736),
        ("1,5 GB", 1_500_000_000),
        ("800k", 800_000),
        ("1,500,000", 1_500_000),
        ("2 000 bytes", 2000),
        (3e6, 3_000_000),
    ],
)
def test_sizes_as_people_type_them(text, size):
    assert parse_size(text) == size


@pytest.mark.parametrize("text", ["", "big", "-5MB", "0", "50 parsecs", "1,500MB", "1.2.3MB"])
def test_other_sizes_are_refused(text):
    with pytest.raises(cbir.UsageError, match="size"):
        parse_size(text)


def test_metrics_on_known_rankings():
    assert metrics.ns_score([True, False, True, True, True]) == 3
    assert metrics.precision_at([True, False, True, True], 2) == 0.5
    assert metrics.average_precision([True, True, False], 2) == 1
    assert metrics.average_precision([False, True], 2) == (0 + 1 / 2) / 2 / 2
    assert metrics.Accuracy.mean_of("x", [0, 1, 0, 1]).standard_error == pytest.approx(3**-0.5 / 2)


def test_a_users_preset_overrides_the_shipped_one_and_options_override_both(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CONFIG_HOME", str(tmp_path))
    (tmp_path / "cbir").mkdir()
    (tmp_path / "cbir/devices.toml").write_text('[Phone]\nmax-storage = "7 mb"\n[kiosk]\nslowdown = 5', "utf-8-sig")
    assert Budget.of("phone", slowdown=1.5) == Budget(7_000_000, 400_000_000, 150, slowdown=1.5)
    assert Budget.of("kiosk") == Budget(slowdown=5)


def test_a_sample_keeps_groups_whole(original):
    labels = Labels.from_table(str(original / "groups.csv"))
    sample = labels.sample([*labels.group, "/unlabelled.jpg"], 10)
    assert (labels.kind, len(sample), len({labels.group[path] for path in sample})) == ("N-S", 12, 3)


def test_groups_as_spreadsheets_write_them(original, tmp_path):
    rows = "".join(f"{original}/photos/0/{view}.jpg;{group}\n" for view, group in enumerate(["1", "1,0", "１", "1.00"]))
    (tmp_path / "groups.csv").write_text(f"Path;Group\n{rows}", "utf-16")
    assert set(Labels.from_table(str(tmp_path / "groups.csv")).group.values()) == {"1"}
    (tmp_path / "groups.csv").write_text(f"Path;Group\n{rows}{original}/photos/1/0.jpg;#N/A", "utf-16")
    with pytest.raises(cbir.CbirError, match=r"line 6: .* missing value"):
        Labels.from_table(str(tmp_path / "groups.csv"))


def test_a_copy_is_written_while_another_process_holds_the_index(index, plan, tmp_path):
    with index.store.locked():
        assert index.tuner.apply(plan, output=tmp_path / "copy").images == 24


@pytest.mark.parametrize("compact", [False, True])
def test_a_pool_ranks_as_a_real_index_does(index, original, tmp_path, compact):
    recipe, settings = index.searcher.view().recipe, cbir.Settings(threshold=0.45, max_features=200, compact=compact)
    pool = Pool([entry.path for entry in index.pictures()], [recipe], BatchReader())
    masked = pool.ranker(settings).rank(query_passes(load_picture(painting(2)), recipe, cbir.Effort()), 10, 32)
    real = afresh(settings, original, tmp_path / "fresh").query(painting(2))
    assert [pool.paths[item.slot] for item in masked] == [result.path for result in real]
    assert [item.score for item in masked] == pytest.approx([result.score for result in real], abs=1e-5)


def test_a_sweep_in_every_form(cli, index, original, tmp_path):
    before = stored(index)
    outputs = ("--csv", "rows.csv", "--plot", "plot.png", "--html", "page.html")
    sweep = cli("sweep", "--groups", original / "groups.csv", "--json", *outputs).json
    rows = sweep["rows"]
    assert [row["threshold"] for row in rows] == pytest.approx(np.arange(10) / 10)
    assert [row["bytes"] for row in rows] == sorted({row["bytes"] for row in rows}, reverse=True)
    assert (rows[0]["accuracy"], rows[0]["accuracy_name"], rows[0]["standard_error"]) == (4, "N-S", 0)
    real = afresh(cbir.Settings(threshold=0.5), original, tmp_path / "fresh").info()
    assert (rows[5]["features"], rows[5]["bytes"]) == (real.features, pytest.approx(real.bytes, rel=0.03))
    for row in rows:
        assert row["uniform_bytes"] == pytest.approx(row["bytes"], rel=0.06)
        assert row["query_ms"] > 0
    assert "query_ms" in sweep["estimated"]
    curves = sweep["curves"]
    assert [(name, curves[name][-1]["sampling"], curves[name][-1]["saliency"]) for name in curves] == [
        ("learnt", "learnt", "gbvs"),
        ("weighted", "weighted", "gbvs"),
        ("uniform", "weighted", "uniform"),
    ]
    assert [row["max_features"] for row in curves["uniform"]] == [512, 256, 128, 64, 32]
    with open("rows.csv") as table:
        assert [int(row["bytes"]) for row in csv.DictReader(table)] == [row["bytes"] for row in rows]
    assert Image.open("plot.png").width > 1000
    assert "Uniform" in (tmp_path / "page.html").read_text()
    assert stored(index) == before


def test_a_sweep_across_caps_measures_and_samplers_without_labels(cli, index):
    grid = ("--threshold", "0", "--max-features", "8,0", "--saliency", "gbvs,harris", "--sampling", "weighted,sorted")
    sweep = cli("sweep", *grid, *QUICK, "--json").json
    assert len({(row["saliency"], row["sampling"], row["max_features"]) for row in sweep["rows"]}) == 8
    assert "proxy" in sweep["notes"][0]
    assert sweep["rows"][0]["accuracy"] < sweep["rows"][1]["accuracy"]


def test_a_sweep_by_subfolders(cli, index):
    table = cli("sweep", "--classes", "--threshold", "0").out
    assert "precision at 3" in table
    assert "1.000 ± 0.000" in table


def test_a_sweep_by_an_object_model(cli, index, original, tmp_path):
    negatives = paint(tmp_path / "others", range(50, 62))[0].parent
    positives = tmp_path / "with"
    positives.mkdir()
    for view in range(12):
        painting(0).rotate(7 * view).save(positives / f"{view}.jpg")
    index.objects.train("first", positives, negatives)
    folders = ("--positive", original / "photos/0", "--negative", original / "photos/1")
    (row,) = cli("sweep", "--object", "first", *folders, "--threshold", "0.3", "--json", "--plot", "p.png").json["rows"]
    assert row["accuracy_name"] == "p_p"
    assert row["accuracy"] > row["false_positives"] + 0.1


def test_an_applied_plan_fits_and_equals_a_fresh_build(index, plan, original, tmp_path, monkeypatch):
    monkeypatch.setattr(retune, "read_files", lambda *arguments: pytest.fail("a picture was opened"))
    info = index.tuner.apply(plan, confirm=True)
    assert 0.85 * 150_000 <= info.bytes <= 150_000
    assert info.bytes == sum(file.stat().st_size for file in index.folder.rglob("*") if file.is_file())
    assert plan.choice.bytes == pytest.approx(info.bytes, rel=0.03)
    fresh = afresh(info.settings, original, tmp_path / "fresh")
    assert stored(index) == stored(fresh)
    assert answers(index, range(6)) == answers(fresh, range(6))


def test_a_tight_budget_gets_the_compact_form_and_learnt_sampling_and_says_what_is_lost(cli, tmp_path):
    index = cbir.Index.create(tmp_path / "index", cbir.Settings(sampling="weighted"))
    index.add(paint(tmp_path / "photos", range(24)))
    said = " ".join(cli("tune", "--max-storage", "29kB", "--queries", "48", "--apply", "--yes").out.split())
    assert re.search(
        r"\d+% of answers verified \(now \d+%\).*learnt sampling, in the compact form.*picture again", said
    )
    assert (index.settings.sampling, index.settings.compact, index.info().bytes <= 29_000) == ("learnt", True, True)


def test_no_threshold_is_tried_where_the_compact_form_fits_whole_with_room_to_spare(index):
    plan = index.tuner.plan(Budget(int(0.7 * index.info().bytes)), evidence=cbir.Evidence(queries=8))
    assert plan.choice.settings == replace(index.settings, compact=True)
    assert {trial.settings.threshold for trial in plan.tried} == {0}


def test_the_sampler_stays_while_a_picture_is_missing(tmp_path):
    index = cbir.Index.create(tmp_path / "index", cbir.Settings(sampling="weighted"))
    index.add(paths := paint(tmp_path / "photos", range(8)))
    paths[0].unlink()
    plan = index.tuner.plan(Budget(23_000), evidence=cbir.Evidence(queries=16))
    assert (plan.reads_pictures, index.tuner.apply(plan, confirm=True).images) == (False, 8)


def test_the_compact_form_is_passed_over_if_opening_it_takes_too_long(index, monkeypatch):
    monkeypatch.setattr(costs, "warm_query_ms", lambda *_: 10)
    monkeypatch.setattr(costs.Speed, "_time_opening", lambda *_: 5000)
    assert not index.tuner.plan(
        Budget(80_000, max_query_ms=50), evidence=cbir.Evidence(queries=8)
    ).choice.settings.compact


def test_groups_take_queries_that_are_not_indexed(cli, index, original, tmp_path):
    rows = [f"{original}/photos/{seed}/{view}.jpg,{seed},0" for seed in range(3) for view in range(4)]
    for seed, shown in enumerate((0, 1, 77)):
        painting(shown).rotate(5).save(tmp_path / f"asked{seed}.jpg")
        rows.append(f"asked{seed}.jpg,{seed},1")
    (tmp_path / "groups.csv").write_text("\n".join(["path,group,is_query", *rows]))
    sweep = cli("sweep", "--groups", "groups.csv", "--threshold", "0", "--json").json
    assert "mAP over 3 of 3" in sweep["notes"][0]
    assert sweep["rows"][0]["verified"] == pytest.approx(2 / 3, abs=1e-3)
    assert 2 / 3 < sweep["rows"][0]["accuracy"] < 1


def test_a_prediction_that_falls_short_still_fits(index, plan):
    assert index.tuner.apply(replace(plan, budget=Budget(130_000)), confirm=True).bytes <= 130_000


def test_the_settings_stick_and_outgrowing_the_budget_is_said(cli, index, plan, tmp_path):
    index.tuner.apply(plan, confirm=True)
    assert "outgrown" not in cli("index").err
    done = cli("index", *paint(tmp_path / "more", range(20, 26)), "--json")
    assert "outgrown its budget" in done.err
    assert "over its budget of 150 kB" in done.json["outgrown"]
    assert index.info().features <= 30 * plan.choice.settings.max_features
    assert cli("tune", "--check", "--picture", "more/20.jpg").status == 1
    assert "--max-storage 150kB" in cli("info").out
    assert cli("tune", "--apply", "--yes", "--json", *QUICK).json["applied"]["bytes"] <= 150_000
    index.add(rebuild=cbir.Settings())
    assert index.info().budget is None


def test_a_looser_budget_says_so_and_extracts_again(cli, index, plan):
    before = stored(index)
    index.tuner.apply(plan, confirm=True)
    done = cli("tune", "--max-storage", "1GB", *QUICK, "--apply", "--yes")
    assert re.search("reads every picture again.*now takes", " ".join(done.out.split()))
    assert stored(index) == before


def test_a_tuned_copy_works_without_the_pictures(cli, tmp_path):
    paint(tmp_path / "photos/trip", range(8))
    cli("index", "photos")
    before = stored(cbir.Index.open())
    shutil.rmtree("photos")
    tuned = cli("tune", "--max-storage", "70kB", "--apply", "--output", "small", "--json").json
    assert (tuned["choice"]["accuracy"], tuned["applied"]["bytes"] <= 70_000) == (None, True)
    assert stored(cbir.Index.open()) == before
    shutil.move("small", "device")
    assert cbir.Index.open("device").query(painting(3))[0].relative_path == "trip/3.jpg"
    check = cli("tune", "--check", "--index", "device", "--json").json
    assert (check["ok"], check["bytes"], check["queries"]) == (True, tuned["applied"]["bytes"], "8 generated pictures")


def test_an_impossible_budget_names_the_smallest_possible_one(index):
    evidence = cbir.Evidence(queries=4)
    with pytest.raises(cbir.BudgetError, match=r"max_storage=\S+ max_memory=\S+ max_query_ms=[\d.]+$") as refusal:
        index.tuner.plan(Budget(1000, 1000, 0.001), evidence=evidence)
    least = parse_size(format_size(refusal.value.nearest["max_storage"]))
    assert index.tuner.apply(index.tuner.plan(Budget(least), evidence=evidence), confirm=True).bytes <= least
    with pytest.raises(cbir.BudgetError):
        index.tuner.plan(Budget(int(least * 0.95)), evidence=evidence)


def test_a_time_budget_lowers_the_effort(index, monkeypatch):
    monkeypatch.setattr(costs, "warm_query_ms", lambda searcher, pictures, effort: effort.picture_size / 10)
    plan = index.tuner.plan(Budget(max_query_ms=90, slowdown=2), evidence=cbir.Evidence(queries=8))
    assert (plan.choice.effort.picture_size, plan.choice.query_ms) == (400, 80)
    assert index.tuner.apply(plan, confirm=True).effort == plan.choice.effort == index.searcher.view().state.effort


def test_planning_for_growth(index):
    plan = index.tuner.plan(Budget.of(max_storage="1.5MB", images=240), evidence=cbir.Evidence(queries=8))
    assert 0.85 * 1_500_000 <= plan.choice.bytes <= 1_500_000
    assert plan.current.features == 10 * index.info().features
    assert any("sample of 24" in note for note in plan.notes)


def test_a_querys_time_grows_with_the_root_of_a_large_collection(index, monkeypatch):
    monkeypatch.setattr(costs, "_TRIAL_FEATURES", 80_000)
    monkeypatch.setattr(costs.Speed, "_time_queries", lambda _, size, level, effort: 20 + size**0.5 / 40)
    plan = index.tuner.plan(Budget.of(max_storage="100GB", images=1_000_000), evidence=cbir.Evidence(queries=8))
    assert plan.choice.query_ms == pytest.approx(45)


def test_the_smallest_index_that_keeps_an_accuracy(index, original):
    evidence = cbir.Evidence(original / "groups.csv")
    plan = index.tuner.plan(min_accuracy="100%", evidence=evidence)
    assert plan.choice.accuracy.value == plan.current.accuracy.value == 4
    assert plan.choice.bytes < plan.current.bytes / 2
    with pytest.raises(cbir.BudgetError, match="the most that can be met is 4"):
        index.tuner.plan(min_accuracy=4.5, evidence=evidence)


@pytest.mark.parametrize(
    ("call", "status", "words"),
    [
        ("tune", 2, "say what to tune to"),
        ("tune --max-storage lots", 2, "not a size"),
        ("tune --max-query-ms -1", 2, "above 0"),
        ("tune --device toaster", 2, "raspberry-pi"),
        ("tune --min-accuracy high", 2, "such as 3.8"),
        ("tune --max-storage 1MB --output x", 2, "goes with --apply"),
        ("tune --max-storage 1MB --apply --output mine.png", 2, "already exists"),
        ("tune --max-storage 1kB --apply --yes", 1, "the smallest that can be met"),
        ("tune --max-storage 150kB --apply --queries 4", 1, "--yes"),
        ("tune --check", 1, "no budget"),
        ("sweep --threshold 0,2", 2, "from 0 to 1"),
        ("sweep --max-features 1.5", 2, "whole number"),
        ("sweep --sampling sequential", 2, "contextual"),
        ("sweep --groups missing.csv", 1, "cannot read"),
        ("sweep --groups mine.png --classes", 2, "only one"),
        ("sweep --positive .", 2, "all three"),
        ("sweep --plot mine.png", 2, "never replaced"),
        ("sweep --csv mine.png", 2, "never replaced"),
    ],
)
def test_bad_input_changes_nothing(cli, index, call, status, words):
    painting(1).save("mine.png")
    before = (index.folder / "catalogue.sqlite").read_bytes()
    done = cli(*call.split())
    assert (done.status, done.err.count("\n")) == (status, 1)
    assert words in done.err
    assert (index.folder / "catalogue.sqlite").read_bytes() == before


# It dies on the given call that touches the disk, counting SQLite's statements and each step of its backup.
_DIES_WHILE_PRUNING = """
import itertools, os, signal, sqlite3, sys, cbir
from dataclasses import replace
from cbir.indexing.retune import retune
from cbir.workers.batch import BatchReader
steps = itertools.count()
def step(*ignored):
    if next(steps) == int(sys.argv[2]):
        os.kill(os.getpid(), signal.SIGKILL)
class Slow(sqlite3.Connection):
    def commit(self):
        step(); super().commit()
    def backup(self, target):
        target.execute("PRAGMA cache_size = 5")
        super().backup(target, pages=60, progress=step)
connect = sqlite3.connect
sqlite3.connect = lambda *a, **k: connect(*a, **k, factory=Slow)
sys.addaudithook(lambda event, _: event in ("os.rename", "os.remove") and step())
store = cbir.Index.open(sys.argv[1]).store
retune(store, replace(store.catalogue.state(), settings=cbir.Settings(max_features=100)), BatchReader())
print(next(steps))
"""


def test_a_kill_while_pruning_leaves_the_old_index_or_the_new(index, tmp_path):
    def prune(death):
        copy = shutil.copytree(index.folder, tmp_path / f"killed at {death}")
        command = [COMMAND[0], "-c", _DIES_WHILE_PRUNING, copy, str(death)]
        return subprocess.run(command, env=ENVIRONMENT, capture_output=True, check=False), cbir.Index.open(copy)

    finished, new = prune(-1)
    whole, caps = {512: stored(index), 100: stored(new)}, set()
    for death in range(int(finished.stdout) - 1, 0, -3):
        run, killed = prune(death)
        assert run.returncode == -signal.SIGKILL
        assert stored(killed) == whole[killed.settings.max_features]
        assert killed.check() == 0
        assert names(killed.query(painting(1), top=1)) == ["0.jpg"]
        killed.add()
        assert len(list(killed.folder.rglob("*.faiss"))) == 1
        caps.add(killed.settings.max_features)
    assert caps == {512, 100}


def test_ids_stay_through_tuning_and_copies(index, plan, original, tmp_path):
    index.remove(original / "photos/0/0.jpg", original / "photos/5/3.jpg")
    before = index.pictures()
    index.tuner.apply(plan, output=tmp_path / "copy")
    index.tuner.apply(plan, confirm=True)
    assert cbir.Index.open(tmp_path / "copy").pictures() == index.pictures() == before
    looser = replace(plan, choice=plan.current, budget=Budget())
    assert (index.tuner.apply(looser, confirm=True).settings, index.pictures()) == (cbir.Settings(), before)
    index.add(*paint(tmp_path / "new", [50]))
    assert index.pictures()[-1].id == 25


def test_a_copy_names_only_what_it_holds_and_still_keeps_the_removed_out(index, plan, tmp_path):
    paint(tmp_path / "more/secret album", [50])
    paint(tmp_path / "more", [51])
    for name in ("secret.txt", "secret.jpg"):
        (tmp_path / "more" / name).write_text("no picture")
    index.add(tmp_path / "more")
    index.remove(tmp_path / "more/secret album")
    index.tuner.apply(plan, output=tmp_path / "copy")
    assert not any(b"secret" in content for content in contents(tmp_path / "copy").values())
    copy = cbir.Index.open(tmp_path / "copy")
    assert copy.add().added == 0
    assert copy.add(tmp_path / "more/secret album").added == 1


def test_a_killed_tune_leaves_no_trial_index(index, tmp_path):
    (temporary := tmp_path / "tmp").mkdir()
    command = [*COMMAND, "tune", "--max-storage", "150kB", "--queries", "4", "--index", index.folder]
    with subprocess.Popen(command, env=ENVIRONMENT | {"TMPDIR": str(temporary)}, start_new_session=True) as tune:
        while not any(temporary.glob("*/*/catalogue.sqlite")):
            assert tune.poll() is None
            time.sleep(0.01)
        os.killpg(tune.pid, signal.SIGKILL)
    deadline = time.monotonic() + 30
    while any(temporary.iterdir()) and time.monotonic() < deadline:
        time.sleep(0.05)
    assert list(temporary.iterdir()) == []


def test_the_report_leads_with_a_command_that_applies_the_choice(cli, index, tmp_path):
    done = cli("tune", "--max-storage", "150 kB", *QUICK, "--html", "plan.html")
    text = Page(tmp_path / "plan.html").text
    lead = next(number for number, line in enumerate(text) if line.startswith("The best fit takes"))
    assert (text[lead + 1], text[lead + 2] in done.out) == ("The index was not changed. To apply this, run:", True)
    assert ({"choice", "now"} <= set(text), "Wrote plan.html" in done.err) == (True, True)
    assert cli(*shlex.split(text[lead + 2])[1:], "--yes").status == 0
    assert f"takes {format_size(index.info().bytes)}." in " ".join(Page(tmp_path / "plan.html").text)
    assert index.info().bytes <= 150_000
