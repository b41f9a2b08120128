/* Through whom the files of a mount namespace are reached, once a process may have ended. */
#include "daemon/tracking/namespace_peer.h"

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>

#include <cmocka.h>

#include "kernel-interface/kernel.h"

enum {
    HOST = 1,
    CONTAINER,
    ELSEWHERE
};
enum {
    RUNTIME = 100,
    SERVER,
    CHILD,
    CHECK,
    LAST_CHECK = CHECK + 20
};

static void start(Processes *table, pid_t pid, pid_t parent, uint64_t mount_namespace,
                  uint64_t time_ns) {
    TaskRecord record = {TASK_FORK, time_ns, pid, pid, .parent = {parent, parent}};
    processes_apply(table, &record);
    record = (TaskRecord){TASK_NAMESPACE, time_ns, pid, pid, .mount_namespace = mount_namespace};
    processes_apply(table, &record);
}

static pid_t peer_of(Processes *table, pid_t pid) {
    const Process *process = processes_find(table, pid);
    return namespace_peer_find(table, process, process->mount_namespace);
}

static int create_table(void **state) {
    MappedCode *vdso = mapped_code_new(IMAGE_LABEL, PATH_VDSO);
    *state = processes_new(vdso);
    mapped_code_unref(vdso);
    start(*state, RUNTIME, 1, HOST, 1);
    return 0;
}

static int free_table(void **state) {
    processes_free(*state);
    return 0;
}

static void assert_server_stands_for_checks(Processes *table, uint64_t server_ns) {
    start(table, SERVER, RUNTIME, CONTAINER, server_ns);
    for (pid_t pid = CHECK; pid <= LAST_CHECK; pid++) {
        start(table, pid, RUNTIME, CONTAINER, kernel_monotonic_ns());
        assert_int_equal(peer_of(table, pid), SERVER);
    }
}

static void an_old_process_stands_for_those_that_have_just_entered(void **state) {
    assert_server_stands_for_checks(*state, 1);
}

static void in_a_new_container_the_oldest_stands_for_them(void **state) {
    assert_server_stands_for_checks(*state, kernel_monotonic_ns() - 1);
}

static void a_parent_in_the_namespace_comes_first(void **state) {
    start(*state, SERVER, RUNTIME, CONTAINER, 1);
    start(*state, CHECK, RUNTIME, CONTAINER, kernel_monotonic_ns());
    start(*state, CHILD, CHECK, CONTAINER, kernel_monotonic_ns());
    assert_int_equal(peer_of(*state, CHILD), CHECK);
}

static void a_process_that_is_alone_stands_for_itself_while_it_lives(void **state) {
    start(*state, SERVER, RUNTIME, ELSEWHERE, 1);
    start(*state, CHECK, RUNTIME, CONTAINER, kernel_monotonic_ns());
    assert_int_equal(peer_of(*state, CHECK), CHECK);
    processes_apply(*state, &(TaskRecord){TASK_EXIT, kernel_monotonic_ns(), CHECK, .tid = CHECK});
    assert_int_equal(peer_of(*state, CHECK), 0);
}

#define table_test(name) cmocka_unit_test_setup_teardown(name, create_table, free_table)

int main(void) {
    const struct CMUnitTest tests[] = {
        table_test(an_old_process_stands_for_those_that_have_just_entered),
        table_test(in_a_new_container_the_oldest_stands_for_them),
        table_test(a_parent_in_the_namespace_comes_first),
        table_test(a_process_that_is_alone_stands_for_itself_while_it_lives),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
