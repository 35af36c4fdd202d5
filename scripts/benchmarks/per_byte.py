"""Accuracy per byte on the mixed set: the phone references, Holidays and UKBench in one index.

`budgets` tunes it with no labels, `confidence` leaves half the phone references out, `samplers` draws a plot,
`proxy` compares simulated queries with real ones, and `opening` times the compact form.
The search's constants were chosen on the first half of each set (even groups), and confirmed on the second.
"""

import argparse
import itertools
import tempfile
from dataclasses import replace
from pathlib import Path

import numpy as np
from scipy.stats import spearmanr

import cbir
from cbir.core.units import format_size
from cbir.indexing.retune import write_tuned_copy
from cbir.report.plots import panels, to_png
from cbir.tuning.costs import index_of
from cbir.tuning.metrics import average_precision, ns_score
from cbir.tuning.stand_ins import stand_ins
from cbir.tuning.usage import measure_usage
from cbir.workers.batch import BatchReader
from scripts.benchmarks.accuracy import crops
from scripts.common import CHECKOUT, DATA, pictures, print_markdown, unit_b
from tests.support.copies import has_texture
from tests.support.datasets import groups

SETS = ("phone", "holidays", "ukbench")
FOLDERS = [DATA / name / "images" for name in SETS]
GROUP = {path: (name, group) for name in SETS for path, group in groups(name)[0].items()}
NUMBER = {group: n for name in SETS for n, group in enumerate(sorted({g for g in GROUP.values() if g[0] == name}))}
BUDGETS = (2000, 1000, 500)
CAPS = (19, 57, 134, 288, 512)
SELECTIONS = {
    "learnt": {},
    "weighted": {"sampling": "weighted"},
    "uniform": {"sampling": "weighted", "saliency": "uniform"},
}
BINS = (0.01, 0.1, 0.5, 0.9, 0.99)


def is_right(result, query):
    return GROUP[result.path] == GROUP[query]


def phone_scores(index):
    firsts = {answer.query: answer[0] for answer in index.query_many(groups("phone")[1], top=1)}
    first = {query: is_right(result, query) for query, result in firsts.items()}
    verified = {query: first[query] and result.verified for query, result in firsts.items()}
    scores = {"Phone first": first, "Phone verified": verified}
    streets = {name: {q: s for q, s in own.items() if "landmark" in q} for name, own in scores.items()}
    return scores | {name.replace("Phone", "Streets"): own for name, own in streets.items()}


def holidays_scores(index):
    precisions = {}
    for answer in index.query_many(groups("holidays")[1], top=len(index)):
        relevant = [is_right(result, answer.query) for result in answer if result.path != answer.query]
        precisions[answer.query] = average_precision(relevant, sum(relevant))
    return {"Holidays mAP": precisions}


def ukbench_scores(index):
    answers = index.query_many(groups("ukbench")[1], top=4)
    return {"N-S": {answer.query: ns_score([is_right(r, answer.query) for r in answer]) for answer in answers}}


def mean(scores, half=None):
    return np.mean([score for query, score in scores.items() if half in (None, NUMBER[GROUP[query]] % 2)])


def budgets(index, scratch):
    sources = {}
    for number, (path, data) in enumerate(crops("ukbench") + crops("holidays")):
        if has_texture(data):
            (scratch / f"crop {number}.jpg").write_bytes(data)
            sources[str(scratch / f"crop {number}.jpg")] = path
    strangers = [path for name in ("kinds", "pascal01", "objects", "scenes8") for path in pictures(name)[::5]]
    indexes = {"default": index}
    for size in BUDGETS:
        plan = index.tuner.plan(cbir.Budget(size * len(index)), as_copy=True)
        indexes[f"{size:,}"] = cbir.Index.open(index.tuner.apply(plan, output=scratch / str(size)).index)
    whole, halves = [], []
    for title, tuned in indexes.items():
        scores, info = phone_scores(tuned) | ukbench_scores(tuned) | holidays_scores(tuned), tuned.info()
        found = np.mean([is_right(answer[0], sources[answer.query]) for answer in tuned.query_many(sources, top=1)])
        wrong = sum(map(bool, tuned.query_many(strangers, top=1, verified_only=True)))
        costs = f"{info.bytes / info.images:,.0f}", f"{info.features / info.images:.0f}"
        means = (f"{mean(own):.3f}" for own in scores.values())
        whole.append((title, *costs, *means, f"{found:.1%}", f"{wrong} of {len(strangers):,}"))
        halves.append((title, *(f"{mean(own, 0):.3f} / {mean(own, 1):.3f}" for own in scores.values())))
    print_markdown(("Budget", "Bytes", "Features", *scores, f"{len(sources)} crops", "Unrelated verified"), whole)
    print_markdown(("Budget", *scores), halves)


