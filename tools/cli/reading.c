#include "tools/cli/reading.h"

#include <fcntl.h>
#include <inttypes.h>
#include <stdlib.h>
#include <unistd.h>

#include "lib/control/paths.h"
#include "lib/format/layout.h"
#include "lib/views/exact_totals.h"
#include "tools/analysis/loops.h"
#include "tools/cli/debug_servers.h"

#define PROGRESS_DELAY_US 500000
#define PROGRESS_INTERVAL_US 100000

static const char local_store[] = "./" RECORD_STORE, system_store[] = SYSTEM_STORE;

static const struct {
    const char *value, *help;
} selector_help[N_SELECTORS] = {
    [SELECT_HOST] = {"GLOB", "Only this host"},
    [SELECT_EVENT] = {"GLOB", "Only this event"},
    [SELECT_IMAGE] = {"GLOB", "Only code in this file, by path or base name"},
    [SELECT_IMAGE_ID] = {"PREFIX", "Only this build"},
    [SELECT_EXCLUDE_IMAGE] = {"GLOB", "Leave out code in this file"},
    [SELECT_APP] = {"GLOB", "Only this program, with libraries and kernel"},
    [SELECT_COMMAND] = {"GLOB", "Only this command"},
    [SELECT_UNDER] = {"GLOB", "Only this command and all that it started"},
    [SELECT_USER] = {"NAME", "Only this user, by name or number"},
    [SELECT_PID] = {"LIST", "Only these processes"},
    [SELECT_TID] = {"LIST", "Only these threads"},
    [SELECT_CGROUP] = {"GLOB", "Only this cgroup and those below it"},
    [SELECT_UNIT] = {"GLOB", "Only this systemd unit"},
    [SELECT_CONTAINER] = {"NAME", "Only the container with this name or id"},
    [SELECT_POD] = {"GLOB", "Only this Kubernetes pod, as NAME or NAMESPACE/NAME"},
    [SELECT_JOB] = {"GLOB", "Only this Slurm or MPI job"},
    [SELECT_RANK] = {"LIST", "Only these ranks of a job"},
    [SELECT_STATE] = {"NAME", "Only waits in this state, such as lock or disk"},
    [SELECT_CPU] = {"LIST", "Only these CPUs, such as 0,2-3"},
    [SELECT_FUNCTION] = {"GLOB", "Only this function, in the program's own language"},
    [SELECT_SYMBOL] = {"GLOB", "Only this function of machine code"},
};

void reading_clear(Reading *reading) {
    output_clear(&reading->output);
    profile_free(reading->profile);
    g_strfreev(reading->stores);
    g_strfreev(reading->debug_dirs);
    for (Selector selector = 0; selector < N_SELECTORS; selector++)
        g_strfreev(reading->patterns[selector]);
    g_free(reading->saved);
    g_free(reading->since);
    g_free(reading->until);
    g_free(reading->output_pattern);
}

static bool take_images(Reading *reading, char **arguments, GError **error) {
    for (; *arguments; arguments++) {
        auto_fd int store_fd = layout_open(*arguments, NULL);
        g_autoptr(GPtrArray) archives = g_ptr_array_new_with_free_func(g_free);
        const char *what = store_fd >= 0                                    ? "a store"
                           : archive_is_at(*arguments)                      ? "an archive"
                           : store_list_sources(*arguments, archives, NULL) ? "a folder of archives"
                                                                            : NULL;
        if (what)
            return FAIL(error, ERROR_USAGE,
                        "%s is %s, and a bare argument names an image; use --store %s", *arguments,
                        what, *arguments);
        cli_append(&reading->patterns[SELECT_IMAGE], *arguments);
    }
    return true;
}

const char *reading_default_path(void) {
    const char *variable = getenv(STORE_VARIABLE);
    return variable && *variable            ? variable
           : access(local_store, F_OK) == 0 ? local_store
                                            : system_store;
}

