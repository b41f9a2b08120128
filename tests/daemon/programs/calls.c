/* Burns CPU time at the end of call chains that are hard to unwind.
 *
 *     calls WAY MILLISECONDS [DEPTH] */
#include <alloca.h>
#include <pthread.h>
#include <signal.h>
#include <stdint.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <ucontext.h>

#include "burn.h"

/* After a call, so that it is no jump. */
#define RETURN_HERE() __asm__ volatile("")

static long burn_ms;

static OWN_FUNCTION void leaf(void) {
    BURN(burn_ms);
}

static OWN_FUNCTION int compare(const void *a, const void *b) {
    leaf();
    return a != b;
}

static OWN_FUNCTION void through_libc(void) {
    int pair[2] = {0};
    qsort(pair, 2, sizeof *pair, compare);
    RETURN_HERE();
}

static OWN_FUNCTION void handler(int signal_number) {
    (void)signal_number;
    leaf();
    RETURN_HERE();
}

static OWN_FUNCTION void through_signal(void) {
    signal(SIGUSR1, handler);
    raise(SIGUSR1);
    RETURN_HERE();
}

static OWN_FUNCTION void into_vdso(void) {
    struct timespec time;
    FOR_CPU_MS(burn_ms)
    for (int turn = 0; turn < 5000; turn++)
        clock_gettime(CLOCK_MONOTONIC, &time);
}

extern char __executable_start[], etext[];

/* A timer hardly ever finds a CPU in the PLT, but a page fault can be made to: this drops all the
 * program's code from memory, except for the loop, which padding keeps apart. */
static OWN_FUNCTION void into_plt(void) {
    uintptr_t page = (uintptr_t)getpagesize(), start = (uintptr_t)__executable_start;
    __asm__ volatile(".rept 16384; nop; .endr; plt_loop:");
    extern char plt_loop[] __attribute__((visibility("hidden")));
    uintptr_t kept = (uintptr_t)plt_loop / page * page, after = kept + 2 * page;
    for (long turn = 0; turn < burn_ms; turn++) {
        madvise((void *)start, kept - start, MADV_DONTNEED);
        madvise((void *)after, (uintptr_t)etext - after, MADV_DONTNEED);
        usleep(100);
    }
    __asm__ volatile(".rept 16384; nop; .endr");
}

static OWN_FUNCTION void into_kernel(void) {
    static char buffer[1 << 18];
    int fd = open("/dev/zero", O_RDONLY);
    FOR_CPU_MS(burn_ms)
    if (read(fd, buffer, sizeof buffer) < 0)
        err(1, "/dev/zero");
}

/* Its frame is found through a saved pointer, by an expression. */
static OWN_FUNCTION void realigned(long size) {
    _Alignas(256) volatile char block[256];
    volatile char *more = alloca((size_t)size);
    block[0] = more[0] = 1;
    leaf();
    more[0] = block[0];
}

static OWN_FUNCTION void recurse(long depth) {
    volatile char frame[200];
    for (size_t i = 0; i < sizeof frame; i++)
        frame[i] = 0;
    if (depth > 1)
        recurse(depth - 1);
    else
        leaf();
    frame[1] = frame[0];
}

static OWN_FUNCTION void *recurse_in_thread(void *depth) {
    recurse((long)depth);
    RETURN_HERE();
    return NULL;
}

static OWN_FUNCTION void recurse_in_context(int depth) {
    recurse(depth);
    RETURN_HERE();
}

/* musl has no makecontext(). */
static void through_context(int depth) {
#ifdef __GLIBC__
    /* The guards keep the stack's mapping apart from its neighbours. */
    enum {
        STACK_BYTES = 1 << 20,
        GUARD_BYTES = 1 << 16
    };
    char *memory =
        mmap(NULL, STACK_BYTES + 2 * GUARD_BYTES, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    ucontext_t here, there;
    if (mprotect(memory + GUARD_BYTES, STACK_BYTES, PROT_READ | PROT_WRITE) < 0 ||
        getcontext(&there) < 0)
        err(1, "cannot make a stack");
    there.uc_stack = (stack_t){.ss_sp = memory + GUARD_BYTES, .ss_size = STACK_BYTES};
    there.uc_link = &here;
    makecontext(&there, (void (*)(void))recurse_in_context, 1, depth);
    swapcontext(&here, &there);
#else
    recurse_in_context(depth);
#endif
}

/* Most pages of its frame are never touched. */
static OWN_FUNCTION void sparse(void) {
    volatile char buffer[100000];
    buffer[0] = 0;
    leaf();
    buffer[1] = buffer[0];
}

/* Its frame is larger than any stack that is taken whole. */
static OWN_FUNCTION void huge(void) {
    volatile char buffer[600000];
    for (size_t i = 0; i < sizeof buffer; i++)
        buffer[i] = 1;
    leaf();
    buffer[1] = buffer[0];
}

static inline __attribute__((always_inline)) void inlined(void) {
    leaf();
    RETURN_HERE();
}

static OWN_FUNCTION void *in_thread(void *unused) {
    inlined();
    return unused;
}

/* Put together here, so that only the stack has it. */
static OWN_FUNCTION void with_secret(void) {
    char secret[64];
    snprintf(secret, sizeof secret, "password-%ld-of-the-stack", burn_ms);
    leaf();
    puts(secret);
}

#if defined(__x86_64__)
/* It has a page to itself, and the byte before it has no rule. */
void landing(void);
__asm__(".text; int3; .balign 4096; .type landing, @function; landing: .cfi_startproc; ret;"
        ".cfi_endproc; .size landing, . - landing; .balign 4096");

/* Each call takes a page fault at the start, where cx is as a system call would leave it. */
static OWN_FUNCTION void through_cx(void) {
    for (long turn = 0; turn < burn_ms; turn++) {
        madvise((void *)landing, 4096, MADV_DONTNEED);
        __asm__ volatile("call *%0" : : "c"(landing));
        usleep(100);
    }
}
#endif

int main(int argc, char **argv) {
    if (argc < 3)
        errx(2, "usage: calls WAY MILLISECONDS [DEPTH]");
    const char *way = argv[1];
    burn_ms = number(argv[2]);
    pthread_t thread;
    if (strcmp(way, "libc") == 0)
        through_libc();
    else if (strcmp(way, "signal") == 0)
        through_signal();
    else if (strcmp(way, "vdso") == 0)
        into_vdso();
    else if (strcmp(way, "plt") == 0)
        into_plt();
    else if (strcmp(way, "kernel") == 0)
        into_kernel();
    else if (strcmp(way, "realigned") == 0)
        realigned(argc * 100L);
    else if (strcmp(way, "recurse") == 0 && argc > 3)
        recurse(number(argv[3]));
    else if (strcmp(way, "recurse-thread") == 0 && argc > 3)
        return pthread_create(&thread, NULL, recurse_in_thread, (void *)number(argv[3])) ||
               pthread_join(thread, NULL);
    else if (strcmp(way, "recurse-context") == 0 && argc > 3)
        through_context((int)number(argv[3]));
    else if (strcmp(way, "sparse") == 0)
        sparse();
    else if (strcmp(way, "huge") == 0)
        huge();
    else if (strcmp(way, "secret") == 0)
        with_secret();
#if defined(__x86_64__)
    else if (strcmp(way, "cx") == 0)
        through_cx();
#endif
    else if (pthread_create(&thread, NULL, in_thread, NULL) == 0)
        pthread_join(thread, NULL);
    return 0;
}
