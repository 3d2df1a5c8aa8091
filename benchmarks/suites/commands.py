"""Every command once, on a small and a large graph that no default was tuned to."""

import pandas as pd

import graphs
from bench import Bench

PLANTED = "--model=power-law", "--homophily=0.6", "--communities=20", "--seed=7"


def commands(bench: Bench) -> None:
    for power in (12, 18):
        graph = graphs.generated(bench.scratch, "power-law-communities", power, *PLANTED)
        inputs, edges = graph.flags(), f"--edges={graph.edges}"
        labels, earlier = f"--labels={graph.folder / 'labels.csv'}", bench.fresh("earlier.parquet")
        pd.read_parquet(graph.edges).sample(frac=0.99, random_state=0).to_parquet(earlier)
        run, store = bench.scratch / f"run-{power}", bench.fresh("store")
        if bench.timed(f"{graph.name} embed", "embed", f"--edges={earlier}", inputs[1]):
            (bench.scratch / "out").rename(bench.fresh(run.name))
        with_out = {
            "transform": ["transform", run, *inputs],
            "phusion": ["phusion", edges],
            "phusion --structural": ["phusion", edges, "--structural"],
            "ensemble": ["ensemble", edges],
            "walks": ["walks", *inputs, "--walks=10"],
            "counts": ["counts", *inputs, "--walks=10"],
            "tune": ["tune", *inputs, labels],
            "similar": ["similar", run, f"--exclude={graph.edges}"],
            "report": ["report", run, labels],
        }
        refresh = ["refresh", f"--store={store}", *inputs]
        without_out = {
            "plan": ["plan", *inputs],
            "evaluate --labels": ["evaluate", run, labels],
            "evaluate --task links": ["evaluate", run, "--task=links"],
            "evaluate --later-edges": ["evaluate", run, f"--later-edges={graph.edges}"],
            "similar --nodes": ["similar", run, "--nodes", 7, 12],
            "explain": ["explain", run, "--nodes", 7],
            "export": ["export", run, f"--to={bench.fresh('vectors.csv')}"],
            "store: refresh": refresh,
            "store: second refresh": refresh,
            "store: versions": ["versions", store],
            "store: rollback": ["rollback", store],
            "store: forget": ["forget", store, "--ids", 7],
            "store: prune": ["prune", store, "--keep=1"],
        }
        for name, arguments in (with_out | without_out).items():
            bench.timed(f"{graph.name} {name}", *arguments, out=name in with_out)


SUITES = (commands,)
