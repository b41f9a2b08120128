#include "kernel-interface/records/records.h"

#include <glib.h>
#include <linux/perf_event.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <sys/sysmacros.h>

#include <cmocka.h>

#include "kernel-interface/records/registers.h"

#define PAIR(low, high) ((uint64_t)(uint32_t)(low) | (uint64_t)(high) << 32)
#define WORDS(...)                                              \
    (const uint64_t[]){__VA_ARGS__}, sizeof(const uint64_t[]) { \
        __VA_ARGS__                                             \
    }
#define WRITER PAIR(1, 2) /* who was running, which need not be who the record is about */
#define TIME_NS 777

typedef struct {
    struct perf_event_header header;
    uint8_t body[TASK_RECORD_MAX_BYTES];
} __attribute__((aligned(8))) Bytes;

static Bytes bytes_of(uint32_t type, uint16_t misc, const uint64_t *words, size_t size) {
    Bytes bytes = {.header = {type, misc, sizeof bytes.header + size}};
    memcpy(bytes.body, words, size);
    return bytes;
}

static Bytes task_bytes(uint32_t type, uint16_t misc, const uint64_t *words, size_t size,
                        const char *text) {
    Bytes bytes = bytes_of(type, misc, words, size);
    if (text)
        size += (g_strlcpy((char *)bytes.body + size, text, PATH_MAX) + 8) / 8 * 8;
    const uint64_t trailer[] = {WRITER, TIME_NS};
    memcpy(bytes.body + size, trailer, sizeof trailer);
    bytes.header.size = sizeof bytes.header + size + sizeof trailer;
    return bytes;
}

static Bytes mapping_bytes(uint64_t start, uint64_t size, const char *path) {
    return task_bytes(PERF_RECORD_MMAP2, PERF_RECORD_MISC_USER,
                      WORDS(PAIR(10, 11), start, size, 0x3000, PAIR(259, 300), 1234, 9, PAIR(5, 2)),
                      path);
}

static TaskRecord decoded(const Bytes *bytes, TaskRecordType type) {
    TaskRecord record;
    assert_true(task_record_decode(&bytes->header, &record));
    assert_int_equal(record.type, type);
    assert_int_equal(record.time_ns, TIME_NS);
    return record;
}

static void a_mapping_with_the_longest_path_is_decoded(G_GNUC_UNUSED void **state) {
    g_autofree char *path = g_strnfill(PATH_MAX - 1, '/');
    Bytes bytes = mapping_bytes(0x400000, 0x2000, path);
    assert_true(bytes.header.size <= TASK_RECORD_MAX_BYTES);
    TaskRecord record = decoded(&bytes, TASK_MAP);
    assert_true(record.pid == 10 && record.tid == 11);
    assert_true(record.map.start == 0x400000 && record.map.end == 0x402000);
    assert_true(record.map.offset == 0x3000 && record.map.inode == 1234);
    assert_int_equal(record.map.device, makedev(259, 300));
    assert_string_equal(record.text, path);
}

static void a_fork_is_about_the_child(G_GNUC_UNUSED void **state) {
    Bytes bytes = task_bytes(PERF_RECORD_FORK, 0, WORDS(PAIR(20, 10), PAIR(21, 11), 5), NULL);
    TaskRecord record = decoded(&bytes, TASK_FORK);
    assert_true(record.pid == 20 && record.tid == 21);
    assert_true(record.parent.pid == 10 && record.parent.tid == 11);
    bytes.header.type = PERF_RECORD_EXIT;
    assert_int_equal(decoded(&bytes, TASK_EXIT).tid, 21);
}

static void only_a_flag_tells_an_exec_from_a_rename(G_GNUC_UNUSED void **state) {
    Bytes bytes = task_bytes(PERF_RECORD_COMM, 0, WORDS(PAIR(10, 11)), "8 bytes\n");
    assert_string_equal(decoded(&bytes, TASK_RENAME).text, "8 bytes\n");
    bytes.header.misc = PERF_RECORD_MISC_COMM_EXEC;
    assert_int_equal(decoded(&bytes, TASK_EXEC).tid, 11);
}

