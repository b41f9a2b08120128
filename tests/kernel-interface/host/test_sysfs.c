#include "kernel-interface/host/sysfs.h"

#include <errno.h>
#include <unistd.h>

#include "tests/kernel-interface/fake_machine.h"

static const char x86_cpuinfo[] =
    "processor\t: 0\nmodel\t\t: 85\nmodel name\t: Intel(R) Xeon(R) Gold 6130\n"
    "cpu MHz\t\t: 2100.000\n\nprocessor\t: 1\ncpu MHz\t\t: 3400.500\n\n";

static void files_are_read_without_their_final_newline(G_GNUC_UNUSED void **state) {
    machine_write("/proc/sys/kernel/perf_event_paranoid", "-1\n");
    machine_write("/proc/7/comm", "spin\n");
    g_autofree char *comm = sysfs_read("/proc/%d/comm", 7);
    assert_string_equal(comm, "spin");
    assert_int_equal(sysfs_read_number("/proc/sys/kernel/perf_event_paranoid", 9), -1);
    assert_int_equal(sysfs_read_number("/proc/7/comm", 9), 9);
    assert_null(sysfs_read("/proc/8/comm"));
    assert_int_equal(errno, ENOENT);
}

static void online_cpus_may_have_holes(G_GNUC_UNUSED void **state) {
    machine_write("/sys/devices/system/cpu/online", "0,2-3,255\n");
    g_autoptr(GArray) cpus = sysfs_online_cpus();
    const int expected[] = {0, 2, 3, 255};
    assert_int_equal(cpus->len, G_N_ELEMENTS(expected));
    assert_memory_equal(cpus->data, expected, sizeof expected);
}

static void malformed_cpu_lists_are_refused(G_GNUC_UNUSED void **state) {
    const char *const lists[] = {NULL, "a", "3-1", "1,1", "2,1", "-1", "0-", "0,,1", "0-999999999"};
    for (size_t i = 0; i < G_N_ELEMENTS(lists); i++)
        assert_null(cpu_list_parse(lists[i]));
}

static void assert_model(const char *cpuinfo, const char *model) {
    machine_write("/proc/cpuinfo", cpuinfo);
    HostFacts facts;
    host_facts_read(&facts);
    assert_string_equal(facts.cpu, model);
    host_facts_clear(&facts);
}

static void the_model_is_named_on_x86_and_arm64(G_GNUC_UNUSED void **state) {
    assert_model(x86_cpuinfo, "Intel(R) Xeon(R) Gold 6130");
    assert_model("processor\t: 0\nCPU implementer\t: 0x41\nCPU part\t: 0xd0c\n", "Arm Neoverse-N1");
    assert_model("CPU implementer\t: 0x99\nCPU part\t: 0x123\n",
                 "arm64 implementer 0x99 part 0x123");
    assert_model("", "unknown");
}

static void frequency_comes_from_cpufreq_else_cpuinfo(G_GNUC_UNUSED void **state) {
    assert_int_equal(sysfs_cpu_frequency_hz(0), 0);
    machine_write("/proc/cpuinfo", x86_cpuinfo);
    machine_write("/sys/devices/system/cpu/cpu0/cpufreq/cpuinfo_max_freq", "4700000\n");
    assert_int_equal(sysfs_cpu_frequency_hz(0), 4700000000);
    assert_int_equal(sysfs_cpu_frequency_hz(1), 3400500000);
    assert_int_equal(sysfs_cpu_frequency_hz(2), 0);
}

static void idle_waiting_and_stolen_time_are_not_busy(G_GNUC_UNUSED void **state) {
    uint64_t busy_ns, capacity_ns, tick_ns = 1000000000 / sysconf(_SC_CLK_TCK);
    assert_false(sysfs_cpu_time(&busy_ns, &capacity_ns));
    machine_write("/proc/stat", "cpu  1 2 4 8 16 32 64 128 256 512\ncpu0 1 1 1 1 1 1 1 1 1 1\n");
    assert_true(sysfs_cpu_time(&busy_ns, &capacity_ns));
    assert_int_equal(busy_ns, (1 + 2 + 4 + 32 + 64) * tick_ns);
    assert_int_equal(capacity_ns, 255 * tick_ns);
}

static void any_pid_namespace_but_the_first_hides_tasks(G_GNUC_UNUSED void **state) {
    assert_true(sysfs_sees_all_pids());
    machine_write("/proc/self/ns/pid", "");
    assert_false(sysfs_sees_all_pids());
}

int main(void) {
    const struct CMUnitTest tests[] = {
        machine_test(files_are_read_without_their_final_newline),
        machine_test(online_cpus_may_have_holes),
        machine_test(malformed_cpu_lists_are_refused),
        machine_test(the_model_is_named_on_x86_and_arm64),
        machine_test(frequency_comes_from_cpufreq_else_cpuinfo),
        machine_test(idle_waiting_and_stolen_time_are_not_busy),
        machine_test(any_pid_namespace_but_the_first_hides_tasks),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
