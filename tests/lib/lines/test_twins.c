/* Identical functions that were folded into one. The index names their code `apple`. */
#include "tests/lib/symbols/workshop.h"

static void write_twins(void) {
    sh("for t in apple zebra; do sed s/TWIN/$t/g twin.c >$t.c; done;"
       "cat zebra.c apple.c >za.c; cat apple.c zebra.c >az.c;"
       "echo 'int main(void) { return 0; }' >main.c");
}

static const Symbol *folded_symbol(ImageNames *names) {
    uint64_t address = address_of("p", "[_ZL5]*zebral?");
    const Symbol *symbol = symbol_index_find(image_names_index(names), address);
    assert_contains(name_at(image_names_index(names), address), "apple");
    return symbol;
}

/* Every line and frame is apple's, and its loop is shown as inlined. */
static void assert_all_of_apple(const char *source) {
    g_autoptr(ImageNames) names = names_of("p");
    const Symbol *symbol = folded_symbol(names);
    uint64_t loop = line_of(source, "apple_inner"), call = line_of(source, "apple_outer");
    size_t n_in_loop = 0;
    for (uint64_t at = symbol->address; at < symbol->address + symbol->size; at++) {
        SourceLine line = image_names_line(names, at), frames[8];
        assert_non_null(line.file);
        assert_string_equal(line.file, here(source));
        if (line.line)
            assert_in_range(line.line, loop - 1, call + 2);
        size_t n = image_names_inlined(names, at, frames, 8);
        for (size_t i = 0; i < n; i++)
            assert_contains(frames[i].function, "apple");
        if (line.line != loop)
            continue;
        assert_true(n > 0);
        n_in_loop += n == 2 && strstr(frames[0].function, "apple_inner") && frames[1].line == call;
    }
    assert_true(n_in_loop > 0);
    assert_null(image_names_notice(names));
}

static void assert_no_lines(void) {
    g_autoptr(ImageNames) names = names_of("p");
    const Symbol *symbol = folded_symbol(names);
    for (uint64_t at = symbol->address; at < symbol->address + symbol->size; at++) {
        assert_null(image_names_line(names, at).file);
        assert_int_equal(image_names_inlined(names, at, (SourceLine[8]){0}, 8), 0);
    }
}

static void assert_linker_folds_to_apple(const char *linker) {
    const char *compilers[] = {"gcc -fno-ipa-icf -gdwarf-5", "gcc -fno-ipa-icf -gdwarf-4 -x c++",
                               "clang -gdwarf-5"};
    const struct {
        const char *objects, *apples_source;
    } links[] = {{"zebra.o apple.o", "apple.c"},
                 {"apple.o zebra.o", "apple.c"},
                 {"za.o", "za.c"},
                 {"az.o", "az.c"}};
    write_twins();
    for (size_t i = 0; i < G_N_ELEMENTS(compilers); i++) {
        sh("%s -O2 -DLINKAGE= -ffunction-sections -c main.c apple.c zebra.c az.c za.c",
           compilers[i]);
        for (size_t k = 0; k < G_N_ELEMENTS(links); k++) {
            sh("gcc -fuse-ld=%s -Wl,--icf=all main.o %s -o p", linker, links[k].objects);
            assert_all_of_apple(links[k].apples_source);
        }
    }
}

static void gold_s_twins_have_the_lines_and_calls_of_their_name(G_GNUC_UNUSED void **state) {
    need_program("ld.gold");
    assert_linker_folds_to_apple("gold");
}

static void lld_s_twins_have_the_lines_and_calls_of_their_name(G_GNUC_UNUSED void **state) {
    need_program("ld.lld");
    assert_linker_folds_to_apple("lld");
    sh("gcc -x c++ -fno-ipa-icf -g -O2 -DLINKAGE=static -ffunction-sections -fuse-ld=lld "
       "-Wl,--icf=all main.c za.c -o p");
    assert_all_of_apple("za.c");
}

static void a_twin_without_dwarf_borrows_no_lines(G_GNUC_UNUSED void **state) {
    need_program("ld.lld");
    write_twins();
    sh("cc='gcc -O2 -DLINKAGE= -ffunction-sections'; $cc -c apple.c;"
       "$cc -g -fuse-ld=lld -Wl,--icf=all main.c zebra.c apple.o -o p");
    assert_no_lines();
}

static void a_twin_that_the_compiler_folded_borrows_no_lines(G_GNUC_UNUSED void **state) {
    write_twins();
    sh("sed -i /_address/d za.c; echo 'int main(int n) { return apple(n) + zebra(n + 1); }' >>za.c;"
       "gcc -w -O2 -g -DLINKAGE=static za.c -o p");
    assert_no_lines();
}

static void an_alias_has_the_lines_of_its_function(G_GNUC_UNUSED void **state) {
    write_twins();
    sh("echo 'long apple(long) __attribute__((alias(\"zebra\")));' >>zebra.c;"
       "gcc -O2 -g -DLINKAGE= -fuse-ld=bfd main.c zebra.c -o p");
    g_autoptr(ImageNames) names = names_of("p");
    SourceLine line = image_names_line(names, folded_symbol(names)->address);
    assert_non_null(line.file);
    assert_string_equal(line.file, here("zebra.c"));
}

int main(void) {
    const struct CMUnitTest tests[] = {
        workshop_test(gold_s_twins_have_the_lines_and_calls_of_their_name),
        workshop_test(lld_s_twins_have_the_lines_and_calls_of_their_name),
        workshop_test(a_twin_without_dwarf_borrows_no_lines),
        workshop_test(a_twin_that_the_compiler_folded_borrows_no_lines),
        workshop_test(an_alias_has_the_lines_of_its_function),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
