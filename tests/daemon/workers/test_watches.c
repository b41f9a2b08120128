#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>
#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include "daemon/workers/watches.h"
#include "kernel-interface/kernel.h"
#include "lib/base/files.h"

typedef struct {
    char *folder;
    Watches *watches;
    uint64_t since_ns;
} Scene;

static int set_up(void **state) {
    Scene *scene = *state = g_new(Scene, 1);
    *scene = (Scene){g_dir_make_tmp(NULL, NULL), watches_new(), kernel_monotonic_ns()};
    return !scene->folder;
}

static int tear_down(void **state) {
    g_autofree Scene *scene = *state;
    g_autofree char *folder = scene->folder;
    watches_free(scene->watches);
    return !tree_remove(AT_FDCWD, folder, NULL);
}

static char *path_of(const Scene *scene, int number) {
    return g_strdup_printf("%s/%d", scene->folder, number);
}

static int watch_new_file(const Scene *scene, int number, time_t modified) {
    g_autofree char *path = path_of(scene, number);
    close(open(path, O_WRONLY | O_CREAT, 0600));
    assert_int_equal(truncate(path, 1), 0);
    utimensat(AT_FDCWD, path, (struct timespec[]){{modified, 0}, {modified, 0}}, 0);
    auto_fd int fd = open(path, O_RDONLY);
    int watch = watch_would_show_changes(fd) ? watch_add(watches_fd(scene->watches), fd) : 0;
    watches_note(scene->watches, watch);
    return watch;
}

static bool vouches(const Scene *scene, int watch) {
    return watches_show_unchanged(scene->watches, watch, scene->since_ns, kernel_monotonic_ns());
}

static int first_watch(const Scene *scene) {
    int watch = watch_new_file(scene, 0, 1);
    if (watch == 0) {
        print_message("files are not watched on this file system\n");
        skip();
    }
    assert_true(vouches(scene, watch));
    return watch;
}

static void a_file_that_was_just_written_is_not_watched(void **state) {
    assert_int_equal(watch_new_file(*state, 0, time(NULL)), 0);
    assert_false(vouches(*state, 0));
}

static void deleting_a_file_ends_its_watch_and_no_other(void **state) {
    int watch = first_watch(*state), other = watch_new_file(*state, 1, 1);
    g_autofree char *path = path_of(*state, 0);
    unlink(path);
    assert_false(vouches(*state, watch));
    assert_true(vouches(*state, other));
}

static void writing_through_a_mapping_ends_a_watch(void **state) {
    int watch = first_watch(*state);
    g_autofree char *path = path_of(*state, 0);
    int fd = open(path, O_RDWR);
    char *byte = mmap(NULL, 1, PROT_WRITE, MAP_SHARED, fd, 0);
    close(fd);
    *byte = 1;
    munmap(byte, 1);
    assert_false(vouches(*state, watch));
}

static void past_the_cap_the_older_watches_show_nothing(void **state) {
    int first = first_watch(*state), last = 0;
    for (int number = 1; number <= WATCHES_MAX; number++)
        last = watch_new_file(*state, number, 1);
    assert_false(vouches(*state, first));
    assert_true(vouches(*state, last));
    int again = watch_new_file(*state, 0, 1);
    assert_true(vouches(*state, again));
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)

int main(void) {
    const struct CMUnitTest tests[] = {
        TEST(a_file_that_was_just_written_is_not_watched),
        TEST(deleting_a_file_ends_its_watch_and_no_other),
        TEST(writing_through_a_mapping_ends_a_watch),
        TEST(past_the_cap_the_older_watches_show_nothing),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
