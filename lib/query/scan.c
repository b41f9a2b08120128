/* The first stage: decides what each part holds of the selection, and sums it. */
#include "lib/query/counting.h"

#include "lib/base/wording.h"
#include "lib/query/memory_use.h"
#include "lib/query/totals.h"
#include "lib/select/shown_paths.h"

#define MOST_EVENTS 256 /* each takes room in every row */

static PartSelection *select_layer(const Scan *scan, const HistoryPart *part,
                                   const Manifest *manifest) {
    Profile *profile = scan->run->profile;
    PartSelection *selection =
        part_selection_new(part, manifest, part->wanted, &profile->catalog, scan->run->filters);
    if (scan->threads)
        wait_threads_drop_idle(scan->threads, selection, profile);
    return selection;
}

static bool survey_part(const HistoryPart *part, void *data, GError **error) {
    Scan *scan = data;
    const Manifest *manifest = part->manifest;
    query_progress(scan->run, "surveying", part->progress);
    for (uint32_t i = 0; i < manifest->slices->len; i++)
        if (part->wanted[i])
            step_chooser_add(scan->steps, manifest_slice(manifest, i), part_folding(part->part));
    part_selection_free(select_layer(scan, part, manifest));
    scan->run->disk_bytes += part->is_again ? 0 : part_disk_bytes(part->part);
    return memory_use_check(scan->run, memory_use_besides_cells(scan->run), part->store, error);
}

/* Reads the manifests once beforehand if the answer to a part depends on later ones: on a path at
 * which an image was seen only later, on an exact name, or on the slices of the range. */
static bool survey(Scan *scan, GError **error) {
    QueryRun *run = scan->run;
    bool by_time = keys_have(&run->query->keys, KEY_TIME);
    bool chooses_step = by_time && !run->query->step_is_exact;
    bool needed = run->filters[SELECT_IMAGE] || run->filters[SELECT_EXCLUDE_IMAGE] || chooses_step;
    /* That selector opens images' names, for which all their stores must be known. */
    needed |= run->filters[SELECT_FUNCTION] != NULL;
    for (Selector selector = 0; selector < SELECT_SYMBOL; selector++)
        needed |= filter_needs_survey(run->filters[selector]);
    Selection surveyed = scan->selection;
    /* Thinned history has the same images and owners in its totals, whose tables are far smaller.
     */
    if (!surveyed.totals && !chooses_step && !run->query->stacks &&
        selection_is_of_owners(&surveyed)) {
        surveyed.totals = TOTALS_BY_HOUR;
        surveyed.takes_digests = false;
    }
    surveyed.ignores_processes = true;
    if (needed && !history_walk(&surveyed, survey_part, scan, &run->stored, NULL, error))
        return false;
    scan->has_surveyed = needed;
    catalog_forget_verdicts(&run->profile->catalog);
    if (by_time)
        run->profile->step_ns = chooses_step ? step_chooser_pick(scan->steps, run->query->step_ns)
                                             : run->query->step_ns;
    if (scan->selection.totals == TOTALS_BY_HOUR && run->profile->step_ns % NS_PER_HOUR)
        scan->selection.totals = TOTALS_BY_MINUTE;
    return true;
}

static const Host *add_host(Scan *scan, const Host *stored) {
    Profile *profile = scan->run->profile;
    const char *name = profile_intern(profile, stored->name);
    Host *host = g_hash_table_lookup(scan->hosts, name);
    if (!host) {
        host = g_new(Host, 1);
        g_ptr_array_add(profile->hosts, host);
        g_hash_table_insert(scan->hosts, (char *)name, host);
    }
    *host = (Host){.name = name,
                   .cpu = profile_intern(profile, stored->cpu),
                   .kernel = profile_intern(profile, stored->kernel),
                   .machine = profile_intern(profile, stored->machine)};
    return host;
}

static MeterMark mark_meter(Scan *scan, const Meter *meter) {
    Profile *profile = scan->run->profile;
    const char *name = profile_intern(profile, meter->event ?: UNKNOWN_NAME);
    MeterMark mark = {.weight = meter_weight(meter)};
    while (mark.event < profile->events->len && profile_event(profile, mark.event)->name != name)
        mark.event++;
    scan->has_too_many_events |= mark.event == MOST_EVENTS;
    if (mark.event == MOST_EVENTS)
        return (MeterMark){.event = NO_EVENT};
    if (mark.event == profile->events->len)
        g_array_append_vals(profile->events, &(Event){.name = name, .period = meter->period}, 1);
    Event *event = profile_event(profile, mark.event);
    if (meter->samples && event->period != meter->period)
        event->period = 0;
    event->enabled_ns += (double)meter->enabled_ns;
    event->running_ns += (double)meter->running_ns;
    event->scaled |= meter->samples && mark.weight != meter->period;
    return mark;
}

