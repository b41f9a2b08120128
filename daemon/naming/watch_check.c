#include "daemon/naming/watch_check.h"

#include "daemon/naming/file_jobs.h"

struct WatchCheck {
    WatchCheckParts parts;
    FileIdentity identity;
    int watch;
    GPtrArray *code_list;
};

WatchCheck *watch_check_new(const WatchCheckParts *parts, const FileIdentity *identity, int watch) {
    WatchCheck *watch_check = g_new(WatchCheck, 1);
    *watch_check = (WatchCheck){*parts, *identity, watch,
                                g_ptr_array_new_with_free_func((GDestroyNotify)mapped_code_unref)};
    return watch_check;
}

void watch_check_free(WatchCheck *watch_check) {
    if (watch_check)
        g_ptr_array_unref(watch_check->code_list);
    g_free(watch_check);
}

void watch_check_add(WatchCheck *watch_check, MappedCode *code) {
    code->check.unconfirmed_stamp = code->check.wanted_stamp;
    g_ptr_array_add(watch_check->code_list, mapped_code_ref(code));
}

/* A change that the watch reported came after this code was mapped. */
static bool may_have_been_wrong(const WatchCheck *watch_check, const JobResult *result) {
    WatchState state = watches_state(watch_check->parts.watches, watch_check->watch);
    if (result->outcome == JOB_FAILED)
        return state == WATCH_WRITER_LEFT;
    return state != WATCH_CHANGED &&
           !image_id_equal(&result->file.identity.id, &watch_check->identity.id);
}

static void on_looked(const JobResult *result, GBytes *bytes, void *data) {
    (void)bytes;
    WatchCheck *watch_check = data;

    bool wrong = may_have_been_wrong(watch_check, result);
    if (wrong)
        watches_drop(watch_check->parts.watches, watch_check->watch);
    for (guint i = 0; i < watch_check->code_list->len; i++) {
        MappedCode *code = watch_check->code_list->pdata[i];
        code->check.jobs--;
        if (wrong)
            mapped_code_unidentify(code);
        else
            code->check.unconfirmed_stamp = 0;
    }
    watch_check_free(watch_check);
}

void watch_check_confirm(WatchCheck *watch_check) {
    const MappedCode *latest = watch_check->code_list->pdata[watch_check->code_list->len - 1];
    g_autofree Job *job = file_job_new(watch_check->parts.processes, JOB_IDENTIFY, latest);
    job->file.known = watch_check->identity;
    job->file.only_compare = true;
    for (guint i = 0; i < watch_check->code_list->len; i++)
        ((MappedCode *)watch_check->code_list->pdata[i])->check.jobs++;
    workers_submit(watch_check->parts.workers, job, URGENT, on_looked, watch_check);
}
