"""The MUSAE paper's experiments for every method, with `evaluate`'s protocols."""

from dataclasses import replace

import graphs
from bench import Bench, report
from hopscale import AttributedEmbedding
from suites.phusion import phusion_paper

METHODS = {
    f"{method}{'-ego' * ego}": AttributedEmbedding(method=method, ego=ego)
    for ego in (False, True)
    for method in ("musae", "ae", "joint")
}
# The paper's MUSAE: micro-F1, or R² for chameleon.
NODE_FIGURES = {
    "facebook": 0.887,
    "github": 0.864,
    "cora": 0.848,
    "citeseer": 0.742,
    "twitch_pt": 0.672,
    "chameleon": 0.658,
}
# AUC of the paper's best MUSAE variant, and of its best method of any kind.
LINK_FIGURES = {
    "facebook": (0.977, 0.984),
    "github": (0.917, 0.942),
    "twitch_es": (0.891, 0.898),
    "twitch_de": (0.884, 0.884),
    "chameleon": (0.956, 0.979),
}


def runs(bench: Bench, names, task: str, methods=METHODS):
    for name in names:
        for method, job in methods.items():
            if bench.only in (label := f"{task} {name} {method}"):
                yield label, graphs.real(bench.data, name), job


def first_scores(evaluation) -> dict[str, float]:
    return {f"{r.setting}, {r.method}": next(iter(r.means.values())) for r in evaluation.results}


def aucs(evaluation) -> dict[str, float]:
    return {f"{r.setting}, {r.method}, AUC": r.means["auc"] for r in evaluation.results}


def node_tasks(bench: Bench) -> None:
    for label, graph, job in runs(bench, NODE_FIGURES, "nodes"):
        model, values = job.fit(graph.edges, graph.features), graph.folder / "values.csv"
        labels = values if values.exists() else graph.folder / "labels.csv"
        found = first_scores(
            model.evaluate(labels, splits=bench.splits, log_values=values.exists())
        )
        if graph.name == "facebook":
            found |= first_scores(model.evaluate(labels, task="k-shot", splits=bench.splits))
        report(label, paper=NODE_FIGURES[graph.name], **found)


def transfer(bench: Bench) -> None:
    for label, source, job in runs(bench, ["twitch_de"], "transfer"):
        if job.ego:  # A node's identity means nothing in another graph.
            continue
        model = job.fit(source.edges, source.features)
        for target in (graphs.real(bench.data, f"twitch_{name}") for name in ("es", "pt")):
            moved = model.transform(target.edges, target.features, reweigh=True)
            here, there = (own.folder / "labels.csv" for own in (source, target))
            found = model.evaluate_transfer(here, moved, there, splits=bench.splits)
            report(f"{label} to {target.name}", **first_scores(found), **aucs(found))


def links(bench: Bench) -> None:
    methods = METHODS | {
        f"{name} with degree": replace(METHODS[name], degree_dimension=True)
        for name in ("musae", "ae-ego")
    }
    for label, graph, job in runs(bench, LINK_FIGURES, "links", methods):
        half = graph.folder / "edges_half.csv"
        found = job.evaluate_links(
            graph.edges, graph.features, train_edges=half, splits=bench.splits
        )
        report(label, paper=LINK_FIGURES[graph.name], **first_scores(found))


def scaling(bench: Bench) -> None:
    for power in (14, 16, 18):
        for job in METHODS.values():
            flags = f"--method={job.method}", *["--ego"] * job.ego
            bench.embed(graphs.generated(bench.scratch, "ER", power), *flags)


def papers(bench: Bench) -> None:
    for suite in (scaling, phusion_paper, node_tasks, transfer, links):
        suite(bench)


def search(bench: Bench) -> None:
    for communities in (1024, 8):
        name, planted = (
            f"{communities}-communities",
            ("--homophily=0.5", f"--communities={communities}"),
        )
        if bench.only not in name:
            continue
        graph = graphs.generated(bench.scratch, name, 20, *planted)
        bench.timed(f"{graph.name} embed", "embed", *graph.flags())
        run = (bench.scratch / "out").rename(bench.fresh("run"))
        bench.timed(f"{graph.name} similar", "similar", run)
        bench.timed(
            f"{graph.name} report",
            "report",
            run,
            f"--labels={graph.folder / 'labels'}" if communities < 100 else "--quiet",
        )


SUITES = papers, node_tasks, transfer, links, scaling, search
