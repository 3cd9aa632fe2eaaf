/* The scorer's arithmetic for ordinary rows of a model with one group and tables, in a few fused
 * AVX2 loops. It decides nothing: a row that is odd in any way, or whose table cell is not ready,
 * comes out as NaN and is left to the general scorer. lengths.pyx explains the formulas. */
#ifndef EBCI_EXPRESS_H
#define EBCI_EXPRESS_H

#include "tables.h"

#define EBCI_EXPRESS_ROWS 64
#define EBCI_EXPRESS_COVARIATES 32

typedef struct {
    const uint32_t *index; /* NULL for a table that the model does not use */
    const double *slots;
} ebci_table;

typedef struct {
    ebci_table by_error, moderation, quantiles, signal, critical;
    const double *centre, *stretch, *transform, *precision;
    double unit, z, inflation, resolution;
    int covariates, intercept;
} ebci_plan;

typedef struct {
    const ebci_column *y, *se, *df, *weights, *x;
    double *estimate, *lower, *upper, *shrinkage, *half;
} ebci_streams;

#if defined(__x86_64__) && defined(__GNUC__) && !defined(EBCI_PLAIN)
#include <immintrin.h>

#define ebci_has_express() (__builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma"))
#define EBCI_INLINE static inline __attribute__((target("avx2,fma"), always_inline))
#define EBCI_EACH(k) for (int k = 0; k < EBCI_EXPRESS_ROWS / 4; k++)
#define EBCI_ALL _mm256_set1_pd
#define EBCI_FMA _mm256_fmadd_pd

typedef __m256d ebci_block[EBCI_EXPRESS_ROWS / 4];

/* A block of numbers as table keys and places in their cells. */
typedef struct {
    union {
        __m256i four[EBCI_EXPRESS_ROWS / 4];
        uint64_t one[EBCI_EXPRESS_ROWS];
    } key;
    ebci_block place, square;
} ebci_cells;

EBCI_INLINE void ebci_locate(__m256d x, ebci_cells *cells, int k) {
    ebci_quad_unsigned bits = (ebci_quad_unsigned)x, key = (bits >> EBCI_SHIFT) - EBCI_LOWEST_KEY;
    __m256d place = (__m256d)(bits << (64 - EBCI_SHIFT) >> 12 | 0x3ff0000000000000ULL) - 1.5;
    cells->key.four[k] = (__m256i)(key & (ebci_quad_unsigned)(key / EBCI_KEYS == 0));
    cells->place[k] = place;
    cells->square[k] = place * place;
}

EBCI_INLINE void ebci_look_up(ebci_table table, const ebci_cells *cells, int k, __m256d *first,
                              __m256d *second) {
    __m256d row[4];
    for (int j = 0; j < 4; j++) {
        const __m256d *c = (const __m256d *)(table.slots + table.index[cells->key.one[4 * k + j]]);
        __m256d square = _mm256_broadcast_sd((const double *)&cells->square[k] + j);
        row[j] = EBCI_FMA(EBCI_FMA(c[2], square, c[1]), square, c[0]);
    }
    __m256d low02 = _mm256_insertf128_pd(row[0], _mm256_castpd256_pd128(row[2]), 1);
    __m256d low13 = _mm256_insertf128_pd(row[1], _mm256_castpd256_pd128(row[3]), 1);
    __m256d high02 = _mm256_permute2f128_pd(row[0], row[2], 0x31);
    __m256d high13 = _mm256_permute2f128_pd(row[1], row[3], 0x31);
    __m256d at = cells->place[k];
    *first = EBCI_FMA(_mm256_unpacklo_pd(high02, high13), at, _mm256_unpacklo_pd(low02, low13));
    *second = EBCI_FMA(_mm256_unpackhi_pd(high02, high13), at, _mm256_unpackhi_pd(low02, low13));
}

