"""Samples of the empirical characteristic function of a node's proximities."""

import numpy as np

from hopscale.kernels.jit import Array, kernel

POINTS = np.linspace(0, 100, 25)
WIDTH = 2 * len(POINTS)
_LANES = 32


def characteristic(values: Array, bounds: Array) -> Array:
    """Σ (exp(iτx) − 1) over each run of `values`: real and imaginary part for each τ in turn.

    With the − 1, zeros add nothing, and the few large entries aren't lost beside the many.
    """
    result = np.zeros((len(bounds) - 1, WIDTH))
    scratch = np.empty((4, _LANES)), np.empty((WIDTH, _LANES))
    _add_powers(values.astype(np.float64, copy=False), bounds, POINTS[1], *scratch, result)
    return result


@kernel
def _add_powers(
    values: Array, bounds: Array, spacing: float, lanes: Array, sums: Array, out: Array
) -> None:
    # The τ are evenly spaced, so each exp(iτx) is the one before times the first. Many entries go
    # side by side, since one alone would wait for its own last product.
    cosines, sines, reals, imaginaries = lanes[0], lanes[1], lanes[2], lanes[3]
    for row in range(out.shape[0]):
        for point in range(sums.shape[0]):
            for lane in range(_LANES):
                sums[point, lane] = 0
        entry, stop = bounds[row], bounds[row + 1]
        while entry < stop:
            for lane in range(_LANES):
                while entry < stop and values[entry] == 0:
                    entry += 1
                angle = spacing * values[entry] if entry < stop else 0.0
                entry += 1
                cosines[lane], sines[lane] = np.cos(angle), np.sin(angle)
                reals[lane], imaginaries[lane] = 1, 0
            for point in range(2, sums.shape[0], 2):
                real_sums, imaginary_sums = sums[point], sums[point + 1]
                for lane in range(cosines.size):
                    real = reals[lane] * cosines[lane] - imaginaries[lane] * sines[lane]
                    imaginary = reals[lane] * sines[lane] + imaginaries[lane] * cosines[lane]
                    reals[lane], imaginaries[lane] = real, imaginary
                    real_sums[lane] += real - 1
                    imaginary_sums[lane] += imaginary
        for point in range(sums.shape[0]):
            for lane in range(_LANES):
                out[row, point] += sums[point, lane]
