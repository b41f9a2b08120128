#include "lib/retention/retention.h"

#include <unistd.h>

#include "lib/format/layout.h"
#include "lib/retention/sweep.h"
#include "lib/store/digest.h"
#include "lib/store/images.h"

#define SWEEP_INTERVAL_NS NS_PER_HOUR
#define SLICE_IMAGES_MAX 8192U
#define DIGESTED_MIN_BYTES (4 * MIB) /* a smaller epoch is soon read */

struct Retention {
    int fd;
    char *path;
    StoreWriter *writer;
    ImagesInUse *in_use;
    ThinPause *pause;
    void *data;
    GPtrArray *warnings;
    int64_t opened_ns;          /* by the real clock */
    int64_t swept_ns;           /* when images last were; 0 if they are due */
    uint64_t digested_sequence; /* no epoch up to this one is tried again */
    const JournalRecord *appending;
    bool was_over_cap; /* when the limits began to be applied */
    bool is_resetting; /* so an image is removed however lately it was saved */

    Survey survey; /* has no store if the last one failed */
    RetentionStatus measured;
    uint64_t granted_bytes;
    uint64_t surveyed_journal_bytes, journal_ns;
};

static void warn(Retention *retention, const char *what, GError *error) {
    g_ptr_array_add(retention->warnings, g_strdup_printf("cannot %s: %s", what, error->message));
    g_error_free(error);
}

/* No process of an earlier daemon is still writing. Files' times lag the clock a little. */
static int64_t stale_ns(const Retention *retention) {
    return MAX(retention->opened_ns - (int64_t)NS_PER_SECOND,
               g_get_real_time() * (int64_t)NS_PER_US - (int64_t)IMAGE_LEASE_NS);
}

static bool survey_history(Retention *retention, GError **error) {
    Survey *survey = &retention->survey;
    store_free(survey->store);
    survey->store = store_open_fd(retention->fd, retention->path, error);
    if (survey->store)
        usage_measure(&survey->usage, survey->store);
    retention->surveyed_journal_bytes = store_writer_journal_bytes(retention->writer);
    retention->journal_ns = 0;
    return survey->store != NULL;
}

static uint64_t free_bytes(const Retention *retention, uint64_t kept_free_bytes) {
    const Survey *survey = &retention->survey;
    uint64_t taken = survey->usage.bytes + survey->images.bytes + kept_free_bytes;
    return survey->limits.max_bytes - MIN(taken, survey->limits.max_bytes);
}

/* While history is being thinned, images get no more than their headroom. */
static bool grant(Retention *retention, bool all_that_is_free, GError **error) {
    g_auto(ImageQuota) quota = IMAGE_QUOTA_INIT;
    if (!image_quota_lock(&quota, retention->fd, true, error))
        return false;
    Survey *survey = &retention->survey;
    const ImagesUsage *images = &survey->images;
    survey->images = usage_of_images(retention->fd);
    uint64_t reserve_bytes = plan_reserve_bytes(&survey->limits);
    uint64_t share_bytes = plan_images_share_bytes(&survey->limits);
    quota.left.bytes =
        all_that_is_free
            ? MIN(plan_unclaimed_bytes(survey), free_bytes(retention, reserve_bytes))
            : MIN(plan_headroom_bytes(survey), free_bytes(retention, reserve_bytes / 2));
    quota.left.names_bytes = share_bytes - MIN(images->bytes - images->binaries_bytes, share_bytes);
    quota.left.images = STORE_IMAGES_MAX - MIN(images->n, STORE_IMAGES_MAX);
    retention->granted_bytes = quota.left.bytes;
    return true;
}

static void widen(RetentionStatus *status, int64_t from_ns, int64_t to_ns) {
    status->from_ns = status->to_ns ? MIN(status->from_ns, from_ns) : from_ns;
    status->to_ns = MAX(status->to_ns, to_ns);
}

