/* The last stage: says in words why an answer is empty, and what would give a better one. */
#include "lib/query/stages.h"

#include <inttypes.h>

#include "lib/base/wording.h"
#include "lib/query/wait_gaps.h"

#define MOST_LIMITS 3U

static char *explain_empty_range(const QueryRun *run) {
    const char *const *stores = run->query->selection.stores;
    const char *store = stores[1] ? "these stores" : stores[0];
    TimeRange range = run->query->selection.range;
    bool misses_all = !span_is_empty(run->stored) && (run->stored.to_ns <= range.since_ns ||
                                                      run->stored.from_ns >= range.until_ns);
    if (run->profile->warnings->len && !misses_all)
        return g_strdup_printf("no sample of %s could be read in that time; `everprof check` names "
                               "what is damaged",
                               store);
    if (span_is_empty(run->stored) && !query_is_of_waits(run->query) && archive_is_at(stores[0]))
        return g_strdup_printf(
            "there are no CPU samples in %s; for an archive of waits, add %swaits", store,
            OPTION_DASHES);
    if (span_is_empty(run->stored))
        return g_strdup_printf("there are no samples in %s yet; if everprofd is sampling, "
                               "`everprof dump` writes what it has",
                               store);
    g_autofree char *span = time_format_span(run->stored.from_ns, run->stored.to_ns, "%T");
    return g_strdup_printf("nothing was sampled in that time range; the samples of %s run from "
                           "%s, so widen %s",
                           store, span, wording("--since or --until", "the range"));
}

static bool names_script(const char *const *patterns) {
    return g_regex_match_simple("\\.(py|rb|php|java|[cm]?js)$", patterns[0], 0, 0);
}

/* The nearest names are no help to someone who asked for another kind of thing. */
static char *explain_miss(const QueryRun *run, Selector selector) {
    const Filter *filter = run->filters[selector];
    g_autofree char *misses = filter_describe_misses(filter);
    if ((selector == SELECT_IMAGE || selector == SELECT_APP) &&
        names_script(run->query->selection.patterns[selector]))
        return g_strdup_printf(
            "to select a script, give %scommand for its processes or %sfunction for its "
            "code; %s",
            OPTION_DASHES, OPTION_DASHES, misses);
    if (selector == SELECT_FUNCTION && !filter_has_met_runtime(filter))
        return g_strdup_printf("these samples have only native functions (other languages need "
                               "the key runtimes, and most need root), and %s",
                               misses);
    return g_steal_pointer(&misses);
}

/* Selectors are in the order in which they apply, so the first that missed is the cause. */
static char *explain_empty(const QueryRun *run) {
    const Profile *profile = run->profile;
    if (profile->waits.why_unsampled && span_is_empty(profile->coverage.span))
        return g_strdup_printf("no waits were sampled in that time: %s",
                               profile->waits.why_unsampled);
    if (profile->coverage.samples == 0 && span_is_empty(profile->coverage.span))
        return explain_empty_range(run);
    if (profile->coverage.samples == 0 && query_is_of_waits(run->query))
        return g_strdup("no thread was seen waiting in that time; widen the range, or raise waits");
    if (profile->coverage.samples == 0)
        return g_strdup("nothing was sampled in that time: the CPUs were idle, or the run was too "
                        "short; widen the range, or sample at a higher rate");
    g_autoptr(GString) flags = g_string_new(NULL);
    for (Selector selector = 0; selector < N_SELECTORS; selector++) {
        const Filter *filter = run->filters[selector];
        if (filter && selector != SELECT_EXCLUDE_IMAGE && !filter_has_matched(filter))
            return explain_miss(run, selector);
        if (filter)
            g_string_append_printf(flags, "%s%s%s", flags->len ? " and " : "", OPTION_DASHES,
                                   selector_flag(selector));
    }
    if (profile->warnings->len)
        return g_strdup("no selected sample could be read, since their files are damaged; try "
                        "another time range");
    return g_strdup_printf(
        "no sample in that time satisfies %s; drop a selector or widen the range", flags->str);
}

/* The program's tasks may have had no selected sample in its own image. */
static bool is_shown(const Catalog *catalog, const char *path) {
    for (guint i = 0; i < catalog->images->len; i++)
        if (g_hash_table_lookup(((const Image *)catalog->images->pdata[i])->path_set, path))
            return true;
    return false;
}

static char *describe_program(const QueryRun *run) {
    const char *name = path_base(run->share.program);
    double percent = program_share_elsewhere(&run->share, run->profile);
    g_autofree char *share = percent >= 0 ? g_strdup_printf("%.1f%%", percent) : g_strdup("share");
    return g_strdup_printf("this is the code in %s itself; %s %s adds the %s of its samples "
                           "that fell in libraries and the kernel",
                           name, wording("--app", "selecting the app"), name, share);
}

