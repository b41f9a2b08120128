#include "daemon/workers/memory_cap.h"

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cmocka.h>

extern void __asan_handle_no_return(void) __attribute__((weak)); /* NOLINT: the name is not ours */

#define BLOCK_BYTES (16 * MIB)
#define BLOCKS_MAX 100

static void exit_with(void *n_blocks) {
    _exit(*(int *)n_blocks);
}

static void an_allocation_past_the_cap_calls_the_handler(G_GNUC_UNUSED void **state) {
    pid_t child = fork();
    if (child == 0) {
        static void *volatile blocks[BLOCKS_MAX];
        int n = 0;
        memory_cap_apply(exit_with, &n);
        for (; n < BLOCKS_MAX; n++)
            blocks[n] = g_malloc(BLOCK_BYTES);
        _exit(blocks[0] ? BLOCKS_MAX : 0);
    }
    int status;
    assert_true(waitpid(child, &status, 0) == child && WIFEXITED(status));
    if (__asan_handle_no_return)
        assert_int_equal(WEXITSTATUS(status), BLOCKS_MAX);
    else
        assert_in_range(WEXITSTATUS(status) * BLOCK_BYTES, 350 * MIB, 384 * MIB);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(an_allocation_past_the_cap_calls_the_handler),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