/* The journal and its epoch get half of the reserve; the rest is for the thinning that follows. */
static bool share_out(Retention *retention, GError **error) {
    if (!survey_history(retention, error) || !grant(retention, true, error))
        return false;
    const Survey *survey = &retention->survey;
    uint64_t left_bytes =
        free_bytes(retention, retention->granted_bytes) + retention->surveyed_journal_bytes;
    store_writer_set_room(retention->writer,
                          MIN(left_bytes, plan_reserve_bytes(&survey->limits)) / 2);
    RetentionStatus *status = &retention->measured;
    *status = (RetentionStatus){survey->usage.bytes + survey->images.bytes, .lost = status->lost};
    for (guint i = 0; i < survey->store->parts->len; i++) {
        const PartSummary *summary = part_summary(survey->store->parts->pdata[i]);
        widen(status, summary->first_start_ns, summary->end_ns);
        status->last_ns = summary->end_ns;
    }
    return true;
}

static bool remove_parts(const Store *store, guint first, guint n, GError **error) {
    for (guint i = first; i < first + n; i++)
        if (!layout_remove(store->epochs_fd, part_epoch_name(store->parts->pdata[i]), error))
            return false;
    return true;
}

static bool check_versions(const Store *store, guint first, guint n, GError **error) {
    for (guint i = first; i < first + n; i++)
        if (!part_check_version(store->parts->pdata[i], error))
            return false;
    return true;
}

/* Everything in epochs/ up to that name, or all if it is NULL. Returns how many, or -1. */
static int remove_through(const Store *store, const char *last, GError **error) {
    g_autoptr(GPtrArray) names = folder_list(store->epochs_fd, ".", error);
    int n = 0;
    for (guint i = 0; names && i < names->len; i++) {
        const char *name = names->pdata[i];
        if (!g_ascii_isdigit(*name) || (last && strcmp(name, last) > 0))
            continue;
        if (!layout_remove(store->epochs_fd, name, error))
            return -1;
        n++;
    }
    return names ? n : -1;
}

/* Where all the parts do not fit, takes fewer: first without the earlier thinned file, then by
 * halves. A store that was over its cap, as when that was lowered, is thinned all the same. */
static bool thin(Retention *retention, Step step, GError **error) {
    const Survey *survey = &retention->survey;
    const Store *store = survey->store;
    ThinOptions options = {
        .room_bytes = MAX(free_bytes(retention, retention->granted_bytes),
                          retention->was_over_cap ? survey->usage.bytes / 4 : 0),
        .seed = (uint64_t)g_random_int() << 32 | g_random_int(),
        .pause = retention->appending ? NULL : retention->pause,
        .data = retention->data,
    };
    if (options.pause) {
        uint64_t journal_bytes = MIN(options.room_bytes, plan_reserve_bytes(&survey->limits)) / 4;
        store_writer_set_room(retention->writer, journal_bytes);
        options.room_bytes -= journal_bytes;
    }
    for (;;) {
        g_autoptr(GError) problem = NULL;
        options.bytes = plan_thinned_bytes(survey, step);
        if (thin_parts(store, step.first, step.n, &options, retention->warnings, &problem))
            return remove_parts(store, step.first, step.n, error);
        if (!error_is(problem, ERROR_OVER_QUOTA) || step.n == 1) {
            g_propagate_error(error, g_steal_pointer(&problem));
            return false;
        }
        bool skips = part_folding(store->parts->pdata[step.first]);
        step.first += skips;
        step.n = skips ? step.n - 1 : step.n / 2;
    }
}

static bool collect_images(Retention *retention, GError **error) {
    g_autoptr(GHashTable) kept = image_set_new();
    if (retention->in_use)
        retention->in_use(kept, retention->data);
    if (retention->appending)
        image_set_add_record(kept, retention->appending);
    retention->swept_ns = retention->survey.now_ns;
    GError *problem = NULL;
    if (!sweep_images(retention->survey.store, kept,
                      retention->is_resetting ? INT64_MAX : stale_ns(retention), &problem))
        warn(retention, "remove unused images", problem);
    return grant(retention, false, error);
}

