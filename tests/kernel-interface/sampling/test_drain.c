/* Which of the in-kernel helper's records reach which sample, in orders that a real kernel gives
 * too rarely to wait for. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>

#include <cmocka.h>

#include "kernel-interface/records/registers.h"
#include "kernel-interface/sampling/drain.h"

enum {
    CLOCK_ID = 11,
    CYCLES_ID,
    OUTPUT_ID,
    RING_BYTES = 4096,
    SP = 0x7000,
    TID = 100
};

static struct perf_event_mmap_page control;
static uint64_t ring_words[RING_BYTES / 8], now_ns;
static Counter counters[2];
static SamplerCpu cpu;
static Sampler sampler;
static GString *seen;

static int set_up(G_GNUC_UNUSED void **state) {
    control = (struct perf_event_mmap_page){0};
    now_ns = 0;
    counters[0].id = CLOCK_ID;
    counters[1].id = CYCLES_ID;
    cpu = (SamplerCpu){.counters = counters,
                       .helper = {.fd = 0, .id = OUTPUT_ID},
                       .sample_ring = {&control, (uint8_t *)ring_words, RING_BYTES, 0, 0}};
    sampler =
        (Sampler){.meters = g_array_set_size(g_array_new(FALSE, TRUE, sizeof(SamplerMeter)), 2),
                  .flags = PERF_HELPER,
                  .stacks = STACKS_UNWIND};
    seen = g_string_new(NULL);
    return 0;
}

static int tear_down(G_GNUC_UNUSED void **state) {
    g_array_unref(sampler.meters);
    g_string_free(seen, TRUE);
    return 0;
}

static void put_word(uint64_t word) {
    ring_words[control.data_head / 8 % G_N_ELEMENTS(ring_words)] = word;
    control.data_head += 8;
}

static void put_record(uint32_t type, const uint64_t *words, size_t n) {
    put_word(type | (uint64_t)PERF_RECORD_MISC_USER << 32 | (n + 1) * 8 << 48);
    for (size_t i = 0; i < n; i++)
        put_word(words[i]);
}

/* A record with one word. `kind` may have the user's flags in its second byte. */
static void put_part(uint64_t kind, uint64_t part, uint64_t event_id, uint64_t address,
                     uint64_t word) {
    uint64_t words[] = {OUTPUT_ID, TID | (uint64_t)TID << 32,
                        ++now_ns,  36 | kind << 32 | part << 48,
                        8,         event_id,
                        address,   word};
    put_record(PERF_RECORD_SAMPLE, words, G_N_ELEMENTS(words));
}

/* The kernel's own snapshot is the one word 0xf. */
static void put_sample(uint64_t event_id, uint64_t tid) {
    uint64_t words[9 + SAMPLED_REGISTERS] = {event_id, 0x401000, TID | tid << 32,
                                             ++now_ns, 0,        PERF_SAMPLE_REGS_ABI_64};
    words[6 + SAMPLED_SP] = SP;
    memcpy(&words[6 + SAMPLED_REGISTERS], (uint64_t[]){8, 0xf, 8}, 3 * sizeof *words);
    put_record(PERF_RECORD_SAMPLE, words, G_N_ELEMENTS(words));
}

static void put_loss(void) {
    put_record(PERF_RECORD_LOST, (uint64_t[]){OUTPUT_ID, 3}, 2);
}

static void show_words(const char *label, const uint8_t *bytes, size_t size) {
    for (uint64_t at = 0, word; at < size; at += sizeof word) {
        memcpy(&word, bytes + at, sizeof word);
        if (word == STACK_HOLE)
            g_string_append(seen, "? ");
        else
            g_string_append_printf(seen, "%s%x ", label, (unsigned)word);
    }
}

static void on_sample(const Sample *sample, G_GNUC_UNUSED void *data) {
    show_words("runtime-", sample->stack.runtime, sample->stack.runtime_size);
    show_words("", sample->stack.bytes, sample->stack.n_bytes);
    g_string_append(seen, sample->runner.is_known ? "user | " : "| ");
}

static void on_note(const HelperOutput *note, G_GNUC_UNUSED int number, G_GNUC_UNUSED void *data) {
    show_words("note-", note->bytes, note->header->size);
}

static void assert_drains(uint64_t until_ns, const char *expected) {
    g_string_truncate(seen, 0);
    drain_samples(&sampler, &cpu, until_ns, on_sample, on_note, NULL);
    assert_string_equal(g_strchomp(seen->str), expected);
}

