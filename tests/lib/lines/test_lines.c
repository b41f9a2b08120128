#include "tests/lib/symbols/workshop.h"

static void assert_inlined(ImageNames *names, const char *file) {
    const char *expected[] = {"inner", "middle", "outer"};
    uint64_t marker = address_of(file, "marker");
    SourceLine frames[8];
    assert_int_equal(image_names_inlined(names, marker, frames, 8), 3);
    for (size_t i = 0; i < G_N_ELEMENTS(expected); i++) {
        assert_non_null(frames[i].function);
        assert_string_equal(frames[i].function, expected[i]);
        assert_line(frames[i], "inlined.c", expected[i]);
        assert_int_equal(
            frames[i].start_line,
            g_ascii_strtoull(sh("grep -n 'void %s(.*{' inlined.c", expected[i]), NULL, 10));
    }
    assert_ptr_equal(frames[2].file, image_names_line(names, marker).file);
    assert_int_equal(image_names_inlined(names, marker, frames, 2), 2);
}

/* From the file at its path, which is read, and from a kept copy, which is mapped. */
static void assert_lines_and_inlined(const char *file) {
    for (int kept = 0; kept < 2; kept++) {
        ImageSource source = record(file);
        source.binary_fd = kept ? file_open_regular(AT_FDCWD, file) : -1;
        g_autoptr(ImageNames) names = names_from(source, kept ? "gone" : file);
        assert_line(image_names_line(names, address_of(file, "hot")), "spin.c", "hot");
        assert_inlined(names, file);
        assert_null(image_names_line(names, address_of(file, "_start")).file);
        assert_null(image_names_notice(names));
    }
}

static void gcc_gives_lines_and_inlined_calls_in_each_dwarf_version(G_GNUC_UNUSED void **state) {
    for (int version = 2; version <= 5; version++) {
        sh("gcc -O1 -gdwarf-%d spin.c inlined.c -o spin", version);
        assert_lines_and_inlined("spin");
    }
}

static void link_time_optimisation_keeps_lines_and_inlined_calls(G_GNUC_UNUSED void **state) {
    sh("gcc -O1 -g -flto -rdynamic spin.c inlined.c -o spin");
    assert_lines_and_inlined("spin");
}

static void clang_needs_no_aranges_alone_or_mixed_with_gcc(G_GNUC_UNUSED void **state) {
    sh("clang -O1 -g -c spin.c inlined.c; clang spin.o inlined.o -o alone;"
       "gcc -O1 -g spin.o inlined.c -o mixed");
    assert_null(strstr(sh("readelf -S alone"), ".debug_aranges"));
    assert_lines_and_inlined("alone");
    assert_lines_and_inlined("mixed");
}

static void compressed_sections_give_lines(G_GNUC_UNUSED void **state) {
    const char *methods[] = {"zlib", "zlib-gnu", "zstd"};
    sh("gcc -O1 -g spin.c inlined.c -o spin");
    for (size_t i = 0; i < G_N_ELEMENTS(methods); i++) {
        sh("objcopy --compress-debug-sections=%s spin packed; ! cmp -s spin packed", methods[i]);
        assert_lines_and_inlined("packed");
    }
}

static void split_dwarf_gives_lines_and_says_when_its_files_are_gone(G_GNUC_UNUSED void **state) {
    const char *compilers[] = {"gcc -gdwarf-4", "gcc -gdwarf-5", "clang -gdwarf-5"};
    for (size_t i = 0; i < G_N_ELEMENTS(compilers); i++) {
        sh("%s -O1 -gsplit-dwarf -c spin.c inlined.c; gcc spin.o inlined.o -o spin", compilers[i]);
        assert_lines_and_inlined("spin");

        sh("rm inlined.dwo; mkfifo inlined.dwo");
        g_autoptr(ImageNames) names = names_of("spin");
        SourceLine frames[8];
        assert_line(image_names_line(names, address_of("spin", "marker")), "inlined.c", "inner");
        assert_int_equal(image_names_inlined(names, address_of("spin", "marker"), frames, 8), 0);
        assert_contains(image_names_notice(names), "inlined.dwo, which is missing");
        sh("rm inlined.dwo");
    }
}

static void dwz_gives_lines_and_its_shared_file_must_match(G_GNUC_UNUSED void **state) {
    need_program("dwz");
    for (int is_standard = 0; is_standard < 2; is_standard++) {
        sh("gcc -O1 -g spin.c inlined.c -o a; cp a b; gcc -O1 -g spin.c -DHOT=other -o c; cp c d;"
           "form=%s; dwz $form -m shared -M shared a b; dwz $form -m foreign c d",
           is_standard ? "-5" : "");
        assert_lines_and_inlined("a");
        if (is_standard)
            sh("mkdir debug; cp shared debug");
        else
            install_by_build_id("shared", "shared");
        sh("mv foreign shared");
        assert_lines_and_inlined("a");

        sh("rm -r debug");
        g_autoptr(ImageNames) names = names_of("a");
        SourceLine frames[8];
        assert_line(image_names_line(names, address_of("a", "hot")), "spin.c", "hot");
        assert_int_equal(image_names_inlined(names, address_of("a", "marker"), frames, 8), 3);
        assert_null(frames[0].function);
        assert_contains(image_names_fault(names), "shared, which is missing or of another build");
    }
}

