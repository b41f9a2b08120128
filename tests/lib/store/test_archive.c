#include <zstd.h>

#include "lib/archiving/archiving.h"
#include "lib/base/hash.h"
#include "lib/format/bytes.h"
#include "lib/lines/line_set.h"
#include "lib/store/archive_writer.h"
#include "lib/store/check.h"
#include "lib/store/saved.h"
#include "tests/lib/store/history.h"
#include "tests/support/scripted_store.h"

#define SCRIPT                                                                   \
    "event cpu-clock\n"                                                          \
    "task t pid=1 app=/app\n"                                                    \
    "task hidden_task pid=2 app=/hidden_app cgroup=/hidden_cgroup\n"             \
    "image app path=/app\n"                                                      \
    "image lib path=/lib\n"                                                      \
    "image other path=/hidden_app\n"                                             \
    "symbol app hot 0x401000 16\n"                                               \
    "symbol app hidden_cold 0x401010 16\n"                                       \
    "symbol lib caller 0x401000 16\n"                                            \
    "symbol lib hidden_leaf 0x401010 16\n"                                       \
    "symbol other hidden_main 0x401000 16\n"                                     \
    "slice 2026-03-01T10:00:00Z stacks=1\n" COUNTS "thin\n"                      \
    "slice 2026-03-01T11:00:00Z stacks=1\n" COUNTS "slice 2026-03-01T11:00:10Z " \
    "stacks=1\n" COUNTS "seal\n"                                                 \
    "slice 2026-03-01T12:00:00Z stacks=1\n" COUNTS
#define COUNTS                              \
    "count t app hot 3 from=lib:caller+1\n" \
    "count t lib hidden_leaf 4\n"           \
    "count hidden_task other hidden_main 5 from=lib:hidden_leaf+1\n"

static char archive_path[PATH_MAX];
static const ImageId forged_id = {{1}};

static Query query_of(const char *const *stores) {
    return (Query){.selection = {.stores = stores, .range = {TIME_EARLIEST, TIME_LATEST}},
                   .keys = KEYS(KEY_IMAGE, KEY_SYMBOL, KEY_LINE),
                   .stacks = FRAMES_INLINED};
}

static FILE *create_archive(void) {
    g_snprintf(archive_path, sizeof archive_path, "%s/archive", store_path);
    return fopen(archive_path, "we");
}

static GString *archive_of(Selector selector, const char *pattern, const char *saved) {
    const char *const stores[] = {store_path, NULL}, *const patterns[] = {pattern, NULL};
    Query query = query_of(stores);
    query.selection.patterns[selector] = patterns;
    query.selection.saved = saved;
    g_autoptr(Profile) profile = query_run(&query, NULL);
    g_autoptr(FILE) out = create_archive();
    assert_true(
        archive_write(&query, profile, &(ArchiveOptions){0}, out, &(ArchiveTotals){0}, NULL));
    fflush(out);
    return file_get("archive");
}

static Profile *read_archive(GError **error) {
    const char *const stores[] = {archive_path, NULL};
    Query query = query_of(stores);
    return query_run(&query, error);
}

static void assert_told(const char *expected) {
    g_autoptr(GError) error = NULL;
    g_autoptr(Profile) profile = read_archive(&error);
    g_autoptr(GString) told = g_string_new(error ? error->message : "");
    for (guint i = 0; profile && i < profile->warnings->len; i++)
        g_string_append(told, profile->warnings->pdata[i]);
    if (!strstr(told->str, expected))
        fail_msg("no '%s' in '%s'", expected, told->str);
}

static bool holds_text(const GString *archive, const char *text) {
    for (size_t at = 0; at < archive->len;) {
        const uint8_t *header = (uint8_t *)archive->str + at;
        uint32_t sizes[2]; /* stored, decoded */
        memcpy(sizes, header + 4, sizeof sizes);
        g_autofree char *raw = g_malloc(sizes[1] + 1);
        if (sizes[0] == sizes[1])
            memcpy(raw, header + BLOCK_HEADER_SIZE, sizes[1]);
        else
            assert_int_equal(ZSTD_decompress(raw, sizes[1], header + BLOCK_HEADER_SIZE, sizes[0]),
                             sizes[1]);
        if (memmem(raw, sizes[1], text, strlen(text)))
            return true;
        at += BLOCK_HEADER_SIZE + sizes[0];
    }
    return false;
}

