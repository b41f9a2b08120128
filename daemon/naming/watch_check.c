#include "daemon/naming/watch_check.h"

#include "daemon/naming/file_jobs.h"

struct WatchCheck {
    WatchCheckParts parts;
    FileIdentity identity;
    int watch;
    GPtrArray *codes;
};

WatchCheck *watch_check_new(const WatchCheckParts *parts, const FileIdentity *identity, int watch) {
    WatchCheck *vouched = g_new(WatchCheck, 1);
    *vouched = (WatchCheck){*parts, *identity, watch,
                            g_ptr_array_new_with_free_func((GDestroyNotify)mapped_code_unref)};
    return vouched;
}

void watch_check_free(WatchCheck *vouched) {
    if (vouched)
        g_ptr_array_unref(vouched->codes);
    g_free(vouched);
}

void watch_check_add(WatchCheck *vouched, MappedCode *code) {
    code->vouched_stamp = code->wanted_stamp;
    g_ptr_array_add(vouched->codes, mapped_code_ref(code));
}

/* A change that the watch announced came after these sources were mapped. */
static bool may_have_been_wrong(const WatchCheck *vouched, const JobResult *result) {
    WatchState state = watches_state(vouched->parts.watches, vouched->watch);
    if (result->outcome == JOB_FAILED)
        return state == WATCH_WRITER_LEFT;
    return state != WATCH_CHANGED &&
           !image_id_equal(&result->file.identity.id, &vouched->identity.id);
}

static void on_looked(const JobResult *result, GBytes *bytes, void *data) {
    (void)bytes;
    WatchCheck *vouched = data;
    WatchCheckParts parts = vouched->parts;
    bool wrong = may_have_been_wrong(vouched, result);
    if (wrong)
        watches_drop(parts.watches, vouched->watch);
    for (guint i = 0; i < vouched->codes->len; i++) {
        MappedCode *code = vouched->codes->pdata[i];
        code->jobs--;
        if (wrong) {
            mapped_code_identify(code, IMAGE_UNVERIFIED, &code->id);
            code->state = MAPPED_CODE_UNCHECKED;
            code->base = 0;
        } else {
            code->vouched_stamp = 0;
        }
    }
    watch_check_free(vouched);
    parts.progress(parts.data);
}

void watch_check_confirm(WatchCheck *vouched) {
    const MappedCode *latest = vouched->codes->pdata[vouched->codes->len - 1];
    g_autofree Job *job = file_job_new(vouched->parts.processes, JOB_IDENTIFY, latest);
    job->file.known = vouched->identity;
    job->file.only_compare = true;
    for (guint i = 0; i < vouched->codes->len; i++)
        ((MappedCode *)vouched->codes->pdata[i])->jobs++;
    pool_submit(vouched->parts.pool, job, URGENT, on_looked, vouched);
}
