/* Small files, with good checksums, that claim to hold a great deal. */
#include <sys/resource.h>
#include <sys/wait.h>
#include <zstd.h>

#include "lib/format/bytes.h"
#include "lib/store/images.h"
#include "tests/lib/store/history.h"

#define MEMORY_KIB (100 * 1024) /* a sanitizer's share included */

/* Compressed as far as it goes, by the documented format. `head` is followed by zeros. */
static void put_block(GString *out, BlockKind kind, const GString *head, uint32_t size) {
    g_autofree char *raw = g_malloc0(size);
    memcpy(raw, head->str, head->len);
    char stored[65536];
    uint32_t sizes[] = {ZSTD_compress(stored, sizeof stored, raw, size, 1), size};
    size_t start = out->len;
    g_string_append_printf(out, BLOCK_MAGIC "%c", kind);
    put_bytes(out, sizes, sizeof sizes);
    uint64_t seed = XXH3_64bits(out->str + start, out->len - start);
    put_bytes(out, &(uint64_t){XXH3_64bits_withSeed(stored, sizes[0], seed)}, sizeof(uint64_t));
    put_bytes(out, stored, sizes[0]);
}

static Extent extent_of(const GString *bytes) {
    assert_true(bytes->len < 64 * KIB);
    file_put("claim", bytes->str, bytes->len);
    return (Extent){file_open_regular(store_fd, "claim"), 0, bytes->len};
}

static void assert_refused_in_little_memory(void (*read)(Extent, GError **), Extent extent) {
    pid_t pid = fork();
    if (pid == 0) {
        struct rusage before, after;
        GError *error = NULL;
        getrusage(RUSAGE_SELF, &before);
        read(extent, &error);
        getrusage(RUSAGE_SELF, &after);
        _exit(!error_is(error, ERROR_DAMAGED) +
              2 * (after.ru_maxrss - before.ru_maxrss > MEMORY_KIB));
    }
    int status;
    assert_int_equal(waitpid(pid, &status, 0), pid);
    fd_clear(&extent.fd);
    if (status != 0)
        fail_msg("status %#x, where 0x100 is no refusal and 0x200 too much memory", status);
}

static void read_tables(Extent extent, GError **error) {
    manifest_free(manifest_read(&extent, &(PartSummary){0}, EACH_TASK, error));
}

static void tables_of_millions_of_rows_are_refused(G_GNUC_UNUSED void **state) {
    const uint32_t sizes[] = {2 * MIB, 64 * MIB, BLOCK_MAX_SIZE + 1};
    /* Strings, hosts, slices and tasks: each in turn has the rows, and those before it none. */
    for (int table = 0; table < 4; table++) {
        for (size_t i = 0; i < G_N_ELEMENTS(sizes) - (table > 0); i++) {
            g_autoptr(GString) head = g_string_new_len("\0\0\0", table);
            g_autoptr(GString) file = g_string_new(NULL);
            put_varint(head, sizes[i] - 16);
            put_block(file, BLOCK_TABLES, head, sizes[i]);
            assert_refused_in_little_memory(read_tables, extent_of(file));
        }
    }
}

static void read_stacks(Extent extent, GError **error) {
    g_autoptr(Manifest) manifest = manifest_new();
    manifest_add_image(manifest, &(ImageId){{1}}, IMAGE_FILE, NULL);
    manifest->n_frames = UINT32_MAX - 1;
    stack_tree_free(stack_tree_read(extent, manifest, error));
}

static void stacks_of_millions_of_frames_are_refused(G_GNUC_UNUSED void **state) {
    const uint32_t frames = 65536;
    g_autofree char *zeros = g_malloc0(frames);
    g_autoptr(GString) head = g_string_new(NULL);
    put_span(head, zeros, frames);
    put_varint(head, 2 * frames);
    g_autoptr(GString) file = g_string_new(NULL);
    for (int i = 0; i < 300; i++)
        put_block(file, BLOCK_STACKS, head, head->len + 2 * frames);
    assert_refused_in_little_memory(read_stacks, extent_of(file));
}

static void read_index(G_GNUC_UNUSED Extent extent, GError **error) {
    symbol_index_free(store_index_load(store_fd, &(ImageId){{1}}, error));
}

static void an_index_of_millions_of_symbols_is_refused(G_GNUC_UNUSED void **state) {
    g_autoptr(GString) header = g_string_new_len("\1\0\0\0\0\0\0\0\0", 9);
    put_varint(header, INDEX_MAX_SYMBOLS);
    put_varint(header, INDEX_MAX_NAME_BYTES);
    g_autoptr(GString) file = g_string_new(NULL);
    block_append(file, BLOCK_INDEX, &(ImageId){{1}}, header->str, header->len);
    g_autoptr(SymbolIndex) empty = symbol_index_new();
    assert_true(store_index_save(store_fd, &(ImageId){{1}}, empty, NULL));
    file_put("images/01000000000000000000000000000000/index", file->str, file->len);
    assert_refused_in_little_memory(read_index, (Extent){.fd = -1});
}

static void what_really_compresses_that_well_still_comes_back(G_GNUC_UNUSED void **state) {
    const size_t size = 16 * MIB;
    g_autofree char *zeros = g_malloc0(size);
    g_autoptr(GString) file = g_string_new(NULL);
    block_append(file, BLOCK_TABLES, NULL, zeros, size);
    size_t block_size = file->len;
    assert_true(block_size < size / 15);

    g_autoptr(StackTree) tree = stack_tree_new();
    g_autoptr(Manifest) manifest = manifest_new();
    manifest_add_image(manifest, &(ImageId){{1}}, IMAGE_FILE, NULL);
    while (manifest->n_frames < 1500000)
        manifest->n_frames = stack_tree_add(tree, &(Frame){.caller = manifest->n_frames});
    stack_tree_encode(tree, file);

    file_put("sound", file->str, file->len);
    auto_fd int fd = file_open_regular(store_fd, "sound");
    Extent extent = {fd, 0, file->len};
    g_autoptr(GString) block = block_read(&extent, BLOCK_TABLES, NULL, NULL);
    assert_non_null(block);
    assert_memory_equal(block->str, zeros, size);
    g_autoptr(StackTree) read = stack_tree_read(extent, manifest, NULL);
    assert_non_null(read);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        store_test(tables_of_millions_of_rows_are_refused),
        store_test(stacks_of_millions_of_frames_are_refused),
        store_test(an_index_of_millions_of_symbols_is_refused),
        store_test(what_really_compresses_that_well_still_comes_back),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
