#include "lib/query/query.h"

#include "lib/base/wording.h"
#include "lib/query/debug_fetching.h"
#include "lib/query/stages.h"
#include "lib/select/shown_paths.h"

static void query_run_clear(QueryRun *run) {
    raw_stacks_free(run->stacks);
    program_share_clear(&run->share);
    sites_free(run->sites);
    numbering_free(run->contexts);
    g_ptr_array_unref(run->sums);
    profile_free(run->profile);
}
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(QueryRun, query_run_clear)

static Profile *attempt(const Query *query, GError **error);

/* Counts are selected by function as they are read, so the filter must meet every name first. */
static bool survey_functions(const Query *query, Filter *filter, GError **error) {
    Query survey = {.selection = query->selection,
                    .keys = KEYS(KEY_FUNCTION),
                    .names = query->names,
                    .progress = query->progress,
                    .progress_data = query->progress_data};
    survey.selection.patterns[SELECT_FUNCTION] = NULL;
    g_autoptr(Profile) profile = attempt(&survey, error);
    for (guint i = 0; profile && i < profile->rows->len; i++) {
        const Function *function = ((const Row *)profile->rows->pdata[i])->place.source_function;
        RuntimeFunction runtime;
        FunctionFacts facts = function_facts(function, &runtime);
        filter_keeps_function(filter, &facts);
    }
    if (!profile || !filter_selects_inlined(filter))
        return profile != NULL;
    /* Rows have no inlined functions, but the selector of symbols meets them. */
    survey.selection.patterns[SELECT_SYMBOL] = query->selection.patterns[SELECT_FUNCTION];
    survey.keys = (Keys)KEYS(KEY_IMAGE);
    g_autoptr(Profile) inlined = attempt(&survey, error);
    if (inlined)
        filter_learn_from(filter, inlined->filters[SELECT_SYMBOL]);
    return inlined != NULL;
}

static Profile *attempt(const Query *query, GError **error) {
    g_auto(QueryRun) run = {.query = query,
                            .profile = profile_new(),
                            .sums = g_ptr_array_new_with_free_func((GDestroyNotify)image_sums_free),
                            .contexts = numbering_new(sizeof(Context)),
                            .stored = SPAN_EMPTY,
                            .folded.span = SPAN_EMPTY};
    run.filters = run.profile->filters;
    for (Selector selector = 0; selector < N_SELECTORS; selector++) {
        const char *const *patterns = query->selection.patterns[selector];
        if (patterns && !(run.filters[selector] = filter_new(selector, patterns, error)))
            return NULL;
    }
    filters_combine(run.filters);
    if (run.filters[SELECT_FUNCTION] &&
        !survey_functions(query, run.filters[SELECT_FUNCTION], error))
        return NULL;
    run.sites = query->stacks ? sites_new() : NULL;
    run.stacks = query->stacks
                     ? raw_stacks_new(run.profile, run.sites, query_stacks_have_functions(query))
                     : NULL;
    if (!query_scan(&run, error))
        return NULL;
    if (run.profile->has_given_up)
        return g_steal_pointer(&run.profile);
    Catalog *catalog = &run.profile->catalog;
    bool by_symbol = run.filters[SELECT_SYMBOL] != NULL;
    if (by_symbol)
        shown_paths_withdraw(catalog);
    if (!query_name(&run, "shown", error) ||
        (run.stacks && !raw_stacks_finish(run.stacks, run.disk_bytes, error)) ||
        (by_symbol &&
         !shown_paths_restore(catalog, &query->selection, run.filters, &query->names, error)))
        return NULL;
    profile_label_addresses(run.profile);
    query_explain(&run);
    return g_steal_pointer(&run.profile);
}

static Profile *run_until_steady(const Query *query, GError **error) {
    Profile *profile;
    for (Retry retry = {0}; !(profile = attempt(query, &retry.failure));)
        if (!retry_if_changed(&retry, error))
            return NULL;
    return profile;
}

/* DWARF is slow to read, so a name is sought among inlined functions only if no symbol has it. */
static Profile *run_with_inlined(const Query *query, GError **error) {
    Profile *profile = run_until_steady(query, error);
    if (!profile || profile->has_given_up)
        return profile;
    g_auto(GStrv) symbols = filter_widen_to_inlined(profile->filters[SELECT_SYMBOL]);
    g_auto(GStrv) functions = filter_widen_to_inlined(profile->filters[SELECT_FUNCTION]);
    if (!symbols && !functions)
        return profile;
    profile_free(profile);
    Query wider = *query;
    if (symbols)
        wider.selection.patterns[SELECT_SYMBOL] = (const char *const *)symbols;
    if (functions)
        wider.selection.patterns[SELECT_FUNCTION] = (const char *const *)functions;
    return run_until_steady(&wider, error);
}

static bool check_kind(const Query *query, GError **error) {
    const char *const *const *patterns = query->selection.patterns;
    if (!query_is_of_waits(query) && (patterns[SELECT_STATE] || keys_have(&query->keys, KEY_STATE)))
        return FAIL(error, ERROR_USAGE, "only waits have a state; %s",
                    wording("add --waits", "set the option waits to yes"));
    if (query_is_of_waits(query) && (patterns[SELECT_CPU] || keys_have(&query->keys, KEY_CPU)))
        return FAIL(error, ERROR_USAGE,
                    "a thread that waits is on no CPU; do not select or group waits by cpu");
    return true;
}

Profile *query_run(const Query *query, GError **error) {
    return check_kind(query, error) ? fetching_run(query, run_with_inlined, error) : NULL;
}
