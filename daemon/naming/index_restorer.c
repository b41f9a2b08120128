#include "daemon/naming/index_restorer.h"

#include "daemon/naming/file_jobs.h"

#define TRY_AGAIN_US (2 * G_TIME_SPAN_SECOND)

/* Where an image's file was last seen. */
typedef struct {
    ImageId id;
    MappedCode *mapping; /* a copy that is no image, so that retention may collect the image */
    GList link;          /* in `recent` */
    bool is_wanted;
} Place;

/* One file at a time, so that a disk that stays full costs little. */
typedef struct {
    IndexRestorer *restorer;
    GQueue ids; /* ImageId *; a job is running for the first */
    int64_t delay_us;
} Line;

struct IndexRestorer {
    RestorerParts parts;
    GHashTable *places;
    GQueue recent; /* Place *, the latest first */
    Line first_tries, later_tries;
    bool saving_kernel, saving_modules;
};

static void place_free(void *place) {
    mapped_code_unref(((Place *)place)->mapping);
    g_free(place);
}

IndexRestorer *index_restorer_new(const RestorerParts *parts) {
    IndexRestorer *restorer = g_new(IndexRestorer, 1);
    *restorer = (IndexRestorer){
        .parts = *parts,
        .places = g_hash_table_new_full(image_id_hash, image_id_equal, NULL, place_free),
        .first_tries = {.restorer = restorer},
        .later_tries = {.restorer = restorer, .delay_us = TRY_AGAIN_US},
    };
    return restorer;
}

void index_restorer_free(IndexRestorer *restorer) {
    g_hash_table_unref(restorer->places);
    g_free(restorer);
}

static void note_code(IndexRestorer *restorer, const MappedCode *code) {
    Place *place = g_hash_table_lookup(restorer->places, &code->id);
    if (place) {
        g_queue_unlink(&restorer->recent, &place->link);
    } else {
        place = g_new(Place, 1);
        *place = (Place){.id = code->id, .link.data = place};
        g_hash_table_insert(restorer->places, &place->id, place);
    }
    g_queue_push_head_link(&restorer->recent, &place->link);
    if (!place->mapping || place->mapping->use.pid != code->use.pid ||
        place->mapping->mapping.time_ns != code->mapping.time_ns) {
        mapped_code_unref(place->mapping);
        place->mapping = mapped_code_new_doubted(code, code->use.pid, code->mapping.time_ns);
        place->mapping->check.in_archive = code->check.in_archive;
    }
    if (restorer->recent.length > RESTORABLE_IMAGES_MAX)
        g_hash_table_remove(restorer->places,
                            &((Place *)g_queue_pop_tail_link(&restorer->recent)->data)->id);
}

void index_restorer_note(IndexRestorer *restorer, const GPtrArray *code_list) {
    for (guint i = 0; i < code_list->len; i++)
        if (((const MappedCode *)code_list->pdata[i])->kind == IMAGE_FILE)
            note_code(restorer, code_list->pdata[i]);
}

/* The process's own mapping while that lasts, since the file may have no path any more. */
static const MappedCode *best_code(const IndexRestorer *restorer, const Place *place) {
    const Process *process = processes_find(restorer->parts.processes, place->mapping->use.pid);
    const Mapping *mapping =
        process ? address_space_find(process->space, place->mapping->mapping.start) : NULL;
    return mapping && mapping->code->kind == IMAGE_FILE &&
                   image_id_equal(&mapping->code->id, &place->id)
               ? mapping->code
               : place->mapping;
}

static JobDone on_tried;

static void try_first(Line *line) {
    const RestorerParts *parts = &line->restorer->parts;
    const Place *place = NULL;
    while (line->ids.length > 0 &&
           !(place = g_hash_table_lookup(line->restorer->places, g_queue_peek_head(&line->ids))))
        g_free(g_queue_pop_head(&line->ids));
    if (!place)
        return;
    const MappedCode *code = best_code(line->restorer, place);
    g_autofree Job *job = file_job_new(parts->processes, JOB_RESTORE, code);
    job->file.known.id = place->id;
    job->file.unwind_data = parts->config->stacks == STACKS_UNWIND;
    job->file.mapped_wall_ns = mapped_code_wall_ns(code);
    if (line->delay_us)
        workers_submit_later(parts->workers, job, line->delay_us, on_tried, line);
    else
        workers_submit(parts->workers, job, BACKGROUND, on_tried, line);
}

static void join(Line *line, const ImageId *id) {
    g_queue_push_tail(&line->ids, g_memdup2(id, sizeof *id));
    if (line->ids.length == 1)
        try_first(line);
}

static void on_tried(const JobResult *result, G_GNUC_UNUSED GBytes *bytes, void *data) {
    Line *line = data;
    IndexRestorer *restorer = line->restorer;
    g_autofree ImageId *id = g_queue_pop_head(&line->ids);
    bool unsaved = result->outcome == JOB_DONE && result->file.identity.unsaved;
    if (line == &restorer->later_tries)
        line->delay_us = unsaved || line->ids.length == 0 ? TRY_AGAIN_US : 0;
    try_first(line);
    Place *place = g_hash_table_lookup(restorer->places, id);
    if (unsaved)
        join(&restorer->later_tries, id);
    else if (place)
        place->is_wanted = false;
    if (result->outcome == JOB_DONE && result->file.is_new)
        file_namer_keep_again(restorer->parts.files, id);
}

static void on_saved(G_GNUC_UNUSED const JobResult *result, G_GNUC_UNUSED GBytes *bytes,
                     void *is_saving) {
    *(bool *)is_saving = false;
}

void index_restorer_restore(IndexRestorer *restorer, const MissingNames *image) {
    const RestorerParts *parts = &restorer->parts;
    Place *place = g_hash_table_lookup(restorer->places, &image->id);
    if (place && !place->is_wanted) {
        place->is_wanted = true;
        join(&restorer->first_tries, &image->id);
    } else if (image->kind == IMAGE_JIT) {
        jit_namer_index_again(parts->jit, &image->id);
    } else if (image->kind == IMAGE_MODULE && !restorer->saving_modules) {
        restorer->saving_modules = true;
        g_autofree Job *job = g_new0(Job, 1);
        job->type = JOB_KERNEL_CODE;
        job->code.kernel_id = parts->kernel->text->id;
        job->code.n_granules = JOB_ADDRESSES_MAX + 1;
        workers_submit(parts->workers, job, BACKGROUND, on_saved, &restorer->saving_modules);
    } else if ((image->kind == IMAGE_KERNEL || image->kind == IMAGE_VDSO) &&
               !restorer->saving_kernel) {
        restorer->saving_kernel = true;
        workers_submit(parts->workers, &(Job){.type = JOB_KERNEL}, BACKGROUND, on_saved,
                       &restorer->saving_kernel);
    }
}

bool index_restorer_is_busy(const IndexRestorer *restorer) {
    return restorer->first_tries.ids.length > 0 || restorer->saving_kernel ||
           restorer->saving_modules;
}
