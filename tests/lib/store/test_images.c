/* The current folder serves as the store. */
#include "lib/store/images.h"

#include "lib/format/block.h"
#include "lib/store/missing_files.h"
#include "tests/lib/symbols/workshop.h"

static const ImageId some_id = {{1, 2, 3}};

static const char *index_path(const ImageId *id) {
    return sh("echo images/%s/index", image_id_text(id).text);
}

static void assert_arrays_equal(GArray *a, GArray *b) {
    assert_int_equal(a->len, b->len);
    assert_memory_equal(a->data, b->data, a->len * g_array_get_element_size(a));
}

static void assert_round_trip(int store_fd, const SymbolIndex *index) {
    assert_true(store_index_save(store_fd, &some_id, index, NULL));
    g_autoptr(SymbolIndex) loaded = store_index_load(store_fd, &some_id, NULL);
    assert_non_null(loaded);
    assert_int_equal(loaded->machine, index->machine);
    assert_int_equal(loaded->coverage, index->coverage);
    assert_true(index->build_id ? g_bytes_equal(loaded->build_id, index->build_id)
                                : !loaded->build_id);
    assert_int_equal(g_strcmp0(loaded->debuglink, index->debuglink), 0);
    assert_int_equal(loaded->debuglink_crc, index->debuglink_crc);
    assert_int_equal(loaded->layout, index->layout);
    assert_arrays_equal(loaded->segments, index->segments);
    assert_arrays_equal(loaded->landmarks, index->landmarks);
    assert_int_equal(loaded->symbols->len, index->symbols->len);
    for (guint i = 0; i < index->symbols->len; i++) {
        const Symbol *a = &g_array_index(index->symbols, Symbol, i);
        const Symbol *b = &g_array_index(loaded->symbols, Symbol, i);
        assert_int_equal(a->address, b->address);
        assert_int_equal(a->size, b->size);
        assert_string_equal(symbol_index_name(index, a), symbol_index_name(loaded, b));
    }
}

static void a_program_s_index_comes_back_as_saved(G_GNUC_UNUSED void **state) {
    sh("gcc -rdynamic spin.c -o spin; strip spin; objcopy --add-gnu-debuglink=spin.c spin");
    auto_fd int store_fd = folder_open(AT_FDCWD, ".");
    g_autoptr(SymbolIndex) index = index_of("spin");
    assert_string_equal(index->debuglink, "spin.c");
    assert_round_trip(store_fd, index);
}

static void random_indexes_come_back_as_saved(G_GNUC_UNUSED void **state) {
    auto_fd int store_fd = folder_open(AT_FDCWD, ".");
    g_autoptr(GRand) random = g_rand_new_with_seed(1);
    const int counts[] = {0, 1, 100, 150000};
    for (size_t i = 0; i < G_N_ELEMENTS(counts); i++) {
        g_autoptr(SymbolList) list = symbol_list_new();
        for (int n = 0; n < counts[i]; n++) {
            g_autofree char *name = g_strdup_printf("\xff%x", g_rand_int(random));
            symbol_list_add(list, name, UINT64_C(0xffffffff81000000) + g_rand_int(random) % 9999999,
                            g_rand_int(random) % 200, UINT64_MAX, BINDING_GLOBAL);
        }
        g_autoptr(SymbolIndex) index = symbol_index_new();
        symbol_index_fill(index, list);
        assert_true(index->symbols->len >= (guint)counts[i] * 9 / 10);
        assert_round_trip(store_fd, index);
    }
}

static void assert_load_fails(int store_fd, const ImageId *id, ErrorCode code) {
    g_autoptr(GError) error = NULL;
    assert_null(store_index_load(store_fd, id, &error));
    assert_true(error_is(error, code));
    assert_contains(error->message, image_id_text(id).text);
}

static void
any_flipped_bit_or_truncation_is_an_error_that_names_the_file(G_GNUC_UNUSED void **state) {
    sh("gcc spin.c -o spin");
    auto_fd int store_fd = folder_open(AT_FDCWD, ".");
    assert_load_fails(store_fd, &some_id, ERROR_NOT_FOUND);
    g_autoptr(SymbolIndex) index = index_of("spin");
    assert_true(store_index_save(store_fd, &some_id, index, NULL));
    auto_fd int fd = open(index_path(&some_id), O_RDWR | O_CLOEXEC);
    for (off_t at = lseek(fd, 0, SEEK_END) - 1; at >= 0; at--) {
        uint8_t byte;
        assert_true(fd_read_at(fd, &byte, 1, at));
        byte ^= 1 << at % 8;
        assert_int_equal(pwrite(fd, &byte, 1, at), 1);
        assert_null(store_index_load(store_fd, &some_id, NULL));
        byte ^= 1 << at % 8;
        assert_int_equal(pwrite(fd, &byte, 1, at), 1);
    }
    for (off_t size = lseek(fd, 0, SEEK_END) - 1; size >= 0; size--) {
        assert_int_equal(ftruncate(fd, size), 0);
        assert_load_fails(store_fd, &some_id, ERROR_DAMAGED);
    }
}

