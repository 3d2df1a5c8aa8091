"""New nodes, and vectors that stay comparable. These use the Python API in one session."""

import shutil
import subprocess
import sys
import timeit
from contextlib import suppress
from dataclasses import asdict, replace
from itertools import product

import numpy as np
import pandas as pd
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import train_test_split

import graphs
import hopscale
from bench import HERE, Bench, report
from hopscale import AttributedEmbedding, Store
from hopscale.engine.locations import Location
from hopscale.evaluation.learners import fit_and_score, on_each
from hopscale.store.ledger import Ledger
from measure import measure

JOB = AttributedEmbedding()


def accuracy(trained_on, tested_on, labels, splits, penalty=1 / 30) -> float:
    """Of logistic regression with a weak, fixed penalty."""

    def score(train, test) -> float:
        learner = LogisticRegression(alpha=penalty, max_iter=300)
        learner.fit(trained_on.loc[train], labels[train])
        return learner.score(tested_on.loc[test], labels[test])

    return np.mean(on_each(splits, score))


def tuned_accuracy(trained_on, tested_on, labels, splits) -> float:
    """With the penalty chosen on the training part, as the scorer and `evaluate` do."""
    y = pd.Series(pd.factorize(labels)[0], labels.index)

    def score(train, test) -> float:
        sides = trained_on.loc[train], y[train], tested_on.loc[test], y[test]
        return fit_and_score(*map(np.asarray, sides))["micro_f1"]

    return np.mean(on_each(splits, score))


def splits_of(nodes, test_size=0.2):
    return [train_test_split(nodes, test_size=test_size, random_state=seed) for seed in range(10)]


def among(nodes, edges, features):
    return edges[edges.isin(set(nodes)).all(axis=1)], features[features.node.isin(nodes)]


def nights(graph: graphs.Graph, count: int):
    """Each night 1% of the nodes arrive, and 1% of the edges make way for ones held back."""
    (edges, features), random = graphs.frames(graph), np.random.default_rng(0)
    nodes = random.permutation(np.union1d(edges, features.node))
    swapped = round(0.01 * len(edges) / (1 + 0.01 * count))
    edges = edges.sample(frac=1, random_state=0)
    for night in range(count + 1):
        present = nodes[: round(len(nodes) / 1.01 ** (count - night))]
        yield among(
            present, edges[night * swapped : len(edges) - (count - night) * swapped], features
        )


def new_nodes(bench: Bench) -> None:
    facebook = graphs.real(bench.data, "facebook")
    inputs, labels = graphs.frames(facebook), graphs.labels(facebook)
    model = JOB.fit(*inputs)
    full = model.to_pandas()
    error = (model.transform(*inputs).to_pandas() - full).abs().max().max()
    report("facebook transformed again", largest_difference=f"{error:.1e}")
    seen, hidden = train_test_split(labels.index, test_size=0.1, random_state=0)
    model = JOB.fit(*among(seen, *inputs))
    later = model.transform(*inputs, nodes=list(hidden)).to_pandas()
    report(
        "facebook, 10% hidden",
        transformed=accuracy(model.to_pandas(), later, labels, [(seen, hidden)]),
        full_fit=accuracy(full, full, labels, [(seen, hidden)]),
    )


def other_graphs(bench: Bench) -> None:
    source = graphs.real(bench.data, "twitch_de")
    model = replace(JOB, regions=False).fit(source.edges, source.features)
    for name, reweigh in product(("twitch_es", "twitch_pt"), (False, True)):
        target = graphs.real(bench.data, name)
        moved = model.transform(target.edges, target.features, reweigh=reweigh)
        files = [own.folder / "labels.csv" for own in (source, target)]
        found = model.evaluate_transfer(files[0], moved, files[1], splits=bench.splits)
        report(
            f"twitch_de to {name}{', reweighed' * reweigh}, AUC",
            transferred=found.score("auc", setting="trained on the source"),
            trained_on_the_target=found.score("auc", setting="trained on the target"),
        )


def drift(bench: Bench) -> None:
    for name, count in (("facebook", 1), ("cora", 30)):
        if bench.only not in name:
            continue
        graph, store = graphs.real(bench.data, name), Store(bench.fresh("store"))
        versions = [store.refresh(JOB, *inputs) for inputs in nights(graph, count)]
        old, new = (store.load(versions[at].name).to_pandas() for at in (0, -1))
        labels, splits = graphs.labels(graph), splits_of(old.index.intersection(new.index))
        report(
            f"{name} after {count} refreshes",
            least_median_cosine=1 - max(own.changes["drift"]["median"] for own in versions[1:]),
            first_classifier_then=accuracy(old, old, labels, splits),
            first_classifier_now=accuracy(old, new, labels, splits),
            retrained=accuracy(new, new, labels, splits),
            first_tuned_classifier_now=tuned_accuracy(old, new, labels, splits),
            tuned_and_retrained=tuned_accuracy(new, new, labels, splits),
        )


