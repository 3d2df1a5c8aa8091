import numpy as np
import pytest

from hopscale.kernels.ranks import unit_rows
from hopscale.kernels.sparse import ALL_ONES, Csr
from hopscale.search.index import Index


def each_barred_from_itself(count):
    return Csr(np.arange(count + 1), np.arange(count, dtype=np.uint32), ALL_ONES)


@pytest.mark.parametrize(("width", "top"), [(3, 5), (16, 1), (33, 200)])
def test_at_full_recall_the_index_gives_the_dense_products_best(width, top):
    x = unit_rows(np.random.default_rng(width).normal(size=(1_501, width))).astype(np.float32)
    cosines = x[:203] @ x.T
    np.fill_diagonal(cosines, -np.inf)
    rows, scores = Index(x, top, 1).search(x[:203], each_barred_from_itself(203))
    np.testing.assert_allclose(scores, -np.sort(-cosines)[:, :top], atol=1e-6)
    np.testing.assert_allclose(scores, np.take_along_axis(cosines, rows, 1), atol=1e-6)


def test_a_query_looks_farther_until_it_has_enough_even_among_opposites():
    x = np.repeat(np.float32([[1, 0], [-1, 0]]), [3, 1_100], axis=0)
    rows, scores = Index(x, 4, 0.1).search(x[:2], each_barred_from_itself(2))
    assert scores.tolist() == [[1, 1, -1, -1]] * 2
    assert [sorted(own) for own in rows[:, :2].tolist()] == [[1, 2], [0, 2]]
