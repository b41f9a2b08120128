#include "tools/cli/cli.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "lib/base/nearest.h"
#include "lib/base/text.h"
#include "lib/base/units.h"

#define MOST_WARNINGS 20

/* GLib converts strings from the locale's character set, and leaves file names alone. */
static void add_entries(GOptionContext *context, const GOptionEntry *entries) {
    for (; entries->long_name; entries++) {
        GOptionEntry one[] = {*entries, G_OPTION_ENTRY_NULL};
        if (one->arg == G_OPTION_ARG_STRING)
            one->arg = G_OPTION_ARG_FILENAME;
        if (one->arg == G_OPTION_ARG_STRING_ARRAY)
            one->arg = G_OPTION_ARG_FILENAME_ARRAY;
        if (one->arg == G_OPTION_ARG_CALLBACK && !(one->flags & G_OPTION_FLAG_NO_ARG))
            one->flags |= G_OPTION_FLAG_FILENAME;
        g_option_context_add_main_entries(context, one, NULL);
    }
}

static void print_help(GOptionContext *context, const Usage *usage) {
    g_option_context_set_summary(context, usage->summary);
    g_autofree char *help = g_option_context_get_help(context, TRUE, NULL);
    printf("%s\n", g_strchomp(help));
    g_auto(GStrv) lines = g_strsplit(usage->example, "\n", -1);
    printf("\nExample%s:\n", g_strv_length(lines) > 1 ? "s" : "");
    for (char **line = lines; *line; line++)
        printf("  %s\n", *line);
}

/* GLib leaves the separator in place when something after it looks like an option. */
static void drop_separator(const Usage *usage, int *argc, char **argv) {
    for (int i = 1; i < *argc && (i == 1 || !usage->runs_command); i++)
        if (g_str_equal(argv[i], "--")) {
            memmove(argv + i, argv + i + 1, (size_t)(--*argc - i) * sizeof *argv);
            break;
        }
    argv[*argc] = NULL;
}

/* GLib turns a switch on whatever follows its `=`. */
static bool reread_switch(const GOptionEntry *entries, const char *word, GError **error) {
    for (; entries->long_name; entries++) {
        g_autofree char *start = g_strconcat("--", entries->long_name, "=", NULL);
        if (entries->arg != G_OPTION_ARG_NONE || !g_str_has_prefix(word, start))
            continue;
        bool on;
        if (!switch_parse(word + strlen(start), &on, error)) {
            g_prefix_error(error, "--%s: ", entries->long_name);
            return false;
        }
        *(gboolean *)entries->arg_data = on;
    }
    return true;
}

/* `left` is what GLib left of `typed`: the words that are no options. */
static bool reread_switches(const GOptionEntry *const *tables, char **typed, char **left,
                            GError **error) {
    for (; *typed; typed++) {
        bool is_option = *typed != *left;
        left += !is_option;
        for (size_t i = 0; is_option && tables[i]; i++)
            if (!reread_switch(tables[i], *typed, error))
                return false;
    }
    return true;
}

static bool has_option(const GOptionEntry *const *tables, const char *name) {
    for (; *tables; tables++)
        for (const GOptionEntry *entry = *tables; entry->long_name; entry++)
            if (g_str_equal(entry->long_name, name))
                return true;
    return false;
}