const char *reading_default_store(GError **error) {
    const char *path = reading_default_path();
    bool has_system = access(system_store, F_OK) == 0;
    if (path == local_store && has_system)
        cli_notice("reading %s; for the system's profile, add --store %s", local_store,
                   system_store);
    if (path != system_store || has_system)
        return path;
    error_set(error, ERROR_NOT_FOUND,
              "there is no store at %s or %s; make one with `everprof record -- COMMAND`, start "
              "everprofd, or name one with --store",
              local_store, system_store);
    return NULL;
}

static bool choose_store(Reading *reading, GError **error) {
    const char *store = reading_default_store(error);
    if (store)
        cli_append(&reading->stores, store);
    return store != NULL;
}

/* Text puts these after an image's name, which may be pasted with them. */
static void trim_labels(Reading *reading) {
    g_autoptr(GRegex) label =
        g_regex_new(" \\((unverified|([0-9a-f]{8}))\\)$", G_REGEX_RAW, 0, NULL);
    for (char **text = reading->patterns[SELECT_IMAGE]; text && *text; text++) {
        g_autoptr(GMatchInfo) match = NULL;
        if (!g_regex_match(label, *text, 0, &match))
            continue;
        g_autofree char *build = g_match_info_fetch(match, 2);
        /* An id would narrow the other images too. */
        if (build && *build && reading->patterns[SELECT_IMAGE][1])
            continue;
        if (build && *build)
            cli_append(&reading->patterns[SELECT_IMAGE_ID], build);
        *strrchr(*text, ' ') = '\0';
    }
}

const char *reading_implied_format(const Reading *reading) {
    static const char *const endings[][2] = {
        {".html", "html"},     {".htm", "html"},    {".json", "json"},  {".csv", "csv"},
        {".folded", "folded"}, {".pprof", "pprof"}, {".pb.gz", "pprof"}};
    for (size_t i = 0; reading->output_pattern && i < G_N_ELEMENTS(endings); i++)
        if (g_str_has_suffix(reading->output_pattern, endings[i][0]))
            return endings[i][1];
    return NULL;
}

int reading_choose_format(const Reading *reading, const char *name, const char *const *formats,
                          GError **error) {
    name = name ?: reading_implied_format(reading);
    if (name && !g_strv_contains(formats, name) &&
        g_strv_contains((const char *[]){"html", "folded", "pprof", NULL}, name)) {
        error_set(error, ERROR_USAGE,
                  "this command writes no %s; use `everprof export --format %s`", name, name);
        return -1;
    }
    return cli_choice("--format", name, formats, error);
}

