/* Small files of the same ELF types stand in for vmlinux and a module. */
#include "tests/lib/symbols/workshop.h"

static ImageSource kernel_code(ImageKind kind, const char *file, SymbolList *kallsyms) {
    ImageSource source = record(file);
    g_array_set_size(source.index->segments, 0);
    symbol_index_fill(source.index, kallsyms);
    source.kind = kind;
    return source;
}

static void add(SymbolList *kallsyms, const char *name, uint64_t offset) {
    symbol_list_add(kallsyms, name, offset, 0, offset + 0x1000, BINDING_LOCAL);
}

static void build_vmlinux(const char *flags) {
    sh("echo '.globl _text; _text: .zero 64' >head.s; mkdir -p debug/boot;"
       "gcc -O1 -g -fPIE %s -c spin.c; gcc -O1 -g -fPIE -c spin.c -Dmain=m -Dbefore=b -Dafter=a "
       "-Dsink=s "
       "-o twin.o; as head.s -o head.o; ld --build-id -z noexecstack -e main --defsym strtol=_text "
       "-Ttext=0xffffffff81000000 head.o spin.o twin.o -o vmlinux;"
       "cp vmlinux debug/boot/vmlinux-6.1.0",
       flags);
}

static void
kernel_offsets_count_from_text_also_for_functions_of_one_name(G_GNUC_UNUSED void **state) {
    build_vmlinux("");
    uint64_t text = address_of("vmlinux", "_text");
    uint64_t hot = address_of("vmlinux", "hot") - text, main = address_of("vmlinux", "main") - text;
    g_autoptr(SymbolList) kallsyms = symbol_list_new();
    add(kallsyms, "hot", hot);
    add(kallsyms, "before", address_of("vmlinux", "before") - text);
    add(kallsyms, "main", main + 4);
    g_autoptr(ImageNames) names =
        names_from(kernel_code(IMAGE_KERNEL, "vmlinux", kallsyms), "[kernel]");
    assert_line(image_names_line(names, hot), "spin.c", "hot");
    assert_non_null(image_names_line(names, address_of("vmlinux", "before") - text).file);
    assert_null(image_names_line(names, main + 4).file);
}

static void the_vmlinux_of_another_build_is_not_used(G_GNUC_UNUSED void **state) {
    build_vmlinux("");
    uint64_t hot = address_of("vmlinux", "hot") - address_of("vmlinux", "_text");
    g_autoptr(SymbolList) kallsyms = symbol_list_new();
    add(kallsyms, "hot", hot);
    ImageSource source = kernel_code(IMAGE_KERNEL, "vmlinux", kallsyms);
    build_vmlinux("-DSTEP=5");
    g_autoptr(ImageNames) names = names_from(source, "[kernel]");
    assert_null(image_names_line(names, hot).file);
    assert_contains(image_names_notice(names), "vmlinux-6.1.0 was not used");
}

static void assert_module_lines(const char *prefix, const char *objcopy_flags) {
    sh("p=%s; d=debug/lib/modules/6.1.0/kernel/fs; mkdir -p $d;"
       "${p}gcc -O1 -g -ffunction-sections -c spin.c inlined.c;"
       "${p}ld -r --build-id spin.o inlined.o -o my-fs.ko; ${p}objcopy %s my-fs.ko $d/my-fs.ko",
       prefix, objcopy_flags);
    g_autoptr(SymbolList) kallsyms = symbol_list_new();
    add(kallsyms, "outer", 0x100);
    add(kallsyms, "hot", 0x900);
    add(kallsyms, "stranger", 0x2000);
    g_autoptr(ImageNames) names =
        names_from(kernel_code(IMAGE_MODULE, "my-fs.ko", kallsyms), "[my_fs]");
    assert_line(image_names_line(names, 0x900), "spin.c", "hot");
    SourceLine frames[8];
    assert_int_equal(
        image_names_inlined(names, 0x100 + address_of("my-fs.ko", "marker"), frames, 8), 3);
    assert_line(frames[1], "inlined.c", "middle");
    assert_null(image_names_line(names, 0x800).file);
    assert_null(image_names_line(names, 0x2000).file);
}

static void
a_module_s_functions_have_lines_wherever_the_kernel_put_them(G_GNUC_UNUSED void **state) {
    assert_module_lines("", "");
    assert_module_lines("", "--only-keep-debug --compress-debug-sections=zlib");
}

static void an_arm64_module_has_lines(G_GNUC_UNUSED void **state) {
    need_arm64_compiler();
    assert_module_lines("aarch64-linux-gnu-", "--only-keep-debug");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        workshop_test(kernel_offsets_count_from_text_also_for_functions_of_one_name),
        workshop_test(the_vmlinux_of_another_build_is_not_used),
        workshop_test(a_module_s_functions_have_lines_wherever_the_kernel_put_them),
        workshop_test(an_arm64_module_has_lines),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
