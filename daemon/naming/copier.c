#include "daemon/naming/copier.h"

#include "daemon/naming/file_jobs.h"

#define CANDIDATES_MAX 16384

/* An image that has DWARF, and is to be kept. */
typedef struct {
    ImageId id;
    uint64_t samples, next_try;
} Candidate;

typedef struct {
    Copier *copier;
    Source *source;
} Keeping;

struct Copier {
    const Config *config;
    Pool *pool;
    Processes *processes;
    void (*progress)(void *data);
    void *data;
    GHashTable *candidates;
};

static void on_kept(const JobResult *result, GBytes *bytes, void *data) {
    (void)bytes;
    g_autofree Keeping *keeping = data;
    Copier *copier = keeping->copier;
    Candidate *candidate = g_hash_table_lookup(copier->candidates, &keeping->source->id);
    if (candidate && result->outcome == JOB_FAILED)
        candidate->next_try = 2 * candidate->samples;
    keeping->source->jobs--;
    source_unref(keeping->source);
    copier->progress(copier->data);
}

void copier_count(Copier *copier, Source *source, uint32_t samples) {
    if (!source->has_dwarf || source->kind != IMAGE_FILE)
        return;
    Candidate *candidate = g_hash_table_lookup(copier->candidates, &source->id);
    if (!candidate) {
        if (g_hash_table_size(copier->candidates) >= CANDIDATES_MAX)
            g_hash_table_remove_all(copier->candidates);
        candidate = g_new(Candidate, 1);
        *candidate = (Candidate){.id = source->id, .next_try = SAMPLES_BEFORE_KEEPING};
        g_hash_table_insert(copier->candidates, &candidate->id, candidate);
    }
    candidate->samples += samples;
    if (candidate->samples < candidate->next_try)
        return;

    candidate->next_try = UINT64_MAX;
    g_autofree Job *job = source_job_new(copier->processes, JOB_KEEP, source);
    job->file.known.id = source->id;
    job->file.quota_bytes = copier->config->max_bytes / 4;
    Keeping *keeping = g_new(Keeping, 1);
    *keeping = (Keeping){copier, source_ref(source)};
    source->jobs++;
    pool_submit(copier->pool, job, URGENT, on_kept, keeping);
}

void copier_forget(Copier *copier, const ImageId *id) {
    g_hash_table_remove(copier->candidates, id);
}

Copier *copier_new(const Config *config, Pool *pool, Processes *processes,
                   void (*progress)(void *data), void *data) {
    GHashTable *candidates = g_hash_table_new_full(image_id_hash, image_id_equal, NULL, g_free);
    Copier *copier = g_new(Copier, 1);
    *copier = (Copier){config, pool, processes, progress, data, candidates};
    return copier;
}

void copier_free(Copier *copier) {
    if (copier)
        g_hash_table_unref(copier->candidates);
    g_free(copier);
}
