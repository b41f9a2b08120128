#include "lib/query/program_share.h"

/* The totals of programs know nothing of builds, tasks or CPUs. */
static bool has_totals(Filter *const *filters) {
    bool has = true;
    for (Selector s = 0; s < N_SELECTORS; s++)
        has &= !filters[s] || s == SELECT_HOST || s == SELECT_EVENT || s == SELECT_IMAGE ||
               s == SELECT_SYMBOL;
    return has;
}

static uint64_t *total_of(ProgramShare *share, const char *app) {
    uint64_t *samples = g_hash_table_lookup(share->totals, app);
    if (!samples)
        g_hash_table_insert(share->totals, (char *)app, samples = g_new0(uint64_t, 1));
    return samples;
}

static void add_totals(ProgramShare *share, Profile *profile, const PartSelection *selection) {
    const Manifest *manifest = selection->manifest;
    share->totals = share->totals ?: g_hash_table_new_full(NULL, NULL, NULL, g_free);
    g_autoptr(GHashTable) known = g_hash_table_new(NULL, NULL); /* by the manifest's text */
    for (uint32_t i = 0; !selection->part->is_counted && i < manifest->slices->len; i++) {
        const Slice *slice = manifest_slice(manifest, i);
        for (uint32_t p = 0; p < slice->n_programs; p++) {
            const ProgramTotal *total = manifest_program(manifest, slice, p);
            if (!selection->meters[slice->first_meter + total->meter])
                continue;
            uint64_t *samples = g_hash_table_lookup(known, total->app);
            if (!samples) {
                samples = total_of(share, profile_intern(profile, total->app));
                g_hash_table_insert(known, (char *)total->app, samples);
            }
            *samples += total->samples;
        }
    }
}

typedef struct {
    ProgramShare *share;
    const bool *runs_it; /* for each task */
} OwnSamples;

static void add_own_group(CountGroup *group, void *data) {
    const OwnSamples *own = data;
    for (size_t i = 0; own->runs_it[group->task] && i < group->n_counts; i++)
        own->share->own_samples += group->counts[i].samples;
}

/* Damage was reported when the counts were first read. */
static void add_image(ProgramShare *share, PartSelection *selection, uint32_t image) {
    const Manifest *manifest = selection->manifest;
    const char *path = selection->images[image]->asked_path;
    g_autofree bool *runs_it = g_new(bool, manifest->tasks->len);
    bool has_own = false, has_others = false;
    for (uint32_t i = 0; i < manifest->tasks->len; i++) {
        runs_it[i] =
            selection->used_tasks[i] && g_strcmp0(manifest_task(manifest, i)->app, path) == 0;
        has_own |= runs_it[i];
        has_others |= selection->used_tasks[i] && !runs_it[i];
    }
    if (!has_own)
        return;
    share->program = path;
    if (selection->keeps_all_groups && !has_others)
        share->own_samples += manifest_image(manifest, image)->samples;
    else if (has_totals(selection->filters))
        part_selection_visit(selection, image, add_own_group, &(OwnSamples){share, runs_it}, NULL);
}

void program_share_add(ProgramShare *share, Profile *profile, PartSelection *selection) {
    uint32_t flags = manifest_slice(selection->manifest, 0)->flags;
    share->lacks_totals |= (flags & SLICE_THINNED) && (flags & SLICE_NO_OFFSETS);
    add_totals(share, profile, selection);
    for (uint32_t i = 0; i < selection->manifest->images->len; i++) {
        const Image *image = selection->images[i];
        if (selection->keeps_image[i] && image->kind == IMAGE_FILE && image->asked_path &&
            (!share->program || g_str_equal(share->program, image->asked_path)))
            add_image(share, selection, i);
    }
}

void program_share_clear(ProgramShare *share) {
    g_clear_pointer(&share->totals, g_hash_table_unref);
}

double program_share_elsewhere(const ProgramShare *share, Profile *profile) {
    const uint64_t *total =
        g_hash_table_lookup(share->totals, profile_intern(profile, share->program));
    uint64_t samples = total ? *total : 0;
    return has_totals(profile->filters) && !share->lacks_totals && share->own_samples <= samples
               ? percent_of(samples - share->own_samples, samples)
               : -1;
}