/* Four rows of a column. `nudge` spreads the fetches of the columns of one matrix over its lines. */
EBCI_INLINE __m256d ebci_read(ebci_column column, ptrdiff_t row, int nudge) {
    const char *at = column.data + row * column.stride;
    __builtin_prefetch(at + 256 * column.stride + nudge);
    if (__builtin_expect(column.stride == 8 && !column.single, 1))
        return _mm256_loadu_pd((const double *)at);
    if (column.stride == 4 && column.single) return _mm256_cvtps_pd(_mm_loadu_ps((const float *)at));
    return (__m256d){ebci_value(column, row), ebci_value(column, row + 1),
                     ebci_value(column, row + 2), ebci_value(column, row + 3)};
}

/* NaN where `test` is not positive and finite, otherwise x. */
EBCI_INLINE __m256d ebci_needs_positive(__m256d test, __m256d x) {
    return _mm256_or_pd(x, _mm256_cmp_pd(test, test - test, _CMP_NGT_UQ));
}

EBCI_INLINE void ebci_design(const ebci_plan *m, const ebci_column *columns, ptrdiff_t first, int p,
                             ebci_block baseline, ebci_block q) {
    const int skip = m->intercept, side = p + skip + 1;
    const double *last = m->transform + (side - 1) * side;
    EBCI_EACH(k) {
        __m256d x[EBCI_EXPRESS_COVARIATES];
        __m256d sum = EBCI_ALL(skip ? last[0] : 0), squares = EBCI_ALL(skip ? m->precision[0] : 0);
        for (int j = 0; j < p; j++) {
            x[j] = (ebci_read(columns[j], first + 4 * k, 24 * j) - m->centre[j]) * m->stretch[j];
            sum = EBCI_FMA(x[j], EBCI_ALL(last[skip + j]), sum);
        }
        baseline[k] = EBCI_FMA(sum, EBCI_ALL(-1 / m->unit), EBCI_ALL(m->centre[p]));
        if (m->by_error.index) continue;
        for (int j = 0; j < p; j++) {
            const double *factors = m->transform + (skip + j) * side;
            __m256d z = x[j] + (skip ? factors[0] : 0);
            for (int i = 0; i < j; i++) z = EBCI_FMA(x[i], EBCI_ALL(factors[skip + i]), z);
            squares = EBCI_FMA(z * m->precision[skip + j], z, squares);
        }
        q[k] = squares * m->inflation;
    }
}

/* Scores EBCI_EXPRESS_ROWS rows from `first`, adds the finished ones to `totals` (shrinkage,
 * half-length, unshrunk half-length; the greatest overshoot), and returns a bit for each other. */
