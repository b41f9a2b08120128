#include "daemon/naming/binary_copier.h"

#include "daemon/naming/file_jobs.h"

#define CANDIDATES_MAX 16384

/* An image that has DWARF, and is to be kept. */
typedef struct {
    ImageId id;
    uint64_t samples, next_try;
} Candidate;

typedef struct {
    BinaryCopier *copier;
    MappedCode *code;
} Keeping;

struct BinaryCopier {
    const Config *config;
    Workers *workers;
    Processes *processes;
    GHashTable *candidates;
};

static void on_kept(const JobResult *result, GBytes *bytes, void *data) {
    (void)bytes;
    g_autofree Keeping *keeping = data;
    BinaryCopier *copier = keeping->copier;
    Candidate *candidate = g_hash_table_lookup(copier->candidates, &keeping->code->id);
    if (candidate && result->outcome == JOB_FAILED)
        candidate->next_try = 2 * candidate->samples;
    keeping->code->check.jobs--;
    mapped_code_unref(keeping->code);
}

static uint64_t samples_before_keeping(const BinaryCopier *copier, const MappedCode *code) {
    uint64_t by_size =
        copier->config->mode == RUN_FOR_RECORD ? 0 : code->image_kib / KEPT_KIB_PER_SAMPLE;
    return MIN(SAMPLES_BEFORE_KEEPING_MIN + by_size, SAMPLES_BEFORE_KEEPING_MAX);
}

static gboolean has_fewer_samples(G_GNUC_UNUSED void *id, void *candidate, void *samples) {
    return ((Candidate *)candidate)->samples < *(uint64_t *)samples;
}

/* The least sampled go, so that a stream of brief programs does not undo a service's count. */
static void halve_candidates(GHashTable *candidates) {
    for (uint64_t samples = 2; g_hash_table_size(candidates) > CANDIDATES_MAX / 2; samples *= 2)
        g_hash_table_foreach_remove(candidates, has_fewer_samples, &samples);
}

void binary_copier_count(BinaryCopier *copier, MappedCode *code, uint32_t samples) {
    if (!code->has_dwarf || code->kind != IMAGE_FILE)
        return;
    Candidate *candidate = g_hash_table_lookup(copier->candidates, &code->id);
    if (!candidate) {
        if (g_hash_table_size(copier->candidates) >= CANDIDATES_MAX)
            halve_candidates(copier->candidates);
        candidate = g_new(Candidate, 1);
        *candidate = (Candidate){.id = code->id, .next_try = samples_before_keeping(copier, code)};
        g_hash_table_insert(copier->candidates, &candidate->id, candidate);
    }
    candidate->samples += samples;
    if (candidate->samples < candidate->next_try)
        return;

    candidate->next_try = UINT64_MAX;
    g_autofree Job *job = file_job_new(copier->processes, JOB_KEEP, code);
    job->file.known.id = code->id;
    job->file.quota_bytes = copier->config->max_bytes / 4;
    Keeping *keeping = g_new(Keeping, 1);
    *keeping = (Keeping){copier, mapped_code_ref(code)};
    code->check.jobs++;
    workers_submit(copier->workers, job, URGENT, on_kept, keeping);
}

void binary_copier_forget(BinaryCopier *copier, const ImageId *id) {
    g_hash_table_remove(copier->candidates, id);
}

BinaryCopier *binary_copier_new(const Config *config, Workers *workers, Processes *processes) {
    GHashTable *candidates = g_hash_table_new_full(image_id_hash, image_id_equal, NULL, g_free);
    BinaryCopier *copier = g_new(BinaryCopier, 1);
    *copier = (BinaryCopier){config, workers, processes, candidates};
    return copier;
}

void binary_copier_free(BinaryCopier *copier) {
    if (copier)
        g_hash_table_unref(copier->candidates);
    g_free(copier);
}