static void put_whole_sample(void) {
    put_part(HELPER_RUNTIME, 0, CLOCK_ID, 0, 7);
    put_part(HELPER_NOTE, 1, CLOCK_ID, 0, 9);
    put_part(HELPER_STACK, 1, CLOCK_ID, SP, 1);
    put_part(HELPER_STACK, 2, CLOCK_ID, SP + 16, 2);
    put_sample(CLOCK_ID, TID);
}

static void parts_are_joined_wherever_the_ring_wraps(G_GNUC_UNUSED void **state) {
    for (uint64_t start = RING_BYTES; start > 0; start -= 8) {
        cpu.sample_ring.tail = control.data_head = start;
        cpu.notes_passed = 0;
        put_whole_sample();
        assert_drains(UINT64_MAX, "note-9 runtime-7 1 ? 2 |");
        assert_int_equal(control.data_tail, control.data_head);
    }
}

static void parts_wait_for_their_sample_and_notes_come_once(G_GNUC_UNUSED void **state) {
    put_whole_sample();
    assert_drains(2, "");
    assert_drains(4, "note-9");
    assert_drains(5, "");
    assert_drains(6, "runtime-7 1 ? 2 |");
    put_part(HELPER_STACK, 0, CLOCK_ID, SP, 3);
    assert_drains(UINT64_MAX, "");
    put_sample(CLOCK_ID, TID);
    assert_drains(UINT64_MAX, "3 |");
}

static void parts_whose_sample_was_lost_serve_no_other(G_GNUC_UNUSED void **state) {
    put_part(HELPER_STACK, 0, CLOCK_ID, SP, 1);
    put_loss();
    put_sample(CLOCK_ID, TID);
    put_part(HELPER_STACK, 0, CLOCK_ID, SP, 1);
    put_loss();
    put_part(HELPER_STACK, 1, CLOCK_ID, SP + 8, 2);
    put_sample(CLOCK_ID, TID);
    put_part(HELPER_STACK, 0, CLOCK_ID, SP, 1);
    put_sample(CLOCK_ID, TID + 1);
    assert_drains(UINT64_MAX, "f | f | f |");
    assert_int_equal(cpu.lost_in_records, 0);
}

static void a_sample_that_interrupts_another_takes_only_its_own_parts(G_GNUC_UNUSED void **state) {
    put_part(HELPER_STACK, 0, CLOCK_ID, SP, 1);
    put_part(HELPER_STACK, 0, CYCLES_ID, SP, 2);
    put_sample(CYCLES_ID, TID);
    put_sample(CLOCK_ID, TID);
    put_part(HELPER_STACK, 0, CLOCK_ID, SP, 1);
    put_sample(CYCLES_ID, TID);
    put_sample(CLOCK_ID, TID);
    assert_drains(UINT64_MAX, "2 | f | f | f |");
}

static void bytes_from_elsewhere_than_the_stack_pointer_are_not_used(G_GNUC_UNUSED void **state) {
    for (int offset = -8; offset <= 8; offset += 16) {
        put_part(HELPER_STACK, 0, CLOCK_ID, SP + offset, 1);
        put_sample(CLOCK_ID, TID);
    }
    assert_drains(UINT64_MAX, "f | f |");
}

static void parts_that_fill_the_ring_do_not_block_it(G_GNUC_UNUSED void **state) {
    for (uint64_t part = 0; control.data_head < RING_BYTES - 100; part++)
        put_part(HELPER_STACK, part, CLOCK_ID, SP + 8 * part, 1);
    assert_drains(UINT64_MAX, "");
    assert_int_equal(control.data_tail, control.data_head);
}

static void a_sample_without_parts_has_no_user(G_GNUC_UNUSED void **state) {
    put_part(HELPER_STACK | HELPER_HAS_UID << 8, 0, CLOCK_ID, SP, 1);
    put_sample(CLOCK_ID, TID);
    put_sample(CLOCK_ID, TID + 1);
    assert_drains(UINT64_MAX, "1 user | f |");
}

#define drain_test(test) cmocka_unit_test_setup_teardown(test, set_up, tear_down)

int main(void) {
    const struct CMUnitTest tests[] = {
        drain_test(parts_are_joined_wherever_the_ring_wraps),
        drain_test(parts_wait_for_their_sample_and_notes_come_once),
        drain_test(parts_whose_sample_was_lost_serve_no_other),
        drain_test(a_sample_that_interrupts_another_takes_only_its_own_parts),
        drain_test(bytes_from_elsewhere_than_the_stack_pointer_are_not_used),
        drain_test(parts_that_fill_the_ring_do_not_block_it),
        drain_test(a_sample_without_parts_has_no_user),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
