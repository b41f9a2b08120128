#include <sys/mman.h>

#include "lib/symbols/cfi.h"
#include "lib/symbols/cfi_check.h"
#include "tests/symbols/workshop.h"

#define HUGE_NUMBER "0xff, 0xff, 0xff, 0x07" /* 16 million: 256 MiB for libdw */

/* What is known at the end of a function that has these directives after its first instruction. */
static CfiKind kind_after(const char *directives) {
    sh("echo '.text; f: .cfi_startproc; nop; %s; last: ret; .cfi_endproc' >f.s;"
       "gcc -shared -nostdlib f.s -o lib",
       directives);
    auto_fd int fd = file_open_regular(AT_FDCWD, "lib");
    int data_fd = memfd_create("unwind", MFD_CLOEXEC);
    assert_true(cfi_extract(fd, data_fd, NULL));
    CfiTable *table = cfi_table_open(data_fd);
    assert_non_null(table);
    CfiRule rule;
    cfi_table_find(table, address_of("lib", "last"), &rule);
    cfi_table_free(table);
    return rule.kind;
}

static void no_instruction_may_give_a_rule_to_a_register_past_the_cap(G_GNUC_UNUSED void **state) {
    const char *instructions[][2] = {
        {"0x05", ", 1"}, {"0x06", ""},    {"0x07", ""},          {"0x08", ""},
        {"0x09", ", 1"}, {"0x11", ", 1"}, {"0x10", ", 1, 0x30"}, {"0x16", ", 1, 0x30"},
        {"0x14", ", 1"}, {"0x15", ", 1"}, {"0x2f", ", 1"},
    };
    const char *numbers[] = {"0xff, 0x01", "0x80, 0x02", HUGE_NUMBER};
    for (size_t i = 0; i < G_N_ELEMENTS(instructions); i++) {
        for (size_t n = 0; n < G_N_ELEMENTS(numbers); n++) {
            g_autofree char *directive = g_strdup_printf(".cfi_escape %s, %s%s", instructions[i][0],
                                                         numbers[n], instructions[i][1]);
            assert_int_equal(kind_after(directive), n == 0 ? CFI_CALL : CFI_NONE);
        }
    }
}

static void operands_are_not_taken_for_instructions(G_GNUC_UNUSED void **state) {
    assert_int_equal(kind_after(".cfi_escape 0x10, 40, 5, 0x07, " HUGE_NUMBER), CFI_CALL);
    assert_int_equal(kind_after(".cfi_escape 0xa8, 0x07, 0xff, 0xff, 0xff, 0x00"), CFI_CALL);
    assert_int_equal(kind_after(".cfi_escape 0x2e, 0x3f, 0x07, " HUGE_NUMBER), CFI_NONE);
}

static void only_states_remembered_at_once_count(G_GNUC_UNUSED void **state) {
    assert_int_equal(kind_after(".rept 1024; .cfi_remember_state; .endr"), CFI_CALL);
    assert_int_equal(kind_after(".rept 1025; .cfi_remember_state; .endr"), CFI_NONE);
    assert_int_equal(kind_after(".rept 5000; .cfi_remember_state; .cfi_restore_state; .endr"),
                     CFI_CALL);
}

/* Little-endian words: a CIE with no augmentation, a terminator, and an FDE that it hides. */
enum {
    CIE_INSTRUCTIONS = 4,
    FDE = 6,
    FDE_INSTRUCTIONS = 12,
    N_WORDS
};
#define FRAMES \
    { 16, 0, 0x78010001, 0x10, 0, 0, 24, 28, 0x1000, 0, 16, 0, 0 }
#define UNDEFINED_16383 0x7fff07

static bool passes(const uint32_t frames[N_WORDS], uint32_t n_listed) {
    const uint32_t header[] = {0x3b031b01, 0xfc, n_listed, 0, 0x100 + 4 * FDE};
    return cfi_check((CfiBytes){(const uint8_t *)header, sizeof header, 0x2000},
                     (CfiBytes){(const uint8_t *)frames, N_WORDS * sizeof *frames, 0x2100});
}

static void an_entry_that_only_the_search_table_leads_to_is_checked(G_GNUC_UNUSED void **state) {
    uint32_t frames[N_WORDS] = FRAMES;
    assert_true(passes(frames, 1));
    frames[FDE_INSTRUCTIONS] = UNDEFINED_16383;
    assert_true(passes(frames, 0));
    assert_false(passes(frames, 1));
}

static void the_instructions_of_a_cie_are_checked(G_GNUC_UNUSED void **state) {
    uint32_t frames[N_WORDS] = FRAMES;
    frames[CIE_INSTRUCTIONS] = UNDEFINED_16383;
    assert_false(passes(frames, 1));
}

static void a_search_table_that_is_cut_short_is_refused(G_GNUC_UNUSED void **state) {
    assert_false(passes((uint32_t[N_WORDS])FRAMES, 2));
    assert_false(passes((uint32_t[N_WORDS])FRAMES, UINT32_MAX));
}

int main(void) {
    const struct CMUnitTest tests[] = {
        workshop_test(no_instruction_may_give_a_rule_to_a_register_past_the_cap),
        workshop_test(operands_are_not_taken_for_instructions),
        workshop_test(only_states_remembered_at_once_count),
        cmocka_unit_test(an_entry_that_only_the_search_table_leads_to_is_checked),
        cmocka_unit_test(the_instructions_of_a_cie_are_checked),
        cmocka_unit_test(a_search_table_that_is_cut_short_is_refused),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