/* Generated code has its names only in its stacks, which this query did not read. */
static bool hides_functions(const QueryRun *run) {
    const Profile *profile = run->profile;
    uint64_t unnamed = 0;
    for (guint i = 0; i < profile->catalog.images->len; i++) {
        const Image *image = profile->catalog.images->pdata[i];
        unnamed += image_is_generated(image) ? image->unnamed : 0;
    }
    return !query_reads_functions(run) &&
           percent_of(MIN(unnamed, profile->maybe_interpreted), profile->selected) >= 5;
}

static void add_notices(const QueryRun *run) {
    GPtrArray *notices = run->profile->notices;
    folded_add_notices(&run->folded, run->query, run->profile);
    if (hides_functions(run))
        g_ptr_array_add(
            notices,
            g_strdup_printf(
                "code that a runtime compiled has no symbols, so it counts as unnamed here; "
                "%s gives its functions",
                wording("`everprof report --by function`", "the key function")));
    const WaitFacts *waits = &run->profile->waits;
    if (waits->unsampled_ns >= SHORTEST_GAP_NS) {
        g_autofree char *time = duration_format(waits->unsampled_ns);
        g_ptr_array_add(notices, g_strdup_printf("%s of the range has no waits, and counts toward "
                                                 "no mean or total: %s",
                                                 time, waits->why_unsampled));
    }
    if (run->query->step_ns && run->profile->step_ns > run->query->step_ns) {
        g_autofree char *step = duration_format(run->profile->step_ns);
        g_ptr_array_add(notices, g_strdup_printf("the step is widened to %s, so that each holds "
                                                 "whole slices, or minutes in old history",
                                                 step));
    }
    for (Selector selector = 0; selector < N_SELECTORS; selector++) {
        /* Lists of numbers and of exclusions are often broader than what ran. */
        bool telling = selector != SELECT_EXCLUDE_IMAGE && selector != SELECT_PID &&
                       selector != SELECT_TID && selector != SELECT_CPU && selector != SELECT_STATE;
        Filter *filter = telling ? run->filters[selector] : NULL;
        if (filter && selector != SELECT_SYMBOL && selector != SELECT_FUNCTION &&
            selector != SELECT_EVENT)
            filter_stop_suggesting(filter); /* a notice is passed on with its answer */
        char *misses = filter ? filter_describe_misses(filter) : NULL;
        if (misses)
            g_ptr_array_add(notices, misses);
    }
    if (run->share.program && is_shown(&run->profile->catalog, run->share.program) &&
        !run->profile->limits && !run->query->wants_one_image)
        g_ptr_array_add(notices, describe_program(run));
}

static char *describe_limits(const GArray *epochs) {
    g_autoptr(GHashTable) stores = g_hash_table_new(NULL, NULL);
    g_autoptr(GHashTable) seen = g_hash_table_new(NULL, NULL);
    g_autoptr(GString) text = g_string_new(NULL);
    const char *store = NULL;
    for (guint i = 0; i < epochs->len; i++) {
        const Epoch *epoch = &g_array_index(epochs, Epoch, i);
        if (!epoch->limits)
            continue;
        g_hash_table_add(stores, (char *)(store = epoch->store));
        if (g_hash_table_add(seen, (char *)epoch->limits) && g_hash_table_size(seen) <= MOST_LIMITS)
            g_string_append_printf(text, "%s%s", text->len ? ", or to " : "", epoch->limits);
    }
    if (g_hash_table_size(seen) > MOST_LIMITS)
        g_string_append_printf(text, ", or in %u other ways",
                               g_hash_table_size(seen) - MOST_LIMITS);
    guint n = g_hash_table_size(stores);
    return n == 0   ? NULL
           : n == 1 ? g_strdup_printf("%s was limited to %s", store, text->str)
                    : g_strdup_printf("%u archives were limited to %s", n, text->str);
}

static char *describe_thinning(const Profile *profile) {
    if (profile->kept >= profile->selected)
        return NULL;
    return g_strdup_printf("this history is thinned: the figures are estimated from %" PRIu64
                           " kept samples, which stand for %" PRIu64,
                           profile->kept, profile->selected);
}

static void account_for_names(const QueryRun *run) {
    Profile *profile = run->profile;
    profile->unknown_files = filter_describe_unknown_files(run->filters[SELECT_IMAGE])
                                 ?: filter_describe_unknown_files(run->filters[SELECT_APP]);
    if (!run->filters[SELECT_IMAGE])
        return;
    g_autoptr(GPtrArray) images = profile_shown_images(profile);
    g_autoptr(GPtrArray) paths = g_ptr_array_new();
    for (guint i = 0; i < images->len; i++)
        g_ptr_array_extend(paths, ((const Image *)images->pdata[i])->paths, NULL, NULL);
    filter_list_idle_files(run->filters[SELECT_IMAGE], paths, profile->idle_files);
}

void query_explain(const QueryRun *run) {
    run->profile->limits = describe_limits(run->profile->epochs);
    run->profile->thinning = describe_thinning(run->profile);
    account_for_names(run);
    if (query_is_of_waits(run->query))
        wait_gaps_find(run);
    if (run->profile->selected)
        add_notices(run);
    else
        run->profile->why_empty = explain_empty(run);
}
