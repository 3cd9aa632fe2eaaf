# Runs Newton's method on a block of rows side by side. Rows leave as they settle. No arithmetic
# joins two lanes, so a row's result does not depend on its neighbours. The work is cut into short
# loops, whose rounds the processor can overlap.

cdef enum:
    LANES = 96  # A block stays in the first-level cache.
    VECTOR = 8
    MOST_STEPS = 40
    FIELDS = 10  # of a Lane
    TERMS = 8

cdef float TOLERANCE = 1e-16


cdef struct Block:  # Each field of a struct is a line here, as vector instructions need.
    double lanes[FIELDS][LANES]
    double terms[2][TERMS][LANES]  # at the low and the high points
    int settled[LANES]  # A narrow flag has compilers interleave two vectors.


cdef inline void load(void* record, const double* column, int fields) noexcept nogil:
    cdef int field
    for field in range(fields):
        (<double*>record)[field] = column[field * LANES]


cdef inline void store(const void* record, double* column, int fields) noexcept nogil:
    cdef int field
    for field in range(fields):
        column[field * LANES] = (<const double*>record)[field]


cdef inline Lane new_lane(
    double bias, double chi, double kappa, double level, double z, bint in_range
) noexcept nogil:
    """A row out of Newton's range never starts, and so never counts as settled."""
    cdef double error = 1 if in_range and kappa >= 1 else NAN
    return Lane(bias, chi, -1, level, error, smaller(kappa - 1, 1e200), z, 0, 1e-100, 1e100)


cdef inline void start_block(Block* block, int n, Job job) noexcept nogil:
    cdef Lane lane
    cdef int i
    for i in range(n if job == OPTIMAL else 0):
        load(&lane, &block.lanes[0][i], FIELDS)
        if lane.bias < 0:
            lane.bias = guess_bias(lane.signal, lane.excess, lane.level, lane.z)
        store(&lane, &block.lanes[0][i], 1)
    for i in range(n if job != NONCOVERAGE else 0):
        load(&lane, &block.lanes[0][i], FIELDS)
        if lane.chi < 0:
            lane.chi, lane.rise = guess_chi(lane.bias, lane.excess, lane.level, lane.z), -1
        store(&lane, &block.lanes[0][i], 3)
    for i in range(n):
        load(&lane, &block.lanes[0][i], FIELDS)
        if lane.rise < 0:
            lane.rise = guess_rise(lane.bias, lane.excess, lane.level, lane.chi)
        store(&lane, &block.lanes[0][i], 3)


cdef inline void step_block(Block* block, int n, Job job) noexcept nogil:
    cdef double[2][LANES] b, offset
    cdef double[LANES] chi, fall, near, echo
    cdef double m2, corner
    cdef Lane lane
    cdef Terms low, high, terms
    cdef int i, side
    for i in range(n):
        load(&lane, &block.lanes[0][i], FIELDS)
        m2, chi[i] = lane.bias * lane.bias, lane.chi
        corner = lane.excess * m2
        fall[i] = m2 * (corner / lane.rise) if lane.rise > corner else m2
        b[0][i], b[1][i] = sqrt(m2 - fall[i]), sqrt(m2 + lane.rise)
        offset[0][i] = lane.bias - lane.chi - fall[i] / (lane.bias + b[0][i])
        offset[1][i] = lane.bias - lane.chi + lane.rise / (lane.bias + b[1][i])
    for side in range(2):
        for i in range(n):
            near[i] = vector_exp(-0.5 * smaller(offset[side][i] * offset[side][i], 625))
        for i in range(n):
            echo[i] = vector_exp(-2 * smaller(b[side][i] * chi[i], 50))
        for i in range(n):
            terms = terms_at(b[side][i], offset[side][i], chi[i], near[i], echo[i])
            store(&terms, &block.terms[side][0][i], TERMS)
    for i in range(n):
        load(&lane, &block.lanes[0][i], FIELDS)
        load(&low, &block.terms[0][0][i], TERMS)
        load(&high, &block.terms[1][0][i], TERMS)
        lane = advance(lane, fall[i], low, high, job)
        store(&lane, &block.lanes[0][i], FIELDS)
        block.settled[i] = <float>lane.error < TOLERANCE


cdef inline void iterate(Lane* lanes, int size, Job job) noexcept nogil:
    cdef Block block
    cdef int[LANES] active
    cdef int i, n, count = 0
    cdef bint start = True
    for i in range(size):
        active[count] = i
        count += lanes[i].error > 0
    for _ in range(MOST_STEPS):
        if count == 0:
            return
        # Filling the last vector with repeats costs less than two scalar lanes.
        n = 1 if count == 1 else (count + VECTOR - 1) // VECTOR * VECTOR
        for i in range(count, n):
            active[i] = active[0]
        for i in range(n):
            store(&lanes[active[i]], &block.lanes[0][i], FIELDS if job == OPTIMAL else 7)
        if start:
            start_block(&block, n, job)
        step_block(&block, n, job)
        n, count, start = count, 0, False
        for i in range(n):
            load(&lanes[active[i]], &block.lanes[0][i], FIELDS if job == OPTIMAL else 5)
            start |= job == OPTIMAL and lanes[active[i]].chi < 0
            active[count] = active[i]
            count += not block.settled[i]


cdef wide settle(Lane* lanes, int size, Job job) noexcept nogil:
    """Improve each lane that has an error, until that is negligible or the steps run out."""
    # Each job is compiled apart, as a choice inside a loop would keep it from vectorising.
    if job == NONCOVERAGE:
        iterate(lanes, size, NONCOVERAGE)
    elif job == CRITICAL:
        iterate(lanes, size, CRITICAL)
    else:
        iterate(lanes, size, OPTIMAL)
