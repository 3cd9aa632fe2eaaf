"""Numbers the distinct values of a column in one pass, with a hash table."""

from libc.stdint cimport int8_t, int16_t, int32_t, int64_t, uint8_t, uint32_t, uint64_t
from libc.stdlib cimport calloc, free
from libc.string cimport memcpy

ctypedef fused integer:
    int8_t
    int16_t
    int32_t
    int64_t

cdef struct Slot:
    uint64_t digest
    Py_ssize_t row_after  # one past the first row with this value; 0 for a free slot
    const uint8_t* record
    int32_t width
    int32_t code


cdef inline uint64_t mix(uint64_t word) noexcept nogil:
    """One to one, so equal digests and equal earlier words mean an equal last word."""
    word *= 0x9E3779B97F4A7C15ULL
    return (word ^ (word >> 32)) * 0xD6E8FEB86659FD93ULL


cdef inline uint64_t word_at(const uint8_t* place) noexcept nogil:
    cdef uint64_t word = 0
    memcpy(&word, place, 8)
    return word


cdef inline uint64_t digest_of(const uint8_t* record, Py_ssize_t width) noexcept nogil:
    cdef uint64_t digest = 0
    cdef uint32_t head = 0, tail = 0
    cdef Py_ssize_t at = 0
    if width >= 8:
        while at + 8 < width:
            digest = mix(digest ^ word_at(record + at))
            at += 8
        return mix(digest ^ word_at(record + width - 8))
    if width >= 4:
        memcpy(&head, record, 4)
        memcpy(&tail, record + width - 4, 4)
    elif width:
        head = record[0] << 16 | record[width // 2] << 8 | record[width - 1]
    return mix(<uint64_t>head << 32 | tail)


cdef inline bint holds(const Slot* slot, const uint8_t* record, Py_ssize_t width) noexcept nogil:
    """Whether a slot with the record's digest has its value. The digest settles the last word."""
    cdef Py_ssize_t at = 0
    if slot.width != width:
        return False
    while at + 8 < width:
        if word_at(slot.record + at) != word_at(record + at):
            return False
        at += 8
    return True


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
    cdef Py_ssize_t width = records.shape[1]
    if codes.shape[0] != records.shape[0] or width == 0 or (width > 1 and records.strides[1] != 1):
        raise ValueError("codes and records must match, and each record must be contiguous")
    return number(&records[0, 0], records.strides[0], width, NULL, codes)


def number_texts(const uint8_t[::1] data, const int64_t[::1] offsets, int32_t[::1] codes):
    """As `number_records`, for a valid Arrow column: row i is data[offsets[i]:offsets[i + 1]]."""
    if offsets.shape[0] != codes.shape[0] + 1 or offsets[codes.shape[0]] > data.shape[0]:
        raise ValueError("codes, offsets and data must match")
    return number(&data[0], 0, 0, &offsets[0], codes)


cdef bytearray number(
    const uint8_t* data,
    Py_ssize_t stride,
    Py_ssize_t width,
    const int64_t* offsets,
    int32_t[::1] codes,
):
    cdef const uint8_t* record
    cdef Py_ssize_t row
    cdef int bits = 6
    cdef int32_t count = 0
    cdef size_t at, size = 64
    cdef uint64_t digest
    cdef Slot* slots = <Slot*>calloc(size, sizeof(Slot))
    with nogil:
        for row in range(codes.shape[0]):
            if slots == NULL or count == 0x7FFFFFFF:
                break
            record = data + row * stride
            if offsets:
                record, width = data + offsets[row], offsets[row + 1] - offsets[row]
            digest = digest_of(record, width)
            at = digest >> (64 - bits)
            while slots[at].row_after and not (
                slots[at].digest == digest and holds(&slots[at], record, width)
            ):
                at = (at + 1) & (size - 1)
            if slots[at].row_after:
                codes[row] = slots[at].code
                continue
            slots[at] = Slot(digest, row + 1, record, <int32_t>width, count)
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


def number_objects(list cells, int32_t[::1] codes):
    """Number the cells by first appearance. Returns the distinct ones in that order."""
    if codes.shape[0] != len(cells):
        raise ValueError("codes and cells must have one length")
    cdef dict seen = {}
    cdef Py_ssize_t row
    for row in range(codes.shape[0]):
        cell = cells[row]
        code = seen.get(cell)
        if code is None:
            code = seen[cell] = len(seen)
        codes[row] = code
    return list(seen)


def look_up(const int32_t[::1] table, const int32_t[:] codes, int32_t[::1] out):
    """out = table[codes], without the 64-bit copy of the codes that NumPy makes."""
    if codes.shape[0] != out.shape[0]:
        raise ValueError("codes and out must have one length")
    cdef Py_ssize_t row
    with nogil:
        for row in range(codes.shape[0]):
            if <size_t>codes[row] >= <size_t>table.shape[0]:
                raise IndexError("a code lies outside the table")
            out[row] = table[codes[row]]