EBCI_INLINE uint64_t ebci_block_of_rows(const ebci_plan *m, const ebci_streams *io, ptrdiff_t first,
                                        int direct, ebci_block baseline, ebci_block q,
                                        __m256d *totals) {
    ebci_cells cells, df_cells;
    ebci_block usual, v, odds, spread;
    const ebci_column y = *io->y, se = *io->se;
    const int with_df = !direct && io->df->data;
    uint64_t left = 0;
    switch (m->covariates) { /* a literal count unrolls the loops */
        case 0: break;
        case 1: ebci_design(m, io->x, first, 1, baseline, q); break;
        case 2: ebci_design(m, io->x, first, 2, baseline, q); break;
        case 3: ebci_design(m, io->x, first, 3, baseline, q); break;
        default: ebci_design(m, io->x, first, m->covariates, baseline, q);
    }
    if (with_df) EBCI_EACH(k) ebci_locate(ebci_read(*io->df, first + 4 * k, 0), &df_cells, k);
    EBCI_EACH(k) {
        __m256d s = usual[k] = ebci_read(se, first + 4 * k, 0), base, share, pooled, own;
        s *= m->unit;
        if (io->weights->data) s = ebci_needs_positive(ebci_read(*io->weights, first + 4 * k, 0), s);
        if (!direct) s = ebci_needs_positive(s, s * s);
        v[k] = s;
        if (with_df) {
            ebci_look_up(m->moderation, &df_cells, k, &base, &share);
            ebci_look_up(m->quantiles, &df_cells, k, &pooled, &own);
            s = EBCI_FMA(share, s, base);
            v[k] = s * pooled * (1 / m->z); /* carries Student's factor into the length */
            usual[k] *= own * (1 / m->z);
        }
        ebci_locate(s, &cells, k);
    }
    if (!direct) {
        EBCI_EACH(k) {
            __m256d inverse_root;
            ebci_look_up(m->signal, &cells, k, &odds[k], &inverse_root);
            spread[k] = odds[k] * v[k] * inverse_root;
            ebci_locate(EBCI_FMA(q[k] * inverse_root, inverse_root, odds[k]), &df_cells, k);
        }
    }
    EBCI_EACH(k) {
        ptrdiff_t row = first + 4 * k;
        __m256d own_odds, length, unused;
        __builtin_prefetch((k & 1 ? io->estimate : io->lower) + row + 128);
        __builtin_prefetch((k & 1 ? io->upper : io->shrinkage) + row + 128);
        if (direct) {
            ebci_look_up(m->by_error, &cells, k, &own_odds, &length);
        } else {
            ebci_look_up(m->critical, &df_cells, k, &length, &unused);
            own_odds = odds[k], length *= spread[k];
        }
        __m256d value = ebci_read(y, row, 0), gap = value - baseline[k], rest = 1 / (1 + own_odds);
        __m256d w = _mm256_min_pd(EBCI_ALL(1), own_odds * rest), half = length * (1 / m->unit) * rest;
        __m256d centre = _mm256_blendv_pd(EBCI_FMA(w, gap, baseline[k]),
                                          _mm256_fnmadd_pd(rest, gap, value), 1 - own_odds);
        __m256d overshoot = EBCI_FMA(half, EBCI_ALL(-m->resolution),
                                     _mm256_andnot_pd(EBCI_ALL(-0.0), centre));
        __m256d finished = _mm256_cmp_pd(overshoot, EBCI_ALL(INFINITY), _CMP_LT_OQ);
        _mm256_storeu_pd(io->estimate + row, centre);
        _mm256_storeu_pd(io->lower + row, centre - half);
        _mm256_storeu_pd(io->upper + row, centre + half);
        _mm256_storeu_pd(io->shrinkage + row, w);
        if (io->half) _mm256_storeu_pd(io->half + row, half);
        totals[0] += _mm256_and_pd(finished, w);
        totals[1] += _mm256_and_pd(finished, half);
        totals[2] += _mm256_and_pd(finished, usual[k]);
        totals[3] = _mm256_max_pd(_mm256_and_pd(finished, overshoot), totals[3]);
        left = left >> 4 | (uint64_t)_mm256_movemask_pd(finished) << 60;
    }
    return ~left;
}

/* Scores the whole blocks among n rows from `first`. Lists the rows left over, and counts them. */
__attribute__((target("avx2,fma"))) static ptrdiff_t ebci_express(
    const ebci_plan *plan, const ebci_streams *streams, ptrdiff_t first, ptrdiff_t n,
    double *totals, ptrdiff_t *rows_left) {
    const ebci_plan m = *plan; /* copies, which no store can alias */
    const ebci_streams io = *streams;
    __m256d sums[4] = {{0}, {0}, {0}, {0}};
    ebci_block baseline, q;
    ptrdiff_t count = 0, end = first + n;
    if (!m.covariates) ebci_design(&m, io.x, 0, 0, baseline, q);
    for (; first + EBCI_EXPRESS_ROWS <= end; first += EBCI_EXPRESS_ROWS) {
        uint64_t left = m.by_error.index ? ebci_block_of_rows(&m, &io, first, 1, baseline, q, sums)
                                         : ebci_block_of_rows(&m, &io, first, 0, baseline, q, sums);
        for (; left; left &= left - 1) rows_left[count++] = first + __builtin_ctzll(left);
    }
    while (first < end) rows_left[count++] = first++;
    for (int j = 0; j < 4; j++) {
        totals[0] += sums[0][j], totals[1] += sums[1][j], totals[2] += m.z * sums[2][j];
        totals[3] = ebci_max(sums[3][j], totals[3]);
    }
    return count;
}
#else
#define ebci_has_express() 0
#define ebci_express(plan, streams, first, n, totals, rows_left) 0
#endif

#endif
