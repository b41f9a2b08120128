#include <setjmp.h>
#include <stdarg.h>
#include <stdint.h>
#include <stdlib.h>

#include <cmocka.h>

#include "lib/select/cgroups.h"
#include "lib/select/filter.h"

#define ID "9f86d081884c7d659a2feaa0c55ad015a3bf4f1b2b0b822cd15d6c15b0f00a08"
#define USER "/user.slice/user-1000.slice/user@1000.service"
#define NSPAWN "/machine.slice/systemd-nspawn@web.service"
#define POD "/kubepods.slice/kubepods-burstable.slice/kubepods-burstable-pod12_34.slice"

static void paths_give_their_unit_and_container(G_GNUC_UNUSED void **state) {
    static const char *const cases[][3] = {
        {NULL, "-", "-"},
        {"/", "-", "-"},
        {"/system.slice", "-", "-"},
        {"/system.slice/nginx.service/workers", "nginx.service", "-"},
        {"/system.slice/_cpu.service", "cpu.service", "-"},
        {USER "/app.slice/sync.service", "sync.service", "-"},
        {"/docker/" ID, "-", ID},
        {"/system.slice/docker-" ID ".scope", "docker-" ID ".scope", ID},
        {"/docker/" ID "/system.slice/inner.service", "9f86d081884c/inner.service", ID},
        {USER "/user.slice/libpod-" ID ".scope/container", "libpod-" ID ".scope", ID},
        {"/libpod_parent/libpod-" ID, "-", ID},
        {"/machine.slice/libpod-conmon-" ID ".scope", "libpod-conmon-" ID ".scope", "-"},
        {POD "/cri-containerd-" ID ".scope", "cri-containerd-" ID ".scope", ID},
        {POD "/crio-" ID ".scope/container", "crio-" ID ".scope", ID},
        {POD "/crio-conmon-" ID ".scope", "crio-conmon-" ID ".scope", "-"},
        {"/kubepods/besteffort/pod12-34/" ID, "-", ID},
        {"/kubepods/pod12-34/crio-" ID, "-", ID},
        {"/system.slice/containerd.service/kubepods-pod1.slice:cri-containerd:" ID,
         "containerd.service", ID},
        {"/lxc.payload.mail/init.scope", "mail/init.scope", "mail"},
        {"/lxc/101/ns/system.slice/nginx.service", "101/nginx.service", "101"},
        {"/lxc/101/ns" USER "/init.scope", "101/init.scope", "101"},
        {"/lxc/101/ns", "-", "101"},
        {"/lxc.monitor/101", "-", "-"},
        {NSPAWN "/supervisor", "systemd-nspawn@web.service", "-"},
        {NSPAWN "/payload", "systemd-nspawn@web.service", "web"},
        {NSPAWN "/payload/system.slice/nginx.service", "web/nginx.service", "web"},
        {"/machine.slice/machine-a\\x2db.scope/payload/init.scope", "a-b/init.scope", "a-b"},
        {"/system.slice/jail.service/payload/system.slice/db.service", "jail/db.service", "jail"},
        {"/system.slice/jail.service/payload", "jail.service", "-"},
        {"/machine.slice/machine-lxc\\x2d7\\x2dweb.scope/libvirt/system.slice/db.service",
         "lxc-7-web/db.service", "lxc-7-web"},
        {"/machine.slice/101/system.slice/db.service", "101/db.service", "101"},
        {"/distro/system.slice/db.service", "db.service", "-"},
        {USER "/init.scope", "init.scope", "-"},
        {"/docker/0" ID, "-", "-"},
    };
    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
        g_autofree char *unit = cgroup_unit(cases[i][0]);
        g_autofree char *container = cgroup_container(cases[i][0]);
        assert_string_equal(unit ? unit : "-", cases[i][1]);
        assert_string_equal(container ? container : "-", cases[i][2]);
    }
}

static bool unit_covers(const char *pattern, const char *cgroup) {
    g_autoptr(Filter) filter = filter_new(SELECT_UNIT, (const char *[]){pattern, NULL}, NULL);
    return filter_keeps(filter, cgroup);
}

static void a_unit_covers_its_instances_and_what_it_holds(G_GNUC_UNUSED void **state) {
    const char *cgroup = "/system.slice/system-postgresql.slice/postgresql@15-main.service";
    assert_true(unit_covers("postgresql", cgroup));
    assert_true(unit_covers("postgresql@15-main", cgroup));
    assert_true(unit_covers("postgresql.service", cgroup));
    assert_true(unit_covers("postgres*", cgroup));
    assert_false(unit_covers("postgres", cgroup));
    assert_false(unit_covers("postgresql@14-main", cgroup));
    assert_true(unit_covers("user@1000", USER "/app.slice/sync.service"));
}

static void a_unit_in_a_container_is_not_the_hosts(G_GNUC_UNUSED void **state) {
    Task task = {.cgroup = "/lxc/101/ns/system.slice/nginx.service"};
    assert_false(unit_covers("nginx", task.cgroup));
    assert_false(unit_covers("system.slice", task.cgroup));
    assert_true(unit_covers("101/nginx", task.cgroup));
    g_autoptr(Filter) unit = filter_new(SELECT_UNIT, (const char *[]){"nginx", NULL}, NULL);
    g_autoptr(Filter) container = filter_new(SELECT_CONTAINER, (const char *[]){"101", NULL}, NULL);
    Filter *filters[N_SELECTORS] = {[SELECT_UNIT] = unit, [SELECT_CONTAINER] = container};
    assert_true(filters_keep_task(filters, &task));
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(paths_give_their_unit_and_container),
        cmocka_unit_test(a_unit_covers_its_instances_and_what_it_holds),
        cmocka_unit_test(a_unit_in_a_container_is_not_the_hosts),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
