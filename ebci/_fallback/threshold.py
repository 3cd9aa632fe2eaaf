"""Python twin of the threshold kernel: SciPy's erfcx, and searches on shrinking grids."""

import numpy as np
from scipy.special import erfcx, ndtr, ndtri, stdtrit

from ebci._fallback.searches import falling_root
from ebci._utils.types import Floats

REACH = 10.0


def _posterior(threshold: Floats, z: Floats) -> tuple[Floats, Floats, Floats]:
    """The size of the mode, the log of the scaled normalising constant, and the mean."""
    short, long = np.abs(z) - threshold, np.abs(z) + threshold
    mode = np.maximum(short, 0)
    near = np.where(short > 0, 2 * ndtr(mode), erfcx(np.abs(short) / np.sqrt(2)))
    far = np.exp(-(mode**2) / 2) * erfcx(long / np.sqrt(2))
    log_mass = np.log(np.sqrt(np.pi / 8) * (1 + threshold) * (near + far))
    return mode, log_mass, np.sign(z) * (short * near + long * far) / (near + far)


def covering(threshold: Floats, depth: Floats, t: Floats) -> Floats:
    """Walk in from both sides along tangents of the log density, which is concave in z."""
    shape = (2, *np.broadcast(threshold, depth, t).shape)
    threshold, depth, t = (np.broadcast_to(x, shape).ravel() for x in (threshold, depth, t))
    side = np.repeat([-1.0, 1.0], t.size // 2)
    noise, moving = side * REACH, np.arange(t.size)
    while moving.size:
        at, z = t[moving], t[moving] + noise[moving]
        mode, log_mass, mean = _posterior(threshold[moving], z)
        height = depth[moving] - log_mass - (at - mode) ** 2 / 2
        height += at * (z - threshold[moving] - mode)
        climb = side[moving] * (mean - at)
        outside = (height < 0) & (climb > 0)
        step = np.divide(height, climb, out=np.zeros_like(z), where=outside)
        passed = (height < 0) & (climb <= 0) & (noise[moving] != REACH)
        noise[moving] += np.where(passed, np.nan, side[moving] * step)
        moving = moving[step < -1e-7]
    pairs = noise.reshape(shape)
    return np.where(pairs[0] < pairs[1], pairs, REACH)


def _worst_miss(threshold: Floats, depth: Floats) -> Floats:
    """The best law on one point below the root mean square and one above, zooming in on both."""
    spread, rows = np.sqrt(2) / threshold, np.arange(threshold.size)
    far = np.maximum(np.sqrt(2 * depth) + REACH, 2 * spread)
    grid = np.stack([np.linspace(0, spread, 25).T, np.geomspace(spread * (1 + 1e-9), far, 25).T])
    for _ in range(14):
        below, above = covering(threshold[:, None], depth[:, None], grid)
        miss = ndtr(below) + ndtr(-above)
        inner, outer = grid[0, :, :, None] ** 2, grid[1, :, None, :] ** 2
        share = (spread[:, None, None] ** 2 - inner) / (outer - inner)
        value = (1 - share) * miss[0, :, :, None] + share * miss[1, :, None, :]
        best = np.array(np.divmod(value.reshape(rows.size, -1).argmax(1), grid.shape[2]))
        around = np.clip(best[..., None] + [-1, 1], 0, grid.shape[2] - 1)
        ends = np.take_along_axis(grid, around, 2)
        grid = np.linspace(ends[..., 0], ends[..., 1], 9, axis=2)
    worst: Floats = value.max((1, 2))
    return worst


@np.errstate(invalid="ignore", divide="ignore")
def calibrate(threshold: Floats, alpha: Floats) -> Floats:
    depth: Floats = np.sqrt(2 / alpha) + np.log1p(1 / threshold)  # Chebyshev's, the limit
    rows = (threshold < 2**20) & (alpha > 0)
    size, alpha = threshold[rows], alpha[rows]
    uniform = (size - ndtri(alpha / 2)) ** 2 / 2 + np.log(np.sqrt(2 * np.pi) * (1 + size))
    ends = _posterior(size, 0 * size)[1], np.minimum(depth[rows], uniform)
    if rows.any():
        depth[rows] = falling_root(lambda x: np.log(_worst_miss(size, x) / alpha).round(9), *ends)
    return depth


def depths(threshold: Floats, alpha: float) -> Floats:
    distinct, index = np.unique(threshold.clip(2.0**-30), return_inverse=True)
    return calibrate(distinct, np.full(distinct.size, alpha))[index]


def student_factors(df: Floats, alpha: float) -> Floats:
    return np.asarray(stdtrit(df, alpha / 2) / ndtri(alpha / 2))


def sets(z: Floats, threshold: Floats, depth: Floats) -> Floats:
    size = np.minimum(np.abs(z), 1e150)
    mode, log_mass, _ = _posterior(threshold, size)
    room = np.where(depth > log_mass, 2 * (depth - log_mass), np.nan)
    short = np.maximum(threshold - size, 0)
    outward = room / (short + np.sqrt(short**2 + room))
    across = size + threshold + np.sqrt(short**2 + 4 * size * threshold + room)
    inward = np.where(mode**2 >= room, outward, mode + (room - mode**2) / across)
    return np.where(z >= 0, (inward, outward), (outward, inward))
