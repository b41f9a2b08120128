#include "tools/oprofile/flags.h"

#include <getopt.h>
#include <stdio.h>
#include <stdlib.h>

/* getopt's code for a long flag is this plus its index. */
#define FIRST_LONG 256

static const Flag common[] = {
    {"help", 0, NULL, "Show this help"}, {"version", 'v', NULL, "Show the version"}, {0}};

typedef struct {
    GPtrArray *flags; /* const Flag *: the command's, then the common, then the refused */
    GArray *options;  /* struct option */
    GString *letters;
} Parser;

void arguments_clear(Arguments *arguments) {
    for (size_t i = 0; i < MOST_FLAGS; i++)
        g_free(arguments->values[i]);
    g_free(arguments->line);
}

/* Returns how many flags there now are. */
static guint add_flags(const Parser *parser, const Flag *flag, bool refused) {
    for (; flag->name; flag++) {
        int kind = refused ? optional_argument : flag->value ? required_argument : no_argument;
        struct option option = {flag->name, kind, NULL, FIRST_LONG + (int)parser->flags->len};
        g_array_append_val(parser->options, option);
        g_ptr_array_add(parser->flags, (Flag *)flag);
        if (flag->letter)
            g_string_append_printf(parser->letters, "%c%s", flag->letter, flag->value ? ":" : "");
    }
    return parser->flags->len;
}

static guint index_of(const Parser *parser, int code) {
    guint i = 0;
    while (code != FIRST_LONG + (int)i && code != ((const Flag *)parser->flags->pdata[i])->letter)
        i++;
    return i;
}

static void print_help(const Parser *parser, guint n_flags, const Usage *usage, const char *name) {
    printf("Usage:\n  %s [OPTION...] %s\n\n%s\n\nOptions:\n", name, usage->arguments ?: "",
           usage->summary);
    for (guint i = 0; i < n_flags; i++) {
        const Flag *flag = parser->flags->pdata[i];
        char letter[] = {'-', flag->letter, ',', 0};
        g_autofree char *form = g_strjoin("=", flag->name, flag->value, NULL);
        printf("  %3s --%-28s %s\n", flag->letter ? letter : "", form, flag->help);
    }
    printf("\nExample:\n  %s\n", usage->example);
}

static void keep(char **kept, const Flag *flag, const char *value) {
    g_autofree char *before = *kept;
    bool adds = before && flag->value && g_str_has_suffix(flag->value, "...");
    *kept = adds ? g_strconcat(before, ",", value, NULL) : g_strdup(flag->value ? value : "");
}

static bool refuse_unknown(int code, char **argv, GError **error) {
    char letter[] = {'-', (char)optopt, 0};
    const char *word = optopt && optopt < FIRST_LONG ? letter : argv[optind - 1];
    const char *problem = code == ':'            ? "needs a value"
                          : optopt >= FIRST_LONG ? "takes no value"
                                                 : "is unknown or ambiguous";
    return FAIL(error, ERROR_USAGE, "the option %s %s; see `%s --help`", word, problem, argv[0]);
}

bool arguments_parse(Arguments *arguments, const Syntax *syntax, int argc, char **argv,
                     GError **error) {
    g_autoptr(GPtrArray) flags = g_ptr_array_new();
    g_autoptr(GArray) options = g_array_new(TRUE, TRUE, sizeof(struct option));
    g_autoptr(GString) letters = g_string_new(":");
    Parser parser = {flags, options, letters};
    guint n_own = add_flags(&parser, syntax->flags, false);
    guint n_taken = add_flags(&parser, common, false);
    add_flags(&parser, syntax->refused, true);
    arguments->line = g_strjoinv(" ", argv);

    const struct option *table = &g_array_index(options, struct option, 0);
    for (int code; (code = getopt_long(argc, argv, letters->str, table, NULL)) != -1;) {
        if (code == ':' || (code == '?' && optopt != '?'))
            return refuse_unknown(code, argv, error);
        guint index = code == '?' ? n_own : index_of(&parser, code);
        const Flag *flag = flags->pdata[index];
        char letter[] = {' ', '(', '-', flag->letter, ')', 0};
        if (index >= n_taken)
            return FAIL(error, ERROR_USAGE, "%s --%s%s is not supported; %s", argv[0], flag->name,
                        flag->letter ? letter : "", flag->help);
        if (index < n_own) {
            keep(&arguments->values[index], flag, optarg);
            continue;
        }
        if (index == n_own)
            print_help(&parser, n_taken, &syntax->usage, argv[0]);
        else
            printf("%s: everprof " EVERPROF_VERSION "\n", argv[0]);
        exit(cli_finish(EXIT_SUCCESS));
    }
    arguments->words = argv + optind;
    return syntax->usage.arguments || optind == argc ||
           FAIL(error, ERROR_USAGE, "unexpected argument '%s'; see `%s --help`", argv[optind],
                argv[0]);
}

char **list_split(const char *text) {
    if (!text)
        return NULL;
    g_autoptr(GStrvBuilder) items = g_strv_builder_new();
    g_autoptr(GString) item = g_string_new(NULL);
    do {
        if (*text && *text != ',') {
            text += g_str_has_prefix(text, "\\,");
            g_string_append_c(item, *text);
        } else if (item->len) {
            g_strv_builder_add(items, item->str);
            g_string_truncate(item, 0);
        }
    } while (*text++);
    return g_strv_builder_end(items);
}

const char *event_from_oprofile(const char *name) {
    static const char *const pairs[][2] = {{"CPU_CLK_UNHALTED", "cycles"},
                                           {"CPU_CYCLES", "cycles"},
                                           {"INST_RETIRED", "instructions"},
                                           {"RETIRED_INSTRUCTIONS", "instructions"},
                                           {"TIMER", "cpu-clock"}};
    for (size_t i = 0; i < G_N_ELEMENTS(pairs); i++)
        if (g_ascii_strcasecmp(name, pairs[i][0]) == 0)
            return pairs[i][1];
    return name;
}
