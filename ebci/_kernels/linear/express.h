/* The scorer's arithmetic for ordinary rows of a model with one group and tables, in a few fused
 * AVX2 loops. It decides nothing: a row that is odd in any way, or whose table cell is not ready,
 * comes out as NaN and is left to the general scorer. lengths.pyx explains the formulas. */
#ifndef EBCI_EXPRESS_H
#define EBCI_EXPRESS_H

#include "tables.h"

#define EBCI_EXPRESS_ROWS 128
#define EBCI_EXPRESS_COVARIATES 32

typedef struct {
    const uint32_t *index; /* NULL for a table that the model does not use */
    const double *slots;
    int shift;
} ebci_table;

typedef struct {
    ebci_table by_error, moderation, quantiles, signal, critical;
    const double *centre, *stretch, *transform, *precision;
    double unit, scale, inverse_z, inflation, resolution;
    double constant_moment; /* 0 if the second moment depends on v */
    int covariates, intercept;
} ebci_plan;

typedef struct {
    const ebci_column *y, *se, *df, *weights, *x;
    double *written[4]; /* estimate, lower, upper, shrinkage */
    double *half;
} ebci_streams;

#if defined(__x86_64__) && defined(__GNUC__) && !defined(EBCI_PLAIN)
#include <immintrin.h>

#define ebci_has_express() (__builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma"))
#define EBCI_INLINE static inline __attribute__((target("avx2,fma"), always_inline))
#define EBCI_EACH(k) for (int k = 0; k < EBCI_EXPRESS_ROWS / 4; k++)
#define EBCI_FOUR(r) for (int r = 0; r < 4; r++)
#define EBCI_ALL _mm256_set1_pd
#define EBCI_KEY(x) _mm256_set1_epi64x((long long)(x))
#define EBCI_FMA _mm256_fmadd_pd
#define EBCI_LOW_HALVES(a, b) _mm256_insertf128_pd(a, _mm256_castpd256_pd128(b), 1)
#define EBCI_HIGH_HALVES(a, b) _mm256_permute2f128_pd(a, b, 0x31)

typedef __m256d ebci_block[EBCI_EXPRESS_ROWS / 4];

/* A block of numbers as table keys and places in their cells. */
typedef struct {
    union {
        __m256i four[EBCI_EXPRESS_ROWS / 4];
        uint64_t one[EBCI_EXPRESS_ROWS];
    } key;
    ebci_block place, square;
} ebci_cells;

/* Anything out of range gets key EBCI_KEYS, whose cell is NaN. */
EBCI_INLINE void ebci_locate(__m256d x, int shift, ebci_cells *cells, int k) {
    const double per_octave = (double)(1 << (52 - shift));
    ebci_quad_unsigned bits = (ebci_quad_unsigned)x;
    __m256i key = _mm256_sub_epi32((__m256i)(bits >> shift), EBCI_KEY(ebci_lowest_key(shift)));
    __m256d fraction = (__m256d)((bits & ((1ULL << shift) - 1)) | ebci_bits(per_octave));
    cells->key.four[k] = _mm256_min_epu32(key, EBCI_KEY(EBCI_KEYS));
    cells->place[k] = fraction - (per_octave + 0.5);
    cells->square[k] = cells->place[k] * cells->place[k];
}

/* This loop leaves the memory bus idle, so it fetches a block's worth from each of the `count`
 * addresses `ahead`. */
