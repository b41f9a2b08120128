/* A code is the event select, with the unit mask in bits 8-15, as Intel and AMD lay it out. */
#include "kernel-interface/events/events.h"

#include <linux/perf_event.h>
#include <perfmon/pfmlib.h>
#include <sys/wait.h>
#include <unistd.h>

#include "kernel-interface/events/event_model.h"
#include "tests/kernel-interface/fake_machine.h"

#define DEVICES "/sys/bus/event_source/devices/"

/* Tables that were forced earlier stay active, so a name that several have needs its "table::". */
static void pretend_cpu(const char *table) {
#ifndef __x86_64__
    print_message("libpfm4 has x86 tables only when it is built for x86\n");
    skip();
#endif
    pfm_terminate();
    g_setenv("LIBPFM_FORCE_PMU", table, TRUE);
}

static EventCode only_code(const char *name) {
    g_autoptr(GError) error = NULL;
    g_autoptr(GArray) codes = event_encode(name, &error);
    assert_string_equal(error ? error->message : "", "");
    assert_int_equal(codes->len, 1);
    assert_null(g_array_index(codes, EventCode, 0).cpus);
    return g_array_index(codes, EventCode, 0);
}

static void assert_code(const char *name, uint32_t type, uint64_t config) {
    EventCode code = only_code(name);
    assert_int_equal(code.type, type);
    assert_int_equal(code.config, config);
}

static void assert_refused(const char *name, ErrorCode code, const char *cause) {
    g_autoptr(GError) error = NULL;
    assert_null(event_encode(name, &error));
    assert_true(error_is(error, code));
    assert_non_null(strstr(error->message, cause));
}

static void generic_and_raw_names_need_no_libpfm4(G_GNUC_UNUSED void **state) {
    pfm_terminate();
    assert_code("CPU-CYCLES", PERF_TYPE_HARDWARE, PERF_COUNT_HW_CPU_CYCLES);
    assert_code("faults", PERF_TYPE_SOFTWARE, PERF_COUNT_SW_PAGE_FAULTS);
    assert_code("L1-dcache-load-misses", PERF_TYPE_HW_CACHE, 0x10000);
    assert_code("dTLB-stores", PERF_TYPE_HW_CACHE, 0x103);
    assert_code("r1A8:u", PERF_TYPE_RAW, 0x1a8);
    assert_int_equal(only_code("cycles").unit, EVENT_COUNTS_CYCLES);
    assert_int_equal(only_code("task-clock").unit, EVENT_COUNTS_NANOSECONDS);
    assert_int_equal(only_code("instructions").unit, EVENT_COUNTS_OTHER);
    assert_int_equal(pfm_find_event("cycles"), PFM_ERR_NOINIT);
}

/* It must run before any other table is forced. libpfm4 frees this table again at every later
 * pfm_terminate(), so a child loads it. */
static void the_architectural_table_is_not_the_cpus_own(G_GNUC_UNUSED void **state) {
    pretend_cpu("ix86arch");
    pid_t child = fork();
    if (child == 0)
        _exit(model_events_know_cpu());
    int status;
    assert_int_equal(waitpid(child, &status, 0), child);
    assert_int_equal(status, 0);
    pretend_cpu("skx");
    assert_true(model_events_know_cpu());
}

static void assert_modifiers(const char *name, bool user, bool kernel, int precise) {
    EventCode code = only_code(name);
    assert_int_equal(!code.exclude_user, user);
    assert_int_equal(!code.exclude_kernel, kernel);
    assert_int_equal(code.precise, precise);
}

static void modifiers_choose_levels_and_precision(G_GNUC_UNUSED void **state) {
    assert_modifiers("cycles", true, true, 0);
    assert_modifiers("cycles:uk", true, true, 0);
    assert_modifiers("cycles:u", true, false, 0);
    assert_modifiers("cycles:K:ppp", false, true, 3);
    assert_refused("cycles:x", ERROR_USAGE, "only the modifiers");
    pretend_cpu("skx");
    assert_modifiers("INST_RETIRED:ANY_P", true, true, 0);
    assert_modifiers("INST_RETIRED:ANY_P:upp", true, false, 2);
    assert_modifiers("MEM_LOAD_RETIRED:k:L3_MISS:precise=1", false, true, 1);
}

