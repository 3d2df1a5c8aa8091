"""Predicting nodes' labels: classification, k-shot curves, regression and transfer."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from hopscale.engine.progress import log
from hopscale.errors import HopscaleError
from hopscale.evaluation.labels import Labels
from hopscale.evaluation.learners import (
    Scores,
    class_counts,
    fit_and_predict,
    fit_and_score,
    on_each,
    random_splits,
    rows,
    scores_of,
    scores_on_each,
    shot_splits,
)
from hopscale.evaluation.results import Result
from hopscale.kernels.jit import Array

_LEAST_NODES = 10


@dataclass(frozen=True)
class Labelled:
    """A sample of nodes that have both labels and vectors."""

    labels: Labels
    vectors: Array
    features: Any = None  # a SciPy matrix, for the baseline

    @staticmethod
    def of(labels: Labels, vectors: Array, known: Array, run: str) -> "Labelled":
        if known.sum() < max(_LEAST_NODES, len(known) / 2):
            raise HopscaleError(
                f"{run} has vectors for {known.sum():,} of {len(known):,} labelled nodes (not for "
                f"{labels.ids[~known][:3].tolist()}); label at least {_LEAST_NODES} of its nodes, "
                "with the ids spelled alike"
            )
        if not known.all():
            log.warning("%s labelled nodes have no vector, and are left out", f"{(~known).sum():,}")
        return Labelled(labels.take(np.flatnonzero(known)), vectors[known])

    def inputs(self, y: Array) -> dict[str, Any]:
        return {"embedding": self.vectors, **self.baselines(y)}

    def baselines(self, y: Array) -> dict[str, Any]:
        features = {} if self.features is None else {"features alone": self.features}
        return {**features, "mean" if y.dtype.kind == "f" else "majority": None}


def on_splits(
    nodes: Labelled, y: Array, count: int, seed: int
) -> tuple[list[Result], list[dict[str, Any]]]:
    """And for classes, the embedding's scores in each, over all splits' test parts."""
    splits, x = list(random_splits(len(y), count, seed)), nodes.vectors
    trials = on_each(splits, lambda a, b: (y[b], fit_and_predict(x[a], y[a], x[b], y[b])))
    own = Result.of("80/20", "embedding", (scores_of(*trial) for trial in trials))
    results = [own, *_compared("80/20", nodes.baselines(y), y, splits)]
    if y.dtype.kind == "f":
        return results, []
    hits, support, given = np.sum([class_counts(*trial) for trial in trials], 0)
    sizes, classes = y.sum(0) if y.ndim == 2 else np.bincount(y), nodes.labels.classes
    shares = {
        "precision": (hits, given),
        "recall": (hits, support),
        "f1": (2 * hits, support + given),
    }
    return results, [
        {"class": name, "nodes": int(sizes[at])}
        | {key: round(float(a[at] / max(b[at], 1)), 4) for key, (a, b) in shares.items()}
        for at, name in enumerate(classes)
    ]


def shot_curve(
    nodes: Labelled, y: Array, shots: Sequence[int], count: int, seed: int
) -> list[Result]:
    return [
        result
        for k in shots
        for result in _compared(f"{k}-shot", nodes.inputs(y), y, shot_splits(y, k, count, seed))
    ]


def transfer(
    source: Labelled, source_y: Array, target: Labelled, y: Array, count: int, seed: int
) -> list[Result]:
    """Both kinds of learner are tested on the same parts of the target."""
    splits = list(
        zip(*(random_splits(len(own), count, seed) for own in (source_y, y)), strict=True)
    )
    here, there = source.inputs(source_y), target.inputs(y)

    def trial(method: str, source_split: Any, target_split: Any) -> Scores:
        a, b = source_split[0], target_split[1]
        return fit_and_score(rows(here[method], a), source_y[a], rows(there[method], b), y[b])

    results = [
        Result.of("trained on the source", own, on_each(splits, partial(trial, own)))
        for own in here
    ]
    return results + _compared("trained on the target", there, y, (own for _, own in splits))


def _compared(
    setting: str, inputs: dict[str, Any], y: Array, splits: Iterable[tuple[Array, Array]]
) -> list[Result]:
    splits = list(splits)
    return [Result.of(setting, own, scores_on_each(splits, x, y)) for own, x in inputs.items()]
