/* everprof diff: what changed between two ranges, saved ranges, stores or builds. */
#include <stdlib.h>

#include "lib/views/function_pairs.h"
#include "lib/views/lifetime.h"
#include "tools/cli/commands.h"
#include "tools/cli/reading.h"
#include "tools/diff/output.h"
#include "tools/diff/ranges.h"
#include "tools/diff/waits.h"
#include "tools/report/report.h"

#define EXIT_ROSE 3
#define DEFAULT_TOP 20
#define DEFAULT_TOP_IN_PAGE 2000

enum {
    FORMAT_TEXT,
    FORMAT_JSON,
    FORMAT_HTML,
};
static const char *const format_names[] = {"text", "json", "html", NULL};

static const Usage usage = {
    .arguments = "[IMAGE...]",
    .summary =
        "Shows how the cost of the whole and of each function changed from a base, and whether\n"
        "by more than sampling noise. Cost is the total of a run for two recorded commands, and\n"
        "otherwise the count a second. A sample counts for its function in Python, Ruby, PHP,\n"
        "Java or JavaScript, if it has one and no image or symbol is selected.\n"
        "The --base flags choose the base, which is otherwise the equally long range before\n"
        "--since. Other selectors apply to both sides.\n\n"
        "Keys: image symbol function line address app command parent user process\n"
        "thread cpu cgroup unit container pod job rank host state",
    .example = "everprof diff --since 14:00 --by unit\n"
               "everprof diff --since 14:00 --waits --inclusive\n"
               "everprof diff --unit nginx --base-since 3h --base-until 2h --since 1h\n"
               "everprof diff --base-store everprof.data.old --fail-above 2\n"
               "everprof diff --base-image-id 9f3a --image-id c41e\n"
               "everprof diff --base-saved release-1.4 --since 1h --format html -o diff.html",
};

typedef struct {
    Reading sides[N_SIDES];
    int format, by;
    size_t top;
    gboolean inclusive;
    bool has_limit;
    double limit;

    /* What compare() gives. */
    Variances variances;
    GArray *comparisons;
    Diff diff;
} Request;

static void request_clear(Request *request) {
    g_clear_pointer(&request->comparisons, g_array_unref);
    variances_clear(&request->variances);
    for (Side side = 0; side < N_SIDES; side++)
        reading_clear(&request->sides[side]);
}
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Request, request_clear)

/* Functions and symbols pair only within their image, and both are rows of KEY_SYMBOL. */
static bool parse_keys(Request *request, const char *text, GError **error) {
    Query *query = &request->sides[SIDE_NEW].query;
    bool by_state =
        query_is_of_waits(query) && !request->inclusive && request->format != FORMAT_HTML;
    Keys keys = {0};
    if (!keys_parse(text ?: by_state ? DEFAULT_WAIT_KEYS : DEFAULT_KEYS, &keys, error))
        return false;
    if (keys_have(&keys, KEY_TIME) || keys_have(&keys, KEY_LOOP))
        return FAIL(error, ERROR_USAGE,
                    "diff cannot pair rows by %s; use `everprof report` for that",
                    keys_have(&keys, KEY_TIME) ? "time" : "loop");
    if (keys_have(&keys, KEY_FUNCTION) && keys_have(&keys, KEY_SYMBOL))
        return FAIL(error, ERROR_USAGE, "diff has rows by function or by symbol; give one");
    for (size_t k = 0; k < keys.n; k++) {
        if (keys.at[k] == KEY_FUNCTION || keys.at[k] == KEY_SYMBOL)
            keys_add(&query->keys, KEY_IMAGE);
        keys_add(&query->keys, keys.at[k] == KEY_FUNCTION ? KEY_SYMBOL : keys.at[k]);
    }
    query->functions_as_symbols = text || by_state
                                      ? keys_have(&keys, KEY_FUNCTION)
                                      : !selection_is_of_machine_code(&query->selection) &&
                                            !request->sides[SIDE_BASE].patterns[SELECT_IMAGE_ID];
    return request->format != FORMAT_HTML ||
           (query->keys.n == 2 && keys_have(&query->keys, KEY_SYMBOL)) ||
           FAIL(error, ERROR_USAGE,
                "the page has rows by function or symbol; use text or JSON for other keys");
}

