/* The cases that a real program cannot show on demand. tests/daemon/waits/waits.bats has the rest.
 */
#include <fcntl.h>
#include <linux/futex.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <sys/stat.h>
#include <sys/syscall.h>

#include <cmocka.h>
#include <glib.h>
#include <string.h>

#include "daemon/waits/wait_state.h"

#define ADDRESS UINT64_C(0x7f0012345678)

static WaitRecord in_call(SchedulerState state, long call, uint64_t first, uint64_t second,
                          uint64_t third) {
    WaitRecord wait = {.state = state, .flags = WAIT_HAS_REGISTERS | WAIT_HAS_MEMORY};
#if defined(__x86_64__)
    wait.saved = (SavedRegisters){.di = first, .si = second, .dx = third, .cs = 0x33};
#else
    wait.saved = (SavedRegisters){.x = {0, second, third}, .first_argument = first};
#endif
    wait.saved.call = (uint64_t)call;
    return wait;
}

static WaitState asleep(long call, uint64_t first, uint64_t second) {
    WaitRecord wait = in_call(SCHEDULED_INTERRUPTIBLE, call, first, second, 0);
    return wait_state_of(&wait);
}

static WaitState on_futex(int operation, uint32_t value, uint32_t owner, uint32_t users) {
    WaitRecord wait = in_call(SCHEDULED_INTERRUPTIBLE, SYS_futex, ADDRESS, operation, value);
    memcpy(wait.futex, (uint32_t[]){value, 0, owner, users}, sizeof wait.futex);
    return wait_state_of(&wait);
}

static void a_futex_is_a_lock_only_with_proof(G_GNUC_UNUSED void **state) {
    assert_int_equal(on_futex(FUTEX_WAIT_PRIVATE, 2, 1234, 1), WAIT_LOCK);
    assert_int_equal(on_futex(FUTEX_WAIT, FUTEX_WAITERS | 1234, 1234, 1), WAIT_LOCK);
    assert_int_equal(on_futex(FUTEX_LOCK_PI_PRIVATE, 0, 0, 0), WAIT_LOCK);
    /* A counter that happens to be 2. */
    assert_int_equal(on_futex(FUTEX_WAIT_PRIVATE, 2, 0, 0), WAIT_SLEEP);
    assert_int_equal(on_futex(FUTEX_WAIT_PRIVATE, 2, 0x12345678, 0x7f00), WAIT_SLEEP);
    assert_int_equal(on_futex(FUTEX_WAIT_BITSET_PRIVATE, 2, 1234, 1), WAIT_SLEEP);
}

static void arguments_tell_the_uses_of_a_call_apart(G_GNUC_UNUSED void **state) {
    assert_int_equal(asleep(SYS_pselect6, 0, 0), WAIT_SLEEP);
    assert_int_equal(asleep(SYS_pselect6, 4, 0), WAIT_IO);
    assert_int_equal(asleep(SYS_ppoll, ADDRESS, 0), WAIT_SLEEP);
    assert_int_equal(asleep(SYS_ppoll, ADDRESS, 1), WAIT_IO);
    assert_int_equal(asleep(SYS_fcntl, 3, F_OFD_SETLKW), WAIT_LOCK);
    assert_int_equal(asleep(SYS_fcntl, 3, F_SETFL), WAIT_OTHER);
}

static void a_write_waits_for_the_disk_only_if_it_is_to_a_file(G_GNUC_UNUSED void **state) {
    WaitRecord wait = in_call(SCHEDULED_UNINTERRUPTIBLE, SYS_write, 3, 0, 0);
    wait.file_mode = S_IFREG;
    assert_int_equal(wait_state_of(&wait), WAIT_DISK);
    wait.file_mode = S_IFSOCK;
    assert_int_equal(wait_state_of(&wait), WAIT_IO);
    wait = in_call(SCHEDULED_BLOCK_IO, SYS_io_uring_enter, 3, 0, 0);
    assert_int_equal(wait_state_of(&wait), WAIT_IO);
}

static void what_is_not_proven_is_other(G_GNUC_UNUSED void **state) {
    assert_int_equal(asleep(-1, 0, 0), WAIT_OTHER);
    assert_int_equal(asleep(0x40000000 | SYS_read, 0, 0), WAIT_OTHER);
    WaitRecord wait = in_call(SCHEDULED_UNINTERRUPTIBLE, SYS_futex, ADDRESS, FUTEX_LOCK_PI, 0);
    assert_int_equal(wait_state_of(&wait), WAIT_OTHER);
    wait = in_call(SCHEDULED_INTERRUPTIBLE, SYS_flock, 3, 0, 0);
    wait.flags = 0;
    assert_int_equal(wait_state_of(&wait), WAIT_OTHER);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_futex_is_a_lock_only_with_proof),
        cmocka_unit_test(arguments_tell_the_uses_of_a_call_apart),
        cmocka_unit_test(a_write_waits_for_the_disk_only_if_it_is_to_a_file),
        cmocka_unit_test(what_is_not_proven_is_other),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