static void an_index_under_another_image_s_name_is_refused(G_GNUC_UNUSED void **state) {
    auto_fd int store_fd = folder_open(AT_FDCWD, ".");
    g_autoptr(SymbolIndex) index = symbol_index_new();
    assert_true(store_index_save(store_fd, &some_id, index, NULL));
    const ImageId other = {{9}};
    sh("mv images/* images/%s", image_id_text(&other).text);
    assert_load_fails(store_fd, &other, ERROR_DAMAGED);
}

/* Two symbols with four bytes of names, as docs/store-format.md lays them out. */
static void write_index(uint8_t format, const char *symbols, size_t size) {
    const uint8_t header[] = {format, 62, SYMBOLS_FULL, 0, 0, 0, 0, 0, 0, 2, 4};
    g_autoptr(GString) file = g_string_new(NULL);
    block_append(file, BLOCK_INDEX, &some_id, header, sizeof header);
    block_append(file, BLOCK_SYMBOLS, &some_id, symbols, size);
    sh("mkdir -p images/%s", image_id_text(&some_id).text);
    assert_true(g_file_set_contents(index_path(&some_id), file->str, (gssize)file->len, NULL));
}

static void the_documented_bytes_load_and_unsound_ones_do_not(G_GNUC_UNUSED void **state) {
    auto_fd int store_fd = folder_open(AT_FDCWD, ".");
    write_index(1, "\4\20\4\2\4f\0g", 9);
    g_autoptr(SymbolIndex) index = store_index_load(store_fd, &some_id, NULL);
    assert_non_null(index);
    assert_string_equal(name_at(index, 19), "f");
    assert_string_equal(name_at(index, 21), UNNAMED);
    assert_string_equal(name_at(index, 22), "g");

    write_index(STORE_FORMAT + 1, "\4\20\4\2\4f\0g", 9);
    assert_load_fails(store_fd, &some_id, ERROR_UNSUPPORTED);
    write_index(1, "\4\20\4\2\4f\0g", 8); /* the last name does not end */
    assert_load_fails(store_fd, &some_id, ERROR_DAMAGED);
    write_index(1, "\6\20\4\2\4\2\4f\0\0", 11); /* three symbols */
    assert_load_fails(store_fd, &some_id, ERROR_DAMAGED);
    write_index(1, "\15\20\4\377\377\377\377\377\377\377\377\377\1\4f\0g", 18); /* they overlap */
    assert_load_fails(store_fd, &some_id, ERROR_DAMAGED);
}

static void offer_and_expect(int store_fd, const char *file, const char *name_of_hot) {
    ImageId id = identify("spin");
    assert_true(same_image("spin", file));
    auto_fd int fd = file_open_regular(AT_FDCWD, file);
    g_autoptr(ElfImage) image = elf_image_open(fd, NULL);
    assert_true(store_index_offer(store_fd, &id, image, NULL));
    g_autoptr(SymbolIndex) index = store_index_load(store_fd, &id, NULL);
    assert_non_null(index);
    assert_string_equal(name_at(index, address_of("spin", "hot")), name_of_hot);
    SymbolCoverage coverage;
    assert_true(store_index_coverage(store_fd, &id, &coverage));
    assert_int_equal(coverage, index->coverage);
}

static void an_unstripped_twin_improves_an_index_only_if_it_agrees(G_GNUC_UNUSED void **state) {
    sh("gcc -rdynamic spin.c -o spin; strip spin -o stripped;"
       "objcopy --redefine-sym before=x --redefine-sym hot=y spin forged");
    auto_fd int store_fd = folder_open(AT_FDCWD, ".");
    offer_and_expect(store_fd, "stripped", UNNAMED);
    offer_and_expect(store_fd, "forged", UNNAMED);
    offer_and_expect(store_fd, "spin", "hot");
    offer_and_expect(store_fd, "stripped", "hot");
}

