/* Unwind data that no assembler would write, given in hexadecimal. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>
#include <glib.h>

#include "lib/unwind/cfi_check.h"

#define HEADER_ADDRESS 0x2000
#define FRAMES_ADDRESS 0x1000
#define GOOD " 07 ff01 "                /* DW_CFA_undefined, of register 255 */
#define BAD " 07 8002 "                 /* and of 256 */
#define CIE "01 7a5200 01 78 10 01 1b " /* "zR", with addresses of four bytes */
#define FDE "00100000 10000000 00 "
#define TABLE "01 1b 03 3b fcefffff " /* its count and rows follow, in four bytes each */

static void add_hex(GByteArray *bytes, const char *hex) {
    for (; *hex; hex++) {
        if (*hex == ' ')
            continue;
        uint8_t byte = (uint8_t)(g_ascii_xdigit_value(hex[0]) * 16 + g_ascii_xdigit_value(hex[1]));
        g_byte_array_append(bytes, &byte, 1);
        hex++;
    }
}

static void add_word(GByteArray *bytes, uint32_t word) {
    g_byte_array_append(bytes, (const uint8_t *)&word, sizeof word);
}

/* The first entry is the CIE, and the others are its FDEs. Returns the entry's offset. */
static uint32_t add_entry(GByteArray *frames, const char *hex) {
    g_autoptr(GByteArray) body = g_byte_array_new();
    add_hex(body, hex);
    uint32_t offset = frames->len;
    add_word(frames, 4 + body->len);
    add_word(frames, offset ? offset + 4 : 0);
    g_byte_array_append(frames, body->data, body->len);
    return offset;
}

static bool check(const GByteArray *header, const GByteArray *frames) {
    /* Of just that size, so that the sanitizer sees a read past the end. */
    g_autofree uint8_t *copy = g_memdup2(frames->data, frames->len);
    return cfi_check(
        (CfiBytes){header ? header->data : copy, header ? header->len : 0, HEADER_ADDRESS},
        (CfiBytes){copy, frames->len, FRAMES_ADDRESS}, NULL);
}

static bool passes(const char *cie, const char *fde) {
    g_autoptr(GByteArray) frames = g_byte_array_new();
    add_entry(frames, cie);
    if (fde)
        add_entry(frames, fde);
    return check(NULL, frames);
}

/* Operands are made of 0x3f, at which the check would end if it took one for an instruction. One
 * that took too much would swallow the instruction after them. */
static void assert_read_to_the_end(const char *cie, const char *fde) {
    g_autofree char *good = g_strconcat(fde, GOOD, NULL), *bad = g_strconcat(fde, BAD, NULL);
    if (!passes(cie, good) || passes(cie, bad))
        fail_msg("misread: %s, %s", cie, fde);
}

static void each_instruction_is_read_with_its_operands(G_GNUC_UNUSED void **state) {
    const char *instructions[] = {
        "00",       "01 3f3f3f3f", "02 3f",    "03 3f3f",    "04 3f3f3f3f", "05 3f 3f",
        "06 3f",    "07 3f",       "08 3f",    "09 3f 3f",   "0a",          "0a 0b",
        "0c 3f 3f", "0d 3f",       "0e bf3f",  "0f 02 3f3f", "10 3f 01 3f", "11 3f 3f",
        "12 3f 3f", "13 3f",       "14 3f 3f", "15 3f 3f",   "16 3f 01 3f", "1d 3f3f3f3f3f3f3f3f",
        "2c",       "2d",          "2e 3f",    "2f 3f 3f",   "7f",          "bf 3f",
        "ff",
    };
    for (size_t i = 0; i < G_N_ELEMENTS(instructions); i++) {
        g_autofree char *fde = g_strconcat(FDE, instructions[i], NULL);
        assert_read_to_the_end(CIE, fde);
    }
}

static void what_libdw_never_reaches_is_let_be(G_GNUC_UNUSED void **state) {
    assert_true(passes(CIE, FDE "3f" BAD));
    assert_true(passes(CIE, FDE "0b" BAD)); /* restores a state that nothing remembered */
}

static void a_cie_says_how_its_fdes_are_laid_out(G_GNUC_UNUSED void **state) {
    const char *layouts[][2] = {
        {"01 00 01 78 90", "3f3f3f3f3f3f3f3f 3f3f3f3f3f3f3f3f"},
        {"01 7a5200 01 78 90 01 02", "3f3f 3f3f 00 01 3f3f"},
        {"03 7a5200 01 78 903f 01 0c", "3f3f3f3f3f3f3f3f 3f3f3f3f3f3f3f3f 00"},
        {"04 7a5200 08 00 01 78 10 01 1b", "3f3f3f3f 3f3f3f3f 00"},
        {"01 7a504c5200 01 78 10 07 9b3f3f3f3f 0c 1b", "3f3f3f3f 3f3f3f3f 08 3f3f3f3f3f3f3f3f"},
        {"01 7a535200 01 78 10 03 1b 3f3f", "3f3f3f3f 3f3f3f3f 00"},
    };
    for (size_t i = 0; i < G_N_ELEMENTS(layouts); i++) {
        assert_read_to_the_end(layouts[i][0], layouts[i][1]);
        g_autofree char *bad_cie = g_strconcat(layouts[i][0], BAD, NULL);
        assert_false(passes(bad_cie, NULL));
    }
}