static void intel_events_have_intels_codes(G_GNUC_UNUSED void **state) {
    pretend_cpu("skx");
    assert_code("UNHALTED_CORE_CYCLES", PERF_TYPE_RAW, 0x3c);
    assert_code("mem_load_retired.l3_miss", PERF_TYPE_RAW, 0x20d1);
    assert_code("L2_RQSTS:DEMAND_DATA_RD_MISS", PERF_TYPE_RAW, 0x2124);
    assert_code("skx::UOPS_ISSUED:ANY:c=1:i", PERF_TYPE_RAW, 0x180010e);
    assert_int_equal(only_code("MEM_TRANS_RETIRED:LOAD_LATENCY:ldlat=8").config1, 8);
    assert_int_equal(only_code("CPU_CLK_UNHALTED:THREAD_P").unit, EVENT_COUNTS_CYCLES);
    pretend_cpu("spr");
    assert_code("spr::LONGEST_LAT_CACHE:MISS", PERF_TYPE_RAW, 0x412e);
    assert_code("spr::TOPDOWN:SLOTS", PERF_TYPE_RAW, 0x400);
    assert_code("spr::TOPDOWN:BACKEND_BOUND_SLOTS", PERF_TYPE_RAW, 0x2a4);
    assert_code("spr::topdown.bad_spec_slots", PERF_TYPE_RAW, 0x4a4);
    assert_code("spr::TOPDOWN:BR_MISPREDICT_SLOTS", PERF_TYPE_RAW, 0x8a4);
    assert_code("spr::TOPDOWN:MEMORY_BOUND_SLOTS:c=1", PERF_TYPE_RAW, 0x10010a4);
    assert_code("spr::CPU_CLK_UNHALTED:THREAD", PERF_TYPE_RAW, 0x3c);
    assert_code("spr::INST_RETIRED:ANY", PERF_TYPE_RAW, 0xc0);
    assert_code("spr::MEM_TRANS_RETIRED:STORE_SAMPLE", PERF_TYPE_RAW, 0x2cd);
    assert_code("spr::INT_MISC:UNKNOWN_BRANCH_CYCLES", PERF_TYPE_RAW, 0x40ad);
    assert_int_equal(only_code("spr::INT_MISC:UNKNOWN_BRANCH_CYCLES").config1, 7);
    assert_code("spr::UOPS_RETIRED:MS", PERF_TYPE_RAW, 0x4c2);
    assert_int_equal(only_code("spr::UOPS_RETIRED:MS").config1, 8);
    pretend_cpu("icl");
    assert_code("icl::TOPDOWN:BACKEND_BOUND_SLOTS", PERF_TYPE_RAW, 0x2a4);
}

static void amd_events_have_amds_codes(G_GNUC_UNUSED void **state) {
    pretend_cpu("amd64_fam19h_zen3");
    assert_code("retired_instructions", PERF_TYPE_RAW, 0xc0);
    assert_code("RETIRED_SSE_AVX_FLOPS:MULT_FLOPS", PERF_TYPE_RAW, 0x203);
    /* Bits 8-11 of the select, 0x1d0, go to bits 32-35. */
    assert_code("RETIRED_FUSED_INSTRUCTIONS", PERF_TYPE_RAW, 0x1000000d0);
    assert_int_equal(only_code("CYCLES_NOT_IN_HALT").unit, EVENT_COUNTS_CYCLES);
}

static void mistakes_are_told_apart(G_GNUC_UNUSED void **state) {
    pretend_cpu("skx");
    assert_refused("cylces", ERROR_NOT_FOUND, "the nearest are cycles,");
    assert_refused("MEM_LOAD_RETIRD:L3_MISS", ERROR_NOT_FOUND, "are MEM_LOAD_RETIRED,");
    assert_refused("MEM_LOAD_RETIRED", ERROR_USAGE, "`everprof events MEM_LOAD_RETIRED`");
    assert_refused("mem_load_retired:l9", ERROR_USAGE, "`everprof events MEM_LOAD_RETIRED`");
    assert_refused("INST_RETIRED:period=5", ERROR_USAGE, "NAME@PERIOD");
}

