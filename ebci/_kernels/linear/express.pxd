from libc.stdint cimport uint32_t

from ebci._kernels.common.tiles cimport Column, Input


cdef extern from "express.h" nogil:
    enum:
        BLOCK "EBCI_EXPRESS_ROWS"
        MOST_COVARIATES "EBCI_EXPRESS_COVARIATES"

    ctypedef struct Table "ebci_table":
        const uint32_t* index
        const double* slots
        int shift

    ctypedef struct Plan "ebci_plan":
        Table by_error, moderation, quantiles, signal, critical
        Input centre, stretch, transform, precision
        double unit, scale, inverse_z, inflation, resolution, constant_moment
        int covariates, intercept

    ctypedef struct Streams "ebci_streams":
        const Column* y
        const Column* se
        const Column* df
        const Column* weights
        const Column* x
        double* written[4]
        double* half

    bint has_express "ebci_has_express"()
    Py_ssize_t express "ebci_express"(const Plan* plan, const Streams* streams, Py_ssize_t first,
                                      Py_ssize_t n, double* totals, void* rows_left)
