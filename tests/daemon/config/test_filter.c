#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>

#include <cmocka.h>
#include <fcntl.h>
#include <unistd.h>

#include "daemon/config/filter.h"
#include "lib/base/files.h"

static char *top;

/* Two releases, a link to the first, and a program under another name. */
static int make_tree(void **state G_GNUC_UNUSED) {
    g_autofree char *made = g_dir_make_tmp("everprof-XXXXXX", NULL);
    top = realpath(made, NULL);
    return chdir(top) || g_mkdir_with_parents("a/v[1]/bin", 0700) ||
           g_mkdir_with_parents("a/v2/bin", 0700) || symlink("v[1]", "a/current") ||
           close(creat("a/v[1]/bin/srv", 0700)) || symlink("a/v[1]/bin/srv", "alias") ||
           setenv("PATH", top, 1);
}

static int remove_tree(void **state G_GNUC_UNUSED) {
    bool removed = tree_remove(AT_FDCWD, top, NULL);
    free(top);
    return !removed;
}

/* An @ stands for the tree's folder. */
static char *in_tree(const char *text) {
    GString *whole = g_string_new(text);
    g_string_replace(whole, "@", top, 0);
    return g_string_free(whole, FALSE);
}

static Config *load(const char *flag) {
    g_autofree char *whole = in_tree(flag);
    Config *config =
        config_load((char *[]){(char *)"everprofd", (char *)"--control-fd=9", whole, NULL}, NULL);
    assert_non_null(config);
    return config;
}

static bool keeps(const Config *config, const char *path) {
    g_autofree char *whole = in_tree(path);
    return filter_keeps_image(config, whole) && filter_keeps_task(config, whole, whole);
}

static void assert_keeps(const char *flag, const char *kept, const char *dropped) {
    g_autoptr(Config) config = load(flag);
    if (!keeps(config, kept) || keeps(config, dropped))
        fail_msg("%s should keep %s and drop %s", flag, kept, dropped);
}

static void a_list_keeps_each_item(void **state G_GNUC_UNUSED) {
    const char *const flags[] = {"--app=a, b",        "--app=b,a,", "--app=a b",
                                 "--app=a;b",         "--app=a|b",  "--app=/x/a /x/b",
                                 "--app=/x/a , /x/b", "--app=[a,b]"};
    for (size_t i = 0; i < G_N_ELEMENTS(flags); i++) {
        assert_keeps(flags[i], "/x/a", "/x/c");
        assert_keeps(flags[i], "/x/b", "/x/ab");
    }
}

static void a_name_may_hold_a_separator(void **state G_GNUC_UNUSED) {
    assert_keeps("--app=/x/a,b/*", "/x/a,b/c", "/x/c");
    assert_keeps("--app=Web Content", "/x/Web Content", "/x/c");
    assert_keeps("--app=/My App/c", "/My App/c", "/My/c");
}

static void a_folder_keeps_what_is_below_it(void **state G_GNUC_UNUSED) {
    assert_keeps("--image=/opt/app", "/opt/app/lib/x.so", "/opt/apple/x.so");
    assert_keeps("--image=/opt//app/", "/opt/app/x.so", "/opt/x.so");
    assert_keeps("--image=./a", "@/a/x.so", "/a/x.so");
    assert_keeps("--cgroup=/sys/fs/cgroup/a.slice/", "/a.slice/b", "/b");
    assert_keeps("--cgroup=a.slice/", "/top/a.slice", "/top");
    assert_keeps("--cgroup=/", "/", "/a.slice");
}

static void links_are_followed(void **state G_GNUC_UNUSED) {
    const char *const flags[] = {"--app=@/a/current/bin/srv", "--app=@/a/current", "--app=@/alias",
                                 "--app=@/*/current/b*/s??", "--app=alias"};
    for (size_t i = 0; i < G_N_ELEMENTS(flags); i++)
        assert_keeps(flags[i], "@/a/v[1]/bin/srv", "@/a/v1/bin/srv");
    assert_keeps("--app=@/a/current/bin/later", "@/a/v[1]/bin/later", "@/a/v[1]/bin/srv");
    assert_keeps("--image=libz.so.1", "/lib/libz.so.1.3", "/lib/libz.so.11");
}

static void a_moved_link_keeps_its_old_target_and_its_new(void **state G_GNUC_UNUSED) {
    assert_int_equal(symlink("v[1]", "a/moving"), 0);
    g_autoptr(Config) config = load("--app=@/a/moving/bin");
    assert_int_equal(unlink("a/moving") || symlink("v2", "a/moving"), 0);
    for (int tries = 0; !keeps(config, "@/a/v2/bin/srv"); tries++, g_usleep(10000))
        assert_true(tries < 3000);
    assert_true(keeps(config, "@/a/v[1]/bin/srv"));
}

static void only_items_that_never_matched_are_described(void **state G_GNUC_UNUSED) {
    g_autoptr(Config) config = load("--app=s*, web, srv");
    assert_true(keeps(config, "/x/srv"));
    g_autoptr(GPtrArray) sentences = filter_describe_unmatched(config);
    assert_int_equal(sentences->len, 1);
    assert_non_null(strstr(sentences->pdata[0], "app filter 'web'"));
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_list_keeps_each_item),
        cmocka_unit_test(a_name_may_hold_a_separator),
        cmocka_unit_test(a_folder_keeps_what_is_below_it),
        cmocka_unit_test(links_are_followed),
        cmocka_unit_test(a_moved_link_keeps_its_old_target_and_its_new),
        cmocka_unit_test(only_items_that_never_matched_are_described),
    };
    return cmocka_run_group_tests(tests, make_tree, remove_tree);
}
