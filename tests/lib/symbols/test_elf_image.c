#include <elf.h>

#include "tests/lib/symbols/workshop.h"

static const char *const linkers[] = {"bfd", "gold", "lld"};

static void assert_hot_by_file_offset(const char *file) {
    uint64_t offset =
        hex(sh("objdump -F --disassemble=hot %s | sed -n 's/.*<hot> (File Offset: 0x//p'", file));
    uint64_t size = hex(sh("nm -S %s | awk '$4 == \"hot\" { print $2 }'", file)), address;
    g_autoptr(SymbolIndex) index = index_of(file);
    assert_true(symbol_index_address(index, offset, &address));
    assert_int_equal(address, address_of(file, "hot"));
    assert_string_equal(name_at(index, address), "hot");
    assert_string_equal(name_at(index, address + size - 1), "hot");
    assert_string_not_equal(name_at(index, address - 1), "hot");
    assert_string_not_equal(name_at(index, address + size), "hot");
}

static void any_linker_and_mode_gives_hot_and_one_id_when_stripped(G_GNUC_UNUSED void **state) {
    const char *modes[] = {"-pie", "-no-pie", "-static", "-shared", "-Wl,-z,max-page-size=65536"};
    sh("gcc -O1 -fPIC -c spin.c");
    for (size_t i = 0; i < G_N_ELEMENTS(linkers); i++) {
        for (size_t j = 0; j < G_N_ELEMENTS(modes); j++) {
            sh("gcc -fuse-ld=%s %s -Wl,--build-id spin.o -o spin; strip spin -o stripped",
               linkers[i], modes[j]);
            assert_hot_by_file_offset("spin");
            if (!same_image("spin", "stripped"))
                fail_msg("stripping changed the id with %s %s", linkers[i], modes[j]);
        }
    }
}

static void a_file_without_section_headers_has_addresses(G_GNUC_UNUSED void **state) {
    sh("gcc spin.c -o spin; cp spin bare;"
       "dd if=/dev/zero of=bare bs=1 seek=40 count=8 conv=notrunc status=none;"
       "dd if=/dev/zero of=bare bs=1 seek=60 count=4 conv=notrunc status=none");
    g_autoptr(SymbolIndex) whole = index_of("spin");
    g_autoptr(SymbolIndex) bare = index_of("bare");
    assert_int_equal(bare->coverage, SYMBOLS_NONE);
    assert_true(g_bytes_equal(bare->build_id, whole->build_id));
    assert_memory_equal(bare->segments->data, whole->segments->data, sizeof(ImageSegment));
}

static void a_list_stops_at_its_cap_and_then_guesses_no_ends(G_GNUC_UNUSED void **state) {
    g_autoptr(SymbolList) list = symbol_list_new();
    symbol_list_add(list, "sizeless", 0, 0, UINT64_MAX, BINDING_GLOBAL);
    for (uint64_t i = 1; i < INDEX_MAX_SYMBOLS; i++)
        symbol_list_add(list, "f", 16 * i, 16, 0, BINDING_GLOBAL);
    assert_false(symbol_list_overflowed(list));
    symbol_list_add(list, "left_out", 8, 8, 0, BINDING_GLOBAL);
    assert_true(symbol_list_overflowed(list));
    g_autoptr(SymbolIndex) index = symbol_index_new();
    symbol_index_fill(index, list);
    assert_string_equal(name_at(index, 8), UNNAMED);
    assert_string_equal(name_at(index, 16), "f");
}

static void a_32_bit_file_is_read(G_GNUC_UNUSED void **state) {
    sh("clang --target=i386-linux-gnu -fuse-ld=lld -shared -nostdlib -fPIC -O1 inlined.c -o lib");
    g_autoptr(SymbolIndex) index = index_of("lib");
    assert_int_equal(index->machine, EM_386);
    assert_string_equal(name_at(index, address_of("lib", "marker")), "outer");
}

static void two_programs_with_one_build_id_are_two_images(G_GNUC_UNUSED void **state) {
    sh("gcc -Wl,--build-id=0x0123456789abcdef spin.c -DSTEP=3 -o a;"
       "gcc -Wl,--build-id=0x0123456789abcdef spin.c -DSTEP=5 -o b");
    assert_string_equal(build_id_of("a"), build_id_of("b"));
    assert_false(same_image("a", "b"));
}

