"""How well tuning keeps its word, on the UKBench subset. It also draws the plot of docs/benchmarks-tools.md."""

import argparse
import tempfile
from pathlib import Path

import cbir
from cbir.report import sweep as sweep_report
from scripts.common import CHECKOUT, DATA, cpu_seconds, pictures, print_markdown
from tests.support.datasets import retrieval_scores, searcher

GROUPS = DATA / "ukbench/groups.csv"


def error(predicted, real):
    return f"{predicted / real - 1:+.1%}"


def tuned(index, plan, scratch):
    copy = cbir.Index.open(index.tuner.apply(plan, output=tempfile.mkdtemp(dir=scratch)).index)
    return copy, retrieval_scores("ukbench", searcher(copy)).mean()


def prediction_errors(plan, copy):
    real = copy.tuner.check()
    return [error(getattr(plan.choice, cost), getattr(real, cost)) for cost in ("bytes", "query_ms", "memory")]


def described(plan):
    settings = plan.choice.settings
    form = "compact" if settings.compact else "standard"
    return (
        f"{form}, threshold {settings.threshold:g}, cap {settings.max_features}, {plan.choice.effort.picture_size} px"
    )


def budgets(index, scratch):
    rows, quick = [], 0.85 * index.tuner.check(budget=cbir.Budget()).query_ms
    for title, budget in (
        ("85% of the query time", cbir.Budget(max_query_ms=quick)),  # first, before the machine's pace can change
        ("6 MB", cbir.Budget.of(max_storage="6MB")),
        ("1 MB", cbir.Budget.of(max_storage="1MB")),
    ):
        plan = index.tuner.plan(budget)
        copy, score = tuned(index, plan, scratch)
        labelled = index.tuner.plan(budget, evidence=cbir.Evidence(GROUPS, queries=1000))
        best = max(trial.accuracy.value for trial in labelled.tried if fits(trial, budget))
        size = f"{copy.info().bytes / 1e6:.2f} MB"
        rows.append([title, described(plan), size, f"{score:.3f}", f"{best:.3f}", *prediction_errors(plan, copy)])
    headers = ("Budget", "Choice with no labels", "Size", "N-S", "Best with labels", "Bytes", "Time", "Memory")
    print_markdown(headers, rows)


def fits(trial, budget):
    return trial.bytes <= (budget.max_storage or trial.bytes) and trial.query_ms <= (budget.max_query_ms or 1e9)


def growth(_, scratch):
    """Plan from a tenth of a collection, then index all of it with those settings."""
    paths = pictures("ukbench") + pictures("holidays") + pictures("pascal01") + pictures("scenes8")[:2225]
    index = cbir.Index.create(scratch / "growing")
    index.add(*paths[::10])
    plan = index.tuner.plan(cbir.Budget.of(max_storage="20MB", images=len(paths)))
    index.tuner.apply(plan, confirm=True)
    index.add(*paths)
    errors = ", ".join(
        f"{a} {b}" for a, b in zip(("bytes", "time", "memory"), prediction_errors(plan, index), strict=True)
    )
    print(f"Planned from {len(paths) // 10} pictures for {len(paths):,} in 20 MB ({described(plan)}): {errors}")


def sweep(index, scratch):
    started = cpu_seconds()
    cbir.Index.create(scratch / "again").add(DATA / "ukbench/images")
    indexing, started = cpu_seconds() - started, cpu_seconds()
    index.tuner.sweep()
    print(f"A default sweep costs {(cpu_seconds() - started) / indexing:.1f} times indexing\n")
    labelled = index.tuner.sweep(evidence=cbir.Evidence(GROUPS, queries=1000), curves=True)
    print_markdown(sweep_report.table(labelled).headers, sweep_report.table(labelled).rows)
    (CHECKOUT / "docs/images/sweep.png").write_bytes(sweep_report.plot(labelled))


def main():
    parts = {part.__name__: part for part in (sweep, budgets, growth)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", help=", ".join(parts))
    with tempfile.TemporaryDirectory() as folder:
        chosen, index = (
            [parts[name] for name in parser.parse_args().parts or parts],
            cbir.Index.create(Path(folder, "i")),
        )
        index.add(DATA / "ukbench/images")
        for part in chosen:
            part(index, Path(folder))


if __name__ == "__main__":
    main()