static void a_damaged_cie_is_refused(G_GNUC_UNUSED void **state) {
    const char *cies[] = {
        "01 7a52",                       /* its letters have no end */
        "01 7a5200 01 78 10 7f 1b",      /* its data would run past it */
        "01 7a505200 01 78 10 02 00 1b", /* the letters ask for more data than there is */
        "01 7a5000 01 78 10 02 01 00",   /* a pointer of no fixed size */
        "01 7a5000 01 78 10 09 500000000000000000", /* or one that is aligned */
        "01 656800 01 78 10",                  /* letters with no "z" to give the data's size */
        "01 7a535353535353535300 01 78 10 00", /* nine letters */
    };
    for (size_t i = 0; i < G_N_ELEMENTS(cies); i++)
        if (passes(cies[i], NULL))
            fail_msg("passed: %s", cies[i]);
}

static void a_damaged_fde_is_refused(G_GNUC_UNUSED void **state) {
    assert_false(passes(CIE, "00100000 1000"));
    assert_false(passes(CIE, "00100000 10000000 7f"));
    assert_false(passes(CIE, FDE "0f 02 30"));
    assert_false(passes("01 7a5200 01 78 10 01 01", "00 10 00"));
}

static GByteArray *table_of(uint32_t n_rows, uint32_t offset, uint32_t step) {
    GByteArray *header = g_byte_array_new();
    add_hex(header, TABLE);
    add_word(header, n_rows);
    for (uint32_t i = 0; i < n_rows; i++) {
        add_word(header, i);
        add_word(header, FRAMES_ADDRESS - HEADER_ADDRESS + offset + i * step);
    }
    return header;
}

/* A terminator hides the FDE, at offset 0x15, from a reader that goes in order. */
static bool passes_hidden(const char *table, const char *fde) {
    g_autoptr(GByteArray) header = g_byte_array_new(), frames = g_byte_array_new();
    add_hex(header, table);
    add_entry(frames, CIE);
    add_word(frames, 0);
    assert_int_equal(add_entry(frames, fde), 0x15);
    return check(header, frames);
}

static void an_entry_that_only_the_search_table_leads_to_is_checked(G_GNUC_UNUSED void **state) {
    const char *tables[] = {
        TABLE "01000000 00000000 15f0ffff",
        "01 1a 02 3a fcef 0100 0000 15f0",
        "01 1c 04 3c fcefffffffffffff 0100000000000000 0000000000000000 15f0ffffffffffff",
    };
    for (size_t i = 0; i < G_N_ELEMENTS(tables); i++) {
        assert_true(passes_hidden(tables[i], FDE GOOD));
        assert_false(passes_hidden(tables[i], FDE BAD));
    }
    assert_true(passes_hidden("01 1b ff ff fcefffff", FDE BAD));
}

static void a_search_table_that_cannot_be_followed_is_refused(G_GNUC_UNUSED void **state) {
    assert_false(passes_hidden(TABLE "02000000 00000000 15f0ffff", FDE));
    assert_false(passes_hidden(TABLE "ffffffff 00000000 15f0ffff", FDE));
    assert_false(passes_hidden("01 1b 03 1b fcefffff 01000000 00000000 15f0ffff", FDE));
}

static void an_entry_may_be_listed_often_but_entries_may_not_overlap(G_GNUC_UNUSED void **state) {
    g_autoptr(GByteArray) frames = g_byte_array_new();
    add_entry(frames, CIE);
    /* Each of these runs to the end, and has the ones after it for instructions. */
    const uint32_t first = frames->len, n = 10, size = 18;
    for (uint32_t i = 0; i < n; i++) {
        add_word(frames, (n - i) * size - 4);
        add_word(frames, frames->len);
        add_hex(frames, FDE "3f");
    }
    g_autoptr(GByteArray) repeated = table_of(n, first, 0), overlapping = table_of(n, first, size);
    assert_true(check(repeated, frames));
    assert_false(check(overlapping, frames));
}

static void entries_past_the_cap_need_a_search_table(G_GNUC_UNUSED void **state) {
    g_autoptr(GByteArray) frames = g_byte_array_new();
    add_entry(frames, CIE);
    for (int n = 1; n < CFI_ENTRIES_MAX; n++)
        add_entry(frames, FDE);
    assert_true(check(NULL, frames));
    g_autoptr(GByteArray) header = table_of(1, add_entry(frames, FDE), 0);
    assert_false(check(NULL, frames));
    assert_true(check(header, frames));
    header->data[4] ^= 1; /* it is some other section's table */
    assert_false(check(header, frames));
}

static void cies_past_the_cap_are_refused(G_GNUC_UNUSED void **state) {
    g_autoptr(GByteArray) cie = g_byte_array_new(), frames = g_byte_array_new();
    add_entry(cie, CIE);
    for (int n = 0; n < CFI_ENTRIES_MAX; n++)
        g_byte_array_append(frames, cie->data, cie->len);
    g_autoptr(GByteArray) header = table_of(1, add_entry(frames, FDE), 0);
    assert_true(check(header, frames));
    g_byte_array_append(frames, cie->data, cie->len);
    assert_false(check(header, frames));
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(each_instruction_is_read_with_its_operands),
        cmocka_unit_test(what_libdw_never_reaches_is_let_be),
        cmocka_unit_test(a_cie_says_how_its_fdes_are_laid_out),
        cmocka_unit_test(a_damaged_cie_is_refused),
        cmocka_unit_test(a_damaged_fde_is_refused),
        cmocka_unit_test(an_entry_that_only_the_search_table_leads_to_is_checked),
        cmocka_unit_test(a_search_table_that_cannot_be_followed_is_refused),
        cmocka_unit_test(an_entry_may_be_listed_often_but_entries_may_not_overlap),
        cmocka_unit_test(entries_past_the_cap_need_a_search_table),
        cmocka_unit_test(cies_past_the_cap_are_refused),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
