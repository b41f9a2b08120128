#include "tools/doctor/known_loops.h"

#include <glib.h>
#include <sys/mman.h>

#define LINE_SPACING 256 /* wider than the pairs of lines that CPUs fetch together */

#if defined(__x86_64__)

/* The turns are in rdi. The argument moves to rax, where it is returned. */
#define ENTER "endbr64; mov %rsi, %rax\n"
#define AGAIN "dec %rdi; jnz 1b\n"
#define ADDITIONS ".rept 14\n add %rdi, %rax\n .endr\n"
#define BRANCHES ".rept 3\n test %rdi, %rdi\n jnz 2f\n .skip 32, 0xcc\n 2:\n .endr\n"
#define COIN_FLIP                                                                           \
    "mov %rax, %rdx; shl $13, %rdx; xor %rdx, %rax; mov %rax, %rdx; shr $7, %rdx\n"         \
    "xor %rdx, %rax; mov %rax, %rdx; shl $17, %rdx; xor %rdx, %rax; test $64, %al; jz 2f\n" \
    "nop; 2:\n"
#define FOLLOW "mov (%rax), %rax\n"
#define TOUCH "movb $1, (%rax); add $65536, %rax\n"

static void evict(const char *line) {
    __asm__ volatile("clflush (%0)" : : "r"(line) : "memory");
}

static void await_evictions(void) {
    __asm__ volatile("mfence" : : : "memory");
}

#else

/* The turns move to x2, and the argument to x0. The hint is a landing pad for indirect calls. */
#define ENTER "hint 34; mov x2, x0; mov x0, x1\n"
#define AGAIN "subs x2, x2, 1; b.ne 1b\n"
#define ADDITIONS ".rept 14\n add x0, x0, x2\n .endr\n"
#define BRANCHES ".rept 3\n cbnz x2, 2f\n .skip 32\n 2:\n .endr\n"
#define COIN_FLIP                                                             \
    "eor x0, x0, x0, lsl 13; eor x0, x0, x0, lsr 7; eor x0, x0, x0, lsl 17\n" \
    "tbz x0, 6, 2f; nop; 2:\n"
#define FOLLOW "ldr x0, [x0]\n"
#define TOUCH "strb w2, [x0]; add x0, x0, 65536\n"

static void evict(const char *line) {
    __asm__ volatile("dc civac, %0" : : "r"(line) : "memory");
}

static void await_evictions(void) {
    __asm__ volatile("dsb ish" : : : "memory");
}

#endif

#define PAGE_SPACING 65536 /* as in TOUCH: the largest size of a page */

#define COPY(name, body)                                                                     \
    __attribute__((visibility("hidden"))) uintptr_t name(uint64_t, uintptr_t);               \
    __attribute__((visibility("hidden"))) extern const char name##_end[];                    \
    __asm__(".pushsection .text\n .balign 64\n .globl " #name ", " #name "_end\n"            \
            ".type " #name ", %function\n" #name ":\n" ENTER "1:\n" body AGAIN "ret\n" #name \
            "_end:\n .size " #name ", . - " #name "\n .popsection")
#define LOOP(name, body, prepare) \
    COPY(name##_first, body);     \
    COPY(name##_second, body);    \
    const KnownLoop name = {      \
        {{name##_first, name##_first_end}, {name##_second, name##_second_end}}, prepare}

size_t loop_memory_bytes(void) {
    return MAX((size_t)LOOP_TURNS_MAX * LINE_SPACING, (size_t)LOOP_PAGES_MAX * PAGE_SPACING);
}

/* A ring of lines in random order, which no prefetcher can follow. */
static uintptr_t link_cold_lines(char *memory, uint64_t turns) {
    for (uint64_t i = 0; i < turns; i++) {
        char **line = (char **)(memory + i * LINE_SPACING);
        char **other = (char **)(memory + (i ? g_random_int() % i : 0) * LINE_SPACING);
        *line = *other;
        *other = (char *)line;
    }
    for (uint64_t i = 0; i < turns; i++)
        evict(memory + i * LINE_SPACING);
    await_evictions();
    return (uintptr_t)memory;
}

static uintptr_t drop_pages(char *memory, G_GNUC_UNUSED uint64_t turns) {
    madvise(memory, loop_memory_bytes(), MADV_NOHUGEPAGE);
    madvise(memory, loop_memory_bytes(), MADV_DONTNEED);
    return (uintptr_t)memory;
}

LOOP(loop_of_additions, ADDITIONS, NULL);
LOOP(loop_of_branches, BRANCHES, NULL);
LOOP(loop_of_coin_flips, COIN_FLIP, NULL);
LOOP(loop_of_misses, FOLLOW, link_cold_lines);
LOOP(loop_of_faults, TOUCH, drop_pages);
