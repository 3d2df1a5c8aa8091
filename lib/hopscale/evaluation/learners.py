"""The papers' learners, on scikit-learn: logistic regression and the elastic net.

`y` is floats for regression, class numbers, or a row of booleans for several labels at once.
"""

import warnings
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import Any, TypeVar

import numpy as np
from threadpoolctl import threadpool_limits

from hopscale.engine.session import machine_cores
from hopscale.kernels.jit import Array
from hopscale.kernels.ranks import auc

# A fixed penalty would favour one overall scale, so that is chosen on the training part.
_ROW_LENGTHS = 1.0, 4.0, 16.0
_USUAL_LENGTH = 4.0
_LEAST_FOR_CHOICE, _MOST_FOR_CHOICE = 50, 20_000
TEST_SHARE = 0.2
_MOST_AT_ONCE = 4  # Each fit has its own copy of its rows.

T = TypeVar("T")
Scores = dict[str, float]


def random_splits(size: int, count: int, seed: int) -> Iterator[tuple[Array, Array]]:
    for number in range(count):
        order = np.random.default_rng([seed, number]).permutation(size)
        held_out = max(1, round(TEST_SHARE * size))
        yield order[held_out:], order[:held_out]


def shot_splits(y: Array, shots: int, count: int, seed: int) -> Iterator[tuple[Array, Array]]:
    """`shots` nodes of each class to train on, or half of a small class, and the rest to test."""
    member = _membership(y, int(y.max()) + 1)
    for number in range(count):
        random = np.random.default_rng([seed, number])
        drawn = [random.permutation(np.flatnonzero(own)) for own in member.T]
        train = np.unique(np.concatenate([own[: min(shots, len(own) // 2)] for own in drawn]))
        yield train, np.delete(np.arange(len(y)), train)


def on_each(splits: Iterable[tuple[Any, Any]], trial: Callable[[Any, Any], T]) -> list[T]:
    """A fit's products are too small to share among cores, so each core takes a split."""
    import sklearn.linear_model  # noqa: F401 (The limit reaches only libraries that are loaded.)

    # Stopping before convergence is part of the protocol.
    with (
        warnings.catch_warnings(action="ignore"),
        threadpool_limits(1),
        ThreadPoolExecutor(min(machine_cores(), _MOST_AT_ONCE)) as pool,
    ):
        return list(pool.map(lambda split: trial(*split), splits))


def scores_on_each(
    splits: Iterable[tuple[Array, Array]], x: Any, y: Array, choose_scale: bool = True
) -> list[Scores]:
    return on_each(
        splits, lambda a, b: fit_and_score(rows(x, a), y[a], rows(x, b), y[b], choose_scale)
    )


def rows(x: Any, numbers: Array) -> Any:
    return None if x is None else x[numbers]


def fit_and_score(
    x: Any, y: Array, test_x: Any, test_y: Array, choose_scale: bool = True
) -> Scores:
    return scores_of(test_y, fit_and_predict(x, y, test_x, test_y, choose_scale))


def fit_and_predict(
    x: Any, y: Array, test_x: Any, test_y: Array, choose_scale: bool = True
) -> Array:
    """`x` may be a SciPy matrix; None stands for no information, so the majority or the mean."""
    if x is None:
        return _prior(y, len(test_y), _classes(y, test_y))
    squares = x.multiply(x).sum() if hasattr(x, "multiply") else np.square(x, dtype=float).sum()
    unit, length = 1 / (float(np.sqrt(squares / len(y))) or 1), _USUAL_LENGTH
    if choose_scale and len(y) >= _LEAST_FOR_CHOICE:
        ((a, b),) = random_splits(min(len(y), _MOST_FOR_CHOICE), 1, 0)

        def merit(own: float) -> float:
            found = scores_of(
                y[b], _predicted(x[a] * (unit * own), y[a], x[b] * (unit * own), y[b])
            )
            return next(iter(found.values()))

        length = max(_ROW_LENGTHS, key=merit)
    return _predicted(x * (unit * length), y, test_x * (unit * length), test_y)


def _classes(y: Array, test_y: Array) -> int:
    return y.shape[1] if y.ndim == 2 else int(max(y.max(), test_y.max())) + 1


def _membership(y: Array, classes: int) -> Array:
    return y if y.ndim == 2 else y[:, None] == np.arange(classes)


def _prior(y: Array, count: int, classes: int) -> Array:
    if y.dtype.kind == "f":
        return np.full(count, y.mean())
    return np.tile(_membership(y, classes).mean(0), (count, 1))


def _predicted(x: Any, y: Array, test_x: Any, test_y: Array) -> Array:
    """Numbers, or a chance for each class."""
    from sklearn.linear_model import ElasticNet, LogisticRegression

    if y.dtype.kind == "f":
        return ElasticNet(alpha=0.01, l1_ratio=0.5, max_iter=300).fit(x, y).predict(test_x)
    model, chances = LogisticRegression(max_iter=200), _prior(y, len(test_y), _classes(y, test_y))
    if y.ndim == 2:
        for label in np.flatnonzero(y.any(0) & ~y.all(0)):
            chances[:, label] = model.fit(x, y[:, label]).predict_proba(test_x)[:, 1]
    elif len(seen := np.unique(y)) > 1:
        chances[:, seen] = model.fit(x, y).predict_proba(test_x)
    return chances


def class_counts(y: Array, predicted: Array) -> Array:
    """For each class: the hits, the nodes that have it, and those that were given it."""
    true = _membership(y, predicted.shape[1])
    # As in the DeepWalk line of papers, a node gets as many labels as it really has.
    chosen = (-predicted).argsort(1, kind="stable").argsort(1) < true.sum(1, keepdims=True)
    return np.array([(chosen & true).sum(0), true.sum(0), chosen.sum(0)])


def scores_of(y: Array, predicted: Array) -> Scores:
    """The first is the one that choices go by."""
    if y.dtype.kind == "f":
        errors = np.square(predicted - y).mean()
        return {"r2": float(1 - errors / (y.var() or 1)), "rmse": float(np.sqrt(errors))}
    true, (hits, support, given) = _membership(y, predicted.shape[1]), class_counts(y, predicted)
    present = support + given > 0
    f1 = 2 * hits[present] / (support + given)[present]
    areas = [
        auc(p[own], p[~own])
        for p, own in zip(predicted.T, true.T, strict=True)
        if 0 < own.sum() < len(y)
    ]
    return {
        "micro_f1": float(hits.sum() / support.sum()),
        "macro_f1": float(f1.mean()),
        "weighted_f1": float(np.average(f1, weights=support[present])),
        "auc": float(np.mean(areas or 0.5)),
    }