def confidence(index, scratch):
    """Each half of the references is left out in turn, so every query is asked with its answer and without."""
    asked = []
    for left_out in (0, 1):
        gone = [path for path in pictures("phone/images") if NUMBER[GROUP[path]] // 2 % 2 == left_out]
        copy = pruned_copy(index, scratch / f"without {left_out}")
        copy.remove(gone)
        absent = {GROUP[path] for path in gone}
        for answer in copy.query_many(groups("phone")[1], top=1):
            best, group = answer[0], GROUP[answer.query]
            asked.append((NUMBER[group] % 2, group not in absent, best.confidence, is_right(best, answer.query)))
    half, has_answer, sure, right = map(np.array, zip(*asked, strict=True))
    rows = []
    for title, among in (("All", half >= 0), ("First half", half == 0), ("Second half", half == 1)):
        answered = among & (sure >= 0.9)
        rows.append(
            (title, f"{answered[among & has_answer].mean():.1%}", f"{right[answered].sum()} of {answered.sum()}")
        )
    print_markdown(("Phone queries", "Answered at 0.9, of those with an answer", "Answers that are right"), rows)

    columns = {"Phone, first results": (sure, right)}
    for name in SETS[1:]:
        answers = index.query_many(groups(name)[1])
        pairs = [(r.confidence, is_right(r, a.query)) for a in answers for r in a if r.path != a.query]
        columns[f"{name}, top ten"] = map(np.array, zip(*pairs, strict=True))
    cells = [
        [f"{right[bins == n].sum()} of {np.sum(bins == n):,}" for n in range(len(BINS) + 1)]
        for bins, right in ((np.digitize(sure, BINS), right) for sure, right in columns.values())
    ]
    titles = [f"{low} to {high}" for low, high in zip((0, *BINS), (*BINS, 1), strict=True)]
    print_markdown(("Confidence", *columns), zip(titles, *cells, strict=True))


def pruned_copy(index, folder, **stricter):
    state = index.store.catalogue.state()
    write_tuned_copy(
        index.store, replace(state, settings=replace(state.settings, **stricter)), folder, BatchReader(), None
    )
    return cbir.Index.open(folder)


def samplers(index, scratch):
    names, rows = ("Phone first", "Phone verified", "Holidays mAP"), []
    with panels(1, len(names), (3.3, 2.9)) as (figure, axes):
        for title, settings in SELECTIONS.items():
            whole = cbir.Index.create(scratch / title, cbir.Settings(**settings))
            whole.add(FOLDERS)
            copies = [pruned_copy(whole, scratch / f"{title} {cap}", max_features=cap, compact=True) for cap in CAPS]
            sizes = [copy.info().bytes / len(copy) for copy in copies]
            scores = [phone_scores(copy) | holidays_scores(copy) for copy in copies]
            for panel, name in zip(axes, names, strict=True):
                panel.semilogx(sizes, [mean(own[name]) for own in scores], "o-", label=title)
                panel.set(title=name, xlabel="Bytes a picture, the whole index")
                panel.set_xticks([500, 1000, 2000, 4000, 8000], ["500", "1,000", "2,000", "4,000", "8,000"])
                panel.minorticks_off()
            rows += [
                (title, f"{size:,.0f}", *(f"{mean(own[n]):.3f}" for n in names))
                for size, own in zip(sizes, scores, strict=True)
            ]
        axes[0].legend(title="Selection")
    (CHECKOUT / "docs/images/per-byte.png").write_bytes(to_png(figure))
    print_markdown(("Selection", "Bytes", *names), rows)


def proxy(index, scratch):
    """Whether the label-free proxy ranks settings as the real phone photos do."""
    compact = pruned_copy(index, scratch / "compact", compact=True)
    simulated, real = (
        [trial for curve in compact.tuner.sweep([0], curves=True, evidence=evidence).curves.values() for trial in curve]
        for evidence in (None, cbir.Evidence(DATA / "phone/groups.csv"))
    )
    for name in ("accuracy", "verified"):
        agreement = spearmanr(*([getattr(trial, name).value for trial in trials] for trials in (simulated, real)))
        print(
            f"Rank correlation of the proxy's {name} with real photos', over {len(real)} settings: {agreement[0]:.2f}"
        )
    print()


def opening(index, scratch):
    """What the compact form costs each process, at 2,000 bytes a picture. Stand-ins make up the larger collections."""
    view, rows = pruned_copy(index, scratch / "opened", max_features=134, compact=True).searcher.view(), []
    records = [record for _, record in view.store.catalogue.records()]
    for size in (len(records), 10_000, 100_000):
        for compact in (True, False):
            recipe = replace(view.recipe, settings=replace(view.recipe.settings, compact=compact))
            store = index_of(
                itertools.chain(records, stand_ins(records, size - len(records))), recipe, scratch / f"{size} {compact}"
            )
            usage = measure_usage(store.folder, groups("phone")[1][::15])
            times = (
                f"{ms / 1000 / unit_b():.{digits}f} B" for ms, digits in ((usage.startup_ms, 0), (usage.query_ms, 2))
            )
            rows.append(
                (
                    f"{size:,}",
                    "compact" if compact else "standard",
                    format_size(store.size()),
                    *times,
                    format_size(usage.memory),
                )
            )
    print_markdown(("Pictures", "Form", "Size", "First answer", "A warm query", "Peak memory"), rows)


def main():
    parts = {part.__name__: part for part in (budgets, confidence, samplers, proxy, opening)}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("parts", nargs="*", help=", ".join(parts))
    with tempfile.TemporaryDirectory() as folder:
        chosen, scratch = [parts[name] for name in parser.parse_args().parts or parts], Path(folder).resolve()
        index = cbir.Index.create(scratch / "default")
        index.add(FOLDERS)
        for part in chosen:
            part(index, scratch)


if __name__ == "__main__":
    main()