static void mark_slices(Scan *scan, const PartSelection *selection) {
    const HistoryPart *part = selection->part;
    const Manifest *manifest = scan->manifest;
    Profile *profile = scan->run->profile;
    g_autofree const Host **hosts = g_new0(const Host *, manifest->hosts->len);
    for (uint32_t m = 0; m < manifest->meters->len; m++)
        scan->meters[m] = (MeterMark){.event = NO_EVENT};
    for (uint32_t i = 0; i < manifest->slices->len; i++) {
        const Slice *slice = manifest_slice(manifest, i);
        if (part->wanted[i] && !part->is_counted)
            coverage_count_samples(&profile->coverage, manifest, slice);
        if (!selection->slices[i])
            continue;
        if (!hosts[slice->host])
            hosts[slice->host] = add_host(scan, manifest_host(manifest, slice->host));
        scan->slices[i].host = hosts[slice->host];
        folded_note(&scan->run->folded, slice, part->range);
        profile->coverage.flags |= slice->flags;
        profile->lacks_unnamed |=
            (slice->flags & SLICE_THINNED) && (slice->flags & SLICE_NO_OFFSETS);
        if (!part->is_counted)
            coverage_count_time(&profile->coverage, slice, scan->slices[i].host->name);
        scan->has_shared_cpus |= !(slice->flags & SLICE_PER_CPU);
        if (profile->step_ns)
            scan->slices[i].time_ns = time_floor(slice->start_ns, profile->step_ns);
        for (uint32_t m = 0; m < slice->n_meters; m++)
            if (selection->meters[slice->first_meter + m])
                scan->meters[slice->first_meter + m] =
                    mark_meter(scan, manifest_meter(manifest, slice, m));
    }
}

static void note_epoch(Profile *profile, const HistoryPart *part) {
    const char *name = profile_intern(profile, part_epoch_name(part->part));
    const char *store = profile_intern(profile, part->store);
    GArray *epochs = profile->epochs;
    Epoch *epoch = epochs->len ? &g_array_index(epochs, Epoch, epochs->len - 1) : NULL;
    if (!epoch || name || epoch->name || epoch->store != store) {
        g_array_append_vals(epochs, &(Epoch){.store = store, .name = name, .span = SPAN_EMPTY}, 1);
        epoch = &g_array_index(epochs, Epoch, epochs->len - 1);
    }
    if (part->limits) {
        g_autofree char *limits = history_describe_limits(part->limits->images, part->limits->rows);
        g_autofree char *all = history_describe_limits(limits, part->limits->slices);
        epoch->limits = *limits ? profile_intern(profile, limits) : NULL;
        epoch->selection = profile_intern(profile, all);
    }
    const PartSummary *summary = part_summary(part->part);
    span_widen(&epoch->span, (Span){summary->first_start_ns, summary->end_ns});
    epoch->slices += summary->last_sequence - summary->first_sequence + 1;
    epoch->samples += summary->samples;
    epoch->lost += summary->lost;
    epoch->bytes += part_disk_bytes(part->part);
}

static bool keeps_any_image(const PartSelection *selection) {
    for (uint32_t i = 0; i < selection->manifest->images->len; i++)
        if (selection->keeps_image[i])
            return true;
    return false;
}

/* Sums the counts, and then gives the images the paths that the selected samples had for them. */
static bool scan_layer(Scan *scan, PartSelection *selection, bool for_rows, bool for_stacks,
                       GError **error) {
    scan->for_rows = for_rows;
    scan->for_stacks = for_stacks;
    selection->subset = scan->selection.subset;
    Profile *profile = scan->run->profile;
    bool reads_functions = query_reads_functions(scan->run) && keeps_any_image(selection);
    if (for_stacks && keeps_any_image(selection) &&
        !raw_stacks_begin_part(scan->run->stacks, selection, error))
        return false;
    GError *failure = NULL;
    if (reads_functions &&
        !part_selection_read_functions(selection, scan->native_functions, &failure) &&
        !history_tolerate(failure, for_stacks ? NULL : profile->warnings, error))
        return false;
    if (!count_images(scan, selection, error))
        return false;
    if (for_rows)
        profile->maybe_interpreted += selection->function_task_samples;
    shown_paths_add(selection);
    return true;
}

