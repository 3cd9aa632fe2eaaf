# Student's 1 - alpha/2 quantile, for any df > 0; infinite where it overflows.
cdef double student_critical_value(double df, double alpha) noexcept nogil
# For positive arguments.
cdef double digamma(double x) noexcept nogil
cdef double trigamma(double x) noexcept nogil
