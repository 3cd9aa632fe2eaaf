"""Numbers the distinct values of a column in one pass, with a hash table."""

from libc.stdint cimport int32_t, int64_t, uint8_t, uint32_t, uint64_t
from libc.stdlib cimport calloc, free
from libc.string cimport memcmp, memcpy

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
    """Number the records, each of adjacent bytes, by first appearance. Returns how many differ."""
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
    cdef bint failed = slots == NULL or count == 0x7FFFFFFF
    free(slots)
    if failed:
        raise MemoryError("too many distinct labels")
    return count


def find_first_rows(const int32_t[::1] codes, int64_t[::1] first):
    """Write the first row of each code that occurs into `first`, which starts as -1."""
    cdef Py_ssize_t row, unseen = first.shape[0]
    with nogil:
        for row in range(codes.shape[0]):
            if <size_t>codes[row] >= <size_t>first.shape[0]:
                raise IndexError("a code lies outside the range")
            if first[codes[row]] < 0:
                first[codes[row]], unseen = row, unseen - 1
                if not unseen:
                    break


def renumber(int32_t[::1] codes, const int32_t[::1] table):
    """Replace each code by its entry in `table`; -1 stays. NumPy would copy the codes twice."""
    cdef Py_ssize_t row
    with nogil:
        for row in range(codes.shape[0]):
            if <size_t>codes[row] < <size_t>table.shape[0]:
                codes[row] = table[codes[row]]