/* The marks of the part's slices and meters hold for this layer too. */
static bool scan_folded_stacks(Scan *scan, const HistoryPart *part, GError **error) {
    GError *failure = NULL;
    g_autoptr(Manifest) manifest = part_read_stacks_layer(part, &failure);
    if (!manifest)
        return history_tolerate(failure, scan->run->profile->warnings, error);
    g_autoptr(PartSelection) selection = select_layer(scan, part, manifest);
    return scan_layer(scan, selection, false, scan->run->stacks, error);
}

/* Takes each image's samples from the manifest, so that no counts are left to read. */
static void take_totals(PartSelection *selection) {
    Span whole = SPAN_EMPTY;
    for (uint32_t i = 0; i < selection->manifest->slices->len; i++)
        span_widen(&whole, slice_span(manifest_slice(selection->manifest, i)));
    for (uint32_t i = 0; i < selection->manifest->tasks->len; i++)
        selection->used_tasks[i] = true;
    for (uint32_t i = 0; i < selection->manifest->images->len; i++) {
        const ImageEntry *entry = manifest_image(selection->manifest, i);
        if (selection->keeps_image[i] && entry->samples > 0) {
            selection->images[i]->samples += entry->samples;
            span_widen(&selection->images[i]->seen,
                       span_is_empty(entry->sampled) ? whole : entry->sampled);
        }
        selection->used_images[i] = selection->keeps_image[i];
        selection->keeps_image[i] = false;
    }
}

static bool scan_part(const HistoryPart *part, void *data, GError **error) {
    Scan *scan = data;
    QueryRun *run = scan->run;
    run->profile->has_given_up |=
        run->query->gives_up_if_interpreted &&
        is_often_interpreted(run->profile->maybe_interpreted, scan->samples);
    if (run->profile->has_given_up)
        return true;
    const Manifest *manifest = scan->manifest = part->manifest;
    g_autoptr(PartSelection) selection = select_layer(scan, part, manifest);
    g_autofree SliceMark *slices = scan->slices = g_new0(SliceMark, manifest->slices->len);
    g_autofree MeterMark *meters = scan->meters = g_new(MeterMark, manifest->meters->len);
    mark_slices(scan, selection);
    if (selection->has_slices && !part->is_again)
        note_epoch(run->profile, part);
    query_progress(run, "reading", part->progress);
    run->disk_bytes += scan->has_surveyed || part->is_again ? 0 : part_disk_bytes(part->part);
    if (run->query->images_only && selection->keeps_all_groups && !run->filters[SELECT_SYMBOL] &&
        !part_summary(part->part)->dropped)
        take_totals(selection);

    bool stacks_apart = run->stacks && part_has_layer(part->part, LAYER_STACKS);
    origins_begin_part(scan->origins, manifest);
    if (!scan_layer(scan, selection, true, run->stacks && !stacks_apart, error))
        return false;
    origins_end_part(scan->origins);
    if (run->filters[SELECT_IMAGE] && !run->filters[SELECT_APP] && !run->query->images_only)
        program_share_add(&run->share, run->profile, selection);
    return !stacks_apart || !selection->has_slices || !selection->has_tasks ||
           scan_folded_stacks(scan, part, error);
}

static bool check_cpus(const Scan *scan, GError **error) {
    const QueryRun *run = scan->run;
    bool some_apart = run->profile->coverage.flags & SLICE_PER_CPU;
    bool refused =
        run->filters[SELECT_CPU] || (keys_have(&run->query->keys, KEY_CPU) && !some_apart);
    if (!scan->has_shared_cpus || !refused)
        return true;
    if (some_apart)
        return FAIL(error, ERROR_UNSUPPORTED,
                    "CPUs were not kept apart in part of this range; narrow it%s to a time when "
                    "per-cpu was on",
                    wording(" with --since and --until", ""));
    return FAIL(error, ERROR_UNSUPPORTED,
                "CPUs were not kept apart in this range; set per-cpu = yes in everprof.conf%s",
                wording(", or record with --per-cpu=yes", ""));
}

static int compare_throttled(const void *left, const void *right) {
    const ThrottledCgroup *a = left, *b = right;
    return ORDER(b->ns, a->ns) ?: g_strcmp0(a->cgroup, b->cgroup);
}

static void add_throttled(void *cgroup, void *ns, void *list) {
    g_array_append_vals(list, &(ThrottledCgroup){cgroup, GPOINTER_TO_SIZE(ns)}, 1);
}

static bool needs_threads(const Query *query) {
    return query_is_of_waits(query) && (query->waits.idle || query->waits.gives_variance);
}

