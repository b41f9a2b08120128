#include <sys/mman.h>

#include "lib/unwind/cfi.h"
#include "tests/lib/symbols/workshop.h"

#define HUGE_NUMBER "0xff, 0xff, 0xff, 0x07" /* 16 million: 256 MiB for libdw */

/* What is known at the end of a function that has these directives after its first instruction. */
static CfiKind kind_when_linked(const char *flags, const char *directives) {
    sh("echo '.text; f: .cfi_startproc; nop; %s; last: ret; .cfi_endproc' >f.s;"
       "gcc -shared -nostdlib f.s %s -o lib",
       directives, flags);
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

static CfiKind kind_after(const char *directives) {
    return kind_when_linked("", directives);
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
            assert_int_equal(kind_after(directive), n == 0 ? CFI_CALL : CFI_BARE);
        }
    }
}

static void operands_are_not_taken_for_instructions(G_GNUC_UNUSED void **state) {
    assert_int_equal(kind_after(".cfi_escape 0x10, 40, 5, 0x07, " HUGE_NUMBER), CFI_CALL);
    assert_int_equal(kind_after(".cfi_escape 0xa8, 0x07, 0xff, 0xff, 0xff, 0x00"), CFI_CALL);
    assert_int_equal(kind_after(".cfi_escape 0x2e, 0x3f, 0x07, " HUGE_NUMBER), CFI_BARE);
}

static void only_states_remembered_at_once_count(G_GNUC_UNUSED void **state) {
    assert_int_equal(kind_after(".rept 1024; .cfi_remember_state; .endr"), CFI_CALL);
    assert_int_equal(kind_after(".rept 1025; .cfi_remember_state; .endr"), CFI_BARE);
    assert_int_equal(kind_after(".rept 5000; .cfi_remember_state; .cfi_restore_state; .endr"),
                     CFI_CALL);
}

static void an_expression_may_take_256_bytes(G_GNUC_UNUSED void **state) {
    for (int size = 256; size <= 257; size++) {
        g_autofree char *directives =
            g_strdup_printf(".cfi_escape 0x10, 40, %d, 2; .rept %d; .cfi_escape 0x96; .endr",
                            0x80 + size % 128, size);
        assert_int_equal(kind_after(directives), size == 256 ? CFI_CALL : CFI_BARE);
    }
}

static void a_file_with_no_search_table_is_checked_too(G_GNUC_UNUSED void **state) {
    const char *flags = "-Wl,--no-eh-frame-hdr";
    assert_int_equal(kind_when_linked(flags, ".cfi_undefined 255"), CFI_CALL);
    assert_int_equal(kind_when_linked(flags, ".cfi_undefined 256"), CFI_BARE);
}

/* No instruction suggests such a frame, so only the table can have told it. */
static void rules_are_read_from_debug_frame(G_GNUC_UNUSED void **state) {
    const char *const compressions[] = {"none", "zlib", "zstd"};
    sh("echo '.cfi_sections .debug_frame; .section .text.unused; .cfi_startproc;"
       ".cfi_def_cfa_offset 48; .zero 65536; .cfi_endproc; .text; .globl f; f: .cfi_startproc; nop;"
       ".cfi_def_cfa_offset 4000; last: ret; .cfi_endproc; undescribed: ret' >f.s;"
       "gcc -shared -nostdlib -Wl,--gc-sections f.s -o whole");
    for (size_t i = 0; i < G_N_ELEMENTS(compressions); i++) {
        sh("objcopy --compress-debug-sections=%s whole lib", compressions[i]);
        auto_fd int fd = file_open_regular(AT_FDCWD, "lib");
        int data_fd = memfd_create("unwind", MFD_CLOEXEC);
        assert_true(cfi_extract(fd, data_fd, NULL));
        CfiTable *table = cfi_table_open(data_fd);
        CfiRule rule;
        cfi_table_find(table, address_of("lib", "last"), &rule);
        assert_int_equal(rule.kind, CFI_CALL);
        assert_int_equal(rule.steps[0].offset, 4000);
        cfi_table_find(table, address_of("lib", "undescribed"), &rule);
        assert_int_equal(rule.kind, CFI_BARE);
        cfi_table_free(table);
    }
}

static bool code_is_copied(const char *mode, bool detached) {
    sh("echo '.text; .ascii \"a secret\"' >f.s; gcc -shared -nostdlib f.s -o lib; chmod %s lib",
       mode);
    auto_fd int fd = file_open_regular(AT_FDCWD, "lib");
    auto_fd int data_fd = open("data", O_RDWR | O_CREAT | O_TRUNC | O_CLOEXEC, 0600);
    g_autoptr(ElfImage) image = elf_image_open(fd, NULL);
    if (detached)
        elf_image_detach(image, true);
    assert_true(cfi_extract(elf_image_fd(image), data_fd, NULL));
    return *sh("grep -l 'a secret' data || true");
}

static void code_that_may_only_be_run_is_not_copied(G_GNUC_UNUSED void **state) {
    for (int detached = 0; detached < 2; detached++) {
        assert_true(code_is_copied("700", detached));
        assert_false(code_is_copied("711", detached));
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        workshop_test(code_that_may_only_be_run_is_not_copied),
        workshop_test(rules_are_read_from_debug_frame),
        workshop_test(no_instruction_may_give_a_rule_to_a_register_past_the_cap),
        workshop_test(operands_are_not_taken_for_instructions),
        workshop_test(only_states_remembered_at_once_count),
        workshop_test(an_expression_may_take_256_bytes),
        workshop_test(a_file_with_no_search_table_is_checked_too),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
