/* Each test compiles programs in a folder of its own, which is the current one and holds a copy of
 * programs/. What is expected of them comes from binutils and from the sources. */
#pragma once

#include <fcntl.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <unistd.h>

#include <cmocka.h>

#include "lib/base/files.h"
#include "lib/lines/names.h"
#include "lib/symbols/elf_image.h"

#define workshop_test(name) cmocka_unit_test_setup_teardown(name, workshop_enter, workshop_leave)

#define assert_contains(text, part)                                     \
    do {                                                                \
        const char *whole = (text);                                     \
        if (!whole || !strstr(whole, part))                             \
            fail_msg("no \"%s\" in: %s", part, whole ? whole : "NULL"); \
    } while (0)

/* Runs a shell command, which must succeed. Its output lasts until the program ends. */
G_GNUC_PRINTF(1, 2) static inline const char *sh(const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    g_autofree char *command = g_strdup_vprintf(format, arguments);
    va_end(arguments);
    const char *argv[] = {"/bin/sh", "-ec", command, NULL};
    g_autofree char *output = NULL;
    int status = -1;
    g_spawn_sync(NULL, (char **)argv, NULL, G_SPAWN_DEFAULT, NULL, NULL, &output, NULL, &status,
                 NULL);
    if (status != 0)
        fail_msg("failed: %s", command);
    return g_intern_string(g_strchomp(output));
}

static inline int workshop_enter(void **state) {
    g_unsetenv("DEBUGINFOD_URLS");
    g_autofree char *folder = g_dir_make_tmp("everprof-symbols-XXXXXX", NULL);
    *state = g_get_current_dir();
    sh("cp tests/lib/symbols/programs/* '%s'", folder);
    return chdir(folder);
}

static inline int workshop_leave(void **state) {
    g_autofree char *root = *state;
    g_autofree char *folder = g_get_current_dir();
    return chdir(root) == 0 && tree_remove(AT_FDCWD, folder, NULL) ? 0 : -1;
}

static inline void need_program(const char *name) {
    if (*sh("command -v %s || true", name))
        return;
    print_message("skipped: %s is not installed\n", name);
    skip();
}

/* Debian installs the cross compiler without its libc, unless that is asked for. */
static inline void need_arm64_compiler(void) {
    if (!*sh("echo '#include <stdio.h>' | aarch64-linux-gnu-gcc -E - >/dev/null 2>&1 || echo no"))
        return;
    print_message("skipped: needs gcc-aarch64-linux-gnu and libc6-dev-arm64-cross\n");
    skip();
}

static inline const char *here(const char *name) {
    g_autofree char *path = g_canonicalize_filename(name, NULL);
    return g_intern_string(path);
}

static inline uint64_t hex(const char *text) {
    assert_true(g_ascii_isxdigit(*text));
    return g_ascii_strtoull(text, NULL, 16);
}

/* Of the first symbol that matches a regular expression as a whole. */
static inline uint64_t address_of(const char *file, const char *symbol) {
    return hex(sh("nm %s | grep -E ' %s$'", file, symbol));
}

/* The line that ends in "line: MARK". */
static inline uint64_t line_of(const char *source, const char *mark) {
    return g_ascii_strtoull(sh("grep -n 'line: %s' %s", mark, source), NULL, 10);
}

static inline ImageId identify(const char *path) {
    auto_fd int fd = file_open_regular(AT_FDCWD, path);
    g_autoptr(ElfImage) image = elf_image_open(fd, NULL);
    assert_non_null(image);
    ImageId id;
    assert_true(elf_image_identify(image, &id, NULL));
    return id;
}

static inline bool same_image(const char *a, const char *b) {
    ImageId first = identify(a), second = identify(b);
    return image_id_equal(&first, &second);
}

static inline SymbolIndex *index_of(const char *path) {
    auto_fd int fd = file_open_regular(AT_FDCWD, path);
    g_autoptr(ElfImage) image = elf_image_open(fd, NULL);
    assert_non_null(image);
    SymbolIndex *index = elf_image_read_index(image, NULL);
    assert_non_null(index);
    return index;
}

#define UNNAMED "(unnamed)"

static inline const char *name_at(const SymbolIndex *index, uint64_t address) {
    const Symbol *symbol = symbol_index_find(index, address);
    return symbol ? symbol_index_name(index, symbol) : UNNAMED;
}

/* What the daemon saves of a file, which may then change or go. */
static inline ImageSource record(const char *path) {
    return (ImageSource){
        .id = identify(path), .index = index_of(path), .binary_fd = -1, .users = {{geteuid()}, 1}};
}

/* A reader's view of what was recorded at `path`, with ./debug as its --debug-dir. */
static inline ImageNames *names_from(ImageSource source, const char *path) {
    source.paths = (const char *[]){path[0] == '[' ? path : here(path), NULL};
    return image_names_new(&source,
                           &(NameOptions){.debug_dirs = (const char *[]){here("debug"), NULL}});
}

static inline ImageNames *names_of(const char *path) {
    return names_from(record(path), path);
}

static inline void assert_line(SourceLine found, const char *source, const char *mark) {
    assert_non_null(found.file);
    assert_string_equal(found.file, here(source));
    assert_int_equal(found.line, line_of(source, mark));
}

/* Leaves FILE stripped, beside FILE.full and FILE.dbg, which are at no place that is searched. */
static inline void split_debug(const char *file) {
    sh("f=%s; cp $f $f.full; objcopy --only-keep-debug $f $f.dbg; strip $f", file);
}

static inline const char *build_id_of(const char *file) {
    return sh("readelf -n %s | sed -n 's/.*Build ID: //p'", file);
}

static inline void install_by_build_id(const char *file, const char *debug_file) {
    const char *id = build_id_of(file);
    sh("mkdir -p debug/.build-id/%.2s; cp %s debug/.build-id/%.2s/%s.debug", id, debug_file, id,
       id + 2);
}
