#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>

#include <cmocka.h>
#include <stdlib.h>
#include <unistd.h>

#include "daemon/config/config.h"
#include "kernel-interface/events/events.h"
#include "lib/base/config_file.h"
#include "lib/base/units.h"

static char *path;

static int make_file(void **state G_GNUC_UNUSED) {
    unsetenv("EVERPROF_STORE");
    unsetenv("EVERPROF_SOCKET");
    return close(g_file_open_tmp("everprof-XXXXXX.conf", &path, NULL));
}

static int remove_file(void **state G_GNUC_UNUSED) {
    unlink(path);
    g_free(path);
    return 0;
}

static Config *load(const char *text, const char *flags, GError **error) {
    assert_true(g_file_set_contents(path, text, -1, NULL));
    g_autofree char *line = g_strdup_printf("everprofd --config '%s' %s", path, flags);
    g_auto(GStrv) argv = NULL;
    assert_true(g_shell_parse_argv(line, NULL, &argv, NULL));
    return config_load(argv, error);
}

static Config *loaded(const char *text, const char *flags) {
    g_autoptr(GError) error = NULL;
    Config *config = load(text, flags, &error);
    if (!config)
        g_error("%s", error->message);
    return config;
}

/* Flags give usage errors and files do not; `expected` is a glob. */
static void assert_refused(const char *text, const char *flags, const char *expected) {
    g_autoptr(GError) error = NULL;
    assert_null(load(text, flags, &error));
    if (!g_pattern_match_simple(expected, error->message))
        fail_msg("'%s' does not match '%s'", error->message, expected);
    assert_int_equal(error_is(error, ERROR_USAGE), !*text);
}

static void assert_defaults(const Config *config) {
    assert_string_equal(config->store, "/var/lib/everprof");
    assert_string_equal(config->socket, "/run/everprof/control");
    assert_int_equal(config->events->len + config->images->len + config->apps->len, 0);
    assert_int_equal(config->rate_hz, 49);
    assert_int_equal(config->ring_memory_bytes, 256 * MIB);
    assert_false(config->per_cpu || config->paused || config->check);
    assert_int_equal(config->slice_ns, 10 * NS_PER_SECOND);
    assert_int_equal(config->rotate_ns, 3600 * NS_PER_SECOND);
    assert_int_equal(config->rotate_bytes, 32 * MIB);
    assert_int_equal(config->max_age_ns, NS_PER_SECOND * 30 * 86400);
    assert_int_equal(config->max_bytes, 2 * GIB);
    assert_int_equal(config->mode, RUN_AS_SERVICE);
}

static void an_empty_file_gives_the_defaults(void **state G_GNUC_UNUSED) {
    g_autoptr(Config) config = loaded("", "");
    assert_defaults(config);
}

static void the_shipped_file_shows_the_real_defaults(void **state G_GNUC_UNUSED) {
    g_autofree char *text = NULL;
    assert_true(g_file_get_contents("init/everprof.conf", &text, NULL, NULL));
    g_autoptr(GRegex) mark = g_regex_new("^#(?=[a-z])", G_REGEX_MULTILINE, 0, NULL);
    g_autofree char *active = g_regex_replace(mark, text, -1, 0, "", 0, NULL);
    assert_non_null(strstr(active, "\nrate = "));
    g_autoptr(Config) config = loaded(active, "");
    assert_defaults(config);
}

static void a_file_reads_the_same_however_it_was_saved(void **state G_GNUC_UNUSED) {
    const char *const texts[] = {
        "store=/a b\nmax-size=1G\nper-cpu=yes\n",
        "\xef\xbb\xbfstore = /a b\r\nmax-size = 1GB\r\nper-cpu = true\r\n",
        "store = /a b\rmax-size = 1g\rper-cpu = 1",
        "# note\n\n  Store = \"/a b\" # here\n\tMAX_SIZE = 1 GiB ; cap\n  Per-CPU = 'On'  \n",
        "store\u00a0=\u00a0/a b\u00a0\nmax-size = 1\u00a0GiB\nper-cpu = yes\n",
        "store = “/a b”\nmax-size = ‘1G’ # cap\nper-cpu = „yes“\n",
        "store = “/a b\"\nmax-size = '1G’\nper-cpu = ”yes”\n",
        "[everprof]\nstore: /a b\nmax-size: 5M\nmax-size: 1024M\nper-cpu: YES\n",
    };
    for (size_t i = 0; i < G_N_ELEMENTS(texts); i++) {
        g_autoptr(Config) config = loaded(texts[i], "");
        assert_string_equal(config->store, "/a b");
        assert_int_equal(config->max_bytes, GIB);
        assert_true(config->per_cpu);
    }
}

static void a_comment_starts_only_after_a_space_and_outside_quotes(void **state G_GNUC_UNUSED) {
    g_autoptr(Config) config = loaded("store = \"/a #b\"\napp = c#;d # e\n", "");
    assert_string_equal(config->store, "/a #b");
    assert_string_equal(config->apps->pdata[0], "c#;d");
}

static void flags_beat_the_environment_which_beats_the_file(void **state G_GNUC_UNUSED) {
    setenv("EVERPROF_STORE", "/env", 1);
    setenv("EVERPROF_SOCKET", "/env", 1);
    g_autoptr(Config) config = loaded("store=/file\nsocket=/file\nrate=7\npaused=yes\n",
                                      "--socket /flag --paused=no --per-cpu");
    unsetenv("EVERPROF_STORE");
    unsetenv("EVERPROF_SOCKET");
    assert_string_equal(config->store, "/env");
    assert_string_equal(config->socket, "/flag");
    assert_int_equal(config->rate_hz, 7);
    assert_true(config->per_cpu && !config->paused);
}

