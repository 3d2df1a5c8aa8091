"""All 49 PhUSION members in dense NumPy, with scikit-learn's randomized SVD: dense_phusion.py EDGES

It has the same two power iterations, takes one eigendecomposition for heat and L⁺, multiplies by
sparse matrices where the formula has them, and filters and factorizes in float32.
"""

import sys

import numpy as np
import pandas as pd
import scipy.sparse
from sklearn.utils.extmath import randomized_svd


def proximities(a):
    d, eye = a.sum(1), np.eye(a.shape[0])
    p = scipy.sparse.csr_array(a / d[:, None])
    total = power = p.toarray()
    for _ in range(9):
        total = total + (power := p @ power)
    yield total * (d.sum() / 10 / d)
    yield p @ p.toarray()
    yield a @ (dense := a.toarray())
    del total, power
    values, vectors = np.linalg.eigh(eye - dense / np.sqrt(np.outer(d, d)))
    yield vectors * np.exp(-values) @ vectors.T
    yield vectors * np.where(values > 1e-9, 1 / np.maximum(values, 1e-9), 0) @ vectors.T
    del vectors
    c1, c2 = 2 + d.sum(), d @ d - 1
    h = np.sqrt((-c1 + np.sqrt(c1**2 + 4 * c2)) / (8 * c2))
    yield np.linalg.inv(eye + (4 * h * h * np.diag(d) - 2 * h * dense) / (1 - 4 * h * h))
    radius = scipy.sparse.linalg.eigsh(a, 1)[0][0]
    yield np.linalg.inv(eye - (0.01 if radius < 90 else 0.5 / radius) * dense) - eye


def main(path):
    ids, ends = np.unique(pd.read_csv(path).to_numpy()[:, :2], return_inverse=True)
    ends = ends.reshape(-1, 2)
    a = scipy.sparse.csr_array((np.ones(len(ends)), ends.T), (len(ids), len(ids)))
    embeddings = []
    for s in proximities(((a + a.T) > 0).astype(float)):
        s = s.astype(np.float32)
        levels = np.percentile(s, [5, 25, 50, 75, 95]).astype(np.float32)
        filters = [lambda s: s, lambda s: np.log(np.maximum(s, 1))]
        filters += [lambda s, level=level: (s > level).astype(np.float32) for level in levels]
        for matrix in (own(s) for own in filters):
            if np.ptp(matrix):
                left, values, _ = randomized_svd(matrix, 128, n_iter=2, random_state=0)
                embeddings.append(left * np.sqrt(values))
    print(len(embeddings), "members")


if __name__ == "__main__":
    main(*sys.argv[1:])
