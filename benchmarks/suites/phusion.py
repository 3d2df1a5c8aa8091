"""PhUSION and its ensembles."""

import sys
from concurrent.futures import ThreadPoolExecutor
from dataclasses import asdict

import numpy as np
import pandas as pd
from threadpoolctl import threadpool_limits

import graphs
from bench import HERE, Bench, report
from hopscale.engine.session import machine_cores
from measure import measure
from screening import screened_score
from suites.commands import planted
from suites.release import run_with, versions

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


def member_scores(bench: Bench, graph: graphs.Graph, rank: int) -> dict[str, float]:
    """Of the members that the last ensemble kept, cut to `rank`. The mean is the screening's."""
    members, labels = bench.scratch / "out/members", pd.read_csv(graph.folder / "labels.csv")
    y = pd.crosstab(labels.id.astype(str), labels.label) > 0

    def vectors(name: str) -> pd.DataFrame:
        rows = pd.read_parquet(members, filters=[("member", "==", name)])
        return pd.DataFrame(np.stack(rows.embedding)[:, :rank], rows.id.astype(str))

    def screen(name: str) -> float:
        return screened_score(vectors(name).loc[y.index].to_numpy(), y.to_numpy(), bench.splits)

    def score(name: str) -> float:
        vectors(name).to_csv(file := bench.fresh(f"member-{name.replace('/', '-')}.csv"))
        return bench.score(file, graph)

    names = pd.read_parquet(members, columns=["member"]).member.unique()
    with threadpool_limits(1), ThreadPoolExecutor(machine_cores()) as pool:
        screened = pd.Series(pool.map(screen, names), names).sort_values(ascending=False)
        report(f"{graph.name} members at {rank}, screened", **screened)
        best, median = pool.map(score, screened.index[[0, len(names) // 2]])
    return {"best": best, "mean": screened.mean(), "median": median}


def phusion_paper(bench: Bench) -> None:
    ppi = graphs.real(bench.data, "ppi")
    for name in (name for name in PAPER if name.startswith("stage")):
        flags = [f"--{f}={v}" for f, v in zip(("method", "factors"), name.split(), strict=False)]
        for rank, paper in zip(RANKS, PAPER[name], strict=False):
            arguments = "ensemble", f"--dimensions={rank}", *flags
            fitted_score(bench, ppi, f"{name} at {rank}", *arguments, paper=paper / 100)
    flags = f"--member-dimensions={RANKS[-1]}", f"--edges={ppi.edges}", "--keep-members"
    if bench.timed("ppi members", "ensemble", "--members=all", *flags):
        for at, rank in enumerate(RANKS):
            for name, score in member_scores(bench, ppi, rank).items():
                paper = PAPER[f"{name} member"][at] / 100
                report(f"ppi {name} member at {rank}", score=score, paper=paper)


def landmarks(bench: Bench) -> None:
    """All columns beside a quarter of them, and a graph above the limit for all columns."""
    blogcatalog = graphs.real(bench.data, "blogcatalog")
    for flags in ([], ["--landmarks=2578"]):
        fitted_score(bench, blogcatalog, " ".join(["ppmi/log", *flags]), "phusion", *flags)
    fitted_score(bench, graphs.real(bench.data, "facebook"), "ppmi/log", "phusion")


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
        fitted_score(bench, graph, "default ensemble", "ensemble")
        fitted_score(bench, graph, "all members", "ensemble", "--members=all")
    if bench.only in (label := "blogcatalog dense NumPy"):
        usage = measure([sys.executable, str(HERE / "peers/dense_phusion.py"), str(graph.edges)])
        report(label, **asdict(usage))
    large = graphs.generated(bench.scratch, "ER", 20)
    for name, flags in (("positional", []), ("structural", ["--structural"])):
        bench.timed(f"{large.name} {name}", "phusion", f"--edges={large.edges}", *flags)
    bench.timed(f"{large.name} ensemble", "ensemble", f"--edges={large.edges}")


def phusion_plans(bench: Bench) -> None:
    """Both plans, and the first release, on one graph."""
    graph = planted(bench, 18)
    for command in ("phusion", "ensemble"):
        label, arguments = f"{graph.name} {command}", [command, f"--edges={graph.edges}"]
        for version in versions(bench):
            run_with(bench, version, label, *arguments)
        if record := bench.timed(f"{label}, partitioned", *arguments, "--task-memory=8MiB"):
            report(f"{label}, partitioned", **record["plan"])


SUITES = phusion_paper, landmarks, structural, phusion_speed, phusion_plans
