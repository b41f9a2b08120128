/* everprof cluster: which processes, threads or hosts are alike, and how the others differ. */
#include <inttypes.h>

#include "lib/views/wait_times.h"
#include "tools/cli/commands.h"
#include "tools/cli/reading.h"
#include "tools/cluster/members.h"
#include "tools/cluster/text.h"

#define DEFAULT_TOP 10
#define DEFAULT_SEED 1
#define DEFAULT_LEAST_SAMPLES 20

enum {
    FORMAT_TEXT,
    FORMAT_JSON,
    FORMAT_HTML,
    FORMAT_CSV,
};
static const char *const format_names[] = {"text", "json", "html", "csv", NULL};
static const char *const row_names[] = {"process", "thread", "host", NULL};
static const Key row_keys[] = {KEY_PROCESS, KEY_THREAD, KEY_HOST};

static const Usage usage = {
    .arguments = "[IMAGE...]",
    .summary =
        "Groups processes, threads or hosts by their samples in each function, and says which\n"
        "differ and in what. Sampling noise makes no groups.",
    .example = "everprof cluster --job 48213\n"
               "everprof cluster --app postgres --since 1h --format html -o workers.html\n"
               "everprof cluster --by host --store archives/ --method hierarchical",
};

typedef struct {
    Key by;
    int format;
    Grouping grouping;
    uint64_t least_samples;
    size_t top;
    gboolean raw;
} Request;

/* Leaves `number` as it is if there is no text. */
static bool parse_number(const char *flag, char *text, uint64_t least, uint64_t most,
                         uint64_t *number, GError **error) {
    return !text || g_ascii_string_to_unsigned(g_strstrip(text), 10, least, most, number, NULL) ||
           FAIL(error, ERROR_USAGE,
                "%s takes a whole number from %" PRIu64 " to %" PRIu64 ", not '%s'", flag, least,
                most, text);
}

static bool parse(Request *request, Reading *reading, int argc, char **argv, GError **error) {
    g_autofree char *by_name = NULL, *method_name = NULL, *format_name = NULL, *top = NULL;
    g_autofree char *groups_text = NULL, *seed_text = NULL, *least = NULL;
    const GOptionEntry entries[] = {
        {"by", 0, 0, G_OPTION_ARG_STRING, &by_name, "The rows: process, thread or host", "ROW"},
        {"method", 0, 0, G_OPTION_ARG_STRING, &method_name, "kmeans or hierarchical", "METHOD"},
        {"groups", 0, 0, G_OPTION_ARG_STRING, &groups_text, "Make N groups, whatever the noise",
         "N"},
        {"seed", 0, 0, G_OPTION_ARG_STRING, &seed_text, "Seed the random starts (1)", "N"},
        {"min-samples", 0, 0, G_OPTION_ARG_STRING, &least, "Set aside rows with fewer (20)", "N"},
        {"top", 0, 0, G_OPTION_ARG_STRING, &top, "In text, show N features, or all for 0 (10)",
         "N"},
        {"format", 0, 0, G_OPTION_ARG_STRING, &format_name, "text, json, html or csv (the matrix)",
         "FORMAT"},
        {"raw", 0, 0, G_OPTION_ARG_NONE, &request->raw, "In CSV, give samples, and not their scale",
         NULL},
        G_OPTION_ENTRY_NULL};
    uint64_t n_groups = 0, seed = DEFAULT_SEED;
    if (!reading_parse(reading, &usage, entries, argc, argv, error) ||
        !parse_number("--groups", groups_text, 1, MOST_GROUPS, &n_groups, error) ||
        !parse_number("--seed", seed_text, 0, UINT32_MAX, &seed, error) ||
        !parse_number("--min-samples", least, 0, UINT32_MAX, &request->least_samples, error) ||
        (top && !cli_parse_top(top, &request->top, error)))
        return false;
    int by = cli_choice("--by", by_name, row_names, error);
    int method = by < 0 ? -1 : cli_choice("--method", method_name, cluster_method_names, error);
    request->format =
        method < 0 ? -1 : reading_choose_format(reading, format_name, format_names, error);
    if (by < 0 || request->format < 0)
        return false;
    reading->shows_limits = reading->shows_idle_count = request->format == FORMAT_TEXT;
    request->by = row_keys[by];
    request->grouping = (Grouping){method, (uint32_t)seed, n_groups};
    reading_hide_idle(reading);
    reading->query.keys = matrix_keys(request->by);
    reading->query.functions_as_symbols = !selection_is_of_machine_code(&reading->query.selection);
    return !request->raw || request->format == FORMAT_CSV ||
           FAIL(error, ERROR_USAGE, "--raw is for the matrix; add --format csv");
}

static bool write_result(const Request *request, const Query *query, const Analysis *analysis,
                         FILE *out, GError **error) {
    if (request->format == FORMAT_HTML)
        return cluster_write_html(analysis, out, error);
    if (request->format == FORMAT_TEXT) {
        cluster_write_text(query, analysis, request->top, out);
    } else if (request->format == FORMAT_JSON) {
        cluster_write_json(analysis, out);
    } else {
        g_autoptr(Words) words = words_new(analysis);
        for (guint i = 0; i < words->notes->len; i++)
            cli_notice("%s", (const char *)words->notes->pdata[i]);
        cluster_write_csv(analysis, request->raw, out);
    }
    return true;
}

bool command_cluster(int argc, char **argv, GError **error) {
    g_auto(Reading) reading = READING_INIT;
    Request request = {.least_samples = DEFAULT_LEAST_SAMPLES, .top = DEFAULT_TOP};
    if (!parse(&request, &reading, argc, argv, error) || !reading_run(&reading, error))
        return false;
    if (query_is_of_waits(&reading.query) &&
        !waits_measure_length(&reading.query, request.by, reading.profile, error))
        return false;
    g_autoptr(Matrix) matrix =
        matrix_new(reading.profile, request.by, request.least_samples, error);
    if (!matrix)
        return false;
    guint n = matrix->members->len;
    if (n && request.grouping.n_groups > n)
        return FAIL(error, ERROR_USAGE, "%u %s cannot make %zu groups; lower --groups", n,
                    members_noun(request.by, n), request.grouping.n_groups);
    if (!reading_open_output(&reading, error))
        return false;

    bool with_tree =
        request.format == FORMAT_HTML ||
        (request.format == FORMAT_JSON && request.grouping.method == METHOD_HIERARCHICAL);
    g_autoptr(Analysis) analysis =
        analysis_new(reading.profile, matrix, &request.grouping, with_tree);
    return write_result(&request, &reading.query, analysis, reading.output.stream, error) &&
           output_finish(&reading.output, error);
}
