"""The graphs that benchmarks run on. Made ones are kept in the scratch folder between runs."""

import json
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

HOPSCALE = [sys.executable, "-m", "hopscale"]


@dataclass(frozen=True)
class Graph:
    name: str
    folder: Path  # has labels.csv or values.csv, if the graph can be scored
    edges: Path
    features: Path | None

    def flags(self, with_features: bool = True) -> list[str]:
        features = [f"--features={self.features}"] if self.features and with_features else []
        return [f"--edges={self.edges}", *features]


def real(data: Path, name: str) -> Graph:
    folder = data / name
    return Graph(name, folder, next(folder.glob("edges.*")), next(folder.glob("features.*"), None))


def generated(scratch: Path, name: str, power: int, *settings: str) -> Graph:
    """2^power nodes. Nothing is planted unless `settings` give a homophily."""
    folder = scratch / f"{name}-{power}"
    if not folder.exists():
        flags = [f"--nodes={1 << power}", "--homophily=0", *settings, f"--out={folder}"]
        subprocess.run([*HOPSCALE, "generate", *flags], check=True, stdout=sys.stderr)
        pd.read_parquet(folder / "labels").to_csv(folder / "labels.csv", index=False)
    return Graph(f"{name}({power})", folder, folder / "edges", folder / "features")


def skewed(scratch: Path) -> Graph:
    """A star of five million leaves, a feature on every node, and a node with 100,000 features."""
    folder, leaves = scratch / "skewed", np.arange(1, 5_000_001)
    graph = Graph("skewed", folder, folder / "edges.parquet", folder / "features.parquet")
    if not folder.exists():
        folder.mkdir()
        edges = {"src": np.r_[0 * leaves, leaves[::2]], "dst": np.r_[leaves, leaves[1::2]]}
        pairs = {
            "node": np.r_[0, leaves, leaves, np.full(100_000, 1)],
            "feature": np.r_[0, 0 * leaves, 1 + leaves % 64, np.arange(100_000)],
        }
        pd.DataFrame(edges).to_parquet(graph.edges)
        pd.DataFrame(pairs).to_parquet(graph.features)
    return graph


def as_parquet(graph: Graph, scratch: Path) -> Graph:
    """(src, dst) and (node, feature) tables, so that peers need no reader of their own."""
    if graph.edges.is_dir():
        return graph
    edges, features = (scratch / f"{graph.name}-{table}.parquet" for table in ("edges", "features"))
    for table, file in zip(frames(graph), (edges, features), strict=True):
        table.to_parquet(file)
    return Graph(graph.name, graph.folder, edges, features)


def frames(graph: Graph) -> tuple[pd.DataFrame, pd.DataFrame]:
    read = pd.read_parquet if graph.edges.is_dir() else pd.read_csv
    if graph.features.suffix == ".json":
        lists = json.loads(graph.features.read_text())
        pairs = pd.DataFrame((int(node), feature) for node, own in lists.items() for feature in own)
    else:
        pairs = read(graph.features).iloc[:, :2]
    edges = read(graph.edges).set_axis(["src", "dst"], axis=1)
    return edges, pairs.set_axis(["node", "feature"], axis=1)


def labels(graph: Graph) -> pd.Series:
    return pd.read_csv(graph.folder / "labels.csv", index_col="id").label