/* Returns whether there may be more to do. */
static bool take_step(Retention *retention, bool *may_thin, GError **error) {
    const Store *store = retention->survey.store;
    Step step = plan_next(&retention->survey, *may_thin);
    if (step.action == STEP_THIN || step.action == STEP_MERGE) {
        GError *problem = NULL;
        *may_thin = thin(retention, step, &problem);
        if (problem && !error_is(problem, ERROR_OVER_QUOTA))
            warn(retention, "thin old epochs", g_steal_pointer(&problem));
        g_clear_error(&problem);
        return survey_history(retention, error);
    }
    if (step.action == STEP_NONE || !check_versions(store, step.first, step.n, error))
        return false;
    const char *last =
        step.n ? part_epoch_name(store->parts->pdata[step.first + step.n - 1]) : NULL;
    bool removed = step.first > 0 ? remove_parts(store, step.first, step.n, error)
                                  : remove_through(store, last, error) > 0;
    *may_thin = true;
    return removed && survey_history(retention, error) && collect_images(retention, error);
}

static bool tidy(Retention *retention, GError **error) {
    const Survey *survey = &retention->survey;
    bool due = ABS(survey->now_ns - retention->swept_ns) >= (int64_t)SWEEP_INTERVAL_NS;
    g_autoptr(Store) unswept = store_open_fd(retention->fd, retention->path, error);
    if (!unswept)
        return false;
    GError *problem = NULL;
    if (!sweep_leftovers(unswept, stale_ns(retention), &problem))
        warn(retention, "remove unfinished files", problem);
    /* Measure after the sweep, or history would be removed for files that are already gone. */
    if (!survey_history(retention, error))
        return false;
    uint64_t share_bytes = plan_images_share_bytes(&survey->limits);
    return (survey->images.binaries_bytes <= share_bytes ||
            store_binaries_trim(retention->fd, share_bytes, error)) &&
           (due ? collect_images(retention, error) : grant(retention, false, error));
}

/* Only a host that is busy for long repays their cost, so they begin with thinned history. */
static void write_digests(Retention *retention) {
    const Store *store = retention->survey.store;
    uint64_t room_bytes = free_bytes(retention, plan_reserve_bytes(&retention->survey.limits) / 2 +
                                                    retention->granted_bytes);
    bool follows_thinned = false;
    for (guint i = 0; i < store->parts->len; i++) {
        Part *part = store->parts->pdata[i];
        const PartSummary *summary = part_summary(part);
        follows_thinned |= part_folding(part) == FOLDING_THINNED;
        if (!follows_thinned || !part_is_folder(part) || part_has_unknown(part) ||
            part_disk_bytes(part) < DIGESTED_MIN_BYTES ||
            summary->last_sequence <= retention->digested_sequence)
            continue;
        retention->digested_sequence = summary->last_sequence;
        ThinOptions options = {.bytes = part_disk_bytes(part) / 100,
                               .room_bytes = MIN(room_bytes, part_disk_bytes(part) / 16),
                               .seed = (uint64_t)g_random_int() << 32 | g_random_int(),
                               .pause = retention->pause,
                               .data = retention->data};
        g_autoptr(Part) digest = digest_open(store, part, NULL);
        g_autoptr(GError) problem = NULL;
        if (!(digest && digest_is_sound(digest)) && thin_to_digest(store, part, &options, &problem))
            room_bytes -= options.room_bytes;
        else if (problem && !error_is(problem, ERROR_OVER_QUOTA))
            warn(retention, "write an epoch's digest", g_steal_pointer(&problem));
    }
}

void retention_apply(Retention *retention, int64_t now_ns) {
    retention->survey.now_ns = now_ns;
    GError *error = NULL;
    bool may_thin = true;
    bool more = tidy(retention, &error);
    retention->was_over_cap = free_bytes(retention, 0) == 0;
    while (more)
        more = take_step(retention, &may_thin, &error);
    if (error)
        warn(retention, "remove old data", g_steal_pointer(&error));
    else if (!retention->appending)
        write_digests(retention);
    if (!share_out(retention, &error))
        warn(retention, "measure the store", error);
}

static void forget_refusals(Retention *retention) {
    g_auto(ImageQuota) quota = IMAGE_QUOTA_INIT;
    if (image_quota_lock(&quota, retention->fd, false, NULL))
        quota.left.refused_names = quota.left.refused_binaries = quota.left.refused_images = 0;
}

