# Moments within narrow bands of the variance v. A float's leading bits name its band.

from libc.stdint cimport int64_t, uint64_t

from ebci._kernels.tiles cimport TILE, Input, Tiles
from ebci._kernels.vector cimport add_scaled, bits, from_bits

cdef enum:
    POWERS = 8
    BAND_SHIFT = 48  # sixteen bands an octave


cdef inline void add_powers(Input low, double fourth, double weight, double* into) noexcept nogil:
    add_scaled(low, weight, into)
    add_scaled(low, weight * fourth, into + 4)


cdef inline void add_rows(Tiles tiles, Input v, Input first, Input second, const int64_t* origin,
                          uint64_t bands, double* sums) noexcept nogil:
    """Add x^0 to x^7 times `first` and `second`, or with no `second`, times first^0 to first^4.

    x runs from -1 to 1 across the band.
    """
    cdef double powers[TILE][4]
    cdef double x, weight
    cdef double* own
    cdef uint64_t band
    cdef Py_ssize_t i, j, n = tiles.size
    for i in range(n):
        x = from_bits((bits(v[i]) << (64 - BAND_SHIFT) >> 12) | bits(2.0)) - 3
        powers[i][0], powers[i][1], powers[i][2], powers[i][3] = 1, x, x * x, x * x * x
    for i in range(n):
        band = min((bits(v[i]) >> BAND_SHIFT) - origin[tiles.group[i]], bands - 1)
        x = powers[i][2] * powers[i][2]
        if second != NULL:
            own = sums + 2 * <int>POWERS * band
            add_powers(powers[i], x, first[i], own)
            add_powers(powers[i], x, second[i], own + <int>POWERS)
            continue
        own, weight = sums + 5 * <int>POWERS * band, 1
        for j in range(5):
            add_powers(powers[i], x, weight, own + j * <int>POWERS)
            weight *= first[i]
