"""The neural models, beside the same models through `transformers`.

    python -m scripts.benchmarks.neural --peer PYTHON [PART...]

PYTHON has torch, transformers and sentencepiece. Each set is indexed alone. The fusion's constants were chosen on the
first half of each set (even groups), and confirmed on the second.
"""

import argparse
import functools
import json
import subprocess
import tempfile
from pathlib import Path

import numpy as np

import cbir
from cbir.core.progress import silent
from cbir.core.units import format_size
from cbir.describe.descriptors.embedding import unit_length
from cbir.describe.neural import MODELS, weights
from cbir.describe.neural.encoder import Encoder
from cbir.report import patches as patch_report
from cbir.tuning.metrics import average_precision, ns_score
from scripts.benchmarks.accuracy import crops
from scripts.benchmarks.classify import search_auc
from scripts.common import CHECKOUT, DATA, cpu_seconds, cpu_time, least, pictures, print_markdown, run_cbir, unit_b
from scripts.splits import OBJECTS, object_split
from tests.support.copies import has_texture
from tests.support.datasets import groups

SETS = ("kinds", "ukbench", "holidays", "phone")
DINO, SIGLIP = "dinov2-small", "siglip-base"
TUNED_BYTES, EXAMPLES = 1000, 5


class Lab:
    def __init__(self, scratch, python):
        self.scratch, self._python = scratch, python
        self.index = functools.cache(self._index)

    def _index(self, name, model):
        index = cbir.Index.create(self.scratch / f"{name} {model}", exist_ok=True)
        index.add(DATA / name / "images", model=model)
        return index

    def peer(self, model, paths, texts=()):
        source, output = MODELS[model].source, self.scratch / "peer.npz"
        job = {"pictures": paths, "texts": texts, "output": str(output)}
        job["source"] = {"pretrained_model_name_or_path": source.repository, "revision": source.revision}
        script = Path(__file__).with_name("neural_peer.py")
        subprocess.run([self._python, "-I", script], input=json.dumps(job), text=True, check=True, capture_output=True)
        return dict(np.load(output))


def scores(name, rankings):
    """From each query's ranked paths: the set's measures, each with a half's number and a score for each query."""
    group = groups(name)[0]
    halves = {label: number % 2 for number, label in enumerate(sorted(set(group.values())))}

    def each(measure, queries=rankings):
        return np.array([(halves[group[q]], measure([group[p] == group[q] for p in rankings[q]], q)) for q in queries])

    def precision(right, query):
        others = [is_right for is_right, path in zip(right, rankings[query], strict=True) if path != query]
        return average_precision(others, sum(others))

    if name == "ukbench":
        return {"UKBench, N-S": each(lambda right, _: ns_score(right[:4]))}
    if name == "phone":
        streets = [query for query in rankings if "landmark" in query]
        return {"Phone first": each(lambda right, _: right[0]), "Streets first": each(lambda r, _: r[0], streets)}
    return {f"{name}, mAP": each(precision)}


def index_scores(index, name):
    answers = index.query_many(groups(name)[1], top={"ukbench": 4, "phone": 1}.get(name, len(index)))
    return scores(name, {answer.query: [result.path for result in answer] for answer in answers})


def peer_scores(lab, name):
    paths, stored = pictures(name), pictures(f"{name}/images")
    vectors = dict(zip(paths, unit_length(lab.peer(DINO, paths)["pictures"]), strict=True))
    matrix = np.array([vectors[path] for path in stored])
    return scores(name, {q: [stored[i] for i in np.argsort(-matrix @ vectors[q])] for q in groups(name)[1]})


def print_scores(columns):
    """Each column is a list of the sets' scores."""
    merged = {title: {k: v for each in sets for k, v in each.items()} for title, sets in columns.items()}

    def cell(rows):
        first, second = (rows[rows[:, 0] == half, 1].mean() for half in (0, 1))
        return f"{rows[:, 1].mean():.3f} ({first:.3f} / {second:.3f})"

    measures = next(iter(merged.values()))
    print_markdown(("", *merged), [(name, *(cell(own[name]) for own in merged.values())) for name in measures])


def accuracy(lab):
    print_scores({DINO: [index_scores(lab.index(name, DINO), name) for name in SETS]})
    for name in ("ukbench", "holidays"):
        group, index = groups(name)[0], lab.index(name, DINO)
        found = [group[index.query(crop, top=1)[0].path] == group[p] for p, crop in crops(name) if has_texture(crop)]
        print(f"Textured crops of {name} found first: {sum(found)} of {len(found)}")
    print()


def alone(lab):
    """Each of the two approaches without the other."""
    local = [index_scores(lab.index(name, "none"), name) for name in SETS]
    print_scores({"No model": local, "transformers": [peer_scores(lab, name) for name in SETS]})


def tuned(lab):
    results = []
    for name in SETS:
        index = lab.index(name, DINO)
        plan = index.tuner.plan(cbir.Budget(TUNED_BYTES * len(index)), as_copy=True)
        info = index.tuner.apply(plan, output=Path(tempfile.mkdtemp(dir=lab.scratch)))
        kept = f"{info.features / info.images:.0f} features, {info.settings.model} at {info.settings.model_bits} bits"
        print(f"{name}: {info.bytes / info.images:.0f} bytes a picture, {kept}", flush=True)
        results.append(index_scores(cbir.Index.open(info.index), name))
    print_scores({f"{TUNED_BYTES:,} bytes": results})