static void a_relative_source_path_is_made_absolute(G_GNUC_UNUSED void **state) {
    sh("mkdir out; cd out; gcc -O1 -gdwarf-4 ../spin.c ../out/../inlined.c -o ../spin");
    assert_lines_and_inlined("spin");
}

static void a_reproducible_build_gives_paths_from_the_top_of_its_tree(G_GNUC_UNUSED void **state) {
    const char *compilers[] = {"gcc -gdwarf-4", "gcc -gdwarf-5", "clang -gdwarf-5"};
    for (size_t i = 0; i < G_N_ELEMENTS(compilers); i++) {
        sh("top=$(pwd -P); mkdir -p out; cp inlined.c out; cd out;"
           "%s -O1 -ffile-prefix-map=\"$top\"=. ../spin.c inlined.c -o ../spin",
           compilers[i]);
        g_autoptr(ImageNames) names = names_of("spin");
        assert_string_equal(image_names_line(names, address_of("spin", "hot")).file, "spin.c");
        assert_string_equal(image_names_line(names, address_of("spin", "marker")).file,
                            "out/inlined.c");
    }
}

static void code_that_the_linker_dropped_lends_no_lines(G_GNUC_UNUSED void **state) {
    sh("{ echo 'extern volatile long sink; void dropped(void) {'; yes 'sink++;' | head -n 2000;"
       "echo '}'; } >dropped.c; cat spin.c dropped.c >both.c;"
       "gcc -O1 -g -ffunction-sections -Wl,--gc-sections dropped.c spin.c -o apart;"
       "gcc -O1 -g -ffunction-sections -Wl,--gc-sections both.c -o together");
    g_autoptr(ImageNames) apart = names_of("apart");
    assert_line(image_names_line(apart, address_of("apart", "hot")), "spin.c", "hot");
    assert_null(image_names_line(apart, address_of("apart", "_start")).file);

    g_autoptr(ImageNames) together = names_of("together");
    SourceLine hot = image_names_line(together, address_of("together", "hot"));
    assert_line(hot, "both.c", "hot");
    assert_null(image_names_line(together, address_of("together", "_start")).file);
    assert_null(image_names_notice(together));
}

/* Each address of each function: the inlined functions and their lines, innermost first. */
static void assert_agrees_with_addr2line(const char *file) {
    g_autoptr(ImageNames) names = names_of(file);
    const SymbolIndex *index = image_names_index(names);
    g_autoptr(GString) addresses = g_string_new(NULL);
    g_autoptr(GString) found = g_string_new(NULL);
    for (guint i = 0; i < index->symbols->len; i++) {
        const Symbol *symbol = &g_array_index(index->symbols, Symbol, i);
        if (!g_regex_match_simple("main|hot|outer", symbol_index_name(index, symbol), 0, 0))
            continue;
        for (uint64_t at = symbol->address; at < symbol->address + symbol->size; at++) {
            SourceLine frames[8];
            size_t n = image_names_inlined(names, at, frames, 8);
            assert_true(n > 0);
            g_string_append_printf(addresses, " %" G_GINT64_MODIFIER "x", at);
            for (size_t k = 0; k < n; k++)
                g_string_append_printf(found, "%s\n%s:%u\n", frames[k].function, frames[k].file,
                                       frames[k].line);
        }
    }
    assert_true(addresses->len > 0);
    assert_string_equal(
        g_strchomp(found->str),
        sh("addr2line -fie %s %s | sed 's/ (disc.*//; s/:?$/:0/'", file, addresses->str));
}

static void every_address_agrees_with_addr2line(G_GNUC_UNUSED void **state) {
    const char *compilers[] = {"gcc -g", "gcc -g -gdwarf64 -gno-as-loc-support", "clang -gdwarf-4"};
    for (size_t i = 0; i < G_N_ELEMENTS(compilers); i++) {
        sh("%s -O2 spin.c inlined.c -o spin", compilers[i]);
        assert_agrees_with_addr2line("spin");
    }
}