static void without_a_build_id_code_and_names_both_tell_images_apart(G_GNUC_UNUSED void **state) {
    sh("gcc -Wl,--build-id=none spin.c -o a; cp a copy;"
       "gcc -Wl,--build-id=none spin.c -DSTEP=5 -o code;"
       "gcc -Wl,--build-id=none spin.c -DHOT=hit -o name");
    assert_true(same_image("a", "copy"));
    assert_false(same_image("a", "code"));
    assert_false(same_image("a", "name"));
}

static void without_a_build_id_each_source_of_names_tells_images_apart(G_GNUC_UNUSED void **state) {
    const char *sections[] = {".debug_line", ".gnu_debuglink", ".gnu_debugdata", ".gopclntab"};
    sh("gcc -s -Wl,--build-id=none spin.c -o bare; printf AAAABBBB >1; printf AAAACCCC >2");
    for (size_t i = 0; i < G_N_ELEMENTS(sections); i++) {
        sh("for n in 1 2; do objcopy --add-section %s=$n bare with$n; done", sections[i]);
        if (same_image("with1", "with2"))
            fail_msg("%s does not tell them apart", sections[i]);
    }
}

static void a_detached_image_has_the_same_id_and_functions(G_GNUC_UNUSED void **state) {
    sh("cp \"$(gcc -print-file-name=libc.so.6)\" libc");
    ImageId expected_id = identify("libc"), id;
    g_autoptr(SymbolIndex) expected = index_of("libc");
    int fd = file_open_regular(AT_FDCWD, "libc");
    g_autoptr(ElfImage) image = elf_image_open(fd, NULL);
    assert_true(elf_image_detach(image, false));
    close(fd);
    sh(": >libc");
    g_autoptr(SymbolIndex) index = elf_image_read_index(image, NULL);
    g_assert(index);
    assert_true(elf_image_identify(image, &id, NULL) && image_id_equal(&id, &expected_id));
    assert_true(g_string_equal(index->names, expected->names));
    assert_int_equal(index->symbols->len, expected->symbols->len);
    assert_memory_equal(index->symbols->data, expected->symbols->data,
                        index->symbols->len * sizeof(Symbol));
}

static void a_stripped_file_names_its_exports_and_never_a_neighbour(G_GNUC_UNUSED void **state) {
    sh("gcc -O1 -fno-toplevel-reorder -rdynamic spin.c -o spin; strip spin -o stripped");
    g_autoptr(SymbolIndex) index = index_of("stripped");
    assert_int_equal(index->coverage, SYMBOLS_EXPORTED);
    assert_true(address_of("spin", "before") < address_of("spin", "hot"));
    assert_string_equal(name_at(index, address_of("spin", "before")), "before");
    assert_string_equal(name_at(index, address_of("spin", "hot")), UNNAMED);
}

static void build_shapes(void) {
    sh("echo 'V2 { global: *; };' >versions; gcc -shared -nostdlib -Wl,--version-script=versions "
       "-Wl,--eh-frame-hdr shapes.s -o shapes");
}

static void a_symbol_with_no_size_ends_at_the_next_or_with_its_section(G_GNUC_UNUSED void **state) {
    build_shapes();
    g_autoptr(SymbolIndex) index = index_of("shapes");
    uint64_t start = address_of("shapes", "sizeless"), last = address_of("shapes", "last");
    assert_string_equal(name_at(index, start + 31), "sizeless");
    assert_string_equal(name_at(index, start + 32), "private");
    assert_string_equal(name_at(index, last + 15), "last");
    assert_string_equal(name_at(index, last + 16), UNNAMED);
}

static void a_symbol_with_no_size_does_not_cover_a_stripped_neighbour(G_GNUC_UNUSED void **state) {
    build_shapes();
    sh("strip shapes -o stripped");
    g_autoptr(SymbolIndex) index = index_of("stripped");
    assert_string_equal(name_at(index, address_of("shapes", "private") - 1), "sizeless");
    assert_string_equal(name_at(index, address_of("shapes", "private")), UNNAMED);
}

