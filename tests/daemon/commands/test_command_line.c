#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "daemon/commands/command_line.h"
#include "lib/format/command.h"

/* `text` is split as a shell would. */
static GString *line_of(const char *text) {
    g_auto(GStrv) words = NULL;
    assert_true(g_shell_parse_argv(text, NULL, &words, NULL));
    GString *bytes = g_string_new(NULL);
    for (char **word = words; *word; word++)
        g_string_append_len(bytes, *word, (gssize)strlen(*word) + 1);
    return bytes;
}

static void assert_kept(const char *text, KeptArguments kept, const char *expected) {
    g_autoptr(GString) bytes = line_of(text);
    bool needs_rest;
    g_autofree char *command = command_line_keep(
        &(CommandLine){bytes->str, bytes->len, false, "/opt/My App/run"}, kept, &needs_rest);
    assert_string_equal(command, expected);
    assert_false(needs_rest);
}

static void the_script_is_found(G_GNUC_UNUSED void **state) {
    static const char *const cases[][2] = {
        {"/usr/bin/python3 /srv/reindex.py --password=x", "python3 reindex.py"},
        {"python3.12 -uB -W ignore -X dev app.py secret", "python3.12 app.py"},
        {"python3 -m http.server 80", "python3 http.server"},
        {"python3 -Ompip install", "python3 pip"},
        {"/venv/bin/python /venv/bin/gunicorn app:app", "python gunicorn"},
        {"/bin/bash -eo pipefail /etc/nightly-backup.sh secret", "bash nightly-backup.sh"},
        {"sh +x ./configure", "sh configure"},
        {"java -Dsecret=x -Xmx1g -ea -javaagent:a.jar=key -jar /opt/orders.jar x",
         "java orders.jar"},
        {"java -server -cp a.jar:b.jar --add-opens a/b=c com.acme.Main x", "java com.acme.Main"},
        {"java -p mods --module=shop/com.acme.Main x", "java com.acme.Main"},
        {"node --max-old-space-size=512 -r dotenv/config server.js x", "node server.js"},
        {"node --new-option server.js", "node server.js"},
        {"ruby -Ilib -r json -W0 bin/rails server", "ruby rails"},
        {"php8.2 -d memory_limit=1G artisan queue:work", "php8.2 artisan"},
        {"php -f cron.php", "php cron.php"},
        {"perl -w -I lib -MStrict report.pl", "perl report.pl"},
        {"awk -F: -v key=secret -f sum.awk", "awk sum.awk"},
        {"python3 'my script.py'", "python3 my script.py"},
    };
    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++)
        assert_kept(cases[i][0], ARGUMENTS_SCRIPT, cases[i][1]);
}

static void no_other_argument_is_kept(G_GNUC_UNUSED void **state) {
    static const char *const cases[][2] = {
        {"mysql --password=secret", "mysql"},
        {"gzip secret", "gzip"},
        {"sh -c secret", "sh"},
        {"bash -lc secret name", "bash"},
        {"bash -s secret", "bash"},
        {"-bash", "bash"},
        {"python3 -c secret", "python3"},
        {"python3 -Ic secret", "python3"},
        {"python3 - secret", "python3"},
        {"python3 -Z secret", "python3"},
        {"python3-config secret", "python3-config"},
        {"perl -0777ne secret", "perl"},
        {"perl -de secret", "perl"},
        {"ruby -Kue secret", "ruby"},
        {"node -e secret", "node"},
        {"node --eval=code secret", "node"},
        {"node --title secret", "node"},
        {"node -p secret", "node"},
        {"php -r secret", "php"},
        {"php -- secret", "php"},
        {"php -S secret:80", "php"},
        {"java -Dsecret=x", "java"},
        {"java @options secret", "java"},
        {"java --new-option secret Main", "java"},
        {"awk secret file", "awk"},
        {"sudo -u alice secret", "sudo"},
        {"'postgres: alice secret idle'", "postgres"},
        {"'/opt/chrome --key=/a/secret'", "chrome"},
        {"'python3 secret' secret", "python3"},
    };
    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++)
        assert_kept(cases[i][0], ARGUMENTS_SCRIPT, cases[i][1]);
    assert_kept("python3 reindex.py", ARGUMENTS_NONE, "python3");
}

static void a_path_with_a_blank_is_no_title(G_GNUC_UNUSED void **state) {
    static const char bytes[] = "./My App/run";
    assert_kept("'./My App/run' secret", ARGUMENTS_SCRIPT, "run");
    bool needs_rest;
    assert_null(command_line_keep(&(CommandLine){bytes, sizeof bytes, false, NULL},
                                  ARGUMENTS_SCRIPT, &needs_rest));
    assert_true(needs_rest);
}

static void a_word_that_was_cut_is_no_script(G_GNUC_UNUSED void **state) {
    static const char bytes[] = "java\0-cp\0a.jar\0com.acme.Ma";
    bool needs_rest;
    g_autofree char *command = command_line_keep(
        &(CommandLine){bytes, sizeof bytes - 1, true, NULL}, ARGUMENTS_SCRIPT, &needs_rest);
    assert_string_equal(command, "java");
    assert_true(needs_rest);
    assert_null(command_line_keep(&(CommandLine){"", 0, false, NULL}, ARGUMENTS_ALL, &needs_rest));
}

static void a_whole_line_can_be_dropped_again(G_GNUC_UNUSED void **state) {
    g_autofree char *long_word = g_strnfill(3 * (size_t)COMMAND_LINE_BYTES_MAX, 'x');
    g_autofree char *text = g_strconcat("sh a.sh 'one\ntwo\x1fthree' ", long_word, NULL);
    g_autoptr(GString) bytes = line_of(text);
    g_autofree char *command = command_line_keep(
        &(CommandLine){bytes->str, bytes->len, false, NULL}, ARGUMENTS_ALL, &(bool){false});
    g_autofree char *whole = command_in_form(command, COMMAND_WHOLE);
    assert_true(g_str_has_prefix(whole, "sh a.sh one two three xxx"));
    assert_true(g_str_has_suffix(whole, "x..."));
    assert_int_equal(strlen(whole), COMMAND_LINE_BYTES_MAX + 3);

    g_autofree char *ancestors = g_strjoin("\n", command, "", "cron", command, NULL);
    g_autofree char *brief = command_in_form(ancestors, COMMAND_BRIEF);
    assert_string_equal(brief, "sh a.sh\n\ncron\nsh a.sh");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_script_is_found),
        cmocka_unit_test(no_other_argument_is_kept),
        cmocka_unit_test(a_path_with_a_blank_is_no_title),
        cmocka_unit_test(a_word_that_was_cut_is_no_script),
        cmocka_unit_test(a_whole_line_can_be_dropped_again),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