static bool scan_history(Scan *scan, GError **error) {
    QueryRun *run = scan->run;
    bool is_of_waits = query_is_of_waits(run->query);
    if (!survey(scan, error))
        return false;
    g_autoptr(WaitThreads) threads = scan->threads =
        needs_threads(run->query) ? wait_threads_survey(run->query, error) : NULL;
    g_autoptr(GHashTable) throttled = scan->throttled =
        is_of_waits ? g_hash_table_new(NULL, NULL) : NULL;
    if ((needs_threads(run->query) && !threads) ||
        !history_walk(&scan->selection, scan_part, scan, &run->stored, run->profile->warnings,
                      error))
        return false;
    if (throttled)
        g_hash_table_foreach(throttled, add_throttled, run->profile->waits.throttled);
    g_array_sort(run->profile->waits.throttled, compare_throttled);
    return true;
}

static Totals choose_totals(const Query *query) {
    if (!query_is_of_owners(query))
        return TOTALS_NONE;
    /* survey() turns to minutes if the step needs them. */
    return query->lists_slices && !keys_have(&query->keys, KEY_TIME) ? TOTALS_BY_MINUTE
                                                                     : TOTALS_BY_HOUR;
}

static bool ignores_images(const Query *query) {
    return !keys_have(&query->keys, KEY_IMAGE) && !query->images_only &&
           !selection_is_of_machine_code(&query->selection) &&
           !query->selection.patterns[SELECT_EXCLUDE_IMAGE];
}

/* The lines of scripts depend on when their processes started. */
static bool ignores_processes(const Query *query) {
    const Keys *keys = &query->keys;
    return !keys_have(keys, KEY_PROCESS) && !keys_have(keys, KEY_THREAD) &&
           !query_rows_have_function_lines(query) && !needs_threads(query);
}

bool query_scan(QueryRun *run, GError **error) {
    g_autoptr(Origins) origins =
        origins_new(run->profile, &run->query->keys,
                    run->query->whole_commands ? COMMAND_WHOLE : COMMAND_BRIEF);
    g_autoptr(GHashTable) hosts = g_hash_table_new(NULL, NULL);
    g_autoptr(StepChooser) steps = step_chooser_new();
    const Keys *keys = &run->query->keys;
    g_autoptr(GHashTable) archived = g_hash_table_new(NULL, NULL);
    g_autoptr(SymbolVerdicts) native_functions =
        symbol_verdicts_new(run->filters[SELECT_FUNCTION], &run->query->names);
    Scan scan = {.run = run,
                 .native_functions = native_functions,
                 .archived = archived,
                 .by_function = !keys_have(keys, KEY_LINE) && !keys_have(keys, KEY_ADDRESS) &&
                                !keys_have(keys, KEY_LOOP) &&
                                !filter_selects_inlined(run->filters[SELECT_SYMBOL]),
                 .origins = origins,
                 .hosts = hosts,
                 .by_offset = query_rows_need_offsets(run),
                 .selection = run->query->selection,
                 .steps = steps};
    if (run->query->lists_slices)
        run->profile->coverage.slices = g_array_new(FALSE, FALSE, sizeof(Gap));
    scan.selection.by_minute = !scan.by_offset;
    scan.selection.totals = choose_totals(run->query);
    scan.selection.ignores_images = ignores_images(run->query);
    scan.selection.ignores_processes = ignores_processes(run->query);
    /* A list of images comes from the epochs' own tables. A digest knows only minutes. */
    scan.selection.takes_digests =
        !run->query->images_only &&
        !(run->query->step_is_exact && run->query->step_ns % NS_PER_MINUTE);
    bool is_read = scan_history(&scan, error);
    g_free(scan.recent_contexts);
    archive_unref(scan.archive);
    if (!is_read)
        return false;
    coverage_finish(&run->profile->coverage);
    if (run->profile->step_ns && run->profile->coverage.slices)
        coverage_measure_steps(&run->profile->coverage, run->profile->step_ns);
    if (scan.has_too_many_events)
        return FAIL(error, ERROR_TOO_MANY,
                    "the selection has more than %d events; choose among them with %s", MOST_EVENTS,
                    wording("--event", "the selector event"));
    if (scan.overflowed)
        return FAIL(error, ERROR_UNSUPPORTED,
                    "the selection stands for more than 2^64 events; select fewer hosts or a "
                    "shorter range");
    return folded_check_selectors(&run->folded, run->filters, error) && check_cpus(&scan, error);
}
