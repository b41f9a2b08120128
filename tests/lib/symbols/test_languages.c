#include "tests/lib/symbols/workshop.h"

static void assert_demangles(const char *name, const char *expected) {
    g_autofree char *plain = symbol_demangle(name);
    assert_string_equal(plain, expected);
}

static void cpp_names_read_as_written(G_GNUC_UNUSED void **state) {
    sh("echo 'namespace app { template <class T> struct Parser { int hot(const T &) const; };"
       "template <> int Parser<long>::hot(const long &) const { return 1; } }' >names.cc;"
       "g++ -shared -fPIC names.cc -o lib");
    g_autoptr(SymbolIndex) index = index_of("lib");
    assert_demangles(name_at(index, address_of("lib", ".*3hot.*")),
                     "app::Parser<long>::hot(long const&) const");
}

static void suffixes_survive_demangling_and_other_names_are_left(G_GNUC_UNUSED void **state) {
    assert_demangles("_Znwm@plt", "operator new(unsigned long)@plt");
    assert_demangles("_Z3hoti.cold", "hot(int) [clone .cold]");
    assert_demangles("_ZL3hoti.llvm.1234567", "hot(int)");
    assert_demangles("_D3app3hotFiZv", "app.hot(int)");
    assert_demangles("gopkg.in/yaml%2ev3.Unmarshal", "gopkg.in/yaml.v3.Unmarshal");
    const char *unchanged[] = {"", "_", "i", "main", "_start", "_Zbroken", "_DYNAMIC", "%2e%zz"};
    for (size_t i = 0; i < G_N_ELEMENTS(unchanged); i++)
        assert_demangles(unchanged[i], unchanged[i]);
}

static void rust_names_lose_their_hash_in_both_manglings(G_GNUC_UNUSED void **state) {
    need_program("rustc");
    const char *flags[] = {"", "-C symbol-mangling-version=v0"};
    for (size_t i = 0; i < G_N_ELEMENTS(flags); i++) {
        sh("rustc -g %s names.rs -o names", flags[i]);
        g_autoptr(ImageNames) names = names_of("names");
        uint64_t hot = address_of("names", ".*6Parser3hot.*");
        g_autofree char *name = symbol_demangle(name_at(image_names_index(names), hot));
        if (!g_str_equal(name, "names::Parser::hot"))
            assert_string_equal(name, "<names::Parser>::hot");
        assert_line(image_names_line(names, hot), "names.rs", "hot");
    }
}

static void go_has_names_even_when_stripped_and_lines_from_a_twin(G_GNUC_UNUSED void **state) {
    need_program("go");
    const char *modes[] = {"exe", "pie"};
    for (size_t i = 0; i < G_N_ELEMENTS(modes); i++) {
        sh("GOCACHE=$PWD/cache GOPATH=$PWD/go CGO_ENABLED=0 go build -buildmode=%s "
           "-ldflags=-B=0x0123456789abcdef -o names names.go",
           modes[i]);
        split_debug("names");
        uint64_t hot = address_of("names.full", "main.*Hot");
        g_autoptr(SymbolIndex) stripped = index_of("names");
        assert_demangles(name_at(stripped, hot), "main.(*Parser).Hot");

        install_by_build_id("names", "names.dbg");
        g_autoptr(ImageNames) names = names_of("names");
        assert_int_equal(image_names_index(names)->coverage, SYMBOLS_FULL);
        assert_demangles(name_at(image_names_index(names), hot), "main.(*Parser).Hot");
        assert_line(image_names_line(names, hot), "names.go", "hot");
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        workshop_test(cpp_names_read_as_written),
        workshop_test(suffixes_survive_demangling_and_other_names_are_left),
        workshop_test(rust_names_lose_their_hash_in_both_manglings),
        workshop_test(go_has_names_even_when_stripped_and_lines_from_a_twin),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
