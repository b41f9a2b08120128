#include "tools/push/epoch.h"

#include "lib/query/runtime_functions.h"
#include "lib/select/shown_paths.h"
#include "tools/cli/cli.h"

typedef struct {
    PushEpoch *epoch;
    uint32_t image;
    uint32_t slice; /* the latest */
    bool disordered;
} Survey;

static void add_sites(CountGroup *group, void *data) {
    Survey *survey = data;
    PushEpoch *epoch = survey->epoch;
    survey->disordered |= group->slice < survey->slice && !manifest_is_of_waits(epoch->manifest);
    survey->slice = group->slice;
    const PartSelection *selection = epoch->selection;
    for (const Count *count = group->counts; count < group->counts + group->n_counts; count++) {
        sites_add(epoch->sites, selection->images[survey->image], count->offset);
        for (uint32_t number = count->caller; number && !epoch->frame_sites[number];) {
            const Frame *frame = stack_tree_frame(selection->stacks, number);
            uint64_t offset = frame->offset;
            const Image *image =
                frame_is_function(frame)
                    ? runtime_functions_locate(epoch->profile, selection->stacks, frame, &offset)
                    : selection->images[frame->image];
            epoch->frame_sites[number] = sites_add(epoch->sites, image, offset);
            number = frame->caller;
        }
    }
}

static bool survey_image(PushEpoch *epoch, uint32_t image, GError **error) {
    Survey survey = {.epoch = epoch, .image = image};
    return part_selection_visit(epoch->selection, image, add_sites, &survey, error) &&
           (!survey.disordered ||
            FAIL(error, ERROR_DAMAGED, "the counts of image %s are out of order",
                 image_id_text(&epoch->selection->images[image]->id).text));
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
static bool survey_images(PushEpoch *epoch, GError **error) {
    const Manifest *manifest = epoch->manifest;
    PartSelection *selection = epoch->selection;
    GError *failure = NULL;
    for (uint32_t i = 0; i < manifest->images->len; i++) {
        if (!selection->keeps_image[i])
            continue;
        if (!selection->stacks && !part_selection_read_stacks(selection, &failure)) {
            memset(selection->keeps_image, 0,
                   manifest->images->len * sizeof *selection->keeps_image);
            return note_damage(epoch, failure, error);
        }
        epoch->frame_sites = epoch->frame_sites ?: g_new0(Site *, (size_t)manifest->n_frames + 1);
        selection->keeps_image[i] = survey_image(epoch, i, &failure);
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
    *epoch = (PushEpoch){.manifest = manifest,
                         .sites = sites_new(),
                         .profile = profile_new(),
                         .wanted = g_new(bool, manifest->slices->len)};
    for (uint32_t i = 0; i < manifest->slices->len; i++)
        epoch->wanted[i] = true;
    epoch->part = (HistoryPart){store, part, manifest, .wanted = epoch->wanted};
    Catalog *catalog = &epoch->profile->catalog;
    /* The first is the filters' survey. */
    part_selection_free(
        part_selection_new(&epoch->part, manifest, epoch->wanted, catalog, filters));
    catalog_forget_verdicts(catalog);
    epoch->selection = part_selection_new(&epoch->part, manifest, epoch->wanted, catalog, filters);
    if (!survey_images(epoch, error))
        return NULL;
    shown_paths_add(epoch->selection);
    if (!query_name_sites(epoch->profile, epoch->sites, options, "sent", error))
        return NULL;
    warn_of_each(epoch->profile->warnings);
    warn_of_each(epoch->profile->notices);
    return g_steal_pointer(&epoch);
}

void push_epoch_free(PushEpoch *epoch) {
    if (!epoch)
        return;
    part_selection_free(epoch->selection);
    sites_free(epoch->sites);
    profile_free(epoch->profile);
    g_free(epoch->frame_sites);
    g_free(epoch->wanted);
    g_free(epoch->damage);
    g_free(epoch);
}