static bool parse(Request *request, int argc, char **argv, GError **error) {
    g_autofree char *format_name = NULL, *by = NULL, *top = NULL, *limit = NULL, *rows = NULL;
    Reading *base = &request->sides[SIDE_BASE], *new = &request->sides[SIDE_NEW];
    gboolean no_inline = FALSE;
    const GOptionEntry entries[] = {
        {"base-since", 0, 0, G_OPTION_ARG_STRING, &base->since, "The base starts then", "TIME"},
        {"base-until", 0, 0, G_OPTION_ARG_STRING, &base->until, "And ends then", "TIME"},
        {"base-saved", 0, 0, G_OPTION_ARG_STRING, &base->saved, "The base is this saved range",
         "NAME"},
        {"base-store", 0, 0, G_OPTION_ARG_STRING_ARRAY, &base->stores, "The base is in this store",
         "PATH"},
        {"base-image-id", 0, 0, G_OPTION_ARG_STRING_ARRAY, &base->patterns[SELECT_IMAGE_ID],
         "The base is this build", "PREFIX"},
        {"fail-above", 0, 0, G_OPTION_ARG_STRING, &limit,
         "Exit with 3 if a function rises beyond noise by more of the base's whole", "PCT"},
        {"compare", 0, 0, G_OPTION_ARG_STRING, &by, "Judge each function's cost (default) or share",
         "WHAT"},
        {"by", 0, 0, G_OPTION_ARG_STRING, &rows, "Group by these keys (function)", "KEY,..."},
        {"inclusive", 0, 0, G_OPTION_ARG_NONE, &request->inclusive,
         "Count a sample for every frame of its stack", NULL},
        {"top", 0, 0, G_OPTION_ARG_STRING, &top, "Show N rows, or all for 0 (20 in text)", "N"},
        NO_INLINE_OPTION(&no_inline),
        {"format", 0, 0, G_OPTION_ARG_STRING, &format_name, "text, json or html", "FORMAT"},
        G_OPTION_ENTRY_NULL};
    if (!reading_parse(new, &usage, entries, argc, argv, error) ||
        (request->format = reading_choose_format(new, format_name, format_names, error)) < 0 ||
        (request->by = cli_choice("--compare", by, diff_compare_names, error)) < 0)
        return false;
    request->top = request->format == FORMAT_JSON   ? SIZE_MAX
                   : request->format == FORMAT_HTML ? DEFAULT_TOP_IN_PAGE
                                                    : DEFAULT_TOP;
    request->has_limit = limit != NULL;
    if (request->format == FORMAT_HTML || request->inclusive)
        new->query.stacks = no_inline ? FRAMES_REAL : FRAMES_INLINED;
    return parse_keys(request, rows, error) && (!top || cli_parse_top(top, &request->top, error)) &&
           (!limit || cli_parse_percent("--fail-above", limit, &request->limit, error)) &&
           reading_complete_base(base, new, error);
}

static bool read_side(Request *request, Side side, GError **error) {
    Reading *reading = &request->sides[side];
    reading->shows_thinning = true;
    return (query_is_of_waits(&reading->query) ? diff_read_waits : reading_run)(reading, error) &&
           (!request->inclusive || calls_check(reading->profile, error));
}

static bool read_base(Request *request, GError **error) {
    if (read_side(request, SIDE_BASE, error))
        return true;
    g_prefix_error(error, "in the base: ");
    return false;
}

/* In old history, ranges widen to whole minutes. A minute that both then hold is the new side's. */
static bool leave_shared_minute(Request *request, GError **error) {
    Reading *base = &request->sides[SIDE_BASE], *new = &request->sides[SIDE_NEW];
    const Coverage *old = &base->profile->coverage, *taken = &new->profile->coverage;
    Span shared = {MAX(old->span.from_ns, taken->span.from_ns),
                   MIN(old->span.to_ns, taken->span.to_ns)};
    if (!(old->flags & taken->flags & SLICE_THINNED) || base->patterns[SELECT_IMAGE_ID] ||
        base->query.selection.saved || new->query.selection.saved ||
        !g_strv_equal((const char *const *)base->stores, (const char *const *)new->stores) ||
        span_ns(shared) < SHORTEST_GAP_NS)
        return true;
    TimeRange *range = &base->query.selection.range, asked = *range;
    if (range->since_ns < new->query.selection.range.since_ns)
        range->until_ns = MIN(range->until_ns, taken->span.from_ns);
    else
        range->since_ns = MAX(range->since_ns, taken->span.to_ns);
    if (range->since_ns == asked.since_ns && range->until_ns == asked.until_ns)
        return true;
    if (range->since_ns >= range->until_ns)
        return FAIL(error, ERROR_NOT_FOUND,
                    "history of that age is kept by the minute, and the base lies in a minute of "
                    "the other range; give ranges of whole minutes");
    g_clear_pointer(&base->profile, profile_free);
    return read_base(request, error);
}

static bool read_sides(Request *request, GError **error) {
    diff_hide_idle(request->sides);
    if (!read_base(request, error) || !read_side(request, SIDE_NEW, error) ||
        !leave_shared_minute(request, error))
        return false;
    const Reading *new = &request->sides[SIDE_NEW];
    return new->profile->selected || request->sides[SIDE_BASE].profile->selected ||
           new->allow_empty || FAIL(error, ERROR_NOT_FOUND, "%s", new->profile->why_empty);
}