Retention *retention_new(int store_fd, const char *path, StoreWriter *writer,
                         const RetentionLimits *limits, ImagesInUse *in_use, void *data) {
    Retention *retention = g_new(Retention, 1);
    *retention = (Retention){
        .fd = store_fd,
        .path = g_strdup(path),
        .writer = writer,
        .in_use = in_use,
        .data = data,
        .warnings = g_ptr_array_new_with_free_func(g_free),
        .opened_ns = g_get_real_time() * (int64_t)NS_PER_US,
        .survey.limits = *limits,
    };
    forget_refusals(retention);
    GError *error = NULL;
    if (!share_out(retention, &error))
        warn(retention, "measure the store", error);
    return retention;
}

void retention_free(Retention *retention) {
    if (!retention)
        return;
    unlinkat(retention->fd, STORE_QUOTA_FILE, 0);
    store_free(retention->survey.store);
    usage_clear(&retention->survey.usage);
    g_ptr_array_unref(retention->warnings);
    g_free(retention->path);
    g_free(retention);
}

bool retention_seal(Retention *retention, int64_t now_ns, GError **error) {
    bool sealed = store_writer_seal(retention->writer, error);
    retention_apply(retention, now_ns);
    return sealed;
}

static bool append_anew(Retention *retention, JournalRecord *record, int64_t now_ns,
                        GError **error) {
    retention->appending = record;
    bool sealed = retention_seal(retention, now_ns, error);
    retention->appending = NULL;
    g_autoptr(GError) problem = NULL;
    if (!sealed || store_writer_append(retention->writer, record, &problem))
        return sealed;
    if (!error_is(problem, ERROR_OVER_QUOTA)) {
        g_propagate_error(error, g_steal_pointer(&problem));
        return false;
    }
    g_autoptr(JournalRecord) bare = journal_record_new_lost(record);
    if (!store_writer_append(retention->writer, bare, error))
        return false;
    retention->measured.lost += journal_record_samples(record);
    return true;
}

static void note_appended(Retention *retention, const JournalRecord *record) {
    const Slice *slice = manifest_slice(record->manifest, 0);
    widen(&retention->measured, slice->start_ns, slice->start_ns + (int64_t)slice->duration_ns);
    retention->journal_ns += slice->duration_ns;
}

bool retention_append_if_room(Retention *retention, JournalRecord *record, GError **error) {
    /* Each image will have a file in the epoch. Those files may take half of the journal's cap. */
    uint64_t most_images =
        plan_reserve_bytes(&retention->survey.limits) / 4 / layout_block_bytes(retention->fd);
    journal_record_limit_images(record, (uint32_t)CLAMP(most_images, 2, SLICE_IMAGES_MAX));
    if (!store_writer_append(retention->writer, record, error))
        return false;
    note_appended(retention, record);
    return true;
}

/* This way old history is removed before any index is refused. */
static void grant_more(Retention *retention, const JournalRecord *appending, int64_t now_ns) {
    retention->appending = appending;
    retention_apply(retention, now_ns);
    retention->appending = NULL;
}

bool retention_append(Retention *retention, JournalRecord *record, int64_t now_ns, GError **error) {
    Allowance left;
    if (!image_quota_peek(retention->fd, &left))
        share_out(retention, NULL); /* the image quota could not be written */
    else if (left.bytes < retention->granted_bytes / 4)
        grant_more(retention, record, now_ns);
    g_autoptr(GError) problem = NULL;
    if (retention_append_if_room(retention, record, &problem))
        return true;
    if (!error_is(problem, ERROR_OVER_QUOTA)) {
        g_propagate_error(error, g_steal_pointer(&problem));
        return false;
    }
    if (!append_anew(retention, record, now_ns, error))
        return false;
    note_appended(retention, record);
    return true;
}

void retention_set_pause(Retention *retention, ThinPause *pause) {
    retention->pause = pause;
}

void retention_set_limits(Retention *retention, const RetentionLimits *limits, int64_t now_ns) {
    if (memcmp(limits, &retention->survey.limits, sizeof *limits) == 0)
        return;
    retention->survey.limits = *limits;
    forget_refusals(retention);
    GError *error = NULL;
    if (!retention_seal(retention, now_ns, &error))
        warn(retention, "seal the epoch", error);
}

