import numpy as np
import pyarrow as pa
import pytest

from hopscale.kernels.adjacency import build_adjacency, transition_matrix
from hopscale.kernels.hashing import mix, text_keys
from hopscale.kernels.steps import WalkRule
from hopscale.kernels.walkers import Walkers, rooted_walkers
from reference import random_example


def adjacency_of(a, weighted):
    rows, targets = np.nonzero(a)
    weights = a[rows, targets] if weighted else None
    return build_adjacency(rows, targets.astype(np.uint32), weights, len(a))[0]


def walk(a, weighted, rule, steps):
    adjacency = adjacency_of(a, weighted)
    walkers = rooted_walkers(mix(np.arange(len(a), dtype=np.uint64)), np.arange(len(a)), rule.fan)
    for step in range(1, steps + 1):
        walkers = walkers.stepped(rule, step, adjacency)
    return walkers


@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("directed", [False, True])
@pytest.mark.parametrize(("p", "q"), [(1, 1), (0.25, 4), (4, 0.25), (1000, 1000), (0.001, 1)])
def test_transition_frequencies_match_p_and_q(weighted, directed, p, q):
    a = random_example(12, weighted=weighted).adjacency(directed)
    trail = walk(a, weighted, WalkRule(1, p, q, fan=60_000), 3).trail
    seen = np.zeros((12, 12, 12))
    np.add.at(seen, trail[:3], 1)
    np.add.at(seen, trail[1:], 1)
    bias = np.where(a > 0, 1.0, 1 / q)
    np.fill_diagonal(bias, 1 / p)
    chances = bias[:, None, :] * a[None]  # (came from, at, goes to)
    expected = chances / chances.sum(2, keepdims=True) * seen.sum(2, keepdims=True)
    assert seen[expected == 0].sum() == 0
    assert np.all(np.abs(seen - expected) <= 5 * np.sqrt(expected) + 3)


def test_a_single_walk_is_unbiased_over_seeds():
    a = random_example(8, weighted=True).adjacency()
    ends = np.zeros((8, 8))
    for seed in range(2_000):
        ends[np.arange(8), walk(a, True, WalkRule(seed, fan=2), 3).trail[3][1::2]] += 1 / 2_000
    np.testing.assert_allclose(ends, np.linalg.matrix_power(a / a.sum(1)[:, None], 3), atol=0.04)


def test_the_lattice_gives_each_neighbour_its_share_to_within_one_walk():
    a = random_example(weighted=True).adjacency()
    counts = np.zeros_like(a)
    np.add.at(counts, walk(a, True, WalkRule(0, fan=256), 1).trail, 1)
    assert np.abs(counts - 256 * a / a.sum(1)[:, None]).max() < 1.001


@pytest.mark.parametrize("weighted", [False, True])
def test_transition_matrix(weighted):
    a = random_example(weighted=weighted).adjacency()
    found = transition_matrix(adjacency_of(a, weighted))
    np.testing.assert_allclose(found.values, (a / a.sum(1)[:, None])[a > 0], atol=1e-7)


def test_bundles_unpack_to_the_same_walkers():
    walkers = walk(random_example().adjacency(), False, WalkRule(0, fan=64), 1)
    bundled = walkers.bundled()
    assert len(bundled.salts) < len(walkers.salts) / 5
    restored = Walkers.joined([bundled.unbundled()])
    for name in ("salts", "numbers", "trail"):
        np.testing.assert_array_equal(getattr(restored, name), getattr(walkers, name))


def test_keys_follow_the_documented_hash():
    def expected(text):
        state = 0xCBF29CE484222325
        for byte in text.encode():
            state = (state ^ byte) * 0x100000001B3 % 2**64
        for shift, factor in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB), (31, 1)):
            state = (state ^ state >> shift) * factor % 2**64
        return state

    texts = ["skipped", "7", "007", "", "Zoë"]
    assert text_keys(pa.array(texts)[1:]).tolist() == list(map(expected, texts[1:]))
