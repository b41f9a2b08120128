/* Formats are as the kernel has them for AMD's and Intel's PMUs. */
#include "kernel-interface/events/event_sysfs.h"

#include "tests/kernel-interface/fake_machine.h"

static void put(const char *path, const char *text) {
    g_autofree char *whole = g_strconcat("/sys/bus/event_source/devices/", path, NULL);
    machine_write(whole, text);
}

static void put_cpu(void) {
    put("cpu/type", "4\n");
    put("cpu/format/event", "config:0-7,32-35\n");
    put("cpu/format/umask", "config:8-15\n");
    put("cpu/format/inv", "config:23\n");
    put("cpu/format/ldlat", "config1:0-15\n");
    put("cpu/format/filter", "config3:0-63\n");
    put("cpu/events/Mem-Loads", "event=0xcd,umask=0x1,ldlat=3\n");
    put("cpu/events/open", "event=0x1,umask=?\n");
}

static void assert_encodes(const char *name, uint64_t config, uint64_t config1) {
    g_autoptr(GArray) codes = event_encode(name, NULL);
    assert_non_null(codes);
    const EventCode *code = &g_array_index(codes, EventCode, 0);
    assert_true(codes->len == 1 && code->type == 4 && !code->counts_only && !code->cpus);
    assert_int_equal(code->config, config);
    assert_int_equal(code->config1, config1);
}

static void assert_refused(const char *name, const char *cause) {
    g_autoptr(GError) error = NULL;
    assert_null(event_encode(name, &error));
    assert_non_null(strstr(error->message, cause));
}

static void terms_go_to_their_bits(G_GNUC_UNUSED void **state) {
    put_cpu();
    assert_encodes("cpu/event=0x28f,umask=3,inv/u", 0x20080038f, 0);
    assert_encodes("cpu/mem-loads/", 0x1cd, 3);
    assert_encodes("CPU/ldlat=30,MEM-LOADS/pp", 0x1cd, 30);
    assert_encodes("cpu/open,umask=2/", 0x201, 0);
    assert_encodes("cpu/config=0x1a8,config1=5/", 0x1a8, 5);
}

static void mistakes_are_named(G_GNUC_UNUSED void **state) {
    put_cpu();
    assert_refused("gpu/event=1/", "no PMU 'gpu'; it has cpu");
    assert_refused("cpu/mask=1/", "its terms are event, filter, inv, ldlat, umask");
    assert_refused("cpu/event=0x1000/", "event is at most 0xfff");
    assert_refused("cpu/event=3c/", "takes a number");
    assert_refused("cpu/event=1,,inv/", "no event or term ''");
    assert_refused("cpu/filter=1/", "outside config");
    assert_refused("cpu/open/", "needs a value for the term umask");
    assert_refused("cpu/open,mem-loads/", "names two events");
}

static void probes_and_tracepoints_are_refused(G_GNUC_UNUSED void **state) {
    put("uprobe/type", "8\n");
    put("uprobe/format/retprobe", "config:0\n");
    put("tracepoint/type", "2\n");
    put("software/type", "1\n");
    assert_refused("uprobe/config1=0x1000/", "not a hardware counter");
    assert_refused("tracepoint/config=1/", "not a hardware counter");
    assert_refused("software/config=10/", "not a hardware counter");
}

static void a_sockets_event_has_its_cpus_scale_and_unit(G_GNUC_UNUSED void **state) {
    put("power/type", "11\n");
    put("power/cpumask", "0,28\n");
    put("power/format/event", "config:0-7\n");
    put("power/events/energy-pkg", "event=0x02\n");
    put("power/events/energy-pkg.scale", "2.3283064365386962890625e-10\n");
    put("power/events/energy-pkg.unit", "Joules\n");
    g_autoptr(GArray) codes = event_encode("power/energy-pkg/", NULL);
    const EventCode *code = &g_array_index(codes, EventCode, 0);
    assert_true(code->type == 11 && code->config == 2 && code->counts_only && code->is_shared);
    assert_true(code->cpus->len == 2 && g_array_index(code->cpus, int, 1) == 28);
    assert_true(code->scale == 0x1p-32);
    assert_string_equal(code->scale_unit, "Joules");
    g_autoptr(GArray) list = sysfs_events_list();
    assert_int_equal(list->len, 1);
    assert_string_equal(g_array_index(list, SysfsEvent, 0).name, "power/energy-pkg/");
}

static void a_hybrids_pmu_keeps_to_its_cpus(G_GNUC_UNUSED void **state) {
    put("cpu_core/type", "4\n");
    put("cpu_core/cpus", "0-1\n");
    put("cpu_atom/type", "10\n");
    put("cpu_atom/cpus", "2-5\n");
    g_autoptr(GArray) codes = event_encode("cpu_atom/config=0xc0/", NULL);
    const EventCode *code = &g_array_index(codes, EventCode, 0);
    assert_true(codes->len == 1 && code->type == 10 && code->cpus->len == 4 && !code->counts_only);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        machine_test(terms_go_to_their_bits),
        machine_test(mistakes_are_named),
        machine_test(probes_and_tracepoints_are_refused),
        machine_test(a_sockets_event_has_its_cpus_scale_and_unit),
        machine_test(a_hybrids_pmu_keeps_to_its_cpus),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