static void no_block_holds_a_name_that_the_selection_does_not_need(G_GNUC_UNUSED void **state) {
    assert_true(scripted_store_write(store_path, SCRIPT, NULL));
    g_autoptr(GString) archive = archive_of(SELECT_IMAGE, "app", NULL);
    assert_true(holds_text(archive, "hot") && holds_text(archive, "caller"));
    assert_false(holds_text(archive, "hidden"));
    g_autoptr(GString) excluding = archive_of(SELECT_EXCLUDE_IMAGE, "hidden_app", NULL);
    assert_true(holds_text(excluding, "hidden_leaf"));
    assert_false(holds_text(excluding, "hidden_app"));
}

static void an_archive_of_a_saved_range_has_just_that_range(G_GNUC_UNUSED void **state) {
    assert_true(scripted_store_write(store_path, SCRIPT, NULL));
    g_autoptr(Store) store = store_open(store_path, NULL);
    int64_t start_ns = part_summary(store->parts->pdata[1])->last_start_ns;
    assert_true(saved_create(store, "kept", (SavedRange){start_ns, start_ns + 1}, NULL));
    g_string_free(archive_of(SELECT_IMAGE, "app", "kept"), TRUE);
    g_autoptr(Profile) profile = read_archive(NULL);
    assert_int_equal(profile->selected, 3);
    assert_int_equal(profile->coverage.samples, 12);
}

static void any_flipped_bit_or_cut_is_found_and_adds_no_sample(G_GNUC_UNUSED void **state) {
    assert_true(scripted_store_write(store_path, SCRIPT, NULL));
    g_autoptr(GString) archive = archive_of(SELECT_IMAGE, "app", NULL);
    auto_fd int fd = open(archive_path, O_WRONLY | O_CLOEXEC);
    for (size_t at = 0; at < archive->len; at += 3) {
        assert_int_equal(pwrite(fd, &(char){(char)(archive->str[at] ^ 1 << at % 8)}, 1, (off_t)at),
                         1);
        g_auto(CheckResult) result = {0};
        assert_true(!store_check(archive_path, &result, NULL) || result.damage->len > 0);
        g_autoptr(Profile) profile = read_archive(NULL);
        assert_true(!profile || profile->selected == 12 ||
                    (profile->selected < 12 && profile->warnings->len > 0));
        assert_int_equal(pwrite(fd, archive->str + at, 1, (off_t)at), 1);
    }
    for (size_t size = archive->len - 1; size >= 13; size -= 9) {
        assert_int_equal(ftruncate(fd, (off_t)size), 0);
        assert_told("is cut short");
    }
}

static void an_archive_of_a_newer_format_asks_for_an_upgrade(G_GNUC_UNUSED void **state) {
    g_autoptr(GString) head = g_string_new(NULL);
    block_append(head, BLOCK_ARCHIVE, NULL, &(uint8_t){ARCHIVE_FORMAT + 1}, 1);
    fclose(create_archive());
    file_put("archive", head->str, head->len);
    assert_told("upgrade");
}

/* One sample at offset 0 of one image, which is at `path`. */
static ArchiveLayer *forge_layer(const char *path, uint64_t sequence, uint32_t depth) {
    ArchiveLayer *layer = archive_layer_new();
    manifest_add_host(layer->manifest, &(Host){0});
    manifest_add_task(layer->manifest, &(Task){0});
    manifest_add_slice(layer->manifest, &(Slice){.sequence = sequence, .n_meters = 1},
                       &(Meter){.event = "e", .period = 1, .samples = 1});
    manifest_add_image(layer->manifest, &forged_id, IMAGE_FILE, path);
    for (uint32_t i = 0; i < depth; i++)
        stack_tree_add(layer->stacks, &(Frame){.caller = i});
    archive_layer_add(layer, 0,
                      &(CountGroup){0, 0, 0, CPU_ANY, 1, &(Count){.samples = 1, .caller = depth}});
    return layer;
}

static void add_part(ArchiveWriter *writer, ArchiveLayer *layer) {
    archive_writer_add_part(writer, &(ArchiveSelection){"", "", ""}, false, FOLDING_NONE,
                            (ArchiveLayer *[N_LAYERS]){[LAYER_ADDRESSES] = layer});
    archive_layer_free(layer);
}

/* Takes the layer. The image has one function, and `line` unless that is 0. */
static void forge(ArchiveLayer *layer, uint64_t link_address, uint32_t line, int binary_fd) {
    g_autoptr(FILE) out = create_archive();
    g_autoptr(ArchiveWriter) writer = archive_writer_new(out);
    add_part(writer, layer);
    g_autoptr(SymbolIndex) index = symbol_index_new();
    g_array_append_vals(index->segments, &(ImageSegment){0, 16, link_address}, 1);
    g_autoptr(LineSet) lines = line_set_new();
    if (line)
        line_set_add(lines, link_address,
                     &(SourceLine){.file = line_set_intern(lines, "a.c"), .line = line}, 1);
    ImagePieces pieces = {forged_id, index, false, lines, binary_fd};
    assert_true(archive_writer_add_image(writer, &pieces, NULL));
    archive_writer_finish(writer);
}