static void a_function_holds_its_labels_and_resumes_after_a_nested_one(G_GNUC_UNUSED void **state) {
    build_shapes();
    g_autoptr(SymbolIndex) index = index_of("shapes");
    const char *expected[] = {"holder", "holder", "nested", "holder", UNNAMED};
    for (size_t i = 0; i < G_N_ELEMENTS(expected); i++)
        assert_string_equal(name_at(index, address_of("shapes", "holder") + 16 * i), expected[i]);
}

static void aliases_give_the_public_name_without_its_version(G_GNUC_UNUSED void **state) {
    build_shapes();
    g_autoptr(SymbolIndex) index = index_of("shapes");
    assert_string_equal(name_at(index, address_of("shapes", "__read_it")), "read_it");
    assert_string_equal(name_at(index, address_of("shapes", "__copy_v2")), "copy");
}

static void mini_debug_info_names_static_functions(G_GNUC_UNUSED void **state) {
    sh("gcc -O1 -g spin.c -o spin");
    split_debug("spin");
    sh("objcopy -S --keep-symbol=hot spin.dbg mini; xz mini;"
       "objcopy --add-section .gnu_debugdata=mini.xz spin;"
       "head -c 200 mini.xz >cut; objcopy --update-section .gnu_debugdata=cut spin damaged");
    g_autoptr(SymbolIndex) index = index_of("spin");
    g_autoptr(SymbolIndex) damaged = index_of("damaged");
    assert_int_equal(index->coverage, SYMBOLS_MINI);
    assert_string_equal(name_at(index, address_of("spin.full", "hot")), "hot");
    assert_string_equal(name_at(damaged, address_of("spin.full", "hot")), UNNAMED);
}

static void odd_and_long_names_are_kept_byte_for_byte(G_GNUC_UNUSED void **state) {
    g_autofree char *long_name = g_strnfill(17000, 'n');
    const char *names[] = {"\xff\x01<&\"\n) =cmd()</script>", "user@host (a)", long_name};
    sh("gcc -O1 spin.c -o spin");
    for (size_t i = 0; i < G_N_ELEMENTS(names); i++) {
        g_autofree char *quoted = g_shell_quote(names[i]);
        sh("objcopy --redefine-sym hot=%s spin odd", quoted);
        g_autoptr(SymbolIndex) index = index_of("odd");
        assert_string_equal(name_at(index, address_of("spin", "hot")), names[i]);
    }
}

static void a_file_truncated_while_it_is_read_is_reported_as_changed(G_GNUC_UNUSED void **state) {
    sh("gcc -shared -fPIC spin.c -o whole");
    for (int size = 0; size < 14000; size += 1999) {
        sh("cp whole lib");
        auto_fd int fd = file_open_regular(AT_FDCWD, "lib");
        g_autoptr(ElfImage) image = elf_image_open(fd, NULL);
        assert_int_equal(truncate("lib", size), 0);
        g_autoptr(GError) id_error = NULL;
        g_autoptr(GError) index_error = NULL;
        ImageId id;
        assert_false(elf_image_identify(image, &id, &id_error));
        assert_true(error_is(id_error, ERROR_CHANGED));
        assert_null(elf_image_read_index(image, &index_error));
        assert_true(error_is(index_error, ERROR_CHANGED));
    }
}

static void a_file_deleted_while_it_is_read_keeps_its_names(G_GNUC_UNUSED void **state) {
    sh("gcc spin.c -o spin");
    uint64_t hot = address_of("spin", "hot");
    auto_fd int fd = file_open_regular(AT_FDCWD, "spin");
    g_autoptr(ElfImage) image = elf_image_open(fd, NULL);
    sh("rm spin");
    g_autoptr(SymbolIndex) index = elf_image_read_index(image, NULL);
    assert_non_null(index);
    assert_string_equal(name_at(index, hot), "hot");
}

static void assert_refused(const char *path, const char *reason) {
    auto_fd int fd = file_open_regular(AT_FDCWD, path);
    g_autoptr(GError) error = NULL;
    g_autoptr(ElfImage) image = elf_image_open(fd, &error);
    g_autoptr(SymbolIndex) index = image ? elf_image_read_index(image, &error) : NULL;
    assert_true(error_is(error, ERROR_UNSUPPORTED));
    assert_contains(error->message, reason);
}

