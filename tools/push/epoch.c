#include "tools/push/epoch.h"

#include "lib/select/shown_paths.h"
#include "tools/cli/cli.h"

/* Asks every filter about every name, so that each learns those that exist. */
static void mark(PushEpoch *epoch, Filter *const *filters) {
    const Manifest *manifest = epoch->manifest;
    for (uint32_t i = 0; i < manifest->slices->len; i++) {
        const Slice *slice = manifest_slice(manifest, i);
        bool host = filter_keeps(filters[SELECT_HOST], manifest_host(manifest, slice->host)->name);
        for (uint32_t m = 0; m < slice->n_meters; m++)
            epoch->keeps_meter[slice->first_meter + m] =
                filter_keeps(filters[SELECT_EVENT], manifest_meter(manifest, slice, m)->event) &&
                host;
    }
    for (uint32_t i = 0; i < manifest->tasks->len; i++) {
        const Task *task = manifest_task(manifest, i);
        const char *const names[N_SELECTORS] = {
            [SELECT_APP] = task->app,     [SELECT_CGROUP] = task->cgroup,
            [SELECT_UNIT] = task->cgroup, [SELECT_CONTAINER] = task->cgroup,
            [SELECT_JOB] = task->job,     [SELECT_RANK] = task->rank};
        static const Selector selectors[] = {SELECT_APP,       SELECT_CGROUP, SELECT_UNIT,
                                             SELECT_CONTAINER, SELECT_JOB,    SELECT_RANK};
        epoch->keeps_task[i] = true;
        for (size_t s = 0; s < G_N_ELEMENTS(selectors); s++)
            epoch->keeps_task[i] &= filter_keeps(filters[selectors[s]], names[selectors[s]]);
    }
    catalog_forget_verdicts(&epoch->profile->catalog);
    for (uint32_t i = 0; i < manifest->images->len; i++)
        epoch->keeps_image[i] =
            image_is_selected(epoch->images[i], filters) && manifest_image(manifest, i)->samples;
}

typedef struct {
    PushEpoch *epoch;
    PartUse *use;
    uint32_t image;
    uint32_t slice; /* the latest */
    bool disordered;
} Survey;

static void add_sites(CountGroup *group, void *data) {
    Survey *survey = data;
    PushEpoch *epoch = survey->epoch;
    survey->disordered |= group->slice < survey->slice;
    survey->slice = group->slice;
    if (!push_epoch_keeps(epoch, group))
        return;
    survey->use->tasks[group->task] = survey->use->images[survey->image] = true;
    for (const Count *count = group->counts; count < group->counts + group->n_counts; count++) {
        sites_add(epoch->sites, epoch->images[survey->image], count->offset);
        for (uint32_t number = count->caller; number && !epoch->frame_sites[number];) {
            const Frame *frame = stack_tree_frame(epoch->stacks, number);
            epoch->frame_sites[number] =
                sites_add(epoch->sites, epoch->images[frame->image], frame->offset);
            survey->use->images[frame->image] = true;
            number = frame->caller;
        }
    }
}

static bool survey_image(PushEpoch *epoch, PartUse *use, uint32_t image, GError **error) {
    Survey survey = {.epoch = epoch, .use = use, .image = image};
    return part_read_counts(epoch->part, epoch->manifest, image, add_sites, &survey, error) &&
           (!survey.disordered ||
            FAIL(error, ERROR_DAMAGED, "the counts of image %s are out of order",
                 image_id_text(&epoch->images[image]->id).text));
}

static bool note_damage(PushEpoch *epoch, GError *failure, GError **error) {
    if (!error_is(failure, ERROR_DAMAGED) && !error_is(failure, ERROR_NOT_FOUND)) {
        g_propagate_error(error, failure);
        return false;
    }
    epoch->damage = epoch->damage ?: g_strdup(failure->message);
    g_error_free(failure);
    return true;
}

/* A row is known by its stack and replaces its like, so one that lacked its callers or some of its
 * samples could spoil what an earlier push had sent. What is damaged is therefore left out whole.
 */
static bool survey_images(PushEpoch *epoch, PartUse *use, GError **error) {
    const Manifest *manifest = epoch->manifest;
    GError *failure = NULL;
    for (uint32_t i = 0; i < manifest->images->len; i++) {
        if (!epoch->keeps_image[i])
            continue;
        if (!epoch->stacks &&
            !(epoch->stacks = part_read_stacks(epoch->part, manifest, &failure))) {
            memset(epoch->keeps_image, 0, manifest->images->len * sizeof *epoch->keeps_image);
            return note_damage(epoch, failure, error);
        }
        epoch->frame_sites = epoch->frame_sites ?: g_new0(Site *, (size_t)manifest->n_frames + 1);
        epoch->keeps_image[i] = survey_image(epoch, use, i, &failure);
        if (failure && !note_damage(epoch, g_steal_pointer(&failure), error))
            return false;
    }
    return true;
}

static void warn_of_each(const GPtrArray *messages) {
    for (guint i = 0; i < messages->len; i++)
        cli_warning("%s", (const char *)messages->pdata[i]);
}

PushEpoch *push_epoch_load(const char *store, Part *part, const Manifest *manifest,
                           Filter *const *filters, const NameOptions *options, GError **error) {
    g_autoptr(PushEpoch) epoch = g_new(PushEpoch, 1);
    *epoch = (PushEpoch){.part = part,
                         .manifest = manifest,
                         .sites = sites_new(),
                         .profile = profile_new(),
                         .images = g_new(Image *, manifest->images->len),
                         .keeps_image = g_new0(bool, manifest->images->len),
                         .keeps_task = g_new0(bool, manifest->tasks->len),
                         .keeps_meter = g_new0(bool, manifest->meters->len)};
    for (uint32_t i = 0; i < manifest->images->len; i++)
        epoch->images[i] =
            catalog_add(&epoch->profile->catalog, manifest_image(manifest, i), store);
    /* The first time is the filters' survey. */
    mark(epoch, filters);
    mark(epoch, filters);
    g_auto(PartUse) use = part_use_make(manifest, NULL, filters);
    if (!survey_images(epoch, &use, error))
        return NULL;
    part_use_show(&use, &epoch->profile->catalog, filters);
    if (!query_name_sites(epoch->profile, epoch->sites, options, "sent", error))
        return NULL;
    warn_of_each(epoch->profile->warnings);
    warn_of_each(epoch->profile->notices);
    return g_steal_pointer(&epoch);
}

void push_epoch_free(PushEpoch *epoch) {
    if (!epoch)
        return;
    stack_tree_free(epoch->stacks);
    sites_free(epoch->sites);
    profile_free(epoch->profile);
    g_free(epoch->frame_sites);
    g_free(epoch->images);
    g_free(epoch->keeps_image);
    g_free(epoch->keeps_task);
    g_free(epoch->keeps_meter);
    g_free(epoch->damage);
    g_free(epoch);
}
