/* Burns CPU time under frames that no unwind table describes, and under unusual roots.
 *
 *     odd_frames WAY MILLISECONDS */
#include <pthread.h>
#include <signal.h>
#include <string.h>
#include <sys/mman.h>
#include <ucontext.h>

#include "burn.h"

/* After a call, so that it is no jump. */
#define RETURN_HERE() __asm__ volatile("")
#define TURNS 1000000
#define FUNCTION(name, code) \
    ".text; .type " #name ", @function;" #name ":" code "; .size " #name ", . - " #name ";"

#pragma GCC visibility push(hidden)
void on_new_stack(char *top, void (*function)(void));
void plain(long turns), pushing(long turns), calling(long turns), hidden_cfa(long turns);
extern const char framed_code[], frameless_code[], trampoline_code[], end_of_code[];
#pragma GCC visibility pop

/* clang-format off */
#if defined(__x86_64__)
#define LOOP "1: dec %rdi; jnz 1b;"
__asm__(FUNCTION(plain, LOOP "ret")
        /* The frame pointer is put to other use, and a stale return address lies at the top. */
        FUNCTION(pushing, "push %rbp; push %rbx; lea calling + 5(%rip), %rbp; push %rbp;"
                          LOOP "add $8, %rsp; pop %rbx; pop %rbp; ret")
        FUNCTION(calling, "call pushing; ret")
        /* As in OpenSSL, the rule reads the word below the stack pointer. */
        FUNCTION(hidden_cfa, ".cfi_startproc; mov %rsp, %rax; .cfi_def_cfa_register %rax;"
                             "and $-64, %rsp; mov %rax, -8(%rsp);"
                             ".cfi_escape 0x0f, 5, 0x77, 0x78, 0x06, 0x23, 8; xor %eax, %eax;"
                             LOOP "mov -8(%rsp), %rsp; .cfi_def_cfa %rsp, 8; ret; .cfi_endproc")
        FUNCTION(on_new_stack, "mov %rdi, %rsp; xor %ebp, %ebp; call *%rsi; ud2")
        "trampoline_code: push $0; call *%rsi; pop %rax; ret;"
        "framed_code: push %rbp; mov %rsp, %rbp; push $0;" LOOP "leave; ret;"
        "frameless_code: push $0; push $0;" LOOP "add $16, %rsp; ret; end_of_code:");
#else
#define LOOP "1: subs x0, x0, 1; b.ne 1b;"
__asm__(FUNCTION(plain, LOOP "ret")
        FUNCTION(pushing, "stp x29, x30, [sp, -32]!; mov x29, 1; adr x30, calling + 8;"
                          LOOP "ldp x29, x30, [sp], 32; ret")
        FUNCTION(calling, "str x30, [sp, -16]!; bl pushing; ldr x30, [sp], 16; ret")
        FUNCTION(hidden_cfa, "ret")
        FUNCTION(on_new_stack, "mov sp, x0; mov x29, 0; blr x1; brk 0")
        "trampoline_code: stp xzr, x30, [sp, -16]!; blr x1; ldp xzr, x30, [sp], 16; ret;"
        "framed_code: stp x29, x30, [sp, -16]!; mov x29, sp;" LOOP "ldp x29, x30, [sp], 16; ret;"
        "frameless_code:" LOOP "ret; end_of_code:");
#endif
/* clang-format on */

static long burn_ms;

static OWN_FUNCTION void direct(void (*function)(long)) {
    FOR_CPU_MS(burn_ms)
    function(TURNS);
    RETURN_HERE();
}

static OWN_FUNCTION void outer(void (*function)(long)) {
    direct(function);
    RETURN_HERE();
}

static void (*generated(const char *code))(long) {
    size_t size = (size_t)(end_of_code - code);
    char *copy =
        mmap(NULL, size, PROT_READ | PROT_WRITE | PROT_EXEC, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (copy == MAP_FAILED)
        err(1, "mmap");
    memcpy(copy, code, size);
    __builtin___clear_cache(copy, copy + size);
    return (void (*)(long))copy;
}

static OWN_FUNCTION void through_trampoline(void) {
    void (*trampoline)(long, void (*)(long)) = (void *)generated(trampoline_code);
    FOR_CPU_MS(burn_ms)
    trampoline(TURNS, plain);
    RETURN_HERE();
}

static OWN_FUNCTION void coroutine(void) {
    outer(plain);
    _exit(0);
}

static OWN_FUNCTION void handler(int signal_number) {
    (void)signal_number;
    outer(plain);
    RETURN_HERE();
}

static OWN_FUNCTION void *in_thread(void *unused) {
    outer(plain);
    return unused;
}

static OWN_FUNCTION void *do_nothing(void *unused) {
    return unused;
}

static void run_thread(void *(*function)(void *)) {
    pthread_t thread;
    if (pthread_create(&thread, NULL, function, NULL) == 0)
        pthread_join(thread, NULL);
}

#ifdef __GLIBC__
static OWN_FUNCTION void in_context(void) {
    outer(plain);
    RETURN_HERE();
}

static void run_context(void) {
    static char stack[65536];
    ucontext_t first, second;
    getcontext(&second);
    second.uc_stack = (stack_t){.ss_sp = stack, .ss_size = sizeof stack};
    second.uc_link = &first;
    makecontext(&second, in_context, 0);
    swapcontext(&first, &second);
}
#endif

int main(int argc, char **argv) {
    if (argc != 3)
        errx(2, "usage: odd_frames WAY MILLISECONDS");
    const char *way = argv[1];
    burn_ms = number(argv[2]);
    if (strcmp(way, "plain") == 0)
        outer(plain);
    else if (strcmp(way, "calling") == 0)
        outer(calling);
    else if (strcmp(way, "hidden") == 0)
        outer(hidden_cfa);
    else if (strcmp(way, "framed") == 0)
        outer(generated(framed_code));
    else if (strcmp(way, "frameless") == 0)
        outer(generated(frameless_code));
    else if (strcmp(way, "trampoline") == 0)
        through_trampoline();
    else if (strcmp(way, "coroutine") == 0)
        on_new_stack(&((char *)malloc(65536))[32768], coroutine);
    else if (strcmp(way, "signal") == 0 && signal(SIGUSR1, handler) != SIG_ERR)
        raise(SIGUSR1);
    else if (strcmp(way, "thread") == 0)
        run_thread(in_thread);
#ifdef __GLIBC__
    else if (strcmp(way, "context") == 0)
        run_context();
#endif
    else
        FOR_CPU_MS(burn_ms)
    run_thread(do_nothing);
    RETURN_HERE();
    return 0;
}