/* Narrows the range to what is there, so that nothing later falls into it. */
static bool check_save(const Retention *retention, SavedRange *range, GError **error) {
    const Survey *survey = &retention->survey;
    uint64_t bytes = 0, block_bytes = layout_block_bytes(retention->fd);
    uint64_t folders_bytes = 3 * block_bytes;
    RetentionStatus span = {0};
    for (guint i = 0; i < survey->store->parts->len; i++) {
        const Part *part = survey->store->parts->pdata[i];
        if (!saved_overlaps(*range, part))
            continue;
        bytes += g_array_index(survey->usage.unsaved, uint64_t, i);
        /* A folder's entry takes under a thirty-second of the least that its file does. */
        folders_bytes += block_bytes + g_array_index(survey->usage.parts, uint64_t, i) / 32;
        widen(&span, part_summary(part)->first_start_ns, part_summary(part)->end_ns);
    }
    if (span.to_ns == 0)
        return FAIL(error, ERROR_NOT_FOUND,
                    "nothing is stored in that time range; `everprof list` shows what is");
    *range = (SavedRange){MAX(range->since_ns, span.from_ns), MIN(range->until_ns, span.to_ns)};
    uint64_t room_bytes = plan_unclaimed_bytes(survey) - plan_headroom_bytes(survey);
    if (bytes + folders_bytes <= room_bytes &&
        folders_bytes <= free_bytes(retention, retention->granted_bytes))
        return true;
    g_autofree char *needed = size_format(bytes + folders_bytes);
    g_autofree char *left = size_format(room_bytes);
    return FAIL(error, ERROR_OVER_QUOTA,
                "that range takes %s, and max-size leaves %s for saving; narrow it with --since "
                "and --until, forget a saved range, or raise max-size",
                needed, left);
}

/* Nothing is thinned between the seal and the links. */
bool retention_save(Retention *retention, const char *name, SavedRange range, int64_t now_ns,
                    GError **error) {
    bool saved = store_writer_seal(retention->writer, error) && survey_history(retention, error) &&
                 grant(retention, false, error) && check_save(retention, &range, error) &&
                 saved_create(retention->survey.store, name, range, error);
    retention_apply(retention, now_ns);
    return saved;
}

bool retention_forget(Retention *retention, const char *name, int64_t now_ns, GError **error) {
    if (!saved_forget(retention->fd, retention->path, name, error))
        return false;
    retention->swept_ns = 0;
    retention_apply(retention, now_ns);
    return true;
}

bool retention_reset(Retention *retention, int64_t now_ns, GError **error) {
    bool done =
        store_writer_seal(retention->writer, error) && survey_history(retention, error) &&
        check_versions(retention->survey.store, 0, retention->survey.store->parts->len, error) &&
        remove_through(retention->survey.store, NULL, error) >= 0 &&
        (fsync(retention->survey.store->epochs_fd) == 0 ||
         FAIL_ERRNO(error, "cannot sync the epochs"));
    retention->swept_ns = 0;
    retention->is_resetting = done;
    retention_apply(retention, now_ns);
    retention->is_resetting = false;
    return done;
}

RetentionStatus retention_status(const Retention *retention) {
    RetentionStatus status = retention->measured;
    uint64_t journal_bytes = store_writer_journal_bytes(retention->writer);
    uint64_t grown_bytes = journal_bytes - MIN(retention->surveyed_journal_bytes, journal_bytes);
    status.bytes += grown_bytes;
    if (retention->survey.store)
        status.forecast = plan_forecast(&retention->survey, grown_bytes, retention->journal_ns);
    Allowance left;
    if (image_quota_peek(retention->fd, &left)) {
        status.bytes += retention->granted_bytes - left.bytes;
        status.refused_names = left.refused_names;
        status.refused_binaries = left.refused_binaries;
        status.refused_images = left.refused_images;
    }
    return status;
}

const Store *retention_history(const Retention *retention) {
    return retention->survey.store;
}

GPtrArray *retention_take_warnings(Retention *retention) {
    GPtrArray *warnings = store_writer_take_warnings(retention->writer);
    g_ptr_array_extend_and_steal(warnings, retention->warnings);
    retention->warnings = g_ptr_array_new_with_free_func(g_free);
    return warnings;
}