static void cgroups_namespaces_and_losses_are_decoded(G_GNUC_UNUSED void **state) {
    Bytes bytes = task_bytes(PERF_RECORD_CGROUP, 0, WORDS(55), "/system.slice");
    assert_int_equal(decoded(&bytes, TASK_CGROUP).cgroup, 55);
    assert_string_equal(decoded(&bytes, TASK_CGROUP).text, "/system.slice");
    bytes = task_bytes(PERF_RECORD_NAMESPACES, 0,
                       WORDS(PAIR(10, 11), 7, 4, 0, 4, 1, 4, 2, 4, 3, 4, 4, 4, 500, 4, 6), NULL);
    assert_int_equal(decoded(&bytes, TASK_NAMESPACE).mount_namespace, 500);
    bytes = task_bytes(PERF_RECORD_LOST, 0, WORDS(3, 900), NULL);
    assert_int_equal(decoded(&bytes, TASK_LOST).lost, 900);
}

static void a_cut_or_senseless_mapping_is_refused(G_GNUC_UNUSED void **state) {
    TaskRecord record;
    Bytes bytes = mapping_bytes(0x400000, 0x2000, "/usr/bin/spin");
    while ((bytes.header.size -= 8) > 0) {
        /* A copy of just that size, so that a sanitizer sees any read past it. */
        g_autofree struct perf_event_header *cut = g_memdup2(&bytes, bytes.header.size);
        assert_false(task_record_decode(cut, &record));
    }
    bytes = mapping_bytes(0x400000, 0, "/empty");
    assert_false(task_record_decode(&bytes.header, &record));
    bytes = mapping_bytes(UINT64_MAX - 10, 0x2000, "/wraps");
    assert_false(task_record_decode(&bytes.header, &record));
}

static SampleRecordType decode(Bytes bytes, Sample *sample) {
    *sample = (Sample){0};
    return sample_decode(&bytes.header, sample);
}

static void a_sample_has_its_task_place_and_mode(G_GNUC_UNUSED void **state) {
    static const int modes[][2] = {
        {PERF_RECORD_MISC_USER | PERF_RECORD_MISC_EXACT_IP, MODE_USER},
        {PERF_RECORD_MISC_KERNEL, MODE_KERNEL},
        {PERF_RECORD_MISC_GUEST_USER, MODE_GUEST},
        {PERF_RECORD_MISC_HYPERVISOR, MODE_GUEST},
    };
    for (size_t i = 0; i < G_N_ELEMENTS(modes); i++) {
        Sample sample;
        Bytes bytes =
            bytes_of(PERF_RECORD_SAMPLE, modes[i][0], WORDS(3, 0x401000, PAIR(-1, 11), 9));
        assert_int_equal(decode(bytes, &sample), SAMPLE_RECORD_SAMPLE);
        assert_true(sample.event_id == 3 && sample.address == 0x401000 && sample.time_ns == 9);
        assert_true(sample.pid == -1 && sample.tid == 11 && sample.cgroup == 0);
        assert_int_equal(sample.mode, modes[i][1]);
    }
}

#define CHAIN 4, PERF_CONTEXT_KERNEL, 0xf1, PERF_CONTEXT_USER, 0x401

static Bytes unwinding_bytes(void) {
    Bytes bytes = bytes_of(PERF_RECORD_SAMPLE, PERF_RECORD_MISC_KERNEL,
                           WORDS(3, 0xf1, PAIR(10, 11), 9, CHAIN, PERF_SAMPLE_REGS_ABI_64, 0xaa));
    /* After the registers: room for 16 bytes of stack, of which 8 are filled, and the cgroup. */
    const uint64_t rest[] = {16, 0xbb, 0, 8, 55};
    bytes.header.size += (SAMPLED_REGISTERS - 1) * sizeof(uint64_t);
    memcpy((char *)&bytes + bytes.header.size, rest, sizeof rest);
    bytes.header.size += sizeof rest;
    return bytes;
}