bool reading_parse(Reading *reading, const Usage *usage, const GOptionEntry *entries, int argc,
                   char **argv, GError **error) {
    gboolean waits = FALSE;
    const int of_samples = reading->is_of_exact_counts ? G_OPTION_FLAG_HIDDEN : 0;
    const GOptionEntry source[] = {
        {"store", 0, 0, G_OPTION_ARG_STRING_ARRAY, &reading->stores,
         "A store, archive or folder of archives; repeatable", "PATH"},
        {"since", 0, 0, G_OPTION_ARG_STRING, &reading->since,
         "From 10m, 14:05, 'yesterday 03:10' or a date", "TIME"},
        {"until", 0, 0, G_OPTION_ARG_STRING, &reading->until, "Up to that time", "TIME"},
        {"saved", 0, 0, G_OPTION_ARG_STRING, &reading->saved, "Only the range saved by this name",
         "NAME"},
        {"waits", 0, of_samples, G_OPTION_ARG_NONE, &waits, "Read waits in place of CPU samples",
         NULL},
        {"idle", 0, of_samples, G_OPTION_ARG_NONE, &reading->shows_idle,
         "With --waits, also show threads that did not run", NULL},
        G_OPTION_ENTRY_NULL};
    GOptionEntry selectors[N_SELECTORS + 1] = {0};
    for (Selector s = 0; s < N_SELECTORS; s++)
        selectors[s] = (GOptionEntry){.long_name = selector_flag(s),
                                      .flags = exact_totals_take(s) ? 0 : of_samples,
                                      .arg = G_OPTION_ARG_STRING_ARRAY,
                                      .arg_data = &reading->patterns[s],
                                      .description = selector_help[s].help,
                                      .arg_description = selector_help[s].value};
    GOptionEntry debuginfod = NO_DEBUGINFOD_OPTION;
    debuginfod.flags |= of_samples;
    const GOptionEntry result[] = {
        {"allow-empty", 0, 0, G_OPTION_ARG_NONE, &reading->allow_empty,
         "Write an empty result if nothing matches", NULL},
        {"arguments", 0, of_samples, G_OPTION_ARG_NONE, &reading->query.whole_commands,
         "Give whole command lines, where they were kept", NULL},
        {"debug-dir", 0, of_samples, G_OPTION_ARG_STRING_ARRAY, &reading->debug_dirs,
         "Look here first for debug files", "FOLDER"},
        debuginfod,
        {"output", 'o', 0, G_OPTION_ARG_STRING, &reading->output_pattern,
         "Write to this file; %h is the host's name", "FILE"},
        G_OPTION_ENTRY_NULL};
    const GOptionEntry *const tables[] = {entries, source, selectors, result, NULL};
    if (!cli_parse_tables(usage, tables, &argc, argv, error) ||
        !take_images(reading, argv + 1, error))
        return false;
    trim_labels(reading);
    Selection *selection = &reading->query.selection;
    if (reading->shows_idle && !waits)
        return FAIL(error, ERROR_USAGE, "--idle shows the waits of idle threads; add --waits");
    selection->samples = waits ? SAMPLES_OF_WAITS : SAMPLES_OF_CPUS;
    selection->saved = reading->saved;
    for (Selector selector = 0; selector < N_SELECTORS; selector++)
        selection->patterns[selector] = (const char *const *)reading->patterns[selector];
    return time_range_parse(reading->since, reading->until, g_get_real_time() * (int64_t)NS_PER_US,
                            &selection->range, error);
}

bool reading_parse_separate(char **lists, Keys *keys, GError **error) {
    static const char *const names[] = {"thread", "cpu", NULL};
    g_autofree char *all = lists ? g_strjoinv(",", lists) : g_strdup("");
    g_auto(GStrv) items = g_strsplit(all, ",", -1);
    for (char **item = items; *item; item++) {
        int choice = cli_choice("--separate", g_strstrip(*item), names, error);
        if (choice < 0)
            return false;
        keys_add(keys, choice == 0 ? KEY_THREAD : KEY_CPU);
    }
    return true;
}

bool reading_parse_step(const char *text, Query *query, GError **error) {
    if (!keys_have(&query->keys, KEY_TIME))
        return FAIL(error, ERROR_USAGE, "--step is the width of the rows of --by time; add that");
    if (!duration_parse(text, &query->step_ns, error))
        return false;
    return query->step_ns >= NS_PER_MS || FAIL(error, ERROR_USAGE, "--step must be 1ms or more");
}

void reading_hide_idle(Reading *reading) {
    reading->query.waits.idle = reading->shows_idle ? IDLE_SHOWN : IDLE_HIDDEN;
}

char *reading_describe_idle(const Profile *profile) {
    const WaitFacts *facts = &profile->waits;
    if (!facts->idle_threads)
        return NULL;
    return g_strdup_printf("left out %" PRIu64 " thread%s that did not run; --idle shows all",
                           facts->idle_threads, facts->idle_threads == 1 ? "" : "s");
}

bool reading_selects(const Reading *reading) {
    bool selects = reading->since || reading->until || reading->saved;
    for (Selector selector = 0; selector < N_SELECTORS; selector++)
        selects |= reading->patterns[selector] != NULL;
    return selects;
}

static void show_progress(const char *stage, double done, void *data) {
    Reading *reading = data;
    if (g_get_monotonic_time() < reading->progress_due_us)
        return;
    fprintf(stderr, "\reverprof: %-10s%3.0f%%", stage, done * 100);
    reading->progress_due_us = g_get_monotonic_time() + PROGRESS_INTERVAL_US;
    reading->progress_shown = true;
}