static void a_function_inside_another_has_its_inlined_calls(G_GNUC_UNUSED void **state) {
    sh("echo 'volatile int sink; static inline void add(void) { sink++; }"
       "int main(void) { __attribute__((noinline)) void nested(void) { add(); } nested(); }' "
       ">nested.c; gcc -O1 -g nested.c -o nested");
    g_autoptr(ImageNames) names = names_of("nested");
    SourceLine frames[8];
    assert_int_equal(image_names_inlined(names, address_of("nested", "main"), frames, 8), 1);
    assert_int_equal(image_names_inlined(names, address_of("nested", "nested.*"), frames, 8), 2);
    assert_string_equal(frames[0].function, "add");
    assert_string_equal(frames[1].function, "nested");
}

static void a_file_that_changes_between_look_ups_is_read_no_further(G_GNUC_UNUSED void **state) {
    sh("gcc -O1 -g spin.c inlined.c -o spin; cp spin copy");
    g_autoptr(ImageNames) names = names_of("spin");
    uint64_t hot = address_of("copy", "hot"), marker = address_of("copy", "marker");
    assert_line(image_names_line(names, hot), "spin.c", "hot");
    assert_int_equal(truncate("spin", 0), 0);
    assert_line(image_names_line(names, hot), "spin.c", "hot");
    assert_null(image_names_line(names, marker).file);
    assert_int_equal(image_names_inlined(names, marker, (SourceLine[8]){0}, 8), 0);
    assert_contains(image_names_notice(names), "changed while it was being read");
}

static void lines_of_dwarf_5_need_no_debug_info(G_GNUC_UNUSED void **state) {
    sh("gcc -O1 -gdwarf-5 spin.c -o spin; head -c 99 spin.c >noise;"
       "objcopy --update-section .debug_info=noise spin");
    g_autoptr(ImageNames) names = names_of("spin");
    uint64_t hot = address_of("spin", "hot");
    assert_line(image_names_line(names, hot), "spin.c", "hot");
    assert_null(image_names_notice(names));
    assert_int_equal(image_names_inlined(names, hot, (SourceLine[8]){0}, 8), 0);
    assert_contains(image_names_notice(names), "damaged");
}

static void whatever_libdw_cannot_read_gives_a_notice(G_GNUC_UNUSED void **state) {
    const char *damages[] = {
        "objcopy --update-section .debug_str=empty",
        "objcopy --update-section .debug_abbrev=cut",
        "objcopy --remove-section .debug_abbrev",
    };
    sh("gcc -O1 -gdwarf-5 inlined.c spin.c -o sound; printf '\\0' >empty;"
       "objcopy --dump-section .debug_abbrev=abbrev sound; head -c 60 abbrev >cut");
    for (size_t i = 0; i < G_N_ELEMENTS(damages); i++) {
        sh("%s sound spin", damages[i]);
        g_autoptr(ImageNames) names = names_of("spin");
        image_names_inlined(names, address_of("spin", "marker"), (SourceLine[8]){0}, 8);
        assert_contains(image_names_fault(names), here("spin"));
    }
}

static void
missing_or_damaged_dwarf_gives_a_notice_once_lines_are_asked_for(G_GNUC_UNUSED void **state) {
    sh("gcc -O1 spin.c -o plain; gcc -O1 -g spin.c -o damaged; head -c 99 spin.c >noise;"
       "objcopy --update-section .debug_line=noise damaged");
    g_autoptr(ImageNames) plain = names_of("plain");
    assert_null(image_names_notice(plain));
    assert_null(image_names_line(plain, address_of("plain", "hot")).file);
    assert_contains(image_names_notice(plain), "build it with -g");
    assert_null(image_names_fault(plain));

    g_autoptr(ImageNames) damaged = names_of("damaged");
    assert_null(image_names_line(damaged, address_of("damaged", "hot")).file);
    assert_contains(image_names_notice(damaged), "damaged");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        workshop_test(gcc_gives_lines_and_inlined_calls_in_each_dwarf_version),
        workshop_test(link_time_optimisation_keeps_lines_and_inlined_calls),
        workshop_test(clang_needs_no_aranges_alone_or_mixed_with_gcc),
        workshop_test(compressed_sections_give_lines),
        workshop_test(split_dwarf_gives_lines_and_says_when_its_files_are_gone),
        workshop_test(dwz_gives_lines_and_its_shared_file_must_match),
        workshop_test(a_relative_source_path_is_made_absolute),
        workshop_test(a_reproducible_build_gives_paths_from_the_top_of_its_tree),
        workshop_test(code_that_the_linker_dropped_lends_no_lines),
        workshop_test(every_address_agrees_with_addr2line),
        workshop_test(a_function_inside_another_has_its_inlined_calls),
        workshop_test(a_file_that_changes_between_look_ups_is_read_no_further),
        workshop_test(lines_of_dwarf_5_need_no_debug_info),
        workshop_test(whatever_libdw_cannot_read_gives_a_notice),
        workshop_test(missing_or_damaged_dwarf_gives_a_notice_once_lines_are_asked_for),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
