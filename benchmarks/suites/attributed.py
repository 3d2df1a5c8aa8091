"""MUSAE's methods: quality, speed, scale and peers."""

import subprocess
import sys
from itertools import product

import graphs
from bench import HERE, Bench, report

LABELLED = ["facebook", "github", "cora", "citeseer", "twitch_pt", "chameleon"]


def embed(bench: Bench, graph: graphs.Graph, *flags: str, **measures: bool) -> None:
    bench.embed(graph, "--method=musae", *flags, **measures)


def quality(bench: Bench) -> None:
    for name in LABELLED:
        for flags in ([], ["--method=joint"], ["--method=joint", "--dimensions=384"]):
            embed(bench, graphs.real(bench.data, name), *flags, scored=True)


def speed(bench: Bench) -> None:
    for name in ["facebook"] * 3 + ["cora", "github", "deezer_hu", "twitch_de"]:
        embed(bench, graphs.real(bench.data, name))
    for flags in (
        "--method=joint",
        "--method=ae",
        "--sampler=sliding",
        "--sampler=exact",
        "-q=0.5",
    ):
        embed(bench, graphs.real(bench.data, "facebook"), flags)


def scale(bench: Bench) -> None:
    for power in (17, 20, 23):
        embed(bench, graphs.generated(bench.scratch, "ER", power), logged=True)
    embed(bench, graphs.generated(bench.scratch, "power-law", 20, "--model=power-law"), logged=True)
    for power, memory in ((17, "2MiB"), (20, "16MiB")):
        embed(
            bench,
            graphs.generated(bench.scratch, "ER", power),
            f"--task-memory={memory}",
            logged=True,
        )
    if bench.only in "kernels alone":
        seconds = subprocess.check_output([sys.executable, HERE / "kernels_alone.py", "20"])
        report("ER(20) kernels alone", seconds=float(seconds))


def wide(bench: Bench) -> None:
    embed(bench, youtube := graphs.real(bench.data, "youtube"))
    for graph in (youtube, graphs.generated(bench.scratch, "ER", 20)):
        embed(bench, graph, "--ego", logged=True)
        embed(bench, graph, bare=True, logged=True)
    embed(bench, youtube, "--ego", "--task-memory=4MiB", logged=True)
    settings = f"--features={1 << 22}", "--features-per-node=16"
    many_features = graphs.generated(bench.scratch, "many-features", 18, *settings)
    embed(bench, many_features, "--walks=16", "--task-memory=192MiB", logged=True)


def skew(bench: Bench) -> None:
    for flags in (["--task-memory=1GiB"], ["--task-memory=64MiB", "-p=2", "-q=0.5"]):
        embed(
            bench,
            graphs.skewed(bench.scratch),
            "--walks=16",
            "--dimensions=32",
            *flags,
            logged=True,
        )


def spark_peers(bench: Bench) -> None:
    for graph in (
        graphs.real(bench.data, "facebook"),
        graphs.generated(bench.scratch, "planted", 15, "--homophily=0.3"),
    ):
        tables = graphs.as_parquet(graph, bench.scratch)
        for method in ("fused", "musae", "svd", "word2vec"):
            command = [
                sys.executable,
                HERE / "peers/mllib_peer.py",
                method,
                tables.edges,
                tables.features,
            ]
            bench.peer(f"warm session, {method}", graph, command, bench.fresh("peer"))


def single_machine_peers(bench: Bench) -> None:
    graph = graphs.real(bench.data, "facebook")
    for bare, method in product((False, True), ("fused", "musae")):
        bench.embed(graph, f"--method={method}", bare=bare, scored=True)
    for model in ("MUSAE", "FeatherNode"):
        bench.karateclub_model(model, graph, attributed=True)
    bench.karateclub_model("NetMF", graph, attributed=False)
    edges = graphs.as_parquet(graph, bench.scratch).edges
    command = [bench.peers, HERE / "peers/pycleora_peer.py", edges]
    bench.peer("pycleora", graph, command, bench.fresh("peer.parquet"))


SUITES = quality, speed, scale, wide, skew, spark_peers, single_machine_peers