static void repeated_flags_replace_the_files_list(void **state G_GNUC_UNUSED) {
    g_autoptr(Config) config = loaded("event=cycles\nimage=a\napp=x\napp=y\n",
                                      "--event cycles@1000003 --event=instructions --image=b");
    assert_int_equal(config->events->len, 2);
    assert_int_equal(g_array_index(config->events, EventRequest, 0).period, 1000003);
    assert_int_equal(config->images->len, 1);
    assert_string_equal(config->images->pdata[0], "b");
    assert_int_equal(config->apps->len, 2);
}

static void a_private_collector_reads_neither_file_nor_environment(void **state G_GNUC_UNUSED) {
    setenv("EVERPROF_STORE", "/env", 1);
    g_autoptr(Config) config = loaded("nonsense\n", "--control-fd=5 --follow=42 --owner=7:8");
    unsetenv("EVERPROF_STORE");
    assert_string_equal(config->store, "/var/lib/everprof");
    assert_true(config->mode == RUN_FOR_RECORD && config->control_fd == 5 && config->follow == 42);
    assert_true(config->uid == 7 && config->gid == 8);
}

static void mistakes_in_the_file_name_their_line(void **state G_GNUC_UNUSED) {
    assert_refused("# a\r\n\r\nrat = 9\r\n", "", "*.conf:3: *did you mean 'rate'?");
    assert_refused("rate = 9\nrate 9\nx = y\n", "", "*.conf:2: expected `key = value`");
    assert_refused("slice = 1ms\n", "", "*.conf:1: slice: *100ms to 1h");
    assert_refused("max-age = 30\n", "", "*.conf:1: max-age: *needs a unit*");
    assert_refused("stacks = lbr\n", "", "*.conf:1: stacks: *unwind, fp or none*");
    assert_refused("store = \"/a\n", "", "*.conf:1: quotes*");
    assert_refused("store = # none\n", "", "*.conf:1: store: *empty");
    assert_refused("event = $(id)\n", "", "*.conf:1: event: *");
    assert_refused("rate = 9\nevent = cpu-clok\n", "", "*.conf:2: event: unknown event*");
    assert_refused("[other]\nrate = 9\n", "", "*.conf:2: *no sections*");
    assert_refused("max-age = 1M\n", "", "*.conf:1: max-age: '1M' is ambiguous*");
    assert_refused("store = ~/x\n", "", "*.conf:1: store: the ~ in '~/x' is not expanded*");
    assert_refused("socket = $HOME/x\n", "", "*.conf:1: socket: the $ *not expanded*");
    assert_refused("app = a, ~/b\n", "", "*.conf:1: app: the ~ in '~/b'*");
    assert_refused("app = [\"a\", \"b\"]\n", "", "*.conf:1: app: *a list in brackets*");
    assert_refused("image = /opt/{a,b}/*\n", "", "*.conf:1: image: *a list in brackets*");
    assert_refused("app = “a”, “b”\n", "", "*.conf:1: quotes*repeat the key");
    assert_refused("app = ,\n", "", "*.conf:1: app: *empty*");
    assert_refused("owner = 0:0\n", "", "*.conf:1: unknown key 'owner'*");
}

static void mistakes_in_flags_are_usage_errors(void **state G_GNUC_UNUSED) {
    assert_refused("", "--max-sise=1G", "*did you mean '--max-size'?");
    assert_refused("", "--rate", "--rate needs a value*");
    assert_refused("", "--store --paused", "--store needs a value*");
    assert_refused("", "--paused=maybe", "--paused: *neither yes nor no");
    assert_refused("", "start", "unexpected argument 'start'*");
}

static void long_lines_are_read_whole_or_refused(void **state G_GNUC_UNUSED) {
    g_autofree char *glob = g_strnfill(CONFIG_LINE_MAX_BYTES - strlen("app="), 'a');
    g_autofree char *fits = g_strconcat("app=", glob, "\n", NULL);
    g_autoptr(Config) config = loaded(fits, "");
    assert_string_equal(config->apps->pdata[0], glob);

    g_autofree char *too_long = g_strconcat("\napp=", glob, "a\n", NULL);
    assert_refused(too_long, "", "*.conf:2: the line is longer than 8192 bytes");
    g_autofree char *too_large = g_strnfill(CONFIG_FILE_MAX_BYTES + 1, '\n');
    assert_refused(too_large, "", "*.conf is larger than*");
}

static void a_named_file_must_exist(void **state G_GNUC_UNUSED) {
    assert_refused("\n", "--config=/nonexistent/x.conf", "*/nonexistent/x.conf: No such file*");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(an_empty_file_gives_the_defaults),
        cmocka_unit_test(the_shipped_file_shows_the_real_defaults),
        cmocka_unit_test(a_file_reads_the_same_however_it_was_saved),
        cmocka_unit_test(a_comment_starts_only_after_a_space_and_outside_quotes),
        cmocka_unit_test(flags_beat_the_environment_which_beats_the_file),
        cmocka_unit_test(repeated_flags_replace_the_files_list),
        cmocka_unit_test(a_private_collector_reads_neither_file_nor_environment),
        cmocka_unit_test(mistakes_in_the_file_name_their_line),
        cmocka_unit_test(mistakes_in_flags_are_usage_errors),
        cmocka_unit_test(long_lines_are_read_whole_or_refused),
        cmocka_unit_test(a_named_file_must_exist),
    };
    return cmocka_run_group_tests(tests, make_file, remove_file);
}
