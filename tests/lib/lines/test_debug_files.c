#include <sys/wait.h>

#include "tests/lib/symbols/workshop.h"

#define ONE_BUILD_ID "-Wl,--build-id=0x0123456789abcdef"

static void build_stripped(const char *file, const char *flags) {
    sh("gcc -O1 -g spin.c %s -o %s", flags, file);
    split_debug(file);
}

/* Both consume `source`, which was recorded from ./spin. */
static void assert_hot_with_line(ImageSource source) {
    g_autoptr(ImageNames) names = names_from(source, "spin");
    uint64_t hot = address_of("spin.full", "hot");
    assert_string_equal(name_at(image_names_index(names), hot), "hot");
    assert_line(image_names_line(names, hot), "spin.c", "hot");
    assert_null(image_names_notice(names));
}

static void assert_unnamed(ImageSource source, const char *notice) {
    g_autoptr(ImageNames) names = names_from(source, "spin");
    uint64_t hot = address_of("spin.full", "hot");
    assert_string_equal(name_at(image_names_index(names), hot), UNNAMED);
    assert_contains(image_names_notice(names), "it is stripped");
    assert_contains(image_names_notice(names), notice);
    assert_null(image_names_line(names, hot).file);
    assert_contains(image_names_notice(names), notice);
}

static void
a_debug_file_installed_after_the_run_names_a_deleted_binary(G_GNUC_UNUSED void **state) {
    const char *flags[] = {"-fuse-ld=bfd", "-fuse-ld=gold", "-fuse-ld=lld", "-static", "-rdynamic"};
    for (size_t i = 0; i < G_N_ELEMENTS(flags); i++) {
        build_stripped("spin", flags[i]);
        ImageSource earlier = record("spin"), later = record("spin");
        sh("rm spin");
        assert_unnamed(earlier, "install its debug package");
        install_by_build_id("spin.full", "spin.dbg");
        assert_hot_with_line(later);
    }
}

static void
a_debug_link_is_followed_to_each_usual_place_without_a_build_id(G_GNUC_UNUSED void **state) {
    build_stripped("spin", "-Wl,--build-id=none");
    sh("mv spin.dbg linked; objcopy --add-gnu-debuglink=linked spin; mv linked spin.dbg");
    const char *places[] = {".", ".debug", "debug", "debug$PWD"};
    for (size_t i = 0; i < G_N_ELEMENTS(places); i++) {
        sh("mkdir -p %s; cp spin.dbg %s/linked", places[i], places[i]);
        assert_hot_with_line(record("spin"));
        sh("rm %s/linked", places[i]);
    }
}

static void a_debug_dir_may_hold_the_debug_file_or_an_unstripped_twin(G_GNUC_UNUSED void **state) {
    build_stripped("spin", "");
    sh("mkdir debug; cp spin.dbg debug/spin.debug");
    assert_hot_with_line(record("spin"));
    sh("rm debug/*; cp spin.full debug/spin");
    assert_hot_with_line(record("spin"));
}

static void the_split_of_elfutils_is_accepted(G_GNUC_UNUSED void **state) {
    need_program("eu-strip");
    sh("gcc -O1 -g spin.c -o spin; cp spin spin.full; eu-strip -f spin.debug spin");
    assert_hot_with_line(record("spin"));
}

static void versioned_exports_agree_with_their_debug_file(G_GNUC_UNUSED void **state) {
    const char *linkers[] = {"bfd", "gold", "lld"};
    sh("echo 'V1 { }; V2 { global: work; local: *; } V1;' >versions;"
       "echo '__asm__(\".symver before, work@V1; .symver after, work@@V2\");' >versions.h");
    for (size_t i = 0; i < G_N_ELEMENTS(linkers); i++) {
        build_stripped(
            "spin",
            sh("echo -fuse-ld=%s -shared -fPIC -include versions.h -Wl,--version-script=versions",
               linkers[i]));
        install_by_build_id("spin", "spin.dbg");
        g_autoptr(SymbolIndex) index = index_of("spin");
        assert_string_equal(name_at(index, address_of("spin.full", "after")), "work");
        assert_hot_with_line(record("spin"));
    }
}

