#include "tests/lib/symbols/workshop.h"

/* Where call_NAME's first call goes. */
static uint64_t call_target(const char *objdump, const char *name) {
    return hex(
        sh("%s --disassemble=call_%s lib | sed -En 's/.*\\t(callq?|bl)\\s+//p'", objdump, name));
}

/* `size` is how many bytes of each entry are run, at least. */
static void assert_entries(const char *compiler, const char *flags, const char *objdump, int size) {
    sh("%s -O1 -fPIC -shared -nostdlib %s calls.c -o lib", compiler, flags);
    g_autoptr(SymbolIndex) index = index_of("lib");
    const char *functions[] = {"first", "second", "taken", "chosen"};
    for (size_t i = 0; i < G_N_ELEMENTS(functions); i++) {
        g_autofree char *expected = g_strconcat(functions[i], "@plt", NULL);
        uint64_t entry = call_target(objdump, functions[i]);
        assert_string_not_equal(name_at(index, entry - 1), expected);
        assert_string_equal(name_at(index, entry), expected);
        assert_string_equal(name_at(index, entry + size - 1), expected);
    }
}

static void x86_64_entries_are_named_for_every_linker_and_binding(G_GNUC_UNUSED void **state) {
    need_program("x86_64-linux-gnu-gcc");
    const char *flags[] = {
        "-fuse-ld=bfd -Wl,-z,lazy",
        "-fuse-ld=bfd -Wl,-z,now",
        "-fuse-ld=bfd -fcf-protection -Wl,-z,ibtplt",
        "-fuse-ld=bfd -fcf-protection -Wl,-z,ibtplt,-z,now",
        "-fuse-ld=gold",
        "-fuse-ld=lld",
        "-fuse-ld=lld -Wl,-z,now",
        "-fuse-ld=lld -fcf-protection -Wl,-z,force-ibt",
    };
    for (size_t i = 0; i < G_N_ELEMENTS(flags); i++) {
        assert_entries("x86_64-linux-gnu-gcc", flags[i], "x86_64-linux-gnu-objdump", 6);
        if (strstr(flags[i], "ibt"))
            assert_contains(sh("readelf -S lib"), ".plt.sec");
        if (strstr(flags[i], "bfd"))
            assert_contains(sh("readelf -S lib"), ".plt.got");
    }
}

static void arm64_entries_are_named_with_and_without_branch_protection(G_GNUC_UNUSED void **state) {
    need_arm64_compiler();
    const char *gcc = "aarch64-linux-gnu-gcc", *objdump = "aarch64-linux-gnu-objdump";
    const char *clang = "clang --target=aarch64-linux-gnu -fuse-ld=lld";
    const char *protected = "-mbranch-protection=standard -Wl,-z,force-bti,-z,pac-plt";
    assert_entries(gcc, "", objdump, 16);
    assert_entries(gcc, "-Wl,-z,now", objdump, 16);
    assert_entries(gcc, protected, objdump, 20);
    assert_entries(clang, "", objdump, 16);
    assert_entries(clang, "-mbranch-protection=bti", objdump, 16);
}

static void an_ifunc_names_its_entry_and_not_its_resolver(G_GNUC_UNUSED void **state) {
    sh("echo 'int first() { return 0; } int second() { return 0; } int taken() { return 0; } "
       "int main() { return 0; }' >rest.c; gcc -O1 -static calls.c rest.c -o lib");
    g_autoptr(SymbolIndex) index = index_of("lib");
    assert_string_equal(name_at(index, call_target("objdump", "chosen")), "chosen@plt");
    assert_string_equal(name_at(index, address_of("lib", "chosen")), "choose");
    assert_string_equal(name_at(index, address_of("lib", "chosen_fast")), "chosen_fast");
}

static void entries_stay_when_a_debug_file_improves_the_names(G_GNUC_UNUSED void **state) {
    sh("gcc -O1 -g -fPIC -shared calls.c -o lib");
    uint64_t entry = call_target("objdump", "first");
    split_debug("lib");
    install_by_build_id("lib", "lib.dbg");
    g_autoptr(ImageNames) names = names_of("lib");
    assert_int_equal(image_names_index(names)->coverage, SYMBOLS_FULL);
    assert_string_equal(name_at(image_names_index(names), entry), "first@plt");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        workshop_test(x86_64_entries_are_named_for_every_linker_and_binding),
        workshop_test(arm64_entries_are_named_with_and_without_branch_protection),
        workshop_test(an_ifunc_names_its_entry_and_not_its_resolver),
        workshop_test(entries_stay_when_a_debug_file_improves_the_names),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
