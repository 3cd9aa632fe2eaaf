"""The regression's arithmetic on a tile: residuals, baselines and leverage.

`residuals` or `baselines` comes first, and leaves the standardised covariates in `tiles.design`
for `orthogonalise` or `leverages`.
"""

from libc.string cimport memset

from ebci._kernels.common.tiles cimport X, Y, Output, Tile
from ebci._kernels.common.vector cimport wide


cdef wide shift_and_scale(Input x, double centre, double unit, Py_ssize_t n,
                          Output out) noexcept nogil:
    cdef Py_ssize_t i
    for i in range(n):
        out[i] = (x[i] - centre) * unit


cdef inline void add_block(Input start, double constant, Input x, Input factors, int count,
                           Py_ssize_t n, double* out) noexcept nogil:
    cdef double f0 = factors[0] if count > 0 else 0, f1 = factors[1] if count > 1 else 0
    cdef double f2 = factors[2] if count > 2 else 0, value
    cdef Py_ssize_t i
    for i in range(n):
        value = constant if start == NULL else start[i] + constant
        if count > 0:
            value += f0 * x[i]
        if count > 1:
            value += f1 * x[TILE + i]
        if count > 2:
            value += f2 * x[2 * TILE + i]
        out[i] = value


cdef wide add_columns(Input start, double constant, Input x, Input factors, Py_ssize_t count,
                      Py_ssize_t n, double* out) noexcept nogil:
    """start (if any) + constant + the columns of x times their factors. `out` may be `start`."""
    while count > 3:
        add_block(start, constant, x, factors, 3, n, out)
        start, constant, x, factors, count = out, 0, x + 3 * TILE, factors + 3, count - 3
    # Literal counts give each case a loop of its own.
    if count == 3:
        add_block(start, constant, x, factors, 3, n, out)
    elif count == 2:
        add_block(start, constant, x, factors, 2, n, out)
    elif count == 1:
        add_block(start, constant, x, factors, 1, n, out)
    else:
        add_block(start, constant, x, factors, 0, n, out)


cdef wide add_squares(Input start, double constant, double weight, Input z, Py_ssize_t n,
                      double* out) noexcept nogil:
    cdef Py_ssize_t i
    for i in range(n):
        out[i] = (constant if start == NULL else start[i]) + weight * (z[i] * z[i])


cdef void standardise(Terms terms, Tiles tiles, Py_ssize_t columns) noexcept nogil:
    """Fill `tiles.design` with the first `columns` of (covariates, y)."""
    cdef Py_ssize_t i, j, at, width = terms.covariates + 1
    cdef double* out = tiles.design
    cdef Input x
    for j in range(columns):
        tiles.fetch(4)
        x = tiles.values[X + j if j < terms.covariates else Y]
        if tiles.only >= 0:
            at = tiles.only * width + j
            shift_and_scale(x, terms.centre[at], terms.stretch[at], tiles.size, out)
        else:
            for i in range(tiles.size):
                at = tiles.group[i] * width + j
                out[i] = (x[i] - terms.centre[at]) * terms.stretch[at]
        out += TILE


cdef void combine(Terms terms, Tiles tiles, Py_ssize_t row, Input start,
                  double* out) noexcept nogil:
    """start (if any) + the columns before `row`, times that row of the transform."""
    cdef Py_ssize_t i, j, side = terms.coefficients + 1, skip = terms.intercept
    cdef Input factors
    cdef double value
    if tiles.only >= 0:
        factors = terms.transform + (tiles.only * side + row) * side
        add_columns(start, factors[0] if skip else 0, tiles.design, factors + skip, row - skip,
                    tiles.size, out)
        return
    for i in range(tiles.size):
        factors = terms.transform + (tiles.group[i] * side + row) * side
        value = (0 if start == NULL else start[i]) + (factors[0] if skip else 0)
        for j in range(row - skip):
            value += factors[skip + j] * tiles.design[j * TILE + i]
        out[i] = value


cdef Input residuals(Terms terms, Tiles tiles) noexcept nogil:
    cdef double* y = column(terms, tiles, terms.coefficients)
    standardise(terms, tiles, terms.covariates + 1)
    if terms.transform != NULL:
        combine(terms, tiles, terms.coefficients, y, y)
    return y


cdef void baselines(Terms terms, Tiles tiles, double* out) noexcept nogil:
    """x'delta, in the units of y."""
    cdef Py_ssize_t i, at, width = terms.covariates + 1
    cdef Tile negated
    cdef double factor
    standardise(terms, tiles, terms.covariates)
    combine(terms, tiles, terms.coefficients, NULL, negated)
    if tiles.only >= 0:
        at = (tiles.only + 1) * width - 1
        factor = -1 / terms.stretch[at]
        add_columns(NULL, terms.centre[at], negated, &factor, 1, tiles.size, out)
        return
    for i in range(tiles.size):
        at = (tiles.group[i] + 1) * width - 1
        out[i] = terms.centre[at] - negated[i] / terms.stretch[at]


cdef void orthogonalise(Terms terms, Tiles tiles) noexcept nogil:
    """Last column first, since each needs those before it as they were."""
    cdef Py_ssize_t j
    for j in range(0 if terms.transform == NULL else terms.coefficients - 1, 0, -1):
        combine(terms, tiles, j, column(terms, tiles, j), column(terms, tiles, j))


cdef void leverages(Terms terms, Tiles tiles, Input inflation, double* out,
                    double* outside) noexcept nogil:
    """x'(X'UX)^-1 x times any `inflation`, and the squared distance of x from the fitted span."""
    cdef Py_ssize_t i, j, n = tiles.size, k = terms.coefficients
    cdef Input precision, z
    cdef double factor, value
    orthogonalise(terms, tiles)
    if outside != NULL:
        memset(outside, 0, n * sizeof(double))
    if tiles.only >= 0:
        precision = terms.precision + tiles.only * k
        factor = 1 if inflation == NULL else inflation[tiles.only]
        value = factor * precision[0] if terms.intercept else 0
        if terms.covariates == 0:
            tiles.gather(&value, 0, out)
        for j in range(terms.intercept, k):
            z = column(terms, tiles, j)
            add_squares(out if j > terms.intercept else NULL, value, factor * precision[j], z, n,
                        out)
            if outside != NULL and precision[j] == 0:
                add_squares(outside, 0, 1, z, n, outside)
        return
    for i in range(n):
        precision = terms.precision + tiles.group[i] * k
        value = precision[0] if terms.intercept else 0
        for j in range(terms.intercept, k):
            z = column(terms, tiles, j)
            value += precision[j] * (z[i] * z[i])
            if outside != NULL and precision[j] == 0:
                outside[i] += z[i] * z[i]
        out[i] = value if inflation == NULL else value * inflation[tiles.group[i]]
