"""The default method: quality, graphs that are hard for `musae`, refreshes, and speed."""

from dataclasses import replace

import numpy as np
import pandas as pd
from scipy.sparse import coo_matrix
from scipy.sparse.csgraph import connected_components

import graphs
from bench import HERE, Bench, report
from hopscale import AttributedEmbedding, Gate, Store
from suites.attributed import LABELLED
from suites.refresh import accuracy, among, splits_of

OTHERS = "cornell", "coauthor_cs", "amazon_computers", "ppi", "blogcatalog"


def fused(bench: Bench) -> None:
    facebook = graphs.real(bench.data, "facebook")
    ids, noise = graphs.labels(facebook).index, bench.scratch / "irrelevant.csv"
    values = np.random.default_rng(0).integers(8, size=len(ids))
    pd.DataFrame({"node": ids, "feature": values}).to_csv(noise, index=False)
    for graph in (
        *(graphs.real(bench.data, name) for name in (*LABELLED, *OTHERS)),
        replace(facebook, name="facebook without features", features=None),
        replace(facebook, name="facebook, an irrelevant attribute", features=noise),
        replace(facebook, name="facebook_names", features=bench.data / "facebook_names"),
        graphs.generated(bench.scratch, "planted", 15, "--homophily=0.3"),
    ):
        if bench.only in graph.name:
            AttributedEmbedding().fit(graph.edges, graph.features, out=(out := bench.fresh("out")))
            report(graph.name, score=bench.score(out / "nodes", graph))


def fused_tasks(bench: Bench) -> None:
    for name in ("amazon_computers", "coauthor_cs"):
        if bench.only in (label := f"{name}, a tenth of the labels"):
            graph = graphs.real(bench.data, name)
            y = graphs.labels(graph)
            x = AttributedEmbedding().fit(graph.edges, graph.features).to_pandas()
            report(label, score=accuracy(x, x, y, splits_of(y.index, 0.9), penalty=1 / 8))
    if bench.only in "tolokers":
        folder = bench.data / "tolokers"
        model = AttributedEmbedding().fit(folder / "edges.csv", folder / "nodes.csv")
        report("tolokers", auc=model.evaluate(folder / "labels.csv").score("auc"))
    for name in ("facebook", "github", "chameleon", "twitch_de"):
        graph = graphs.real(bench.data, name)
        for method in ("fused", "musae") * (bench.only in f"{name}, links"):
            found = AttributedEmbedding(method=method).evaluate_links(
                graph.edges, graph.features, train_edges=graph.folder / "edges_half.csv", splits=3
            )
            rows = (own for own in found.results if own.method == "hadamard")
            report(f"{name}, links, {method}", **{own.setting: own.means["auc"] for own in rows})
    if bench.only in "facebook_wall":
        _small_components(pd.read_csv(bench.data / "facebook_wall/edges.csv").iloc[:, :2])


def _small_components(edges: pd.DataFrame) -> None:
    x = AttributedEmbedding().fit(edges.set_axis(["src", "dst"], axis=1)).to_pandas()
    ends = tuple(x.index.get_indexer(edges[own]) for own in edges)
    _, component = connected_components(coo_matrix((np.ones(len(edges)), ends), (len(x),) * 2))
    sizes = np.bincount(component)[component]
    small = np.flatnonzero((sizes > 1) & (sizes < sizes.max()))
    cosines = x.to_numpy()[small] @ x.to_numpy().T
    cosines[np.arange(len(small)), small] = -1
    report(
        "facebook_wall, small components",
        nodes=len(small),
        nearest_is_a_member=np.mean(component[cosines.argmax(1)] == component[small]),
        zero_vectors=int((~x.to_numpy()[sizes > 1].any(1)).sum()),
    )


def fused_drift(bench: Bench) -> None:
    """After 1% of the edges have gone."""
    for graph in (
        graphs.real(bench.data, "facebook"),
        graphs.real(bench.data, "cora"),
        graphs.generated(bench.scratch, "power-law", 16, "--model=power-law"),
        graphs.generated(bench.scratch, "ER", 16),
    ):
        edges, features = graphs.frames(graph)
        for own in (features, None):
            if bench.only in (label := graph.name + " without features" * (own is None)):
                store, fewer = Store(bench.fresh("store")), edges.sample(frac=0.99, random_state=0)
                store.refresh(AttributedEmbedding(), edges, own)
                drift = store.refresh(AttributedEmbedding(), fewer, own).changes["drift"]
                report(label, median_cosine=1 - drift["median"], drift=drift)


def fused_growth(bench: Bench) -> None:
    """A store that starts with half of the nodes, beside a fresh fit."""
    facebook = graphs.real(bench.data, "facebook")
    edges, features = graphs.frames(facebook)
    nodes = np.random.default_rng(0).permutation(np.unique(edges))
    for bare in (False, True):
        store, gate = Store(bench.fresh("store")), Gate(max_drift=2)
        for share in np.geomspace(0.5, 1, 8):
            own = among(nodes[: round(share * len(nodes))], edges, features)
            store.refresh(AttributedEmbedding(), *own[: 2 - bare], gate=gate)
        store.load().save(out := bench.fresh("out"))
        label = "facebook, doubled in 7 refreshes" + ", without features" * bare
        report(label, score=bench.score(out / "nodes", facebook))


def fused_speed(bench: Bench) -> None:
    graph = graphs.generated(bench.scratch, "ER", 20)
    bench.embed(graph, bare=True)
    command = [bench.peers, HERE / "peers/pycleora_peer.py", graph.edges]
    bench.peer("pycleora", graph, command, bench.fresh("peer.parquet"), scored=False)
    for power in (20, 23):
        bench.embed(graphs.generated(bench.scratch, "ER", power), logged=True)


SUITES = fused, fused_tasks, fused_drift, fused_growth, fused_speed