static void a_new_version_at_the_path_is_not_used(G_GNUC_UNUSED void **state) {
    build_stripped("spin", "");
    ImageSource source = record("spin");
    sh("gcc -O1 -g spin.c -DHOT=other -o spin");
    assert_unnamed(source, "spin was not used: it is of another build");
}

static void
a_program_with_the_same_build_id_and_other_code_is_not_used(G_GNUC_UNUSED void **state) {
    build_stripped("spin", ONE_BUILD_ID);
    ImageSource source = record("spin");
    sh("gcc -O1 -g spin.c -DSTEP=5 " ONE_BUILD_ID " -o spin");
    assert_unnamed(source, "its code or symbols differ");
}

static void
the_debug_file_of_a_program_with_the_same_build_id_is_not_used(G_GNUC_UNUSED void **state) {
    build_stripped("spin", ONE_BUILD_ID " -rdynamic");
    build_stripped("longer", ONE_BUILD_ID " -rdynamic inlined.c");
    install_by_build_id("spin", "longer.dbg");
    assert_unnamed(record("spin"), "its sections are not those of the image");

    build_stripped("renamed", ONE_BUILD_ID " -rdynamic -Dbefore=bafore");
    install_by_build_id("spin", "renamed.dbg");
    assert_unnamed(record("spin"), "its functions are not where the image has them");

    build_stripped("alike", ONE_BUILD_ID " -rdynamic -DSTEP=5 -DHOT=hit");
    install_by_build_id("spin", "alike.dbg");
    sh("objcopy --add-gnu-debuglink=spin.dbg spin; rm spin.dbg");
    assert_unnamed(record("spin"), "its checksum is not that in the image's debug link");
}

static void
a_debug_file_with_the_same_sections_in_another_order_is_not_used(G_GNUC_UNUSED void **state) {
    sh("f() { echo \"$1: .cfi_startproc; .zero $2; .cfi_endproc; .size $1, $2\"; };"
       "{ f hot 64; f cold 16; } >spin.s; { f cold 16; f hot 64; } >swapped.s;"
       "for p in spin swapped; do gcc -g -shared -nostdlib " ONE_BUILD_ID " $p.s -o $p; done");
    split_debug("spin");
    split_debug("swapped");
    install_by_build_id("spin", "swapped.dbg");
    assert_unnamed(record("spin"), "its functions are not where the image has them");
}

static void a_rebuild_that_only_moves_lines_is_not_used(G_GNUC_UNUSED void **state) {
    const char *flags[] = {"-Wl,--build-id=none", ONE_BUILD_ID, ONE_BUILD_ID " -gz"};
    for (size_t i = 0; i < G_N_ELEMENTS(flags); i++) {
        sh("gcc -O1 -g spin.c %s -o spin", flags[i]);
        ImageSource source = record("spin");
        sh("sed -i '1i\\\n' spin.c; gcc -O1 -g spin.c %s -o spin;"
           "objcopy --only-keep-debug spin spin.debug",
           flags[i]);
        g_autoptr(ImageNames) names = names_from(source, "spin");
        assert_null(image_names_line(names, address_of("spin", "hot")).file);
        assert_contains(image_names_notice(names), "was not used");
    }
}

static void a_build_id_is_no_proof_once_other_code_is_seen_to_have_it(G_GNUC_UNUSED void **state) {
    build_stripped("spin", ONE_BUILD_ID);
    build_stripped("alike", ONE_BUILD_ID " -DSTEP=5 -DHOT=hit");
    install_by_build_id("spin", "alike.dbg");
    g_autoptr(ImageNames) doubted = names_of("spin");
    assert_contains(image_names_doubt(doubted), "set by hand");
    ImageSource source = record("spin");
    sh("cp alike spin");
    assert_unnamed(source, "several builds have its build ID");
}

static void a_wrong_file_does_not_hide_the_right_one(G_GNUC_UNUSED void **state) {
    build_stripped("spin", "");
    install_by_build_id("spin", "spin.c");
    sh("mkfifo spin.debug; cp spin.dbg debug/spin.debug");
    assert_hot_with_line(record("spin"));
}