static void a_damaged_index_is_replaced_when_the_file_is_seen_again(G_GNUC_UNUSED void **state) {
    sh("gcc spin.c -o spin");
    auto_fd int store_fd = folder_open(AT_FDCWD, ".");
    offer_and_expect(store_fd, "spin", "hot");
    sh("truncate -s -1 images/*/index");
    offer_and_expect(store_fd, "spin", "hot");
}

static bool keep(int store_fd, const char *file, ImageId id, uint64_t quota, GError **error) {
    auto_fd int fd = file_open_regular(AT_FDCWD, file);
    return store_binary_keep(store_fd, &id, &fd, 1234, quota, error);
}

static void
a_kept_binary_gives_lines_after_the_file_is_gone_and_knows_its_user(G_GNUC_UNUSED void **state) {
    sh("gcc -O1 -g spin.c -o spin");
    auto_fd int store_fd = folder_open(AT_FDCWD, ".");
    ImageSource source = record("spin");
    uint64_t hot = address_of("spin", "hot"), bytes;
    uid_t user;
    assert_false(store_binary_charge(store_fd, &source.id, &user, &bytes));
    assert_true(keep(store_fd, "spin", source.id, MIB, NULL));
    sh("cmp spin images/*/binary; rm spin");
    assert_true(store_binary_charge(store_fd, &source.id, &user, &bytes));
    assert_int_equal(user, 1234);

    source.binary_fd = store_binary_open(store_fd, &source.id);
    g_autoptr(ImageNames) names = names_from(source, "spin");
    assert_line(image_names_line(names, hot), "spin.c", "hot");
}

static void a_copy_of_other_content_or_past_the_quota_leaves_nothing(G_GNUC_UNUSED void **state) {
    sh("gcc spin.c -o a; gcc spin.c -DSTEP=5 -o b; truncate -s 600K a b");
    auto_fd int store_fd = folder_open(AT_FDCWD, ".");
    g_autoptr(GError) changed = NULL;
    g_autoptr(GError) full = NULL;
    assert_false(keep(store_fd, "b", identify("a"), MIB, &changed));
    assert_true(error_is(changed, ERROR_CHANGED));
    assert_string_equal(sh("find images -type f"), "");

    assert_true(keep(store_fd, "a", identify("a"), MIB, NULL));
    assert_true(keep(store_fd, "a", identify("a"), MIB, NULL));
    assert_false(keep(store_fd, "b", identify("b"), MIB, &full));
    assert_true(error_is(full, ERROR_NO_SPACE));
    assert_string_equal(sh("find images -type f -printf '%%f\\n' | sort"), "binary\nuser");
}

static void
a_smaller_index_under_the_same_inode_is_kept_if_it_is_sound(G_GNUC_UNUSED void **state) {
    sh("gcc spin.c -o spin");
    auto_fd int store_fd = folder_open(AT_FDCWD, ".");
    g_autoptr(SymbolIndex) small = symbol_index_new(), large = index_of("spin");
    assert_round_trip(store_fd, small);
    sh("mv %s small", index_path(&some_id));
    assert_round_trip(store_fd, large);

    g_autoptr(Manifest) manifest = manifest_new();
    manifest_add_image(manifest, &some_id, IMAGE_JIT, "[jit]");
    g_autoptr(GArray) missing = g_array_new(FALSE, FALSE, sizeof(MissingNames));
    MissingFiles *files = missing_files_new(store_fd, false);
    assert_false(missing_files_check_slice(files, manifest, missing));
    sh("cat small >%s", index_path(&some_id));
    assert_false(missing_files_check_slice(files, manifest, missing));
    sh("truncate -s -1 %s", index_path(&some_id));
    assert_true(missing_files_check_slice(files, manifest, missing));
    missing_files_free(files);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        workshop_test(a_smaller_index_under_the_same_inode_is_kept_if_it_is_sound),
        workshop_test(a_program_s_index_comes_back_as_saved),
        workshop_test(random_indexes_come_back_as_saved),
        workshop_test(any_flipped_bit_or_truncation_is_an_error_that_names_the_file),
        workshop_test(an_index_under_another_image_s_name_is_refused),
        workshop_test(the_documented_bytes_load_and_unsound_ones_do_not),
        workshop_test(an_unstripped_twin_improves_an_index_only_if_it_agrees),
        workshop_test(a_damaged_index_is_replaced_when_the_file_is_seen_again),
        workshop_test(a_kept_binary_gives_lines_after_the_file_is_gone_and_knows_its_user),
        workshop_test(a_copy_of_other_content_or_past_the_quota_leaves_nothing),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
