#include "lib/select/part_selection.h"

#include "lib/base/numbering.h"
#include "lib/format/function_tasks.h"
#include "lib/select/part_functions.h"

static void select_slices(PartSelection *selection, const bool *wanted) {
    const Manifest *manifest = selection->manifest;
    for (uint32_t i = 0; i < manifest->slices->len; i++) {
        const Slice *slice = manifest_slice(manifest, i);
        bool kept = wanted[i] && filter_keeps(selection->filters[SELECT_HOST],
                                              manifest_host(manifest, slice->host)->name);
        selection->slices[i] = kept;
        selection->has_slices |= kept;
        selection->keeps_all_groups &= kept;
        for (uint32_t m = 0; wanted[i] && m < slice->n_meters; m++) {
            const char *event = manifest_meter(manifest, slice, m)->event;
            bool keeps_event = filter_keeps(selection->filters[SELECT_EVENT], event);
            selection->meters[slice->first_meter + m] = kept && keeps_event;
            selection->keeps_all_groups &= keeps_event;
        }
    }
}

/* Most tasks differ from an earlier one only in their process, so the filters are asked once. */
static bool keeps_task(Filter *const *filters, const Task *task, Numbering *alike,
                       GByteArray *verdicts) {
    if (filters[SELECT_PID] || filters[SELECT_TID])
        return filters_keep_task(filters, task);
    Task key = task_kind(*task);
    uint32_t number = numbering_add(alike, &key);
    if (number > verdicts->len)
        g_byte_array_append(verdicts, &(guint8){filters_keep_task(filters, task)}, 1);
    return verdicts->data[number - 1];
}

static void select_tasks(PartSelection *selection) {
    bool has_filters = false;
    for (Selector s = SELECT_APP; s <= SELECT_STATE; s++)
        has_filters |= selection->filters[s] != NULL;
    g_autoptr(Numbering) alike = numbering_new(sizeof(Task));
    g_autoptr(GByteArray) verdicts = g_byte_array_new();
    for (uint32_t i = 0; i < selection->manifest->tasks->len; i++) {
        const Task *task = manifest_task(selection->manifest, i);
        if (!has_filters)
            filters_learn_program(selection->filters, task);
        bool kept = !has_filters || keeps_task(selection->filters, task, alike, verdicts);
        selection->tasks[i] = kept;
        selection->has_tasks |= kept;
        selection->has_functions |= kept && task_has_functions(selection->manifest, i);
        selection->keeps_all_groups &= kept;
    }
}

/* Comes after the tasks, from which the filters learn the other names of programs. */
static void select_images(PartSelection *selection, Catalog *catalog) {
    const HistoryPart *part = selection->part;
    catalog_note_archive(catalog, part->archive);
    for (uint32_t i = 0; i < selection->manifest->images->len; i++) {
        const ImageEntry *entry = manifest_image(selection->manifest, i);
        selection->images[i] = catalog_add(catalog, entry, part->store);
        selection->keeps_image[i] = image_is_selected(selection->images[i], selection->filters) &&
                                    entry->samples && selection->has_slices &&
                                    selection->has_tasks && history_takes(part, &entry->id);
    }
}

PartSelection *part_selection_new(const HistoryPart *part, const Manifest *manifest,
                                  const bool *wanted, Catalog *catalog, Filter *const *filters) {
    PartSelection *selection = g_new(PartSelection, 1);
    *selection =
        (PartSelection){.part = part,
                        .manifest = manifest,
                        .filters = filters,
                        .slices = g_new0(bool, manifest->slices->len),
                        .meters = g_new0(bool, manifest->meters->len),
                        .tasks = g_new0(bool, manifest->tasks->len),
                        .keeps_image = g_new0(bool, manifest->images->len),
                        .images = g_new0(Image *, manifest->images->len),
                        .keeps_all_groups = !filters[SELECT_CPU] && !filters[SELECT_FUNCTION],
                        .used_tasks = g_new0(bool, manifest->tasks->len),
                        .used_images = g_new0(bool, manifest->images->len)};
    select_slices(selection, wanted);
    select_tasks(selection);
    select_images(selection, catalog);
    return selection;
}

