/* The loops are checked by stepping through them, and the verdicts by false claims about them. */
#include "tools/doctor/counters.h"

#include <elf.h>
#include <setjmp.h>
#include <signal.h>
#include <stdarg.h>
#include <stddef.h>
#include <sys/ptrace.h>
#include <sys/uio.h>
#include <sys/user.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cmocka.h>

typedef struct {
    int instructions, jumps;
} Steps;

static uint64_t counter_of(pid_t child) {
    struct user_regs_struct registers = {0};
    ptrace(PTRACE_GETREGSET, child, NT_PRSTATUS, &(struct iovec){&registers, sizeof registers});
#ifdef __x86_64__
    return registers.rip;
#else
    return registers.pc;
#endif
}

/* Up to the copy's return. No instruction is longer than 15 bytes. */
static Steps step_through(const LoopCopy *copy, uint64_t turns) {
    pid_t child = fork();
    if (child == 0) {
        if (ptrace(PTRACE_TRACEME, 0, NULL, NULL) == 0 && raise(SIGSTOP) == 0)
            copy->run(turns, 1);
        _exit(0);
    }
    Steps steps = {0};
    int status = 0;
    for (uint64_t last = 0; waitpid(child, &status, 0) == child && WIFSTOPPED(status);
         ptrace(PTRACE_SINGLESTEP, child, NULL, NULL)) {
        uint64_t now = counter_of(child);
        if (now >= (uintptr_t)copy->run && now < (uintptr_t)copy->end) {
            steps.instructions++;
            steps.jumps += last && now - last > 15;
            last = now;
        } else if (last) {
            kill(child, SIGKILL);
        }
    }
    if (WIFEXITED(status)) {
        print_message("this process may not trace its child\n");
        skip();
    }
    return steps;
}

static void a_turn_has_the_instructions_and_branches_that_are_claimed(G_GNUC_UNUSED void **state) {
    for (int i = 0; i < 2; i++) {
        const LoopCopy *additions = &loop_of_additions.copies[i];
        const LoopCopy *branches = &loop_of_branches.copies[i];
        assert_int_equal(step_through(additions, 11).instructions -
                             step_through(additions, 1).instructions,
                         160);
        assert_int_equal(step_through(branches, 11).jumps - step_through(branches, 1).jumps, 40);
    }
}

static void the_loop_of_misses_reads_each_line_once(G_GNUC_UNUSED void **state) {
    g_autofree char *memory = g_malloc0(loop_memory_bytes());
    g_autoptr(GHashTable) seen = g_hash_table_new(NULL, NULL);
    uintptr_t line = loop_of_misses.prepare(memory, 1000);
    for (int i = 0; i < 1000; i++) {
        g_hash_table_add(seen, GSIZE_TO_POINTER(line / 128));
        line = loop_of_misses.copies[i % 2].run(1, line);
    }
    assert_int_equal(g_hash_table_size(seen), 1000);
}

static void the_coin_is_fair(G_GNUC_UNUSED void **state) {
    uintptr_t bits = 1;
    int changes = 0;
    for (int i = 0; i < 10000; i++) {
        uintptr_t next = loop_of_coin_flips.copies[0].run(1, bits);
        changes += ((next ^ bits) & 64) != 0;
        bits = next;
    }
    assert_in_range(changes, 4750, 5250);
}

static void assert_verdicts(KnownEvent event, const char *counts, const char *places) {
    g_auto(Findings) findings = findings_new();
    counters_check_event(&event, &findings);
    const Finding *finding = findings.all->pdata[0];
    assert_string_equal(finding->counter.counts, counts);
    assert_string_equal(finding->counter.places, places);
    assert_int_equal(finding->level, LEVEL_ERROR);
}

static void wrong_counts_and_places_are_errors(G_GNUC_UNUSED void **state) {
    assert_verdicts((KnownEvent){"faults", &loop_of_faults, 23, 2, 0.98, 1.02, .is_rare = true},
                    "wrong", "right");
    assert_verdicts((KnownEvent){"faults", &loop_of_branches, 23, 1, .least = 0.98, .most = 1.02},
                    "wrong", "wrong");
    /* Time goes to the additions that run beside a rare event's loop. */
    assert_verdicts(
        (KnownEvent){"cpu-clock", &loop_of_branches, 250007, 1e4, 0, 1.05, .is_rare = true},
        "right", "wrong");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_turn_has_the_instructions_and_branches_that_are_claimed),
        cmocka_unit_test(the_loop_of_misses_reads_each_line_once),
        cmocka_unit_test(the_coin_is_fair),
        cmocka_unit_test(wrong_counts_and_places_are_errors),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
