/* The verifier of Linux 6.1 forgets a check of a value if the compiler has put a copy of it on the
 * stack before the check. AT_MOST() gives a value that has its bound from the start. */
#pragma once

#include <stdint.h>

/* `limit` is a constant. */
#ifdef __bpf__
#define AT_MOST(value, limit)                                                           \
    ({                                                                                  \
        uint64_t bounded_ = (value);                                                    \
        __asm__ volatile("if %0 <= %1 goto +1; %0 = %1" : "+r"(bounded_) : "i"(limit)); \
        bounded_;                                                                       \
    })
#else
#define AT_MOST(value, limit) ((uint64_t)(value) < (limit) ? (uint64_t)(value) : (limit))
#endif