static void only_a_cpus_own_work_is_encoded(G_GNUC_UNUSED void **state) {
    pretend_cpu("perf");
    assert_refused("PERF_COUNT_SW_CGROUP_SWITCHES", ERROR_UNSUPPORTED, "own work");
    assert_null(event_encode("sched:sched_switch", NULL));
}

static void assert_placed(const GArray *codes, guint index, uint32_t type, uint64_t config,
                          int first_cpu, guint cpus) {
    const EventCode *code = &g_array_index(codes, EventCode, index);
    assert_int_equal(code->type, type);
    assert_int_equal(code->config, config);
    assert_int_equal(code->cpus->len, cpus);
    assert_int_equal(g_array_index(code->cpus, int, 0), first_cpu);
}

static void hybrid_x86_gets_a_code_for_each_type_of_core(G_GNUC_UNUSED void **state) {
    machine_write(DEVICES "cpu_core/type", "4\n");
    machine_write(DEVICES "cpu_core/cpus", "0-15\n");
    machine_write(DEVICES "cpu_atom/type", "10\n");
    machine_write(DEVICES "cpu_atom/cpus", "16-23\n");
    machine_write(DEVICES "uncore_imc/type", "12\n");
    machine_write(DEVICES "uncore_imc/cpumask", "0\n");
    assert_code("cpu-clock", PERF_TYPE_SOFTWARE, PERF_COUNT_SW_CPU_CLOCK);
    g_autoptr(GArray) generic = event_encode("instructions", NULL);
    assert_int_equal(generic->len, 2);
    assert_placed(generic, 0, PERF_TYPE_HARDWARE, 0xa00000001, 16, 8);
    assert_placed(generic, 1, PERF_TYPE_HARDWARE, 0x400000001, 0, 16);

    pretend_cpu("ix86arch");
    g_autoptr(GArray) architectural = event_encode("ix86arch::INSTRUCTION_RETIRED", NULL);
    assert_int_equal(architectural->len, 2);
    assert_placed(architectural, 0, 10, 0xc0, 16, 8);

    pretend_cpu("spr");
    g_autoptr(GArray) model = event_encode("spr::MEM_LOAD_RETIRED:L3_MISS", NULL);
    assert_int_equal(model->len, 1);
    assert_placed(model, 0, 4, 0x20d1, 0, 16);
}

static void big_little_gets_a_code_for_each_type_of_core(G_GNUC_UNUSED void **state) {
    machine_write(DEVICES "armv8_cortex_a53/type", "8\n");
    machine_write(DEVICES "armv8_cortex_a53/cpus", "0-3\n");
    assert_code("cycles", PERF_TYPE_HARDWARE, 0);
    machine_write(DEVICES "armv8_cortex_a72/type", "9\n");
    machine_write(DEVICES "armv8_cortex_a72/cpus", "4-5\n");
    g_autoptr(GArray) generic = event_encode("cycles", NULL);
    assert_int_equal(generic->len, 2);
    assert_placed(generic, 1, PERF_TYPE_HARDWARE, 0, 4, 2);
    g_autoptr(GArray) raw = event_encode("r11", NULL);
    assert_placed(raw, 0, 8, 0x11, 0, 4);
    assert_placed(raw, 1, 9, 0x11, 4, 2);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        machine_test(generic_and_raw_names_need_no_libpfm4),
        machine_test(the_architectural_table_is_not_the_cpus_own),
        machine_test(modifiers_choose_levels_and_precision),
        machine_test(intel_events_have_intels_codes),
        machine_test(amd_events_have_amds_codes),
        machine_test(mistakes_are_told_apart),
        machine_test(only_a_cpus_own_work_is_encoded),
        machine_test(hybrid_x86_gets_a_code_for_each_type_of_core),
        machine_test(big_little_gets_a_code_for_each_type_of_core),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
