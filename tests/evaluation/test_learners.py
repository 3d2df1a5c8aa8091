import numpy as np
import pytest
from sklearn import metrics
from sklearn.linear_model import ElasticNet, LogisticRegression
from sklearn.multiclass import OneVsRestClassifier

from hopscale.evaluation.learners import fit_and_score, shot_splits
from hopscale.evaluation.results import Result

RNG = np.random.default_rng(0)
X = RNG.normal(size=(400, 6))
SIGNAL = X @ RNG.normal(size=(6, 4)) + RNG.normal(size=(400, 4)) + [1, 0, 0, -1]
SCALED = X * 4 / np.sqrt((X[:300] ** 2).sum(1).mean())


def scores_of(y):
    return fit_and_score(1e-5 * X[:300], y[:300], 1e-5 * X[300:], y[300:], choose_scale=False)


@pytest.mark.parametrize("several", [False, True])
def test_classification_scores_are_scikit_learns(several):
    y = np.minimum(SIGNAL.max(1), 1.5)[:, None] <= SIGNAL if several else SIGNAL.argmax(1)
    learner = OneVsRestClassifier(LogisticRegression()) if several else LogisticRegression()
    chances = learner.fit(SCALED[:300], y[:300]).predict_proba(SCALED[300:])
    predicted = chances.argmax(1)
    if several:
        cuts = np.sort(chances)[np.arange(100), -y[300:].sum(1)]
        predicted = chances >= cuts[:, None]
    expected = {
        f"{kind}_f1": metrics.f1_score(y[300:], predicted, average=kind)
        for kind in ("micro", "macro", "weighted")
    }
    expected["auc"] = metrics.roc_auc_score(y[300:], chances, multi_class="ovr")
    assert scores_of(y) == pytest.approx(expected)


def test_regression_and_the_baselines():
    y = SIGNAL[:, 0]
    expected = ElasticNet(alpha=0.01).fit(SCALED[:300], y[:300]).score(SCALED[300:], y[300:])
    assert scores_of(y)["r2"] == pytest.approx(expected)
    found = fit_and_score(None, np.array([0, 1, 1]), None, np.array([1, 1, 1, 0]))
    assert (found["micro_f1"], found["auc"]) == (0.75, 0.5)


def test_shots_are_drawn_from_every_class_and_never_tested():
    y = np.repeat([0, 1, 2], [50, 50, 4])
    (train, test), (other, _) = shot_splits(y, 5, 2, seed=0)
    assert np.bincount(y[train]).tolist() == [5, 5, 2]
    assert sorted([*train, *test]) == list(range(104))
    assert set(train) != set(other)


def test_standard_errors():
    result = Result.of("", "", [{"auc": 0.6}, {"auc": 0.8}])
    assert result.cell("auc") == "0.7000 ± 0.1000"