EBCI_INLINE void ebci_look_up(ebci_table table, const ebci_cells *cells, const char *const *ahead,
                              int count, ebci_block first, ebci_block second) {
#pragma GCC unroll 2
    EBCI_EACH(k) {
        __m256d sums[4];
        for (int j = 0; j < count / 2; j++) __builtin_prefetch(ahead[2 * j + (k & 1)] + 32 * k);
        for (int j = 0; j < 4; j++) {
            uint32_t slot = table.index[cells->key.one[4 * k + j]];
            const __m256d *c = (const __m256d *)(table.slots + slot);
            __m256d square = _mm256_broadcast_sd((const double *)&cells->square[k] + j);
            sums[j] = EBCI_FMA(EBCI_FMA(c[2], square, c[1]), square, c[0]);
        }
        __m256d a = _mm256_unpacklo_pd(sums[0], sums[1]), b = _mm256_unpacklo_pd(sums[2], sums[3]);
        first[k] = EBCI_FMA(EBCI_HIGH_HALVES(a, b), cells->place[k], EBCI_LOW_HALVES(a, b));
        if (!second) continue;
        a = _mm256_unpackhi_pd(sums[0], sums[1]), b = _mm256_unpackhi_pd(sums[2], sums[3]);
        second[k] = EBCI_FMA(EBCI_HIGH_HALVES(a, b), cells->place[k], EBCI_LOW_HALVES(a, b));
    }
}

/* `count` vectors of a column, from row `first`. */
EBCI_INLINE void ebci_vectors(ebci_column column, ptrdiff_t first, int count, __m256d *out) {
    const char *at = column.data + first * column.stride;
    if (column.stride == 8 && !column.single) {
        for (int k = 0; k < count; k++) out[k] = _mm256_loadu_pd((const double *)at + 4 * k);
    } else if (column.stride == 4 && column.single) {
        for (int k = 0; k < count; k++)
            out[k] = _mm256_cvtps_pd(_mm_loadu_ps((const float *)at + 4 * k));
    } else {
        for (int k = 0; k < count; k++, first += 4)
            out[k] = (__m256d){ebci_value(column, first), ebci_value(column, first + 1),
                               ebci_value(column, first + 2), ebci_value(column, first + 3)};
    }
}

/* A block of a column, in place if it can be. */
EBCI_INLINE const ebci_quad *ebci_read(ebci_column column, ptrdiff_t first, ebci_block copy) {
    if (column.stride == 8 && !column.single && (uintptr_t)column.data % 8 == 0)
        return (const ebci_quad *)(column.data + 8 * first);
    ebci_vectors(column, first, EBCI_EXPRESS_ROWS / 4, copy);
    return (const ebci_quad *)copy;
}

/* NaN where `test` is not positive and finite, otherwise x. */
EBCI_INLINE __m256d ebci_needs_positive(__m256d test, __m256d x) {
    return _mm256_or_pd(x, _mm256_cmp_pd(test, test - test, _CMP_NGT_UQ));
}

/* Sixteen rows at a time share each coefficient, and keep four sums going. */
EBCI_INLINE void ebci_design(const ebci_plan *m, const ebci_column *columns, ptrdiff_t first,
                             ebci_block baseline, ebci_block q) {
    const int p = m->covariates, skip = m->intercept, side = p + skip + 1;
    const double *last = m->transform + (side - 1) * side;
    for (int k = 0; k < EBCI_EXPRESS_ROWS / 4; k += 4) {
        __m256d x[EBCI_EXPRESS_COVARIATES][4], sum[4], squares[4], z[4];
        EBCI_FOUR(r) sum[r] = EBCI_ALL(skip ? last[0] : 0);
        for (int j = 0; j < p; j++) {
            const ebci_column column = columns[j];
            const double centre = m->centre[j], stretch = m->stretch[j], factor = last[skip + j];
            /* The columns of a row-major matrix share their lines, so each fetches a part. */
            const char *ahead = column.data + (first + 4 * k + EBCI_EXPRESS_ROWS) * column.stride;
            if (column.stride > 8) ahead += 120 * j;
            if (p > 3) __builtin_prefetch(ahead), __builtin_prefetch(ahead + 64);
            ebci_vectors(column, first + 4 * k, 4, z);
            EBCI_FOUR(r) {
                x[j][r] = (z[r] - centre) * stretch;
                sum[r] = EBCI_FMA(x[j][r], EBCI_ALL(factor), sum[r]);
            }
        }
        EBCI_FOUR(r)
            baseline[k + r] = EBCI_FMA(sum[r], EBCI_ALL(-m->scale), EBCI_ALL(m->centre[p]));
        if (m->by_error.index) continue;
        EBCI_FOUR(r) squares[r] = EBCI_ALL(skip ? m->precision[0] : 0);
        for (int j = 0; j < p; j++) {
            const double *factors = m->transform + (skip + j) * side;
            const double weight = m->precision[skip + j];
            EBCI_FOUR(r) z[r] = x[j][r] + (skip ? factors[0] : 0);
            for (int i = 0; i < j; i++)
                EBCI_FOUR(r) z[r] = EBCI_FMA(x[i][r], EBCI_ALL(factors[skip + i]), z[r]);
            EBCI_FOUR(r) squares[r] = EBCI_FMA(z[r] * weight, z[r], squares[r]);
        }
        EBCI_FOUR(r) q[k + r] = squares[r] * m->inflation;
    }
}

