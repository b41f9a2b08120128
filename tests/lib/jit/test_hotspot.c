/* A file stands in for a JVM's memory. */
#include "lib/jit/hotspot.h"

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <sys/mman.h>

#include <cmocka.h>

#include "lib/base/files.h"

/* One code heap with one block, in words. */
enum {
    HEAPS = 1,
    ARRAY = 2,
    HEAP_LIST = 4,
    HEAP = 5,
    SEGMENT_MAP = 10,
    BLOCK = 16,
    NAME = 32,
    N_WORDS = 64,
};

static void take_name(const JitEntry *entry, void *names) {
    g_string_append(names, entry->name);
}

static void assert_named(const char *text, const char *expected) {
    /* In the order of the fields in hotspot.c, up to the blob's name. */
    HotspotLayout layout = {true, .fields = {8 * HEAPS, 0, 0, 0, 0, 8, 0, 16, 32, 0, 8, 0, 8, 16}};
    uint64_t memory[N_WORDS] = {
        [HEAPS] = 8 * ARRAY,
        [ARRAY] = 1,
        [ARRAY + 1] = 8 * HEAP_LIST,
        [HEAP_LIST] = 8 * HEAP,
        [HEAP] = 8 * BLOCK,
        [HEAP + 1] = 8 * NAME,
        [HEAP + 2] = 8 * SEGMENT_MAP,
        [HEAP + 4] = 6,
        [BLOCK] = 1,
        [BLOCK + 1] = true,
        [BLOCK + 2] = 8 * NAME,
    };
    g_strlcpy((char *)&memory[NAME], text, 8 * (N_WORDS - NAME));
    auto_fd int fd = memfd_create("memory", MFD_CLOEXEC);
    assert_true(fd_write_all(fd, memory, sizeof memory));
    g_autoptr(GString) names = g_string_new(NULL);
    hotspot_describe(fd, &layout, &(uint64_t){8 * BLOCK}, 1, take_name, names);
    assert_string_equal(names->str, expected);
}

static void only_a_short_line_of_text_names_a_stub(G_GNUC_UNUSED void **state) {
    g_autofree char *endless = g_strnfill(200, 'x');
    assert_named("StubRoutines (2)", "StubRoutines (2)");
    assert_named("\1an object's fields", "");
    assert_named(endless, "");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(only_a_short_line_of_text_names_a_stub),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
