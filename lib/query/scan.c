/* The first stage: decides what each part holds of the selection, and sums it. */
#include "lib/query/counting.h"

#include "lib/query/memory_use.h"

#define MOST_EVENTS 256 /* each takes room in every row */

static bool survey_part(const HistoryPart *part, void *data, GError **error) {
    Scan *scan = data;
    Filter *const *filters = scan->run->filters;
    const Manifest *manifest = part->manifest;
    query_progress(scan->run, "surveying", part->progress);
    for (uint32_t i = 0; i < manifest->slices->len; i++) {
        const Slice *slice = manifest_slice(manifest, i);
        if (!part->wanted[i])
            continue;
        step_chooser_add(scan->steps, slice, part_folding(part->part));
        filter_keeps(filters[SELECT_HOST], manifest_host(manifest, slice->host)->name);
        for (uint32_t m = 0; m < slice->n_meters; m++)
            filter_keeps(filters[SELECT_EVENT], manifest_meter(manifest, slice, m)->event);
    }
    for (uint32_t i = 0; i < manifest->tasks->len; i++)
        filters_keep_task(filters, manifest_task(manifest, i));
    Catalog *catalog = &scan->run->profile->catalog;
    catalog_note_archive(catalog, part->archive);
    for (uint32_t i = 0; i < manifest->images->len; i++)
        image_is_selected(catalog_add(catalog, manifest_image(manifest, i), part->store), filters);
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
    for (Selector selector = 0; selector < SELECT_SYMBOL; selector++)
        needed |= filter_needs_survey(run->filters[selector]);
    if (needed && !history_walk(&scan->selection, survey_part, scan, &run->stored, NULL, error))
        return false;
    scan->has_surveyed = needed;
    catalog_forget_verdicts(&run->profile->catalog);
    if (by_time)
        run->profile->step_ns = chooses_step ? step_chooser_pick(scan->steps, run->query->step_ns)
                                             : run->query->step_ns;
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
    if (!filter_keeps(scan->run->filters[SELECT_EVENT], meter->event))
        return (MeterMark){.event = NO_EVENT};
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
    event->scaled |= meter->samples && mark.weight != meter->period;
    return mark;
}

static void total_programs(Scan *scan, const Slice *slice) {
    for (uint32_t i = 0; scan->run->filters[SELECT_IMAGE] && i < slice->n_programs; i++) {
        const ProgramTotal *total = manifest_program(scan->manifest, slice, i);
        if (scan->meters[slice->first_meter + total->meter].event == NO_EVENT)
            continue;
        const char *app = profile_intern(scan->run->profile, total->app);
        uint64_t *samples = g_hash_table_lookup(scan->programs, app);
        if (!samples)
            g_hash_table_insert(scan->programs, (char *)app, samples = g_new0(uint64_t, 1));
        *samples += total->samples;
    }
}

/* Returns how many slices are selected. */
static uint32_t mark_slices(Scan *scan, const HistoryPart *part) {
    const Manifest *manifest = scan->manifest;
    Profile *profile = scan->run->profile;
    g_autofree const Host **hosts = g_new0(const Host *, manifest->hosts->len);
    uint32_t n_selected = 0;
    for (uint32_t i = 0; i < manifest->slices->len; i++) {
        const Slice *slice = manifest_slice(manifest, i);
        const Host *host = manifest_host(manifest, slice->host);
        if (!part->wanted[i])
            continue;
        if (!part->is_counted)
            coverage_count_samples(&profile->coverage, manifest, slice);
        if (!hosts[slice->host] && filter_keeps(scan->run->filters[SELECT_HOST], host->name))
            hosts[slice->host] = add_host(scan, host);
        if (!(scan->slices[i].host = hosts[slice->host]))
            continue;
        n_selected++;
        folded_note(&scan->run->folded, slice, part->range);
        profile->coverage.flags |= slice->flags;
        if (!part->is_counted)
            coverage_count_time(&profile->coverage, slice, scan->slices[i].host->name);
        scan->has_shared_cpus |= !(slice->flags & SLICE_PER_CPU);
        if (profile->step_ns)
            scan->slices[i].time_ns = time_floor(slice->start_ns, profile->step_ns);
        for (uint32_t m = 0; m < slice->n_meters; m++)
            scan->meters[slice->first_meter + m] =
                mark_meter(scan, manifest_meter(manifest, slice, m));
        if (!part->is_counted)
            total_programs(scan, slice);
    }
    return n_selected;
}

