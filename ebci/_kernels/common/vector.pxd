from libc.stdint cimport int32_t, uint64_t


cdef extern from "vector.h" nogil:
    # As the return type of a private `noexcept nogil` function, this compiles the function, with
    # all that it calls, for AVX2 as well as for the plain instruction set.
    ctypedef void wide "EBCI_WIDE_VOID"

    uint64_t bits "ebci_bits"(double x)
    double from_bits "ebci_from_bits"(uint64_t bits)
    double smaller "ebci_min"(double a, double b)
    double larger "ebci_max"(double a, double b)
    double vector_exp "ebci_exp"(double x)
    double vector_log "ebci_log"(double x)
    double total "ebci_sum"(const double* a, Py_ssize_t n)
    double dot "ebci_dot"(const double* a, const double* b, Py_ssize_t n)
    double least "ebci_least"(const double* a, Py_ssize_t n)
    double greatest "ebci_greatest"(const double* a, Py_ssize_t n)
    double total_log "ebci_sum_logs"(const double* a, Py_ssize_t n)
    void prefetch "ebci_prefetch"(const void* address)
    Py_ssize_t find_nans "ebci_find_nans"(const double* a, Py_ssize_t n, int32_t* positions)