void part_selection_free(PartSelection *selection) {
    if (!selection)
        return;
    g_free(selection->slices);
    g_free(selection->meters);
    g_free(selection->tasks);
    g_free(selection->keeps_image);
    g_free(selection->images);
    stack_tree_free(selection->stacks);
    g_free(selection->functions);
    g_free(selection->function_verdicts);
    g_free(selection->used_tasks);
    g_free(selection->used_images);
    g_free(selection->used_frames);
    g_clear_pointer(&selection->used_programs, g_hash_table_unref);
    g_free(selection);
}

Manifest *part_read_stacks_layer(const HistoryPart *part, GError **error) {
    part_choose_layer(part->part, LAYER_STACKS);
    g_autoptr(Manifest) own = part_read_manifest(part->part, error);
    if (!own)
        return NULL;
    const Manifest *other = part->manifest;
    bool alike = own->slices->len == other->slices->len && own->tasks->len == other->tasks->len;
    for (uint32_t i = 0; alike && i < own->slices->len; i++)
        alike = manifest_slice(own, i)->n_meters == manifest_slice(other, i)->n_meters;
    if (!alike)
        error_set(error, ERROR_DAMAGED, "%s has stacks that do not match its counts",
                  part_epoch_name(part->part));
    return alike ? g_steal_pointer(&own) : NULL;
}

static bool load_stacks(PartSelection *selection, GError **error) {
    if (!selection->stacks)
        selection->stacks = part_read_stacks(selection->part->part, selection->manifest, error);
    return selection->stacks != NULL;
}

bool part_selection_read_stacks(PartSelection *selection, GError **error) {
    if (!load_stacks(selection, error))
        return false;
    if (!selection->used_frames)
        selection->used_frames = g_new0(bool, (size_t)selection->manifest->n_frames + 1);
    return true;
}

bool part_selection_read_functions(PartSelection *selection, SymbolVerdicts *natives,
                                   GError **error) {
    selection->native_functions = natives;
    if (!selection->has_functions || !selection->has_slices)
        return true;
    if (!load_stacks(selection, error))
        return false;
    selection->functions = part_functions_find(selection->stacks);
    selection->function_verdicts =
        g_new0(int8_t, function_table_size(stack_tree_functions(selection->stacks)));
    return true;
}

void part_selection_drop_task(PartSelection *selection, uint32_t task) {
    selection->tasks[task] = selection->keeps_all_groups = false;
}

typedef struct {
    PartSelection *selection;
    uint32_t image;
    CountBatchVisitor *visit;
    void *data;
    Subset *subset; /* or NULL */
} Visit;

static bool keeps_cpu(PartSelection *selection, int32_t cpu) {
    Filter *filter = selection->filters[SELECT_CPU];
    if (cpu < 0 || cpu >= REMEMBERED_CPUS)
        return filter_keeps_number(filter, cpu);
    if (!selection->cpu_verdicts[cpu])
        selection->cpu_verdicts[cpu] = filter_keeps_number(filter, cpu) ? 1 : -1;
    return selection->cpu_verdicts[cpu] > 0;
}

static bool keeps_function(PartSelection *selection, const Image *image, const Count *count) {
    const Frame *frame = part_selection_function(selection, count);
    if (!frame)
        return symbol_verdicts_keep(selection->native_functions, image, count->offset);
    int8_t *verdict = &selection->function_verdicts[frame_function(frame)];
    if (!*verdict) {
        const RuntimeFunction *function = stack_tree_function(selection->stacks, frame);
        FunctionFacts facts = {.name = function->name, .runtime = function};
        *verdict = filter_would_keep_function(selection->filters[SELECT_FUNCTION], &facts) ? 1 : -1;
    }
    return *verdict > 0;
}