def indexing_seconds(lab, model, paths):
    """For each picture, once the workers have the model."""
    with cbir.Index.create(tempfile.mkdtemp(dir=lab.scratch)) as index:
        index.add(paths[:8], model=model)
        started = cpu_seconds()
        index.add(paths[8:])
        return (cpu_seconds() - started) / len(paths[8:])


def costs(lab):
    paths, rows = pictures("ukbench")[::5], []
    for model in ("none", DINO):
        index = lab.index("ukbench", model)
        cold = [run_cbir("query", paths[0], "--index", index.folder) for _ in range(5)]
        indexing = least(functools.partial(indexing_seconds, lab, model, paths), 2)
        times = indexing, cpu_time(index.query, paths[:60]), min(run.cpu for run in cold)
        sizes = max(run.memory for run in cold), index.info().bytes / len(index)
        rows.append((model, *(f"{seconds / unit_b():.2f} B" for seconds in times), *map(format_size, sizes)))
    rows.append(("transformers", f"{lab.peer(DINO, paths[:60])['picture_seconds'] / unit_b():.2f} B", *[""] * 4))
    print_markdown(("Model", "Indexing a picture", "A warm query", "A cold query", "Its memory", "A picture"), rows)
    for name, model in MODELS.items():
        peer, folder = lab.peer(name, paths[:8]), Path(tempfile.mkdtemp(dir=lab.scratch))
        for quantised in (False, True):
            for file, content in weights.converted(model, weights.download(model, silent), quantised):
                (folder / file).write_bytes(content)
            encoder, flat = Encoder(model, folder), np.ones((2, 2), np.float32)
            ours = np.array([encoder.picture(pixels, flat, 1) for pixels in peer["pixels"]])
            cosine = (unit_length(ours) * unit_length(peer["pictures"])).sum(axis=1).min()
            print(f"{name}, {'integer' if quantised else 'float'} graph: least cosine with transformers {cosine:.5f}")
    print()


def patches(lab):
    evidence = cbir.Evidence(DATA / "kinds/groups.csv", queries=750)
    sweep = lab.index("kinds", DINO).tuner.sweep_patches(evidence=evidence)
    (CHECKOUT / "docs/images/patches.png").write_bytes(patch_report.plot(sweep))
    table = patch_report.table(sweep)
    print_markdown(table.headers, table.rows)


def classifiers(lab):
    group, rows = groups("kinds")[0], []
    for model in ("none", DINO):
        index, folder, taught = lab.index("kinds", model), Path(tempfile.mkdtemp(dir=lab.scratch)), set()
        for label in set(group.values()):
            (folder / label).mkdir()
            for path in sorted(path for path in group if group[path] == label)[:EXAMPLES]:
                (folder / label / Path(path).name).symlink_to(path)
                taught.add(path)
        index.categories.train("kinds", folder)
        right = [p.label == group[p.path] for p in index.categories.predict_many("kinds") if p.path not in taught]
        aucs = []
        for name in OBJECTS:
            split = object_split(name, train=EXAMPLES)
            with cbir.Index.create(tempfile.mkdtemp(dir=lab.scratch)) as own:
                own.add(*split.test_positives, *split.test_negatives, model=model)
                own.objects.train(name, split.positives, split.negatives)
                aucs.append(f"{search_auc(own.objects.find(name, top=len(own)), split.test_positives):.3f}")
        rows.append((model, f"{np.mean(right):.1%}", *aucs))
    print_markdown((f"From {EXAMPLES} examples", "kinds, labelled rightly", *(f"{n}, AUC" for n in OBJECTS)), rows)


def words(lab):
    group, paths, index = groups("kinds")[0], pictures("kinds"), lab.index("kinds", SIGLIP)
    texts = {label: f"a photo of a {label.replace('_', ' ').lower()}" for label in sorted(set(group.values()))}
    peer = lab.peer(SIGLIP, paths, list(texts.values()))
    ours = [[result.path for result in index.query_text(text, top=len(paths))] for text in texts.values()]
    theirs = [[paths[i] for i in row] for row in np.argsort(-peer["texts"] @ unit_length(peer["pictures"]).T)]

    def row(title, rankings, *times):
        each = ([group[path] == label for path in ranked] for label, ranked in zip(texts, rankings, strict=True))
        mean = np.mean([average_precision(right, sum(right)) for right in each])
        return title, f"{mean:.3f}", *(f"{seconds / unit_b():.2f} B" for seconds in times)

    rows = [
        row("cbir", ours, cpu_time(index.query_text, list(texts.values())), indexing_seconds(lab, SIGLIP, paths[::10])),
        row("transformers", theirs, peer["text_seconds"], peer["picture_seconds"]),
    ]
    print_markdown(("", "kinds by words, mAP", "A text", "Indexing a picture"), rows)
    print_scores({SIGLIP: [index_scores(index, "kinds")]})


def main():
    parts = {part.__name__: part for part in (accuracy, alone, tuned, costs, patches, classifiers, words)}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("parts", nargs="*", help=", ".join(parts))
    parser.add_argument("--peer", metavar="PYTHON", default="python3")
    parser.add_argument("--keep", metavar="DIR", type=Path, help="keep the indexes here, for the next run")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        lab = Lab((arguments.keep or Path(folder)).resolve(), arguments.peer)
        for name in arguments.parts or parts:
            parts[name](lab)


if __name__ == "__main__":
    main()
