# Student's 1 - alpha/2 quantile, for any df > 0; infinite where it overflows.
cdef double student_critical_value(double df, double alpha) noexcept nogil
# For positive arguments.
cdef double digamma(double x) noexcept nogil
cdef double trigamma(double x) noexcept nogil
# x^a y^b / (B(a, b) I_x(a, b)), where y = 1 - x, for x below the centre of the beta law.
cdef double beta_fraction(double a, double b, double x, double y, double precision) noexcept nogil
