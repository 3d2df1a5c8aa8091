"""PhUSION and its ensembles."""

import sys
from concurrent.futures import ThreadPoolExecutor
from dataclasses import asdict

import numpy as np
import pandas as pd

import graphs
from bench import HERE, Bench, report
from hopscale.engine.session import machine_cores
from measure import measure

RANKS = 128, 256, 512, 1024
# Cong's micro-F1 on ppi, by rank.
PAPER = {
    "best member": (25.45, 24.99, 24.01, 23.53),
    "mean member": (17.66, 17.84, 17.86, 17.83),
    "median member": (17.76, 18.25, 18.40, 19.25),
    "stage1 UU": (17.28, 18.35, 18.38),
    "stage1 UV": (18.36, 19.35, 19.84),
    "stage1 VV": (18.77, 18.84, 19.18),
    "stage2": (14.43, 17.65, 21.08, 22.51),
}


def fitted_score(bench: Bench, graph: graphs.Graph, label: str, *arguments: str, **facts) -> None:
    label = f"{graph.name} {label}"
    if record := bench.timed(label, *arguments, f"--edges={graph.edges}"):
        score = bench.score(bench.scratch / "out/nodes", graph)
        report(label, score=score, cp_fit=record.get("cp_fit", ""), **facts)


def member_scores(bench: Bench, graph: graphs.Graph, rank: int) -> pd.Series:
    """Of the members that the last ensemble kept, cut to `rank`."""

    def score(name: str) -> float:
        rows = pd.read_parquet(bench.scratch / "out/members", filters=[("member", "==", name)])
        file = bench.scratch / f"member-{name.replace('/', '-')}.parquet"
        rows.assign(embedding=[own[:rank] for own in rows.embedding]).to_parquet(file)
        found = bench.score(file, graph)
        file.unlink()
        return found

    names = pd.read_parquet(bench.scratch / "out/members", columns=["member"]).member.unique()
    with ThreadPoolExecutor(machine_cores()) as pool:
        return pd.Series(pool.map(score, names), names).sort_values(ascending=False)


def phusion_paper(bench: Bench) -> None:
    ppi = graphs.real(bench.data, "ppi")
    for name in (name for name in PAPER if name.startswith("stage")):
        flags = [f"--{f}={v}" for f, v in zip(("method", "factors"), name.split(), strict=False)]
        for rank, paper in zip(RANKS, PAPER[name], strict=False):
            arguments = "ensemble", f"--dimensions={rank}", *flags
            fitted_score(bench, ppi, f"{name} at {rank}", *arguments, paper=paper / 100)
    flags = f"--member-dimensions={RANKS[-1]}", f"--edges={ppi.edges}", "--keep-members"
    if bench.timed("ppi members", "ensemble", *flags):
        for at, rank in enumerate(RANKS):
            scores = member_scores(bench, ppi, rank)
            for name, score in (
                ("best", scores.max()),
                ("mean", scores.mean()),
                ("median", scores.median()),
            ):
                paper = PAPER[f"{name} member"][at] / 100
                report(f"ppi {name} member at {rank}", score=score, paper=paper)


def weighted(bench: Bench) -> None:
    for graph in (graphs.real(bench.data, name) for name in ("ppi", "blogcatalog")):
        fitted_score(bench, graph, "weighted", "ensemble", "--keep-members")
        if bench.only in f"{graph.name} weighted":
            report(f"{graph.name} members", **member_scores(bench, graph, 128).head(5))
    for flags in ([], ["--landmarks=2578"]):
        fitted_score(bench, graph, " ".join(["ppmi/log", *flags]), "phusion", *flags)


def structural(bench: Bench) -> None:
    for graph in (graphs.real(bench.data, f"airports_{name}") for name in ("usa", "brazil")):
        fitted_score(bench, graph, "structural", "phusion", "--structural")
        for model in ("GraphWave", "Role2Vec"):
            bench.karateclub_model(model, graph, attributed=False)
        degrees = pd.Series(np.loadtxt(graph.edges, int).ravel()).value_counts().rename_axis("id")
        np.log(degrees).to_csv(file := bench.fresh("degrees.csv"))
        report(f"{graph.name} log-degree", score=bench.score(file, graph))


def phusion_speed(bench: Bench) -> None:
    for graph in (graphs.real(bench.data, name) for name in ("ppi", "blogcatalog")):
        bench.timed(f"{graph.name} ensemble", "ensemble", f"--edges={graph.edges}")
    if bench.only in (label := "blogcatalog dense NumPy"):
        usage = measure([sys.executable, str(HERE / "peers/dense_phusion.py"), str(graph.edges)])
        report(label, **asdict(usage))
    large = graphs.generated(bench.scratch, "ER", 20)
    for name, flags in (("positional", []), ("structural", ["--structural"])):
        bench.timed(f"{large.name} {name}", "phusion", f"--edges={large.edges}", *flags)


SUITES = phusion_paper, weighted, structural, phusion_speed