def refresh_speed(bench: Bench) -> None:
    graph, store = graphs.generated(bench.scratch, "ER", 20), bench.fresh("store")
    for label in ("first refresh", "second refresh"):
        bench.timed(f"{graph.name} {label}", "refresh", store, *graph.flags(), out=False)
    report(f"{graph.name} refit", stages=Store(store).load().record["seconds"])
    new = np.arange(1_000) + (1 << 20)
    random, grown = np.random.default_rng(0), bench.fresh("grown")
    for table, columns, size in (
        ("edges", ["src", "dst"], 1 << 20),
        ("features", ["node", "feature"], 2048),
    ):
        shutil.copytree(graph.folder / table, grown / table)
        rows = np.stack([np.repeat(new, 8), random.integers(size, size=8 * len(new))], 1)
        pd.DataFrame(rows, columns=columns).to_parquet(grown / table / "new.parquet")
    pd.DataFrame({"id": new}).to_csv(grown / "new.csv", index=False)
    inputs = [f"--{name}={grown / name}" for name in ("edges", "features")]
    bench.timed(
        f"{graph.name} 1,000 new nodes", "transform", store, *inputs, f"--nodes={grown / 'new.csv'}"
    )


def long_history(bench: Bench) -> None:
    """Each night's commits, with all but ten versions pruned. The versions share one real run."""
    inputs = HERE.parent / "examples/edges.csv", HERE.parent / "examples/features.json"
    store = Store(path := bench.fresh("store"))
    version, ledger = store.refresh(JOB, *inputs), Ledger(Location.of(path))
    for night in range(1, 1_001):
        ledger.commit("add", version=asdict(replace(version, name=f"n{night}", folder=f"f{night}")))
        if night > 10:
            gone = {"claim": str(night), "folders": [f"f{night - 10}"]}
            ledger.commit("claim", **gone)
            ledger.commit("remove", **gone, pruned=[f"n{night - 10}"])
        if night in (10, 1_000):
            shutil.copytree(path / "runs" / version.folder, path / "runs" / f"f{night}")
            opening = min(timeit.repeat(lambda: hopscale.load(path), number=1, repeat=9))
            command = [*graphs.HOPSCALE, "versions", str(path)]
            report(
                f"a store after {night:,} refreshes",
                files=len(list(path.glob("commits/*"))),
                load_seconds=opening,
                versions_seconds=min(measure(command).seconds for _ in range(3)),
            )


def crashes(bench: Bench) -> None:
    inputs = HERE.parent / "examples/edges.csv", HERE.parent / "examples/features.json"
    job = AttributedEmbedding(dimensions=8, svd_passes=1)
    Store(first := bench.fresh("first")).refresh(job, *inputs)
    expected = Store(first).load().to_pandas()

    def killed_at(step: int) -> str:
        shutil.copytree(first, store := bench.fresh("store"))
        flags = [
            f"--edges={inputs[0]}",
            f"--features={inputs[1]}",
            "--dimensions=8",
            "--svd-passes=1",
        ]
        command = [sys.executable, HERE / "killed_refresh.py", str(step), "refresh", store, *flags]
        done = subprocess.run([*command, "--quiet"], stdout=subprocess.PIPE, text=True)
        assert done.returncode == (-9 if step else 0)
        return done.stdout

    def whole(store: Store) -> int:
        np.testing.assert_allclose(store.load().to_pandas(), expected, atol=1e-4)
        return len(store.versions())

    steps, published = int(killed_at(0).split()[-1]), 0
    # Half of the points are the last steps, which publish.
    for step in [*np.linspace(1, steps - 10, 10).round().astype(int), *range(steps - 9, steps + 1)]:
        killed_at(step)
        versions = whole(store := Store(bench.scratch / "store"))
        store.refresh(job, *inputs)
        assert whole(store) == versions + 1
        published += versions - 1
    report("killed at 20 points", steps=steps, whole=20, already_published=published)


def full_disk(bench: Bench) -> None:
    """This needs the right to mount."""
    inputs = HERE.parent / "examples/edges.csv", HERE.parent / "examples/features.json"
    job, disk = AttributedEmbedding(dimensions=8, svd_passes=1), bench.fresh("disk")
    disk.mkdir()
    subprocess.run(["mount", "-t", "tmpfs", "-o", "size=8m", "tmpfs", disk], check=True)
    try:
        store, failures = Store(disk / "store"), 0
        store.refresh(job, *inputs)
        for room in (0, 16 << 10, 48 << 10, 96 << 10):
            expected = store.load().to_pandas()  # A refresh goes on from the last one's vectors.
            (disk / "filler").write_bytes(bytes(shutil.disk_usage(disk).free - room))
            before = store.current
            with suppress(Exception):
                store.refresh(job, *inputs)
            failures += store.current == before
            np.testing.assert_array_equal(store.load().to_pandas(), expected)
            (disk / "filler").unlink()
            assert store.refresh(job, *inputs) == store.current
        report("full disk", tried=4, failed_and_left_whole=failures)
    finally:
        subprocess.run(["umount", "--lazy", disk], check=True)


SUITES = new_nodes, other_graphs, drift, refresh_speed, long_history, crashes, full_disk
