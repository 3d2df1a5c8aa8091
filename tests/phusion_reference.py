"""PhUSION's formulas on dense matrices. Nothing here uses hopscale."""

import numpy as np
import pandas as pd
import scipy.linalg

from reference import Example

PROXIMITIES = "ppmi", "heat", "fabp", "ppr", "pinv", "adjacency", "walk"
FILTERS = "identity", "log", "bin5", "bin25", "bin50", "bin75", "bin95", "logmin"


def proximity(a, name, window=10, time=1, beta=0.01, power=2, homophily=None):
    d, eye = a.sum(1), np.eye(len(a))
    p, laplacian = a / d[:, None], eye - a / np.sqrt(np.outer(d, d))
    if name == "ppmi":
        powers = sum(np.linalg.matrix_power(p, k) for k in range(1, window + 1))
        return d.sum() / window * powers / d
    if name == "heat":
        return scipy.linalg.expm(-time * laplacian)
    if name == "fabp":
        c1, c2 = 2 + d.sum(), d @ d - 1
        h = homophily or np.sqrt((-c1 + np.sqrt(c1**2 + 4 * c2)) / (8 * c2))
        return np.linalg.inv(eye + (4 * h * h * np.diag(d) - 2 * h * a) / (1 - 4 * h * h))
    if name == "ppr":
        return np.linalg.inv(eye - beta * a) @ (beta * a)
    if name == "pinv":
        return np.linalg.pinv(laplacian, 1e-10, hermitian=True)
    return np.linalg.matrix_power(a if name == "adjacency" else p, power)


def filtered(s, name):
    # Rounding must not split ties, or make something of an exact zero.
    s = np.where(np.abs(s) < 1e-14, 0, s)
    if name == "identity":
        return s
    if name == "log":
        return np.log(np.maximum(s, 1))
    if name == "logmin":
        return np.log(np.where(s > 0, s / s[s > 0].min(), 1))
    rounded = s.astype(np.float32).astype(float)
    return (rounded > np.percentile(rounded, int(name[3:]))).astype(float)


def structural(*matrices):
    points = np.linspace(0, 100, 25)
    samples = [(np.exp(1j * s[..., None] * points) - 1).mean(0) for s in matrices]
    return np.hstack([np.stack([z.real, z.imag], 2).reshape(len(z), -1) for z in samples])


def positional(matrix, rank):
    left, values, _ = np.linalg.svd(matrix, full_matrices=False)
    return left[:, :rank] * np.sqrt(values[:rank])


def of_edges(pairs, weights=None):
    edges = pd.DataFrame(pairs, columns=["src", "dst"])
    edges = edges if weights is None else edges.assign(weight=weights)
    return Example(edges, None, int(np.max(pairs)) + 1)


def example(kind):
    rng = np.random.default_rng(1)
    ring = [(i, (i + 1) % 14) for i in range(14)] + rng.integers(14, size=(16, 2)).tolist()
    two_sides = [(i, 6 + j) for i in range(6) for j in range(7) if (i + j) % 3 or i == j]
    if kind == "bipartite":
        return of_edges(two_sides)
    if kind == "weighted":
        return of_edges(ring, rng.uniform(0.2, 1.5, len(ring)))
    pairs = ring + [(14 + i, 14 + j) for i, j in two_sides] + [(27, 28), (29, 29)]
    return of_edges(pairs, rng.uniform(0.2, 1.5, len(pairs)) if kind == "mixed" else None)


def barbell(clique=5, path=5):
    """Node i and node n − 1 − i are mirror images."""
    size = 2 * clique + path
    bell = [(i, j) for i in range(clique) for j in range(i)]
    bar = [(i, i + 1) for i in range(clique - 1, clique + path)]
    return of_edges(bell + bar + [(size - 1 - i, size - 1 - j) for i, j in bell])
