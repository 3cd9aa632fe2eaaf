from libc.stdint cimport int32_t

from ebci._kernels.common.tables cimport Curve
from ebci._kernels.common.tiles cimport Input, Tile

cdef enum Kind:
    ROBUST, OPTIMAL, MISSING_NOISE

cdef struct RowSpread:
    # Variances: the power law, the moment that sets the shrinkage, a bound on the second moment,
    # that bound with an allowance for heavy tails, and the noise that the baseline has absorbed.
    Tile power_law, shrinking, bound, robust_bound, missing_noise
    Tile log_v


cdef class SpreadCurve(Curve):
    cdef Kind kind
    cdef Input level, gamma, low, high, tilt, pivot
    cdef Input centre, step, heavy, seen, margin, missing

    cdef void power_law(self, Input v, const int32_t* group, Py_ssize_t n,
                        RowSpread* row) noexcept nogil
    cdef void describe(self, Input v, const int32_t* group, Py_ssize_t n,
                       RowSpread* row) noexcept nogil