/* Returns how many tasks are selected. */
static uint32_t mark_tasks(Scan *scan) {
    uint32_t n_selected = 0;
    for (uint32_t i = 0; i < scan->manifest->tasks->len; i++) {
        scan->tasks[i] = filters_keep_task(scan->run->filters, manifest_task(scan->manifest, i));
        n_selected += scan->tasks[i];
    }
    return n_selected;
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

static void note_program(const Scan *scan, const Image *image) {
    QueryRun *run = scan->run;
    const Manifest *manifest = scan->manifest;
    if (!run->filters[SELECT_IMAGE] || run->selected_program || image->kind != IMAGE_FILE)
        return;
    for (uint32_t i = 0; image->asked_path && i < manifest->tasks->len; i++)
        if (scan->tasks[i] && g_strcmp0(manifest_task(manifest, i)->app, image->asked_path) == 0)
            run->selected_program = image->asked_path;
}

/* A task that was selected may have had no samples in the range. */
static bool is_shown(const Catalog *catalog, const char *asked_path) {
    for (guint i = 0; i < catalog->images->len; i++) {
        const Image *image = catalog->images->pdata[i];
        if (g_hash_table_lookup(image->path_set, asked_path))
            return true;
    }
    return false;
}

/* Counts the images, and then gives them the paths that the selected samples had for them. */
static bool count_and_show(Scan *scan, const HistoryPart *part, Image *const *images, PartUse *use,
                           bool has_stacks, GError **error) {
    if (!count_images(scan, part, images, use, error))
        return false;
    if (has_stacks)
        raw_stacks_mark_images(scan->run->stacks, use->images);
    part_use_show(use, &scan->run->profile->catalog, scan->run->filters);
    return true;
}

/* The layer's slices and tasks are those that are marked. */
static bool scan_folded_stacks(Scan *scan, HistoryPart part, GError **error) {
    QueryRun *run = scan->run;
    GError *failure = NULL;
    g_autoptr(Manifest) manifest = folded_read_stacks_layer(&part, &failure);
    if (!manifest)
        return history_tolerate(failure, run->profile->warnings, error);
    g_auto(PartUse) use = part_use_make(manifest, &part, run->filters);
    part.manifest = manifest;
    scan->for_rows = false;
    scan->for_stacks = true;
    if (!raw_stacks_begin_part(run->stacks, &part, error))
        return false;
    g_autofree Image **images = g_new0(Image *, manifest->images->len);
    for (uint32_t i = 0; i < manifest->images->len; i++) {
        Image *image = catalog_add(&run->profile->catalog, manifest_image(manifest, i), part.store);
        if (image_is_selected(image, run->filters) && history_takes(&part, &image->id))
            images[i] = image;
    }
    return count_and_show(scan, &part, images, &use, true, error);
}

static bool scan_part(const HistoryPart *part, void *data, GError **error) {
    Scan *scan = data;
    QueryRun *run = scan->run;
    const Manifest *manifest = scan->manifest = part->manifest;
    g_autofree SliceMark *slices = scan->slices = g_new0(SliceMark, manifest->slices->len);
    g_autofree MeterMark *meters = scan->meters = g_new0(MeterMark, manifest->meters->len);
    g_autofree bool *tasks = scan->tasks = g_new0(bool, manifest->tasks->len);
    uint32_t n_slices = mark_slices(scan, part), n_tasks = mark_tasks(scan);
    catalog_note_archive(&run->profile->catalog, part->archive);
    if (n_slices && !part->is_again)
        note_epoch(run->profile, part);
    query_progress(run, "reading", part->progress);
    run->disk_bytes += scan->has_surveyed || part->is_again ? 0 : part_disk_bytes(part->part);
    bool totals_suffice = run->query->images_only && n_slices == manifest->slices->len &&
                          n_tasks == manifest->tasks->len && !run->filters[SELECT_EVENT] &&
                          !run->filters[SELECT_CPU] && !run->filters[SELECT_SYMBOL];

    bool stacks_apart = run->stacks && part_has_layer(part->part, LAYER_STACKS);
    bool stacks_due = scan->for_stacks = run->stacks && !stacks_apart;
    scan->for_rows = true;
    g_auto(PartUse) use = part_use_make(manifest, part, run->filters);
    if (totals_suffice)
        memset(use.tasks, true, manifest->tasks->len);
    origins_begin_part(scan->origins, manifest);
    g_autofree Image **images = g_new0(Image *, manifest->images->len);
    for (uint32_t i = 0; i < manifest->images->len; i++) {
        const ImageEntry *entry = manifest_image(manifest, i);
        Image *image = catalog_add(&run->profile->catalog, entry, part->store);
        if (!image_is_selected(image, run->filters) || !entry->samples || !n_slices || !n_tasks ||
            !history_takes(part, &entry->id))
            continue;
        note_program(scan, image);
        if (stacks_due && !raw_stacks_begin_part(run->stacks, part, error))
            return false;
        stacks_due = false;
        use.images[i] = totals_suffice;
        if (totals_suffice)
            image->samples += entry->samples;
        else
            images[i] = image;
    }
    if (!count_and_show(scan, part, images, &use, scan->for_stacks && !stacks_due, error))
        return false;
    origins_end_part(scan->origins);
    return !stacks_apart || !n_slices || !n_tasks || scan_folded_stacks(scan, *part, error);
}

static bool check_cpus(const Scan *scan, GError **error) {
    const QueryRun *run = scan->run;
    bool some_apart = run->profile->coverage.flags & SLICE_PER_CPU;
    bool refused =
        run->filters[SELECT_CPU] || (keys_have(&run->query->keys, KEY_CPU) && !some_apart);
    if (!scan->has_shared_cpus || !refused)
        return true;
    return FAIL(error, ERROR_UNSUPPORTED, "CPUs were not kept apart in %s",
                some_apart ? "part of this range; narrow it with --since and --until to a time "
                             "when per-cpu was on"
                           : "this range; set per-cpu = yes in everprof.conf, or record with "
                             "--per-cpu=yes");
}

bool query_scan(QueryRun *run, GError **error) {
    g_autoptr(Origins) origins = origins_new(run->profile, &run->query->keys);
    g_autoptr(GHashTable) hosts = g_hash_table_new(NULL, NULL);
    g_autoptr(GHashTable) programs = g_hash_table_new_full(NULL, NULL, NULL, g_free);
    g_autoptr(StepChooser) steps = step_chooser_new();
    const Keys *keys = &run->query->keys;
    g_autoptr(GHashTable) archived = g_hash_table_new(NULL, NULL);
    Scan scan = {.run = run,
                 .archived = archived,
                 .by_function = !keys_have(keys, KEY_LINE) && !keys_have(keys, KEY_ADDRESS) &&
                                !keys_have(keys, KEY_LOOP),
                 .programs = programs,
                 .origins = origins,
                 .hosts = hosts,
                 .by_offset = query_rows_need_offsets(run),
                 .selection = run->query->selection,
                 .steps = steps};
    if (run->query->lists_slices)
        run->profile->coverage.slices = g_array_new(FALSE, FALSE, sizeof(Gap));
    scan.selection.by_minute = !scan.by_offset;
    bool is_read =
        survey(&scan, error) && history_walk(&scan.selection, scan_part, &scan, &run->stored,
                                             run->profile->warnings, error);
    archive_unref(scan.archive);
    if (!is_read)
        return false;
    coverage_finish(&run->profile->coverage);
    if (run->selected_program && !is_shown(&run->profile->catalog, run->selected_program))
        run->selected_program = NULL;
    const uint64_t *samples =
        g_hash_table_lookup(programs, profile_intern(run->profile, run->selected_program));
    run->program_samples = samples ? *samples : 0;
    if (scan.has_too_many_events)
        return FAIL(error, ERROR_TOO_MANY,
                    "the selection has more than %d events; choose among them with --event",
                    MOST_EVENTS);
    if (scan.overflowed)
        return FAIL(error, ERROR_UNSUPPORTED,
                    "the selection stands for more than 2^64 events; select fewer hosts or a "
                    "shorter range");
    return folded_check_selectors(&run->folded, run->filters, error) && check_cpus(&scan, error);
}