static void names_stacks_and_events_past_their_limits_are_refused(G_GNUC_UNUSED void **state) {
    g_autofree char *path = g_strnfill(8193, 'x');
    forge(forge_layer(path, 1, 0), 0, 0, -1);
    assert_told("has a name past the limit");
    forge(forge_layer("/app", 1, 4097), 0, 0, -1);
    assert_told("has a stack past the limit");
    forge(forge_layer("/app", UINT64_C(1) << 62, 0), 0, 0, -1);
    assert_told("has malformed slices");

    ArchiveLayer *layer = forge_layer("/app", 1, 0);
    for (uint64_t i = 2; i < 300; i++) {
        g_autofree char *event = g_strdup_printf("e%" PRIu64, i);
        manifest_add_slice(layer->manifest, &(Slice){.sequence = i, .n_meters = 1},
                           &(Meter){.event = event});
    }
    forge(layer, 0, 0, -1);
    assert_told("more than 256 events");
}

static void a_block_that_expands_too_far_is_refused_unread(G_GNUC_UNUSED void **state) {
    forge(forge_layer("/app", 1, 0), 0, 0, -1);
    g_autoptr(GString) archive = file_get("archive");
    char *counts = memmem(archive->str, archive->len, BLOCK_MAGIC "C", 4);
    counts[9] = 0x10; /* 4 KiB more */
    file_put("archive", archive->str, archive->len);
    assert_told("claims more than it can hold");
}

static void pieces_that_do_not_fill_the_file_exactly_are_refused(G_GNUC_UNUSED void **state) {
    forge(forge_layer("/app", 1, 0), 0, 0, -1);
    g_autoptr(GString) archive = file_get("archive");
    g_string_insert_c(archive, BLOCK_HEADER_SIZE + 1, 'x');
    file_put("archive", archive->str, archive->len);
    assert_told("does not match its table of contents");
    g_string_erase(archive, BLOCK_HEADER_SIZE + 1, 2);
    file_put("archive", archive->str, archive->len);
    assert_told("does not match its table of contents");
}

/* An archive with no pieces, whose contents list that many selections and images. */
static void forge_contents(uint8_t n_selections, uint8_t n_images) {
    g_autoptr(GString) raw = g_string_new(NULL);
    put_varint(raw, n_selections);
    for (uint8_t i = 0; i < n_selections; i++)
        put_bytes(raw, (uint8_t[3]){0}, 3);
    put_varint(raw, 0);
    put_varint(raw, n_images);
    for (uint8_t i = 0; i < n_images; i++)
        put_bytes(raw, (uint8_t[sizeof(ImageId) + 5]){i}, sizeof(ImageId) + 5);
    g_autoptr(GString) bytes = g_string_new(NULL);
    block_append(bytes, BLOCK_ARCHIVE, NULL, &(uint8_t){ARCHIVE_FORMAT}, 1);
    size_t start = bytes->len;
    block_append(bytes, BLOCK_CONTENTS, NULL, raw->str, raw->len);
    uint64_t size_le = GUINT64_TO_LE(bytes->len - start);
    block_append(bytes, BLOCK_END, NULL, &size_le, sizeof size_le);
    g_autoptr(FILE) out = create_archive();
    fwrite(bytes->str, 1, bytes->len, out);
}

static void contents_that_list_more_than_the_file_holds_are_refused(G_GNUC_UNUSED void **state) {
    forge_contents(0, 0);
    g_autoptr(Profile) empty = read_archive(NULL);
    assert_non_null(empty);
    forge_contents(100, 0);
    assert_told("does not match its table of contents");
    forge_contents(0, 100);
    assert_told("does not match its table of contents");
}

/* These names all have one g_str_hash(), and these ids all start alike. */
static void keys_that_are_made_to_collide_are_spread(G_GNUC_UNUSED void **state) {
    enum {
        BITS = 10
    };
    g_autoptr(GHashTable) of_names = g_hash_table_new(NULL, NULL);
    g_autoptr(GHashTable) of_ids = g_hash_table_new(NULL, NULL);
    for (unsigned i = 0; i < 1U << BITS; i++) {
        g_autoptr(GString) name = g_string_new(NULL);
        for (unsigned bit = 0; bit < BITS; bit++)
            g_string_append(name, i >> bit & 1 ? "Ez" : "FY");
        ImageId id = {{[14] = (uint8_t)(i >> 8), (uint8_t)i}};
        g_hash_table_add(of_names, GUINT_TO_POINTER(hash_text(name->str)));
        g_hash_table_add(of_ids, GUINT_TO_POINTER(hash_id(&id)));
    }
    assert_true(g_hash_table_size(of_names) > 1000 && g_hash_table_size(of_ids) > 1000);
}

