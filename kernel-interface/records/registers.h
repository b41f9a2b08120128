/* The user registers that a sample carries for unwinding: all the general ones, since assembly code
 * keeps its frame in any of them. */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <string.h>

#if defined(__x86_64__)

/* ax bx cx dx si di bp sp ip, and r8 to r15. */
#define SAMPLED_REGISTER_MASK UINT64_C(0xff01ff)
#define SAMPLED_REGISTERS 17
#define SAMPLED_SP 7
#define REGISTERS_MAY_BE_STALE true /* in a sample of the kernel's entry code */

/* Fills `numbered` in DWARF's order, and returns the program counter. */
static inline uint64_t registers_unpack(const uint64_t *sampled, uint64_t *numbered) {
    static const uint8_t place[] = {0, 3, 2, 1, 4, 5, 6, 7, 9, 10, 11, 12, 13, 14, 15, 16, 8};
    for (size_t i = 0; i < sizeof place; i++)
        numbered[i] = sampled[place[i]];
    return sampled[8];
}

/* Whether the program counter is just behind a system call, which leaves a copy of it in cx. */
static inline bool registers_after_system_call(const uint64_t *sampled) {
    return sampled[2] == sampled[8];
}

#elif defined(__aarch64__)

/* x0 to x30, sp and pc. */
#define SAMPLED_REGISTER_MASK ((UINT64_C(1) << 33) - 1)
#define SAMPLED_REGISTERS 33
#define SAMPLED_SP 31
#define REGISTERS_MAY_BE_STALE false

static inline uint64_t registers_unpack(const uint64_t *sampled, uint64_t *numbered) {
    memcpy(numbered, sampled, 32 * sizeof *sampled);
    return sampled[32];
}

static inline bool registers_after_system_call(const uint64_t *sampled) {
    (void)sampled;
    return false;
}

#else
#error "everprof knows the registers of x86-64 and arm64 only"
#endif
