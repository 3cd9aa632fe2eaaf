"""Numbers the distinct values of a column in one pass, with a hash table."""

from libc.stdint cimport int8_t, int16_t, int32_t, int64_t, uint8_t, uint32_t, uint64_t
from libc.stdlib cimport calloc, free
from libc.string cimport memcmp, memcpy

ctypedef fused integer:
    int8_t
    int16_t
    int32_t
    int64_t

cdef struct Slot:
    uint64_t digest
    Py_ssize_t row_after  # one past the first row with this value; 0 for a free slot
    int32_t code


cdef inline uint64_t mix(uint64_t word) noexcept nogil:
    """One to one, so equal digests of up to eight bytes mean equal values."""
    word *= 0x9E3779B97F4A7C15ULL
    return (word ^ (word >> 32)) * 0xD6E8FEB86659FD93ULL


cdef inline uint64_t digest_of(const uint8_t* record, Py_ssize_t width) noexcept nogil:
    cdef uint64_t digest = 0, word = 0
    cdef uint32_t half = 0
    cdef Py_ssize_t at = 0
    while at + 8 <= width:
        memcpy(&word, record + at, 8)
        digest = mix(digest ^ word)
        at += 8
    if at == width:
        return digest
    if at + 4 <= width:
        memcpy(&half, record + at, 4)
        at += 4
    word = half
    while at < width:
        word = word << 8 | record[at]
        at += 1
    return mix(digest ^ word)


cdef Slot* doubled(Slot* slots, int bits) noexcept nogil:
    """The same entries in a table of 2**(bits + 1) slots. Frees the old one."""
    cdef size_t size = (<size_t>1) << bits, old, at
    cdef Slot* larger = <Slot*>calloc(2 * size, sizeof(Slot))
    if larger != NULL:
        for old in range(size):
            if slots[old].row_after:
                at = slots[old].digest >> (63 - bits)
                while larger[at].row_after:
                    at = (at + 1) & (2 * size - 1)
                larger[at] = slots[old]
    free(slots)
    return larger


def number_records(const uint8_t[:, :] records, int32_t[::1] codes):
    """Number the records by first appearance. Returns the first row of each, as int64 bytes.

    The bytes of a record must be adjacent.
    """
    cdef Py_ssize_t width = records.shape[1], row
    if codes.shape[0] != records.shape[0] or width == 0 or (width > 1 and records.strides[1] != 1):
        raise ValueError("codes and records must match, and each record must be contiguous")
    cdef int bits = 6
    cdef int32_t count = 0
    cdef size_t at, size = 64
    cdef uint64_t digest
    cdef Slot* slots = <Slot*>calloc(size, sizeof(Slot))
    with nogil:
        for row in range(records.shape[0]):
            if slots == NULL or count == 0x7FFFFFFF:
                break
            digest = digest_of(&records[row, 0], width)
            at = digest >> (64 - bits)
            while slots[at].row_after and (
                slots[at].digest != digest
                or width > 8
                and memcmp(&records[row, 0], &records[slots[at].row_after - 1, 0], width)
            ):
                at = (at + 1) & (size - 1)
            if slots[at].row_after:
                codes[row] = slots[at].code
                continue
            slots[at] = Slot(digest, row + 1, count)
            codes[row] = count
            count += 1
            # Few collisions matter more than space until the table leaves the cache.
            if <size_t>count > size // (4 if bits < 16 else 2):
                slots = doubled(slots, bits)
                bits += 1
                size *= 2
    cdef int64_t[::1] first
    try:
        if slots == NULL or count == 0x7FFFFFFF:
            raise MemoryError("too many distinct labels")
        rows = bytearray(8 * <Py_ssize_t>count)
        first = memoryview(rows).cast("q")
        for at in range(size):
            if slots[at].row_after:
                first[slots[at].code] = slots[at].row_after - 1
        return rows
    finally:
        free(slots)


def number_integers(const integer[:] values, int64_t low, int64_t[::1] first, int32_t[::1] codes):
    """Number integers of a small range in ascending order, which needs no hashing.

    `first` has a -1 for each integer from `low` on, and gets the first row of those that occur.
    """
    if codes.shape[0] != values.shape[0]:
        raise ValueError("codes and values must have one length")
    cdef Py_ssize_t row
    cdef size_t at, span = first.shape[0]
    cdef int32_t count = 0
    cdef int32_t[::1] ranks = memoryview(bytearray(4 * span)).cast("i")
    with nogil:
        for row in range(values.shape[0]):
            at = <uint64_t>values[row] - <uint64_t>low
            if at >= span:
                raise IndexError("a value lies outside the range")
            codes[row] = <int32_t>at
            if not ranks[at]:
                ranks[at], first[at] = 1, row
        for at in range(span):
            count += ranks[at]
            ranks[at] = count - 1
        if <size_t>count < span:
            for row in range(codes.shape[0]):
                codes[row] = ranks[codes[row]]
