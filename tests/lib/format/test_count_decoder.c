#include <setjmp.h>
#include <stdarg.h>
#include <stdint.h>
#include <stdlib.h>

#include <cmocka.h>

#include "lib/format/bytes.h"
#include "lib/format/counts.h"
#include <glib.h>

#define N_GROUPS 2000
#define N_SLICES 3
#define N_TASKS 300
#define N_FRAMES 100000

static const Slice slices[N_SLICES] = {{.n_meters = 2}, {.n_meters = 2}, {.n_meters = 2}};
static const CountLimits limits = {slices, N_SLICES, N_TASKS, N_FRAMES, NULL};

static uint64_t any_length(GRand *random) {
    uint64_t bits = (uint64_t)g_rand_int(random) << 32 | g_rand_int(random);
    return bits >> g_rand_int_range(random, g_rand_int_range(random, 0, 8) ? 36 : 0, 64);
}

/* Each is made from its number, so it need not be kept. */
static CountGroup make_group(uint32_t number) {
    g_autoptr(GRand) random = g_rand_new_with_seed(number);
    size_t n = number % 500 == 7 ? GROUP_MAX_COUNTS : number % 50 == 9 ? 512 : 1 + number % 4;
    CountGroup group = {
        number % N_SLICES, g_rand_int(random) % N_TASKS, number % 2, (int32_t)(number % 200) - 1, n,
        g_new(Count, n)};
    for (size_t i = 0; i < n; i++)
        group.counts[i] =
            (Count){.offset = (i ? group.counts[i - 1].offset : 0) + any_length(random),
                    .samples = number < N_GROUPS / 2 ? 1 + i % 100 : any_length(random),
                    .caller = number > 100 ? g_rand_int(random) % (N_FRAMES + 1) : 0,
                    .excess = number % 700 == 699 ? any_length(random) : 0};
    return group;
}

static void expect_group(CountGroup *group, void *n_seen) {
    CountGroup expected = make_group((*(uint32_t *)n_seen)++);
    assert_memory_equal(group, &expected, offsetof(CountGroup, counts));
    for (size_t i = 0; i < group->n_counts; i++) {
        assert_int_equal(group->counts[i].offset, expected.counts[i].offset);
        assert_int_equal(group->counts[i].samples, expected.counts[i].samples);
        assert_int_equal(group->counts[i].caller, expected.counts[i].caller);
        assert_int_equal(group->counts[i].excess, expected.counts[i].excess);
    }
    g_free(expected.counts);
}

static void groups_and_values_of_any_size_are_read_back(G_GNUC_UNUSED void **state) {
    g_autoptr(CountEncoder) encoder = count_encoder_new_bare();
    g_autoptr(GString) bytes = g_string_new(NULL);
    for (uint32_t i = 0; i < N_GROUPS; i++) {
        CountGroup group = make_group(i);
        count_encoder_add(encoder, NULL, &group, bytes);
        g_free(group.counts);
    }
    count_encoder_flush(encoder, NULL, bytes);
    uint32_t n_seen = 0;
    assert_true(counts_read_bare(bytes->str, bytes->len, &limits, expect_group, &n_seen));
    assert_int_equal(n_seen, N_GROUPS);
}

static void count_groups(G_GNUC_UNUSED CountGroup *group, void *n_seen) {
    ++*(uint32_t *)n_seen;
}

/* A block of 200 groups of one count, all of zeros, but with those bytes in place of one. */
static bool is_read(int column, size_t at, const char *bytes) {
    g_autoptr(GString) block = g_string_new(NULL), all = g_string_new(NULL);
    for (int c = 0; c < 5; c++) {
        g_autoptr(GString) values = g_string_new(NULL);
        for (int i = 0; i < 200; i++)
            put_bytes(values, "\0\0\0\0\1", c == 0 ? 5 : 1);
        if (c == column)
            g_string_insert(g_string_erase(values, (gssize)at, 1), (gssize)at, bytes);
        put_span(block, values->str, values->len);
    }
    put_span(all, block->str, block->len);
    g_autofree void *exact = g_memdup2(all->str, all->len); /* for the sanitizer */
    uint32_t n_seen = 0;
    bool is_sound = counts_read_bare(exact, all->len, &limits, count_groups, &n_seen);
    assert_int_equal(n_seen == 200, is_sound);
    return is_sound;
}

static void an_index_past_its_table_is_refused(G_GNUC_UNUSED void **state) {
    const struct {
        int column;
        size_t at;
        const char *last, *past;
    } cases[] = {
        {0, 50, "\x04", "\x06"},                 /* slice */
        {0, 50, "\x04", "\x01"},                 /* below the first */
        {0, 51, "\xd6\x04", "\xd8\x04"},         /* task */
        {0, 52, "\x01", "\x02"},                 /* meter */
        {0, 53, "\x80\x80\x02", "\x81\x80\x02"}, /* CPU */
        {3, 10, "\xc0\x9a\x0c", "\xc2\x9a\x0c"}, /* frame */
        {3, 10, "\x02", "\x01"},
        {3, 10, "\x02", "\x80\x80\x80\x80\x20"}, /* 0 in its low 32 bits */
    };
    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
        assert_true(is_read(cases[i].column, cases[i].at, cases[i].last));
        assert_false(is_read(cases[i].column, cases[i].at, cases[i].past));
    }
}

static void a_short_column_or_an_endless_value_is_refused(G_GNUC_UNUSED void **state) {
    g_autofree char *endless = g_strnfill(70, '\x80');
    for (int column = 0; column < 5; column++) {
        size_t last = column == 0 ? 999 : 199;
        assert_false(is_read(column, last, ""));
        assert_false(is_read(column, last, "\x80"));
        assert_false(is_read(column, 10, "\x80\x80\x80\x80\x80\x80\x80\x80\x80\x80\x01"));
        assert_false(is_read(column, 10, endless));
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(groups_and_values_of_any_size_are_read_back),
        cmocka_unit_test(an_index_past_its_table_is_refused),
        cmocka_unit_test(a_short_column_or_an_endless_value_is_refused),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
