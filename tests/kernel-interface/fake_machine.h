/* A kernel whose /proc and /sys are a folder that the test fills. A test that includes this
 * defines the seam itself, so linux.c is not linked. */
#pragma once

#include <fcntl.h>
#include <glib.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>

#include <cmocka.h>

#include "kernel-interface/kernel.h"
#include "lib/base/files.h"

static char *machine_root;

int kernel_open(const char *path, int flags) {
    g_autofree char *inside = g_strconcat(machine_root, path, NULL);
    return open(inside, flags | O_CLOEXEC);
}

static void machine_write(const char *path, const char *text) {
    g_autofree char *inside = g_strconcat(machine_root, path, NULL);
    g_autofree char *folder = g_path_get_dirname(inside);
    assert_int_equal(g_mkdir_with_parents(folder, 0700), 0);
    assert_true(g_file_set_contents(inside, text, -1, NULL));
}

static int machine_create(G_GNUC_UNUSED void **state) {
    machine_root = g_dir_make_tmp("everprof-machine-XXXXXX", NULL);
    return machine_root ? 0 : -1;
}

static int machine_destroy(G_GNUC_UNUSED void **state) {
    g_autofree char *root = g_steal_pointer(&machine_root);
    return tree_remove(AT_FDCWD, root, NULL) ? 0 : -1;
}

#define machine_test(test) cmocka_unit_test_setup_teardown(test, machine_create, machine_destroy)