/* Leaves the selected counts at the start of the group, and returns how many they are. */
static size_t keep_counts(const Visit *visit, CountGroup *group) {
    PartSelection *selection = visit->selection;
    if (!selection->symbols && !selection->native_functions)
        return group->n_counts;
    const Image *image = selection->images[visit->image];
    size_t n = 0;
    for (const Count *count = group->counts; count < group->counts + group->n_counts; count++)
        if ((!selection->symbols ||
             symbol_verdicts_keep(selection->symbols, image, count->offset)) &&
            (!selection->native_functions || keeps_function(selection, image, count)))
            group->counts[n++] = *count;
    return group->n_counts = n;
}

/* Likewise for the groups of a batch. */
static size_t keep_groups(const Visit *visit, CountGroup *groups, size_t n_groups) {
    PartSelection *selection = visit->selection;
    size_t n = 0;
    for (CountGroup *group = groups; group < groups + n_groups; group++)
        if (selection->tasks[group->task] &&
            selection->meters[group_meter(selection->manifest, group)] &&
            (!selection->filters[SELECT_CPU] || keeps_cpu(selection, group->cpu)) &&
            keep_counts(visit, group))
            groups[n++] = *group;
    return n;
}

static void use_callers(PartSelection *selection, const CountGroup *group) {
    for (size_t i = 0; i < group->n_counts; i++)
        for (uint32_t at = group->counts[i].caller; at && !selection->used_frames[at];) {
            const Frame *frame = stack_tree_frame(selection->stacks, at);
            selection->used_frames[at] = true;
            if (!frame_is_function(frame))
                selection->used_images[frame->image] = true;
            at = frame->caller;
        }
}

static void count_function_tasks(PartSelection *selection, const CountGroup *groups, size_t n) {
    uint64_t samples = 0;
    for (const CountGroup *group = groups; group < groups + n; group++)
        if (task_has_functions(selection->manifest, group->task))
            for (size_t i = 0; i < group->n_counts; i++)
                samples += group->counts[i].samples;
    __atomic_add_fetch(&selection->function_task_samples, samples, __ATOMIC_RELAXED);
}

static void visit_selected(CountGroup *groups, size_t n_groups, void *data) {
    const Visit *visit = data;
    PartSelection *selection = visit->selection;
    if (!selection->keeps_all_groups || selection->symbols)
        n_groups = keep_groups(visit, groups, n_groups);
    if (visit->subset)
        n_groups = subset_take(visit->subset, groups, n_groups);
    if (n_groups == 0)
        return;
    if (!selection->used_images[visit->image])
        selection->used_images[visit->image] = true;
    bool *used_tasks = selection->used_tasks;
    for (size_t i = 0; i < n_groups; i++) /* other threads mark tasks too */
        if (!__atomic_load_n(&used_tasks[groups[i].task], __ATOMIC_RELAXED))
            __atomic_store_n(&used_tasks[groups[i].task], true, __ATOMIC_RELAXED);
    for (size_t i = 0; selection->used_frames && i < n_groups; i++)
        use_callers(selection, &groups[i]);
    if (selection->has_functions)
        count_function_tasks(selection, groups, n_groups);
    visit->visit(groups, n_groups, visit->data);
}

bool part_selection_visit_batches(PartSelection *selection, uint32_t image,
                                  CountBatchVisitor *visit, void *data, GError **error) {
    if (!selection->keeps_image[image])
        return true;
    g_autoptr(Subset) subset =
        selection->subset ? subset_new(selection->subset, selection->manifest, image) : NULL;
    return part_read_batches(selection->part->part, selection->manifest, image, visit_selected,
                             &(Visit){selection, image, visit, data, subset}, error);
}

bool part_selection_visit(PartSelection *selection, uint32_t image, CountVisitor *visit, void *data,
                          GError **error) {
    return part_selection_visit_batches(selection, image, counts_visit_each,
                                        &(EachGroup){visit, data}, error);
}