/* The odds, and the length over 1 - w, for models in which more than se matters. With df, `usual`
 * gets the unshrunk half-length over z. */
EBCI_INLINE void ebci_lengths(const ebci_plan *m, const ebci_streams *io, ptrdiff_t first,
                              const char *const *ahead, const ebci_quad *se, const ebci_block q,
                              ebci_block odds, ebci_block length, ebci_block usual) {
    ebci_cells cells;
    ebci_block v, a, b;
    EBCI_EACH(k) v[k] = se[k] * m->unit, v[k] = ebci_needs_positive(v[k], v[k] * v[k]);
    if (io->df->data) {
        const ebci_quad *df = ebci_read(*io->df, first, a);
        EBCI_EACH(k) ebci_locate(df[k], m->moderation.shift, &cells, k);
        ebci_look_up(m->moderation, &cells, NULL, 0, a, b);
        ebci_look_up(m->quantiles, &cells, NULL, 0, length, usual);
        EBCI_EACH(k) {
            v[k] = EBCI_FMA(b[k], v[k], a[k]), usual[k] *= se[k] * m->inverse_z;
            b[k] = length[k] * m->inverse_z;
        }
    }
    if (m->constant_moment) {
        const double tau = m->constant_moment, inverse_root = 1 / sqrt(tau);
        EBCI_EACH(k) odds[k] = tau / v[k], a[k] = EBCI_ALL(inverse_root);
    } else {
        EBCI_EACH(k) ebci_locate(v[k], m->signal.shift, &cells, k);
        ebci_look_up(m->signal, &cells, ahead, 6, odds, a);
    }
    EBCI_EACH(k) ebci_locate(EBCI_FMA(q[k] * a[k], a[k], odds[k]), m->critical.shift, &cells, k);
    if (m->constant_moment)
        ebci_look_up(m->critical, &cells, ahead, 10, length, NULL);
    else
        ebci_look_up(m->critical, &cells, ahead + 6, 4, length, NULL);
    EBCI_EACH(k) length[k] *= odds[k] * v[k] * a[k];
    if (io->df->data) EBCI_EACH(k) length[k] *= b[k];
}

/* This block's four outputs, then the next block's se, y, df and first three covariates. */
EBCI_INLINE void ebci_next(const ebci_streams *io, int p, ptrdiff_t first, const char **ahead) {
    const ebci_column *columns[6] = {io->se, io->y, io->df, io->x, io->x + 1, io->x + 2};
    for (int j = 0; j < 4; j++) ahead[j] = (const char *)(io->written[j] + first);
    for (int j = 0; j < 6; j++) {
        ebci_column column = j < 3 + p && columns[j]->data ? *columns[j] : *io->y;
        ahead[4 + j] = column.data + (first + EBCI_EXPRESS_ROWS) * column.stride;
        /* The columns of a row-major matrix share their lines: each takes a part of them. */
        if (j > 3 && column.stride > 8) ahead[4 + j] += (j - 3) * sizeof(ebci_block);
    }
}

/* Scores a block of rows, adds the finished ones to `totals` (shrinkage, half-length, unshrunk
 * half-length over z; the greatest overshoot), and sets a bit for each of the others. */
