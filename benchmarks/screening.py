"""Multi-label micro-F1 by the scorer's protocol, ten times faster: all labels are fitted at once.

It ranks an ensemble's members, of which there are too many to give them all to the scorer.
"""

from collections.abc import Iterator

import numpy as np
from scipy.special import expit
from sklearn.model_selection import KFold, train_test_split

ROW_LENGTHS = 0.5, 1, 2, 4, 8, 16, 32
MOST_STEPS, TOLERANCE = 25, 0.02


def screened_score(x: np.ndarray, y: np.ndarray, splits: int) -> float:
    """`y` has a row of booleans for each row of `x`."""
    x = np.c_[x / np.sqrt(np.square(x).sum(1).mean()), np.ones(len(x))].astype(np.float32)

    def scores(train, test, lengths) -> list[float]:
        return [
            micro_f1(x[test] @ own, y[test]) for own in regressions(x[train], y[train], lengths)
        ]

    found = []
    for seed in range(splits):
        train, test = train_test_split(np.arange(len(y)), test_size=0.2, random_state=seed)
        folds = list(KFold(4).split(train))[:2]
        merits = np.sum([scores(train[a], train[b], ROW_LENGTHS) for a, b in folds], axis=0)
        found += scores(train, test, [ROW_LENGTHS[merits.argmax()]])
    return float(np.mean(found))


def micro_f1(margins: np.ndarray, y: np.ndarray) -> float:
    chosen = (-margins).argsort(1).argsort(1) < y.sum(1, keepdims=True)
    return (chosen & y).sum() / y.sum()


def regressions(x: np.ndarray, y: np.ndarray, lengths) -> Iterator[np.ndarray]:
    """Logistic weights for each length, by conjugate gradients in the eigenbasis of XᵀX.

    The last column of `x` is the intercept's, which has no penalty.
    """
    squares, basis = np.linalg.eigh((x.T @ x).astype(float))
    basis, y = basis.astype(np.float32), y.astype(np.float32)
    x, intercept, rates = x @ basis, basis[-1], y.mean(0).clip(1e-4)
    weights = np.outer(intercept, np.log(rates / (1 - rates)))
    margins = x @ weights

    def penalized(own: np.ndarray) -> np.ndarray:
        return own - np.outer(intercept, intercept @ own)

    for penalty in np.float32(lengths) ** -2:
        conditioner = 1 / (np.outer(squares, rates * (1 - rates)) + penalty).astype(np.float32)
        direction, before, size_before = 0, 0, np.inf
        for step in range(MOST_STEPS):
            pull = penalty * penalized(weights)
            gradient = x.T @ (expit(margins) - y) + pull
            downhill = -conditioner * gradient
            size = -(gradient * downhill).sum(0) + 1e-12
            if step and size.max() < TOLERANCE:
                break
            turn = np.maximum(((before - gradient) * downhill).sum(0) / size_before, 0)
            direction, before, size_before = downhill + turn * direction, gradient, size
            change, bend = x @ direction, penalty * (direction * penalized(direction)).sum(0)
            stride = line_search(margins, change, y, (pull * direction).sum(0), bend)
            weights, margins = weights + stride * direction, margins + stride * change
        yield basis @ weights


def line_search(margins, change, y, penalty_slope, penalty_bend) -> np.ndarray:
    """Two Newton steps for each label, the second kept near the first."""

    def newton(stride):
        chances = expit(margins + stride * change)
        slope = ((chances - y) * change).sum(0) + penalty_slope + stride * penalty_bend
        bend = (chances * (1 - chances) * change**2).sum(0) + penalty_bend + 1e-12
        return stride - slope / bend

    first = newton(0)
    return np.clip(newton(first), *np.sort([first / 10, first * 2], axis=0))
