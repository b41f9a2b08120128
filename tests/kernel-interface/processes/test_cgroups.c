#include "kernel-interface/processes/cgroups.h"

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
    for (uint64_t id = 1; id <= 100000; id++) {
        cgroup_names_add(names, id, "/short.scope");
        assert_non_null(cgroup_names_find(names, id));
    }
    assert_null(cgroup_names_find(names, 1));
    cgroup_names_free(names);
}

static void a_user_s_many_cgroups_take_only_that_user_s_share(G_GNUC_UNUSED void **state) {
    if (geteuid() != 0)
        skip(); /* only root can give folders away */
    machine_write("/sys/fs/cgroup/cgroup.controllers", "");
    machine_write("/sys/fs/cgroup/system.slice/a.service/cgroup.procs", "");
    g_autofree char *word = g_strnfill(250, 'w');
    g_autoptr(GString) deep = g_string_new(NULL);
    for (int depth = 0; depth < 12; depth++)
        g_string_append_printf(deep, "/%s", word);
    uint64_t ids[1000];
    for (size_t i = 0; i < G_N_ELEMENTS(ids); i++) {
        g_autofree char *path =
            g_strdup_printf("%s/sys/fs/cgroup%s/%zu", machine_root, deep->str, i);
        assert_true(g_mkdir_with_parents(path, 0755) == 0 && chown(path, 1000, 1000) == 0);
        ids[i] = id_of(path + strlen(machine_root));
    }
    CgroupNames *names = cgroup_names_new();
    cgroup_names_scan(names);
    assert_non_null(cgroup_names_find(names, id_of("/sys/fs/cgroup/system.slice/a.service")));
    size_t n_known = 0, unknown = 0;
    for (size_t i = 0; i < G_N_ELEMENTS(ids); i++) {
        n_known += cgroup_names_find(names, ids[i]) != NULL;
        unknown = cgroup_names_find(names, ids[i]) ? unknown : i;
    }
    assert_in_range(n_known * deep->len, 1 << 19, 1 << 20);

    /* One that was left out is found through a thread, unless that has moved on. */
    machine_write("/proc/7/task/8/cgroup", "0::/system.slice/a.service\n");
    cgroup_names_learn(names, ids[unknown], 7, 8);
    assert_null(cgroup_names_find(names, ids[unknown]));
    g_autofree char *line = g_strdup_printf("0::%s/%zu", deep->str, unknown);
    machine_write("/proc/7/task/8/cgroup", line);
    cgroup_names_learn(names, ids[unknown], 7, 8);
    assert_string_equal(cgroup_names_find(names, ids[unknown]), line + 3);
    cgroup_names_free(names);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        machine_test(the_service_manager_s_hierarchy_is_preferred),
        machine_test(an_exiting_thread_is_not_believed_to_be_in_the_root),
        machine_test(sampled_ids_serve_only_with_perf_event_on_v2),
        machine_test(a_removed_cgroup_keeps_its_name_for_one_more_scan),
        machine_test(a_user_s_many_cgroups_take_only_that_user_s_share),
        machine_test(cgroups_that_come_and_go_are_forgotten),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
