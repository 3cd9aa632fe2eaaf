/* Compiles the file EBCI_TEMPLATE once for each width of vector. It is for the few loops that
 * compilers do not vectorise well, and serves one template in a module.
 *
 * In the template, `lanes` is a vector of LANES doubles. A function EBCI_LOOP(name)(i, ...) does
 * whole vectors of rows from i, and returns the first row that it left. EBCI_RUN(name, ...) calls
 * the widest version that the processor has, and then the one for single rows. */
#include "vector.h"

#define EBCI_JOIN(name, width) name##_##width
#define EBCI_NAME(name, width) EBCI_JOIN(name, width)
#define EBCI_LOOP(name) EBCI_TARGET ptrdiff_t EBCI_NAME(name, LANES)
#define EBCI_AT(address) (*(lanes *)(address))
#define EBCI_RUN(name, n, ...)                                 \
    do {                                                       \
        ptrdiff_t done = EBCI_WIDEST(name, n, __VA_ARGS__);    \
        if (done < n) name##_1(done, n, __VA_ARGS__);          \
    } while (0)

#ifdef EBCI_X86
#define EBCI_WIDEST(name, ...)                                   \
    (ebci_has_avx512()                ? name##_8(0, __VA_ARGS__) \
     : __builtin_cpu_supports("avx2") ? name##_4(0, __VA_ARGS__) : 0)
#define EBCI_CHOOSE EBCI_PICK
#define LANES 8
#define lanes ebci_octet
#define EBCI_TARGET static __attribute__((target("avx512f")))
#define EBCI_STREAM _mm512_stream_pd
#include EBCI_TEMPLATE
#undef LANES
#undef lanes
#undef EBCI_TARGET
#undef EBCI_STREAM
#define LANES 4
#define lanes ebci_quad
#define EBCI_TARGET static __attribute__((target("avx2")))
#define EBCI_STREAM _mm256_stream_pd
#include EBCI_TEMPLATE
#undef LANES
#undef lanes
#undef EBCI_TARGET
#undef EBCI_STREAM
#undef EBCI_CHOOSE
#else
#define EBCI_WIDEST(name, ...) 0
#endif

#define LANES 1
#define lanes double
#define EBCI_TARGET EBCI_INLINE
#define EBCI_STREAM(address, x) (*(address) = (x))
#define EBCI_CHOOSE(condition, a, b) ((condition) ? (a) : (b))
#include EBCI_TEMPLATE
#undef LANES
#undef lanes