/* What is likely to have been meant by an option that does not exist; or NULL. */
static char *suggest_option(const GOptionEntry *const *tables, const char *word) {
    static const char *const slips[][3] = {{"--last", "since", ""},
                                           {"--from", "since", ""},
                                           {"--start", "since", ""},
                                           {"--to", "until", ""},
                                           {"--end", "until", ""},
                                           {"--json", "format", " json"},
                                           {"--csv", "format", " csv"},
                                           {"--html", "format", " html"},
                                           {"-p", "pid", ""},
                                           {"-t", "tid", ""},
                                           {"-u", "unit", ""},
                                           {"-n", "top", ""},
                                           {"--limit", "top", ""},
                                           {"--sort", "by", ""},
                                           {"--group-by", "by", ""},
                                           {"--comm", "command", ""},
                                           {"--process", "command", ""},
                                           {"--off-cpu", "waits", ""},
                                           {"--children", "inclusive", ""},
                                           {"-i", "store", ""},
                                           {"-o", "store", ""},
                                           {"-F", "rate", ""}};
    g_autofree char *typed = g_strndup(word, word[1] == '-' ? strcspn(word, "=") : 2);
    for (size_t i = 0; i < G_N_ELEMENTS(slips); i++)
        if (g_str_equal(typed, slips[i][0]) && has_option(tables, slips[i][1]))
            return g_strconcat("--", slips[i][1], slips[i][2], NULL);
    for (; strlen(typed) > 4 && *tables; tables++)
        for (const GOptionEntry *entry = *tables; entry->long_name; entry++)
            if (name_distance(typed + 2, entry->long_name) == 1)
                return g_strconcat("--", entry->long_name, NULL);
    return NULL;
}

static bool fail_parse(const GOptionEntry *const *tables, const GError *cause, const char *name,
                       GError **error) {
    const char *word = strstr(cause->message, " -");
    g_autofree char *meant = word && cause->code == G_OPTION_ERROR_UNKNOWN_OPTION
                                 ? suggest_option(tables, word + 1)
                                 : NULL;
    g_autofree char *advice = meant ? g_strdup_printf("did you mean %s? See", meant) : NULL;
    return FAIL(error, ERROR_USAGE, "%c%s; %s `%s --help`", g_ascii_tolower(*cause->message),
                cause->message + 1, advice ?: "see", name);
}

bool cli_parse_tables(const Usage *usage, const GOptionEntry *const *tables, int *argc, char **argv,
                      GError **error) {
    gboolean help = FALSE;
    const GOptionEntry help_entries[] = {
        {"help", 'h', 0, G_OPTION_ARG_NONE, &help, "Show this help", NULL}, G_OPTION_ENTRY_NULL};
    g_autofree char *name = g_strconcat("everprof ", argv[0], NULL);
    g_set_prgname(name);
    g_autoptr(GOptionContext) context = g_option_context_new(usage->arguments);
    g_option_context_set_help_enabled(context, FALSE);
    g_option_context_set_strict_posix(context, usage->runs_command);
    for (size_t i = 0; tables[i]; i++)
        add_entries(context, tables[i]);
    add_entries(context, help_entries);

    g_autofree char **typed = g_memdup2(argv, (size_t)(*argc + 1) * sizeof *argv);
    g_autoptr(GError) cause = NULL;
    if (!g_option_context_parse(context, argc, &argv, &cause))
        return fail_parse(tables, cause, name, error);
    if (help) {
        print_help(context, usage);
        exit(cli_finish(EXIT_SUCCESS));
    }
    drop_separator(usage, argc, argv);
    if (*argc > 1 && usage->instead)
        return FAIL(error, ERROR_USAGE, "unexpected argument '%s'; %s", argv[1], usage->instead);
    if (*argc > 1 && !usage->arguments)
        return FAIL(error, ERROR_USAGE, "unexpected argument '%s'; see `%s --help`", argv[1], name);
    return reread_switches(tables, typed, argv, error);
}

bool cli_parse(const Usage *usage, const GOptionEntry *entries, int *argc, char **argv,
               GError **error) {
    return cli_parse_tables(usage, (const GOptionEntry *const[]){entries, NULL}, argc, argv, error);
}

int cli_choice(const char *flag, const char *value, const char *const *choices, GError **error) {
    for (int i = 0; choices[i]; i++)
        if (!value || g_ascii_strcasecmp(value, choices[i]) == 0)
            return i;
    g_autofree char *all = g_strjoinv(", ", (char **)choices);
    error_set(error, ERROR_USAGE, "%s has no '%s'; choose from %s", flag, value, all);
    return -1;
}

