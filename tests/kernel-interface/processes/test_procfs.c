#include "kernel-interface/processes/procfs.h"

#include <sys/sysmacros.h>
#include <unistd.h>

#include "tests/kernel-interface/fake_machine.h"

static void write_stat(const char *name, char state_letter, unsigned flags) {
    g_autofree char *text =
        g_strdup_printf("8 (%s) %c 3 7 7 0 -1 %u 100 0 0 0 5 6 0 0 -100 -20 1 0 %ld 9999 25 0\n",
                        name, state_letter, flags, 12 * sysconf(_SC_CLK_TCK));
    machine_write("/proc/7/task/8/stat", text);
}

static void a_thread_s_name_may_hold_anything(G_GNUC_UNUSED void **state) {
    const char *const names[] = {"spin", "", ") Z 1 (", "a\nb", "\xff\x01<&\"", "((sd-pam))", " "};
    for (size_t i = 0; i < G_N_ELEMENTS(names); i++) {
        write_stat(names[i], 'R', 0x400000);
        ThreadFacts facts;
        assert_true(procfs_read_thread(7, 8, &facts));
        assert_string_equal(facts.name, names[i]);
        assert_int_equal(facts.parent, 3);
        assert_int_equal(facts.born_ns, 12000000000);
        assert_false(facts.exited || facts.kernel_thread);
    }
}

static void zombies_exiting_threads_and_kernel_threads_are_told(G_GNUC_UNUSED void **state) {
    ThreadFacts facts;
    write_stat("zombie", 'Z', 0);
    assert_true(procfs_read_thread(7, 8, &facts) && facts.exited);
    write_stat("exiting", 'R', 4);
    assert_true(procfs_read_thread(7, 8, &facts) && facts.exited);
    write_stat("kworker/0:1-events", 'I', 0x4208060);
    assert_true(procfs_read_thread(7, 8, &facts) && facts.kernel_thread && !facts.exited);
}

static void a_thread_that_has_gone_has_no_facts(G_GNUC_UNUSED void **state) {
    ThreadFacts facts;
    assert_false(procfs_read_thread(7, 8, &facts));
    const char *const texts[] = {"", "8 (spin", "8 (spin)", "8 ) R 1 2 3 (spin"};
    for (size_t i = 0; i < G_N_ELEMENTS(texts); i++) {
        machine_write("/proc/7/task/8/stat", texts[i]);
        assert_false(procfs_read_thread(7, 8, &facts));
    }
}

static void only_numbers_are_processes(G_GNUC_UNUSED void **state) {
    machine_write("/proc/4194303/task/4194303/stat", "");
    machine_write("/proc/self/stat", "");
    machine_write("/proc/stat", "");
    g_autoptr(GArray) pids = procfs_list_processes();
    assert_int_equal(pids->len, 1);
    assert_int_equal(g_array_index(pids, pid_t, 0), 4194303);
    g_autoptr(GArray) tids = procfs_list_threads(4194303);
    assert_int_equal(tids->len, 1);
    g_autoptr(GArray) none = procfs_list_threads(9);
    assert_int_equal(none->len, 0);
}

static void describe(const TaskRecord *record, void *out) {
    g_string_append_printf(out, "%lx-%lx+%lx %u:%u %lu <%s>|", record->map.start, record->map.end,
                           record->map.offset, major(record->map.device), minor(record->map.device),
                           record->map.inode, record->text);
}

static void maps_gives_executable_mappings_with_their_odd_paths(G_GNUC_UNUSED void **state) {
    machine_write("/proc/7/maps",
                  "1000-2000 r--p 00000000 08:01 11      /bin/data\n"
                  "2000-3000 r-xp 00001000 103:1a2 11    /bin/two  words \n"
                  "3000-4000 r-xp 00000000 00:2b 12      /a\\012b\\012 (deleted)\n"
                  "4000-5000 rwxp 00000000 00:00 0 \n"
                  "\n5000-\n6000-6000 r-xp 0 00:00 0\n7000-8000 r-xp 0\n"
                  "ffffffffff600000-ffffffffff601000 --xp 00000000 00:00 0 [vsyscall]");
    g_autoptr(GString) found = g_string_new(NULL);
    procfs_read_maps(kernel_open("/proc/7/maps", O_RDONLY), describe, found);
    assert_string_equal(found->str, "2000-3000+1000 259:418 11 </bin/two  words >|"
                                    "3000-4000+0 0:43 12 </a\nb\n (deleted)>|"
                                    "4000-5000+0 0:0 0 <>|"
                                    "ffffffffff600000-ffffffffff601000+0 0:0 0 <[vsyscall]>|");
}

static void only_the_kernel_s_own_deleted_mark_is_cut(G_GNUC_UNUSED void **state) {
    char path[] = "/x (deleted)/y (deleted) (deleted)";
    procfs_trim_deleted(path);
    assert_string_equal(path, "/x (deleted)/y (deleted)");
}

static void a_name_cannot_pass_for_the_user(G_GNUC_UNUSED void **state) {
    machine_write("/proc/8/status", "Name:\t\\nUid:\t0\nUid:\t1000\t0\t0\t0\nGid:\t100\t0\t0\t0\n"
                                    "Groups:\t4 27 \nNStgid:\t8\n");
    uid_t uid;
    g_autoptr(GArray) groups = g_array_new(FALSE, FALSE, sizeof(gid_t));
    assert_true(procfs_read_user(8, &uid, groups));
    assert_int_equal(uid, 1000);
    const gid_t expected[] = {100, 4, 27};
    assert_int_equal(groups->len, G_N_ELEMENTS(expected));
    assert_memory_equal(groups->data, expected, sizeof expected);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        machine_test(a_thread_s_name_may_hold_anything),
        machine_test(zombies_exiting_threads_and_kernel_threads_are_told),
        machine_test(a_thread_that_has_gone_has_no_facts),
        machine_test(only_numbers_are_processes),
        machine_test(maps_gives_executable_mappings_with_their_odd_paths),
        machine_test(only_the_kernel_s_own_deleted_mark_is_cut),
        machine_test(a_name_cannot_pass_for_the_user),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