static void other_files_are_refused(G_GNUC_UNUSED void **state) {
    sh("touch empty");
    assert_refused("empty", "not an ELF file");
    assert_refused("spin.c", "not an ELF file");
}

static void sizes_past_the_caps_are_refused_before_they_are_read(G_GNUC_UNUSED void **state) {
    sh("gcc spin.c -o spin");
    g_autofree char *bytes = NULL;
    size_t size;
    assert_true(g_file_get_contents("spin", &bytes, &size, NULL));
    const Elf64_Ehdr *header = (void *)bytes;
    Elf64_Shdr *sections = (void *)(bytes + header->e_shoff);
    for (int i = 0; i < header->e_shnum; i++)
        if (sections[i].sh_type == SHT_SYMTAB)
            sections[i].sh_size = ELF_MAX_TABLE_BYTES + 8;
    assert_true(g_file_set_contents("table", bytes, (gssize)size, NULL));
    assert_refused("table", "larger than 256 MiB");

    Elf64_Phdr *segments = (void *)(bytes + header->e_phoff);
    for (int i = 0; i < header->e_phnum; i++)
        if (segments[i].p_flags & PF_X)
            segments[i].p_filesz = ELF_MAX_CODE_BYTES + 1;
    assert_true(g_file_set_contents("code", bytes, (gssize)size, NULL));
    assert_refused("code", "more code than 2 GiB");
}

static void a_damaged_file_gives_a_sorted_index_or_an_error(G_GNUC_UNUSED void **state) {
    sh("gcc -shared -fPIC -Wl,-z,noseparate-code,-z,norelro calls.c -o lib");
    g_autofree char *bytes = NULL;
    size_t size;
    assert_true(g_file_get_contents("lib", &bytes, &size, NULL));
    auto_fd int fd = open("lib", O_RDWR | O_CLOEXEC);
    g_autoptr(GRand) random = g_rand_new_with_seed(1);
    for (int round = 0; round < 3000; round++) {
        g_autofree char *damaged = g_memdup2(bytes, size);
        for (int i = 0; i < 20; i++)
            damaged[g_rand_int(random) % size] = (char)g_rand_int(random);
        assert_int_equal(pwrite(fd, damaged, size, 0), size);
        g_autoptr(GError) error = NULL;
        g_autoptr(ElfImage) image = elf_image_open(fd, &error);
        ImageId id;
        g_autoptr(SymbolIndex) index = image && elf_image_identify(image, &id, &error)
                                           ? elf_image_read_index(image, &error)
                                           : NULL;
        assert_true(!index != !error);
        for (guint i = 1; index && i < index->symbols->len; i++) {
            const Symbol *symbol = &g_array_index(index->symbols, Symbol, i);
            assert_true(symbol[-1].address + symbol[-1].size <= symbol->address);
        }
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        workshop_test(any_linker_and_mode_gives_hot_and_one_id_when_stripped),
        workshop_test(a_file_without_section_headers_has_addresses),
        workshop_test(a_list_stops_at_its_cap_and_then_guesses_no_ends),
        workshop_test(a_32_bit_file_is_read),
        workshop_test(two_programs_with_one_build_id_are_two_images),
        workshop_test(without_a_build_id_code_and_names_both_tell_images_apart),
        workshop_test(without_a_build_id_each_source_of_names_tells_images_apart),
        workshop_test(a_detached_image_has_the_same_id_and_functions),
        workshop_test(a_stripped_file_names_its_exports_and_never_a_neighbour),
        workshop_test(a_symbol_with_no_size_ends_at_the_next_or_with_its_section),
        workshop_test(a_symbol_with_no_size_does_not_cover_a_stripped_neighbour),
        workshop_test(a_function_holds_its_labels_and_resumes_after_a_nested_one),
        workshop_test(aliases_give_the_public_name_without_its_version),
        workshop_test(mini_debug_info_names_static_functions),
        workshop_test(odd_and_long_names_are_kept_byte_for_byte),
        workshop_test(a_file_truncated_while_it_is_read_is_reported_as_changed),
        workshop_test(a_file_deleted_while_it_is_read_keeps_its_names),
        workshop_test(other_files_are_refused),
        workshop_test(sizes_past_the_caps_are_refused_before_they_are_read),
        workshop_test(a_damaged_file_gives_a_sorted_index_or_an_error),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