static void parts_that_overlap_in_too_many_ways_are_refused(G_GNUC_UNUSED void **state) {
    g_autoptr(FILE) out = create_archive();
    g_autoptr(ArchiveWriter) writer = archive_writer_new(out);
    ArchiveLayer *all = forge_layer("/app", 1, 0);
    for (uint8_t i = 2; i < 100; i++) {
        ArchiveLayer *one = forge_layer("/app", i, 0);
        manifest_add_slice(all->manifest, &(Slice){.sequence = i}, NULL);
        CountGroup group = {0, 0, 0, CPU_ANY, 1, &(Count){.samples = 1}};
        archive_layer_add(one, manifest_add_image(one->manifest, &(ImageId){{i}}, 0, NULL), &group);
        archive_layer_add(all, manifest_add_image(all->manifest, &(ImageId){{i}}, 0, NULL), &group);
        add_part(writer, one);
    }
    add_part(writer, all);
    archive_writer_finish(writer);
    fflush(out);
    assert_told("in too many ways");
}

static void a_fifo_at_an_images_path_is_not_waited_for(G_GNUC_UNUSED void **state) {
    g_autofree char *fifo = g_build_filename(store_path, "fifo", NULL);
    assert_int_equal(mkfifo(fifo, 0600), 0);
    forge(forge_layer(fifo, 1, 0), 0, 0, -1);
    g_autoptr(Profile) profile = read_archive(NULL);
    assert_int_equal(profile->selected, 1);
}

static void a_binary_that_is_not_the_image_is_not_used(G_GNUC_UNUSED void **state) {
    auto_fd int fd = file_open_regular(AT_FDCWD, "/bin/true");
    forge(forge_layer("/app", 1, 0), 0, 0, fd);
    assert_told("is not that image");
}

static Profile *read_pair(uint64_t link_address, uint32_t line) {
    forge(forge_layer("/app", 1, 0), 0, 7, -1);
    assert_int_equal(renameat(store_fd, "archive", store_fd, "first"), 0);
    forge(forge_layer("/app", 2, 0), link_address, line, -1);
    const char *const stores[] = {store_path, NULL};
    Query query = query_of(stores);
    return query_run(&query, NULL);
}

static void lines_and_layouts_that_archives_dispute_are_not_shown(G_GNUC_UNUSED void **state) {
    g_autoptr(Profile) agreed = read_pair(0, 7);
    assert_int_equal(((Row *)agreed->rows->pdata[0])->place.line, 7);
    assert_int_equal(agreed->warnings->len, 0);
    g_autoptr(Profile) lines = read_pair(0, 8);
    assert_int_equal(((Row *)lines->rows->pdata[0])->place.line, 0);
    assert_non_null(strstr(lines->warnings->pdata[0], "disagrees with another archive"));
    g_autoptr(Profile) layouts = read_pair(16, 7);
    assert_int_equal(layouts->selected, 2);
    assert_non_null(strstr(layouts->warnings->pdata[0], "disagree on where its code lies"));
}

static void an_image_of_two_kinds_is_warned_of(G_GNUC_UNUSED void **state) {
    g_autoptr(FILE) out = create_archive();
    g_autoptr(ArchiveWriter) writer = archive_writer_new(out);
    ArchiveLayer *label = forge_layer("/app", 1, 0);
    manifest_image(label->manifest, 0)->kind = IMAGE_LABEL;
    add_part(writer, label);
    add_part(writer, forge_layer("/app", 2, 0));
    archive_writer_finish(writer);
    fflush(out);
    assert_told("disagree on what kind of image");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        store_test(no_block_holds_a_name_that_the_selection_does_not_need),
        store_test(an_archive_of_a_saved_range_has_just_that_range),
        store_test(any_flipped_bit_or_cut_is_found_and_adds_no_sample),
        store_test(an_archive_of_a_newer_format_asks_for_an_upgrade),
        store_test(names_stacks_and_events_past_their_limits_are_refused),
        store_test(a_block_that_expands_too_far_is_refused_unread),
        store_test(pieces_that_do_not_fill_the_file_exactly_are_refused),
        store_test(contents_that_list_more_than_the_file_holds_are_refused),
        store_test(keys_that_are_made_to_collide_are_spread),
        store_test(parts_that_overlap_in_too_many_ways_are_refused),
        store_test(a_fifo_at_an_images_path_is_not_waited_for),
        store_test(a_binary_that_is_not_the_image_is_not_used),
        store_test(lines_and_layouts_that_archives_dispute_are_not_shown),
        store_test(an_image_of_two_kinds_is_warned_of),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
