import numpy as np
import pandas as pd
import pytest

from reference import random_example
from saved_runs import run_of

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("spark")]


@pytest.mark.parametrize(
    ("directed", "resources"), [(False, {}), (True, {"task_memory": "2KiB"})], ids=["whole", "cut"]
)
def test_suggestions_are_the_dense_formulas_best_allowed_strangers(tmp_path, directed, resources):
    example = random_example(nodes=90, weighted=True)
    a, x = example.adjacency(directed), np.random.default_rng(0).normal(size=(90, 200))
    model = run_of(tmp_path / "run", x, settings={"directed": directed})
    p, unit = a / a.sum(1, keepdims=True), x / np.linalg.norm(x, axis=1, keepdims=True)
    onward, cosines = p + 2 * p @ p, unit @ unit.T
    with np.errstate(divide="ignore"):
        scores = np.where(p @ onward > 0, np.log(p @ onward), -100) + cosines
    scores[(a + np.eye(90)) > 0] = scores[:, ::3] = -np.inf
    excluded = list(enumerate(scores.argmax(1)))
    for node, other in excluded:
        scores[node, other] = scores[other, node] = -np.inf
    allowed = [node for node in range(90) if node % 3]
    found = model.recommend(
        None if directed else range(90),
        edges=example.edges,
        candidates=allowed,
        exclude=excluded,
        top=4,
        **resources,
    ).toPandas()
    found = found.sort_values(["id", "rank"])
    assert found["rank"].tolist() == [1, 2, 3, 4] * 90
    np.testing.assert_array_equal(found.neighbor, np.argsort(-scores)[:, :4].ravel())
    np.testing.assert_allclose(found.score, -np.sort(-scores)[:, :4].ravel(), atol=2e-3)
    assert found.score.min() < -90  # The isolated node's are by cosine.
    for row in () if directed else found.itertuples():
        brought = p[row.id] * onward[:, row.neighbor]
        best = np.sort(brought[brought > 0])[::-1][:3]
        np.testing.assert_allclose(brought[np.array(row.via, int)], best, rtol=1e-2)


def test_a_node_without_walks_or_a_vector_gets_the_most_popular(tmp_path, caplog):
    edges = pd.DataFrame([(0, 1), (0, 2), (0, 3), (1, 2), (1, 4), (0, 4), (2, 1)])
    model = run_of(tmp_path / "run", np.eye(5))
    found = model.recommend("new", edges=edges, exclude=[(0, "new")], top=2).collect()
    assert [row[:3] for row in sorted(found)] == [("new", "1", 1), ("new", "2", 2)]
    assert "1 listed nodes are unknown, such as ['new']" in caplog.text
    np.testing.assert_allclose([row.score for row in sorted(found)], np.log([3, 2]) - 200)
