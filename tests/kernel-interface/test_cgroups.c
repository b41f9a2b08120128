#include "kernel-interface/cgroups.h"

#include <sys/stat.h>
#include <unistd.h>

#include "tests/kernel-interface/fake_machine.h"

static void assert_cgroup(const char *file, const char *expected) {
    machine_write("/proc/7/task/8/cgroup", file);
    g_autoptr(GRefString) path = cgroup_of_thread(7, 8);
    assert_string_equal(path ? path : "unknown", expected);
}

static void the_service_manager_s_hierarchy_is_preferred(G_GNUC_UNUSED void **state) {
    assert_cgroup("0::/system.slice/a.service\n", "/system.slice/a.service");
    assert_cgroup("0::/a.slice:cri-containerd:1::2\n", "/a.slice:cri-containerd:1::2");
    assert_cgroup("5:perf_event:/\n3:cpu,cpuacct:/other\n1:name=systemd:/docker/1\n0::/flat\n",
                  "/docker/1");
    assert_cgroup("4:cpuset:/set\n3:cpu,cpuacct:/batch/7\n0::/\n", "/batch/7");
}

static void an_exiting_thread_is_not_believed_to_be_in_the_root(G_GNUC_UNUSED void **state) {
    assert_null(cgroup_of_thread(7, 8));
    machine_write("/proc/7/task/8/stat", "8 (spin) R 1 7 7 0 -1 0 0\n");
    assert_cgroup("1:name=systemd:/\n", "/");
    machine_write("/proc/7/task/8/stat", "8 (spin) R 1 7 7 0 -1 4 0\n");
    assert_cgroup("1:name=systemd:/\n", "unknown");
}

static void sampled_ids_serve_only_with_perf_event_on_v2(G_GNUC_UNUSED void **state) {
    machine_write("/proc/self/cgroup", "1:name=systemd:/\n0::/\n");
    assert_false(cgroups_sampled_ids_serve());
    machine_write("/sys/fs/cgroup/unified/cgroup.controllers", "");
    assert_true(cgroups_sampled_ids_serve());
    machine_write("/proc/self/cgroup", "5:perf_event:/\n0::/\n");
    assert_false(cgroups_sampled_ids_serve());
    machine_write("/proc/self/cgroup", "5:freezer,perf_event:/\n0::/\n");
    assert_false(cgroups_sampled_ids_serve());
}

static uint64_t id_of(const char *path) {
    auto_fd int fd = kernel_open(path, O_RDONLY);
    struct stat status;
    assert_int_equal(fstat(fd, &status), 0);
    return status.st_ino;
}

static void a_removed_cgroup_keeps_its_name_for_one_more_scan(G_GNUC_UNUSED void **state) {
    machine_write("/sys/fs/cgroup/cgroup.controllers", "");
    machine_write("/sys/fs/cgroup/a.slice/b c.service/cgroup.procs", "");
    uint64_t id = id_of("/sys/fs/cgroup/a.slice/b c.service");
    CgroupNames *names = cgroup_names_new();
    cgroup_names_scan(names);
    assert_string_equal(cgroup_names_find(names, id_of("/sys/fs/cgroup")), "/");
    auto_fd int root_fd = kernel_open("/sys/fs/cgroup", O_RDONLY);
    assert_true(tree_remove(root_fd, "a.slice", NULL));
    cgroup_names_scan(names);
    assert_string_equal(cgroup_names_find(names, id), "/a.slice/b c.service");
    cgroup_names_scan(names);
    assert_null(cgroup_names_find(names, id));
    cgroup_names_free(names);
}

static void cgroups_that_come_and_go_are_forgotten(G_GNUC_UNUSED void **state) {
    CgroupNames *names = cgroup_names_new();
    for (uint64_t id = 1; id <= 2 * CGROUPS_MAX; id++) {
        cgroup_names_add(names, id, "/short.scope");
        assert_non_null(cgroup_names_find(names, id));
    }
    assert_null(cgroup_names_find(names, 1));
    cgroup_names_free(names);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        machine_test(the_service_manager_s_hierarchy_is_preferred),
        machine_test(an_exiting_thread_is_not_believed_to_be_in_the_root),
        machine_test(sampled_ids_serve_only_with_perf_event_on_v2),
        machine_test(a_removed_cgroup_keeps_its_name_for_one_more_scan),
        machine_test(cgroups_that_come_and_go_are_forgotten),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