static void
only_a_file_with_the_image_s_code_is_opened_for_disassembly(G_GNUC_UNUSED void **state) {
    build_stripped("spin", ONE_BUILD_ID);
    install_by_build_id("spin", "spin.dbg");
    g_autoptr(ImageNames) names = names_of("spin");
    auto_fd int fd = image_names_open_binary(names);
    assert_true(fd >= 0);
    sh("gcc -O1 spin.c -DSTEP=5 " ONE_BUILD_ID " -o spin");
    assert_int_equal(image_names_open_binary(names), -1);
}

/* Serves ./served on a free port of the loopback interface, until its input is closed. */
static GPid start_server(int *input_fd) {
    const char *argv[] = {"/usr/bin/python3", "-c",
                          "import http.server as h, os, sys, threading\n"
                          "os.chdir('served')\n"
                          "s = h.HTTPServer(('127.0.0.1', 0), h.SimpleHTTPRequestHandler)\n"
                          "threading.Thread(target=s.serve_forever, daemon=True).start()\n"
                          "os.write(1, b'http://127.0.0.1:%d' % s.server_port)\n"
                          "sys.stdin.read()\n",
                          NULL};
    GPid pid;
    auto_fd int output_fd = -1;
    assert_true(g_spawn_async_with_pipes(NULL, (char **)argv, NULL,
                                         G_SPAWN_DO_NOT_REAP_CHILD | G_SPAWN_STDERR_TO_DEV_NULL,
                                         NULL, NULL, &pid, input_fd, &output_fd, NULL, NULL));
    char url[64] = "";
    assert_true(read(output_fd, url, sizeof url - 1) > 0);
    g_setenv("DEBUGINFOD_URLS", url, TRUE);
    g_setenv("DEBUGINFOD_CACHE_PATH", here("cache"), TRUE);
    g_setenv("no_proxy", "127.0.0.1", TRUE);
    return pid;
}

static void serve(const char *file, const char *debug_file) {
    sh("d=served/buildid/%s; mkdir -p $d; cp %s $d/debuginfo; rm -rf cache", build_id_of(file),
       debug_file);
}

static void
debuginfod_is_loaded_only_on_request_and_its_files_are_checked(G_GNUC_UNUSED void **state) {
    build_stripped("spin", "");
    build_stripped("other", "-DSTEP=5");
    serve("spin", "spin.dbg");
    assert_unnamed(record("spin"), "DEBUGINFOD_URLS");
    assert_null(strstr(sh("cat /proc/%d/maps", getpid()), "libdebuginfod"));

    auto_fd int input_fd = -1;
    GPid server = start_server(&input_fd);
    assert_hot_with_line(record("spin"));
    serve("spin", "other.dbg");
    assert_unnamed(record("spin"), "it is of another build");

    fd_clear(&input_fd);
    assert_int_equal(waitpid(server, NULL, 0), server);
    sh("rm -r cache");
    assert_unnamed(record("spin"), "the servers in DEBUGINFOD_URLS failed");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        workshop_test(a_debug_file_installed_after_the_run_names_a_deleted_binary),
        workshop_test(a_debug_link_is_followed_to_each_usual_place_without_a_build_id),
        workshop_test(a_debug_dir_may_hold_the_debug_file_or_an_unstripped_twin),
        workshop_test(the_split_of_elfutils_is_accepted),
        workshop_test(versioned_exports_agree_with_their_debug_file),
        workshop_test(a_new_version_at_the_path_is_not_used),
        workshop_test(a_program_with_the_same_build_id_and_other_code_is_not_used),
        workshop_test(the_debug_file_of_a_program_with_the_same_build_id_is_not_used),
        workshop_test(a_debug_file_with_the_same_sections_in_another_order_is_not_used),
        workshop_test(a_rebuild_that_only_moves_lines_is_not_used),
        workshop_test(a_build_id_is_no_proof_once_other_code_is_seen_to_have_it),
        workshop_test(a_wrong_file_does_not_hide_the_right_one),
        workshop_test(only_a_file_with_the_image_s_code_is_opened_for_disassembly),
        workshop_test(debuginfod_is_loaded_only_on_request_and_its_files_are_checked),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