Query reading_begin_progress(Reading *reading) {
    Query query = reading->query;
    reading->progress_due_us = g_get_monotonic_time() + PROGRESS_DELAY_US;
    query.progress = isatty(STDERR_FILENO) ? show_progress : NULL;
    query.progress_data = reading;
    return query;
}

void reading_end_progress(Reading *reading) {
    if (reading->progress_shown)
        fprintf(stderr, "\r%24s\r", "");
    reading->progress_shown = false;
}

void reading_show_warnings(const Reading *reading, guint n_shown) {
    cli_warnings(reading->profile->warnings, n_shown);
}

/* A question about machine code reads no stacks, unless that code has its names only there. */
static bool needs_functions(const Query *query, const Profile *profile) {
    uint64_t samples = profile->maybe_interpreted, generated = 0;
    for (guint i = 0; i < profile->catalog.images->len; i++) {
        const Image *image = profile->catalog.images->pdata[i];
        generated += image_is_generated(image) ? image->samples : 0;
    }
    if (selection_is_of_machine_code(&query->selection))
        samples = MIN(samples, generated);
    return is_often_interpreted(samples, profile->selected);
}

static Profile *run_showing_some(Reading *reading, Query *query, GError **error) {
    Profile *profile = query_run(query, error);
    if (profile && !profile->has_given_up && !profile->selected &&
        query->waits.idle == IDLE_HIDDEN && profile->waits.idle_threads) {
        profile_free(profile);
        query->waits.idle = reading->query.waits.idle = IDLE_SHOWN;
        profile = query_run(query, error);
    }
    return profile;
}

/* The first parts tell whether functions are likely to be needed, and the whole range decides. */
static Profile *run_adding_functions(Reading *reading, Query *query, GError **error) {
    query->gives_up_if_interpreted = !selection_is_of_machine_code(&query->selection);
    Profile *profile = run_showing_some(reading, query, error);
    if (!profile || !(profile->has_given_up || needs_functions(query, profile)))
        return profile;
    profile_free(profile);
    query->gives_up_if_interpreted = false;
    Query wider = *query;
    wider.shown.keys = query->keys;
    keys_add(&wider.keys, KEY_FUNCTION);
    profile = query_run(&wider, error);
    reading->has_added_functions = profile && needs_functions(query, profile);
    if (!profile || reading->has_added_functions)
        return profile;
    profile_free(profile);
    return run_showing_some(reading, query, error);
}

static Profile *run_query(Reading *reading, GError **error) {
    Query query = reading_begin_progress(reading);
    query.loops = &machine_code_loops;
    Profile *profile = reading->adds_functions ? run_adding_functions(reading, &query, error)
                                               : run_showing_some(reading, &query, error);
    reading_end_progress(reading);
    return profile;
}

bool reading_choose_stores(Reading *reading, GError **error) {
    if (!reading->stores && !choose_store(reading, error))
        return false;
    reading->query.selection.stores = (const char *const *)reading->stores;
    reading->query.names.debug_dirs = (const char *const *)reading->debug_dirs;
    return true;
}

/* In one history, the base ends where the other range starts. Only two builds may share a time. */
static bool part_ranges(Reading *base, Reading *new, GError **error) {
    TimeRange *before = &base->query.selection.range, *after = &new->query.selection.range;
    if (!base->until && after->since_ns > before->since_ns)
        before->until_ns = after->since_ns;
    if (!new->since && before->until_ns < after->until_ns)
        after->since_ns = before->until_ns;
    return base->patterns[SELECT_IMAGE_ID] || before->until_ns <= after->since_ns ||
           after->until_ns <= before->since_ns ||
           FAIL(error, ERROR_USAGE,
                "the two ranges overlap; end the base with --base-until, before --since");
}

/* The equally long range that ends where this one starts. Only the past counts for its length. */
static TimeRange range_before(TimeRange range) {
    int64_t until_ns = MIN(range.until_ns, g_get_real_time() * (int64_t)NS_PER_US);
    uint64_t length_ns = span_ns((Span){range.since_ns, until_ns});
    return (TimeRange){range.since_ns - (int64_t)MIN(length_ns, (uint64_t)MAX(range.since_ns, 0)),
                       range.since_ns};
}