static void say(const char *kind, const char *message) {
    g_autofree char *text = text_printable_message(message);
    fprintf(stderr, "everprof: %s%s\n", kind, text);
}

G_GNUC_PRINTF(2, 0)
static void say_formatted(const char *kind, const char *format, va_list arguments) {
    g_autofree char *message = g_strdup_vprintf(format, arguments);
    say(kind, message);
}

bool cli_parse_top(const char *text, size_t *top, GError **error) {
    guint64 number;
    if (!g_ascii_string_to_unsigned(text, 10, 0, SIZE_MAX, &number, NULL))
        return FAIL(error, ERROR_USAGE, "--top takes a number of rows, or 0 for all, not '%s'",
                    text);
    *top = number ?: SIZE_MAX;
    return true;
}

bool cli_parse_percent(const char *flag, const char *text, double *percent, GError **error) {
    char *end;
    *percent = g_ascii_strtod(text, &end);
    return (end > text && !end[*end == '%'] && *percent >= 0 && *percent <= 100) ||
           FAIL(error, ERROR_USAGE, "%s takes a percentage, such as 0.5, not '%s'", flag, text);
}

int cli_fail(const GError *error) {
    say("", error->message);
    return error_is(error, ERROR_USAGE) ? EXIT_USAGE : EXIT_FAILURE;
}

void cli_notice(const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    say_formatted("", format, arguments);
    va_end(arguments);
}

void cli_warning(const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    say_formatted("warning: ", format, arguments);
    va_end(arguments);
}

void cli_warnings(const GPtrArray *warnings, guint n_shown) {
    g_autoptr(GHashTable) seen = g_hash_table_new(g_str_hash, g_str_equal);
    guint n_new = 0;
    for (guint i = 0; i < warnings->len; i++)
        if (g_hash_table_add(seen, warnings->pdata[i]) && i >= n_shown && n_new++ < MOST_WARNINGS)
            cli_warning("%s", (const char *)warnings->pdata[i]);
    if (n_new > MOST_WARNINGS)
        cli_warning("and %u more like these", n_new - MOST_WARNINGS);
}

char *cli_find_program(const char *name, const char *installed_in, GError **error) {
    g_autofree char *self = g_file_read_link("/proc/self/exe", error);
    if (!self)
        return NULL;
    g_autofree char *folder = g_path_get_dirname(self);
    g_autofree char *installed = g_build_filename("..", installed_in, name, NULL);
    const char *places[] = {name, installed};
    for (size_t i = 0; i < G_N_ELEMENTS(places); i++) {
        g_autofree char *path = g_canonicalize_filename(places[i], folder);
        /* As the real user, who runs it: under sudo, the effective one may not reach it. */
        if (access(path, F_OK) == 0)
            return g_steal_pointer(&path);
    }
    error_set(error, ERROR_NOT_FOUND,
              "%s is neither in %s nor in the %s beside it; build or install it too", name, folder,
              installed_in);
    return NULL;
}

char **cli_command_line;

void cli_exec_helper(const char *name, char **argv, GError **error) {
    g_autofree char *path = cli_find_program(name, "libexec/everprof", error);
    if (path && execv(path, argv) != 0)
        error_set_errno(error, "cannot run %s", path);
}

void cli_append(char ***list, const char *item) {
    guint length = *list ? g_strv_length(*list) : 0;
    *list = g_renew(char *, *list, length + 2);
    (*list)[length] = g_strdup(item);
    (*list)[length + 1] = NULL;
}

bool cli_has_colour(int fd) {
    const char *no_colour = getenv("NO_COLOR"), *terminal = getenv("TERM");
    return isatty(fd) && !(no_colour && *no_colour) && terminal && !g_str_equal(terminal, "dumb");
}

int cli_finish(int status) {
    if (fflush(stdout) == 0 && !ferror(stdout))
        return status;
    /* A reader that has seen enough, such as head, is no news to the user. */
    if (errno != EPIPE)
        cli_notice("cannot write the output: %s", g_strerror(errno));
    return EXIT_FAILURE;
}