/* Two builds are each measured over their own time; any other side over its whole range. */
static bool measure_time(const Request *request, Sides *sides, GError **error) {
    const Reading *base = &request->sides[SIDE_BASE], *new = &request->sides[SIDE_NEW];
    Lifetime lifetimes[N_SIDES] = {0};
    if (base->patterns[SELECT_IMAGE_ID] &&
        !lifetimes_measure((const Query *[]){&base->query, &new->query}, lifetimes, error))
        return false;
    for (Side side = 0; side < N_SIDES; side++) {
        const Coverage *coverage = &sides->profiles[side]->coverage;
        sides->seconds[side] =
            lifetimes[side].seconds > 0 ? lifetimes[side].seconds : coverage_seconds(coverage);
        if (lifetimes[side].is_rough && !(coverage->flags & SLICE_COMMAND))
            cli_notice("the %s build ran in too few slices to tell for how long; its cost is for "
                       "each second of those slices",
                       side == SIDE_BASE ? "base" : "new");
    }
    return true;
}

/* Says which functions are past the limit. */
static bool rose_past(const GArray *comparisons, double limit) {
    bool rose = false;
    for (guint e = 0; e < comparisons->len; e++) {
        const Comparison *comparison = &g_array_index(comparisons, Comparison, e);
        for (guint i = 0; i < comparison->changes->len; i++) {
            const Change *change = &g_array_index(comparison->changes, Change, i);
            if (!change->significant || change->rise <= limit)
                continue;
            g_autofree char *name = diff_describe_change(comparison, change);
            double base = change->percent[SIDE_BASE];
            cli_notice("%s rose from %.1f%% to %.1f%% of %s%s", name, base, base + change->rise,
                       comparison->by == COMPARE_COST ? "the base's whole cost in " : "",
                       comparison->event);
            rose = true;
        }
    }
    return rose;
}

static bool compare(Request *request, GError **error) {
    Reading *base = &request->sides[SIDE_BASE], *new = &request->sides[SIDE_NEW];
    if (!read_sides(request, error))
        return false;
    function_pairs_label(base->profile, new->profile);
    Variances *variances = &request->variances;
    if (query_is_of_waits(&new->query) && !diff_read_variances(request->sides, variances, error))
        return false;
    Sides sides = {{base->profile, new->profile},
                   .keys = new->query.keys,
                   .variances = {variances->of[SIDE_BASE], variances->of[SIDE_NEW]},
                   .is_inclusive = request->inclusive,
                   .by = request->by,
                   .all_events = !new->query.selection.patterns[SELECT_EVENT]};
    if (!measure_time(request, &sides, error))
        return false;
    request->comparisons = changes_compare(&sides);
    request->diff = (Diff){{&base->query, &new->query},
                           {base->profile, new->profile},
                           request->by,
                           request->comparisons,
                           request->top};
    return request->comparisons->len > 0 || new->allow_empty ||
           FAIL(error, ERROR_NOT_FOUND,
                "the two sides have no event in common; sample both with the same --event");
}

json_object *diff_ranges_data_new(const Reading *reading, TimeRange base, GError **error) {
    g_auto(Request) request = {
        .sides = {READING_INIT, READING_INIT}, .format = FORMAT_HTML, .top = DEFAULT_TOP_IN_PAGE};
    request.sides[SIDE_NEW].query = reading->query;
    if (!parse_keys(&request, NULL, error))
        return NULL;
    for (Side side = 0; side < N_SIDES; side++) {
        request.sides[side].query = request.sides[SIDE_NEW].query;
        request.sides[side].shows_idle = reading->shows_idle;
        request.sides[side].stores = g_strdupv(reading->stores);
        request.sides[side].debug_dirs = g_strdupv(reading->debug_dirs);
    }
    request.sides[SIDE_BASE].query.selection.range = base;
    return compare(&request, error) ? diff_page_data_new(&request.diff) : NULL;
}

static bool run(int argc, char **argv, bool *rose, GError **error) {
    g_auto(Request) request = {.sides = {READING_INIT, READING_INIT}};
    Reading *new = &request.sides[SIDE_NEW];
    const Diff *diff = &request.diff;
    if (!parse(&request, argc, argv, error) || !compare(&request, error))
        return false;
    if (!reading_open_output(new, error))
        return false;
    FILE *out = new->output.stream;
    if (request.format == FORMAT_TEXT)
        diff_write_text(diff, out);
    else if (request.format == FORMAT_JSON)
        diff_write_json(diff, out);
    else if (!diff_write_html(diff, out, error))
        return false;
    if (!output_finish(&new->output, error))
        return false;
    if (request.format == FORMAT_TEXT)
        diff_point_to_waits(diff);
    *rose = request.has_limit && rose_past(request.comparisons, request.limit);
    return true;
}

int command_diff(int argc, char **argv) {
    g_autoptr(GError) error = NULL;
    bool rose = false;
    if (!run(argc, argv, &rose, &error))
        return cli_fail(error);
    return rose ? EXIT_ROSE : EXIT_SUCCESS;
}
