# Moments within narrow bands of the variance v. A float's leading bits name its band.

from libc.stdint cimport int64_t, uint64_t

from ebci._kernels.common.tiles cimport TILE, Input, Tile, Tiles
from ebci._kernels.common.vector cimport add_powers, bits, from_bits

cdef enum:
    POWERS = 8
    BAND_SHIFT = 48  # sixteen bands an octave


cdef inline void add_rows(Tiles tiles, Input v, Input first, Input second, const int64_t* origin,
                          uint64_t bands, double* sums) noexcept nogil:
    """Add x^0 to x^7 times `first` and `second`, or with no `second`, times first^0 to first^4.

    x runs from -1 to 1 across the band.
    """
    cdef Tile x
    cdef uint64_t band[TILE]
    cdef Py_ssize_t i, n = tiles.size
    for i in range(n):
        x[i] = from_bits((bits(v[i]) << (64 - BAND_SHIFT) >> 12) | bits(2.0)) - 3
    for i in range(n):
        band[i] = min((bits(v[i]) >> BAND_SHIFT) - origin[tiles.group[i]], bands - 1)
    for i in range(n):
        if second == NULL:
            add_powers(x[i], 1, first[i], 5, sums + 5 * <int>POWERS * band[i])
        else:
            add_powers(x[i], first[i], 1, 1, sums + 2 * <int>POWERS * band[i])
            add_powers(x[i], second[i], 1, 1, sums + (2 * band[i] + 1) * <int>POWERS)
