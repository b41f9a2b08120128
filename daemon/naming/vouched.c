#include "daemon/naming/vouched.h"

#include "daemon/naming/file_jobs.h"

struct Vouched {
    VouchedParts parts;
    FileIdentity identity;
    int watch;
    GPtrArray *sources;
};

Vouched *vouched_new(const VouchedParts *parts, const FileIdentity *identity, int watch) {
    Vouched *vouched = g_new(Vouched, 1);
    *vouched = (Vouched){*parts, *identity, watch,
                         g_ptr_array_new_with_free_func((GDestroyNotify)source_unref)};
    return vouched;
}

void vouched_free(Vouched *vouched) {
    if (vouched)
        g_ptr_array_unref(vouched->sources);
    g_free(vouched);
}

void vouched_add(Vouched *vouched, Source *source) {
    source->vouched_stamp = source->wanted_stamp;
    g_ptr_array_add(vouched->sources, source_ref(source));
}

/* A change that the watch announced came after these sources were mapped. */
static bool may_have_been_wrong(const Vouched *vouched, const JobResult *result) {
    WatchState state = watches_state(vouched->parts.watches, vouched->watch);
    if (result->outcome == JOB_FAILED)
        return state == WATCH_WRITER_LEFT;
    return state != WATCH_CHANGED &&
           !image_id_equal(&result->file.identity.id, &vouched->identity.id);
}

static void on_looked(const JobResult *result, GBytes *bytes, void *data) {
    (void)bytes;
    Vouched *vouched = data;
    VouchedParts parts = vouched->parts;
    bool wrong = may_have_been_wrong(vouched, result);
    if (wrong)
        watches_drop(parts.watches, vouched->watch);
    for (guint i = 0; i < vouched->sources->len; i++) {
        Source *source = vouched->sources->pdata[i];
        source->jobs--;
        if (wrong) {
            source_identify(source, IMAGE_UNVERIFIED, &source->id);
            source->state = SOURCE_UNCHECKED;
            source->base = 0;
        } else {
            source->vouched_stamp = 0;
        }
    }
    vouched_free(vouched);
    parts.progress(parts.data);
}

void vouched_confirm(Vouched *vouched) {
    const Source *latest = vouched->sources->pdata[vouched->sources->len - 1];
    g_autofree Job *job = source_job_new(vouched->parts.processes, JOB_IDENTIFY, latest);
    job->file.known = vouched->identity;
    job->file.only_compare = true;
    for (guint i = 0; i < vouched->sources->len; i++)
        ((Source *)vouched->sources->pdata[i])->jobs++;
    pool_submit(vouched->parts.pool, job, URGENT, on_looked, vouched);
}