bool reading_complete_base(Reading *base, Reading *new, GError **error) {
    bool has_range = base->since || base->until;
    bool has_source = base->stores || base->saved, has_build = base->patterns[SELECT_IMAGE_ID];
    if (!has_range && !has_source && !has_build && !new->since)
        return FAIL(error, ERROR_USAGE,
                    "diff needs a base: give --since, to compare with the time before it, or "
                    "--base-since and --base-until, --base-saved, --base-store or --base-image-id");
    if (!has_range && !has_source && has_build && !new->patterns[SELECT_IMAGE_ID])
        return FAIL(error, ERROR_USAGE,
                    "name the new build with --image-id too; `everprof list` shows the builds");
    if (!reading_choose_stores(new, error))
        return false;

    base->query = new->query;
    base->allow_empty = new->allow_empty;
    base->stores = base->stores ?: g_strdupv(new->stores);
    base->debug_dirs = g_strdupv(new->debug_dirs);
    Selection *selection = &base->query.selection;
    if (has_build)
        selection->patterns[SELECT_IMAGE_ID] = (const char *const *)base->patterns[SELECT_IMAGE_ID];
    if (!has_range && !has_source && !has_build)
        selection->range = range_before(selection->range);
    if (!has_range && !has_source)
        return true;
    selection->saved = base->saved;
    if (!time_range_parse(base->since, base->until, g_get_real_time() * (int64_t)NS_PER_US,
                          &selection->range, error)) {
        g_prefix_error(error, "in the base: ");
        return false;
    }
    return has_source || new->saved || part_ranges(base, new, error);
}

void reading_check_debug_dirs(char *const *folders) {
    for (; folders && *folders; folders++)
        if (!g_file_test(*folders, G_FILE_TEST_IS_DIR))
            cli_warning("--debug-dir %s is not a folder", *folders);
}

/* A comparison reads twice, and the advice on stripped images is the same both times. */
static void show_notices(const Profile *profile) {
    static bool has_advised;
    bool is_repeated = has_advised;
    for (guint i = 0; i < profile->notices->len; i++) {
        const char *notice = profile->notices->pdata[i];
        bool is_advice = strstr(notice, STRIPPED_NOTICE ";");
        has_advised |= is_advice;
        if (!is_advice || !is_repeated)
            cli_notice("%s", notice);
    }
}

bool reading_run(Reading *reading, GError **error) {
    if (!reading_choose_stores(reading, error))
        return false;
    reading_check_debug_dirs(reading->debug_dirs);
    debug_servers_show_progress(true);

    if (reading->prepare)
        reading->prepare(&reading->query);
    const Profile *profile = reading->profile = run_query(reading, error);
    if (!profile)
        return false;

    reading_show_warnings(reading, 0);
    if (profile->limits && (!reading->shows_limits || profile->why_empty))
        cli_notice("%s", profile->limits);
    if (profile->thinning && !reading->shows_thinning)
        cli_notice("%s", profile->thinning);
    if (reading->needs_every_name && profile->unknown_files && !profile->why_empty &&
        !reading->allow_empty)
        return FAIL(error, ERROR_NOT_FOUND, "%s", profile->unknown_files);
    g_autofree char *idle = reading_describe_idle(profile);
    if (idle && !reading->shows_idle_count)
        cli_notice("%s", idle);
    show_notices(profile);
    return !profile->why_empty || reading->allow_empty ||
           FAIL(error, ERROR_NOT_FOUND, "%s", profile->why_empty);
}

bool reading_open_output(Reading *reading, GError **error) {
    const GPtrArray *hosts = reading->profile->hosts;
    const char *host = hosts->len == 1 ? ((const Host *)hosts->pdata[0])->name : NULL;
    return output_open(&reading->output, reading->output_pattern, host ?: g_get_host_name(), error);
}