static void a_sample_has_its_callers_registers_and_stack(G_GNUC_UNUSED void **state) {
    Bytes bytes = unwinding_bytes();
    Sample sample = {.stacks = STACKS_UNWIND};
    const SampleStack *stack = &sample.stack;
    assert_int_equal(sample_decode(&bytes.header, &sample), SAMPLE_RECORD_SAMPLE);
    assert_true(stack->n_kernel == 1 && stack->kernel[0] == 0xf1);
    assert_true(stack->n_user == 1 && stack->user[0] == 0x401);
    assert_true(stack->registers[0] == 0xaa && stack->n_bytes == 8 && stack->bytes[0] == 0xbb);
    assert_int_equal(sample.cgroup, 55);
}

static void a_word_on_a_users_stack_is_no_marker(G_GNUC_UNUSED void **state) {
    Bytes bytes = bytes_of(PERF_RECORD_SAMPLE, PERF_RECORD_MISC_KERNEL,
                           WORDS(3, 0xf1, PAIR(10, 11), 9, 6, PERF_CONTEXT_KERNEL, 0xf1,
                                 PERF_CONTEXT_USER, 0x401, PERF_CONTEXT_KERNEL, 0xbad));
    Sample sample = {.stacks = STACKS_FRAME_POINTERS};
    assert_int_equal(sample_decode(&bytes.header, &sample), SAMPLE_RECORD_SAMPLE);
    assert_true(sample.stack.n_kernel == 1 && sample.stack.kernel[0] == 0xf1);
    assert_int_equal(sample.stack.n_user, 3);
}

static void a_cut_sample_points_nowhere_past_its_end(G_GNUC_UNUSED void **state) {
    for (Bytes bytes = unwinding_bytes(); (bytes.header.size -= 8) >= 40;) {
        Sample sample = {.stacks = STACKS_UNWIND};
        const SampleStack *stack = &sample.stack;
        const uint64_t *end = (const uint64_t *)&bytes + bytes.header.size / 8;
        assert_int_equal(sample_decode(&bytes.header, &sample), SAMPLE_RECORD_SAMPLE);
        assert_true(stack->n_user == 0 || stack->user + stack->n_user <= end);
        assert_true(!stack->registers || stack->registers + SAMPLED_REGISTERS <= end);
        assert_true(stack->n_bytes == 0 || stack->bytes + stack->n_bytes <= (const uint8_t *)end);
        assert_int_equal(sample.cgroup, 0);
    }
}

static void losses_and_throttling_are_told_from_samples(G_GNUC_UNUSED void **state) {
    Sample sample;
    assert_int_equal(decode(bytes_of(PERF_RECORD_LOST, 0, WORDS(3, 900)), &sample),
                     SAMPLE_RECORD_LOST);
    assert_int_equal(sample.address, 900);
    assert_int_equal(decode(bytes_of(PERF_RECORD_THROTTLE, 0, WORDS(9, 3, 4)), &sample),
                     SAMPLE_RECORD_THROTTLE);
    assert_true(sample.time_ns == 9 && sample.event_id == 3);
    assert_int_equal(decode(bytes_of(PERF_RECORD_UNTHROTTLE, 0, WORDS(9, 3, 4)), &sample),
                     SAMPLE_RECORD_UNTHROTTLE);
    assert_int_equal(decode(bytes_of(PERF_RECORD_SAMPLE, 0, WORDS(3, 0x401000, 5)), &sample),
                     SAMPLE_RECORD_OTHER);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_mapping_with_the_longest_path_is_decoded),
        cmocka_unit_test(a_fork_is_about_the_child),
        cmocka_unit_test(only_a_flag_tells_an_exec_from_a_rename),
        cmocka_unit_test(cgroups_namespaces_and_losses_are_decoded),
        cmocka_unit_test(a_cut_or_senseless_mapping_is_refused),
        cmocka_unit_test(a_sample_has_its_task_place_and_mode),
        cmocka_unit_test(a_sample_has_its_callers_registers_and_stack),
        cmocka_unit_test(a_word_on_a_users_stack_is_no_marker),
        cmocka_unit_test(a_cut_sample_points_nowhere_past_its_end),
        cmocka_unit_test(losses_and_throttling_are_told_from_samples),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