EBCI_INLINE void ebci_score_block(const ebci_plan *m, const ebci_streams *io, ptrdiff_t first,
                                  ebci_block baseline, ebci_block q, __m256d *totals,
                                  uint8_t *unfinished) {
    ebci_block se_copy, y_copy, usual, odds, length;
    const ebci_quad *se = ebci_read(*io->se, first, se_copy);
    const char *ahead[10];
    ebci_next(io, m->covariates, first, ahead);
    if (m->covariates) ebci_design(m, io->x, first, baseline, q);
    if (m->by_error.index) {
        ebci_cells cells;
        EBCI_EACH(k) ebci_locate(se[k] * m->unit, m->by_error.shift, &cells, k);
        ebci_look_up(m->by_error, &cells, ahead, 6, odds, length);
    } else {
        ebci_lengths(m, io, first, ahead, se, q, odds, length, usual);
    }
    if (io->weights->data) {
        const ebci_quad *weights = ebci_read(*io->weights, first, y_copy);
        EBCI_EACH(k) length[k] = ebci_needs_positive(weights[k], length[k]);
    }
    const ebci_quad *y = ebci_read(*io->y, first, y_copy);
    const ebci_quad *unshrunk = io->df->data ? (const ebci_quad *)usual : se;
    ebci_quad *out[4];
    __m256d sum_w = totals[0], sum_half = totals[1], sum_usual = totals[2], furthest = totals[3];
    const double scale = m->scale, resolution = m->resolution;
    for (int j = 0; j < 4; j++) out[j] = (ebci_quad *)(io->written[j] + first);
    EBCI_EACH(k) {
        __m256d rest = 1 / (1 + odds[k]), gap = y[k] - baseline[k], w = odds[k] * rest;
        __m256d half = length[k] * scale * rest, centre = _mm256_blendv_pd(
            EBCI_FMA(w, gap, baseline[k]), _mm256_fnmadd_pd(rest, gap, y[k]), 1 - odds[k]);
        __m256d overshoot = _mm256_fnmadd_pd(half, EBCI_ALL(resolution),
                                             _mm256_andnot_pd(EBCI_ALL(-0.0), centre));
        __m256d finished = _mm256_cmp_pd(overshoot, EBCI_ALL(INFINITY), _CMP_LT_OQ);
        sum_w += _mm256_and_pd(finished, w), sum_half += _mm256_and_pd(finished, half);
        sum_usual += _mm256_and_pd(finished, unshrunk[k]);
        furthest = _mm256_max_pd(_mm256_and_pd(finished, overshoot), furthest);
        unfinished[k] = (uint8_t)(_mm256_movemask_pd(finished) ^ 15);
        out[0][k] = centre, out[1][k] = centre - half, out[2][k] = centre + half, out[3][k] = w;
    }
    if (io->half)
        EBCI_EACH(k) ((ebci_quad *)(io->half + first))[k] = length[k] * scale * (1 / (1 + odds[k]));
    totals[0] = sum_w, totals[1] = sum_half, totals[2] = sum_usual, totals[3] = furthest;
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
    if (!m.covariates) ebci_design(&m, io.x, 0, baseline, q);
    for (; first + EBCI_EXPRESS_ROWS <= end; first += EBCI_EXPRESS_ROWS) {
        uint64_t unfinished[EBCI_EXPRESS_ROWS / 32]; /* a byte for every four rows */
        ebci_score_block(&m, &io, first, baseline, q, sums, (uint8_t *)unfinished);
        for (int j = 0; j < EBCI_EXPRESS_ROWS / 32; j++)
            for (uint64_t left = unfinished[j]; left; left &= left - 1) {
                int bit = __builtin_ctzll(left);
                rows_left[count++] = first + 32 * j + bit / 8 * 4 + bit % 8;
            }
    }
    while (first < end) rows_left[count++] = first++;
    for (int j = 0; j < 4; j++) {
        totals[0] += sums[0][j], totals[1] += sums[1][j], totals[2] += sums[2][j] / m.inverse_z;
        totals[3] = ebci_max(sums[3][j], totals[3]);
    }
    return count;
}
#else
#define ebci_has_express() 0
#define ebci_express(plan, streams, first, n, totals, rows_left) 0
#endif

#endif
