#include "lib/query/wait_threads.h"

#include "lib/base/hash.h"

/* A longer wait counts as several of this length, which keeps variances below 2^64. */
#define LONGEST_WAIT_MS (10 * 60 * 1000)

typedef struct {
    const char *host;
    int64_t born_ms;
    int32_t pid, tid;
} ThreadKey;

typedef struct {
    ThreadKey key;
    bool has_run, is_in_range, is_counted;
    /* Of the slices in which it did not run. */
    uint64_t parked_ns, n_stretches;
    int64_t parked_until_ns;
} Thread;

struct WaitThreads {
    const Query *query;
    GHashTable *hosts;
    GHashTable *all; /* a set of Thread */

    /* Of the part that is being surveyed. */
    const HistoryPart *part;
    Thread **of_task; /* NULL until it is met */
};

static guint thread_hash(const void *key) {
    return hash_bytes(key, sizeof(ThreadKey));
}

static gboolean thread_equal(const void *a, const void *b) {
    return memcmp(a, b, sizeof(ThreadKey)) == 0;
}

/* A part has several hosts only where a host was renamed. */
static ThreadKey key_of(const WaitThreads *threads, const Manifest *manifest, const Task *task) {
    const char *host = manifest_host(manifest, 0)->name;
    return (ThreadKey){host ? g_hash_table_lookup(threads->hosts, host) : NULL, task->born_ms,
                       task->pid, task->tid};
}

/* NULL if the thread is unknown. */
static Thread *find_thread(const WaitThreads *threads, const Manifest *manifest, const Task *task) {
    ThreadKey key = key_of(threads, manifest, task);
    return task->tid == PID_UNKNOWN ? NULL : g_hash_table_lookup(threads->all, &key);
}

static void note_group(CountGroup *group, void *data) {
    WaitThreads *threads = data;
    const Manifest *manifest = threads->part->manifest;
    const Task *task = manifest_task(manifest, group->task);
    if (!threads->part->wanted[group->slice] || task->tid == PID_UNKNOWN)
        return;
    Thread *thread = threads->of_task[group->task] ?: find_thread(threads, manifest, task);
    if (!thread) {
        thread = g_new(Thread, 1);
        *thread = (Thread){key_of(threads, manifest, task), .parked_until_ns = TIME_EARLIEST};
        g_hash_table_add(threads->all, thread);
    }
    threads->of_task[group->task] = thread;
    thread->has_run |= task->wait.has_run;
    Span span = slice_span(manifest_slice(manifest, group->slice));
    TimeRange range = threads->query->selection.range;
    thread->is_in_range |= span.to_ns > range.since_ns && span.from_ns < range.until_ns;
    if (task->wait.has_run)
        return;
    int64_t until_ns = thread->parked_until_ns;
    thread->n_stretches += span_ns((Span){MIN(until_ns, span.from_ns),
                                          MAX(until_ns, span.from_ns)}) >= SHORTEST_GAP_NS;
    thread->parked_ns += span_ns(span);
    thread->parked_until_ns = span.to_ns;
}

/* Damage is reported when the waits are summed. */
static bool survey_part(const HistoryPart *part, void *data, GError **error) {
    WaitThreads *threads = data;
    const Query *query = threads->query;
    if (query->progress)
        query->progress("surveying", part->progress, query->progress_data);
    text_set_intern(threads->hosts, manifest_host(part->manifest, 0)->name);
    g_autofree Thread **of_task = threads->of_task = g_new0(Thread *, part->manifest->tasks->len);
    threads->part = part;
    for (uint32_t i = 0; i < part->manifest->images->len; i++) {
        GError *failure = NULL;
        if (!part_read_counts(part->part, part->manifest, i, note_group, threads, &failure) &&
            !history_tolerate(failure, NULL, error))
            return false;
    }
    return true;
}

WaitThreads *wait_threads_survey(const Query *query, GError **error) {
    g_autoptr(WaitThreads) threads = g_new(WaitThreads, 1);
    *threads = (WaitThreads){query, text_set_new(),
                             .all = g_hash_table_new_full(thread_hash, thread_equal, g_free, NULL)};
    Selection selection = query->selection;
    selection.by_minute = true;
    if (query->waits.idle == IDLE_HIDDEN_THROUGHOUT)
        selection.range = query->waits.idle_range;
    return history_walk(&selection, survey_part, threads, &SPAN_EMPTY, NULL, error)
               ? g_steal_pointer(&threads)
               : NULL;
}

void wait_threads_free(WaitThreads *threads) {
    if (!threads)
        return;
    g_hash_table_unref(threads->all);
    g_hash_table_unref(threads->hosts);
    g_free(threads);
}

static bool is_idle(const WaitThreads *threads, const Task *task, const Thread *thread) {
    if (threads->query->waits.idle == IDLE_HIDDEN_THROUGHOUT)
        return thread && !thread->has_run;
    return threads->query->waits.idle == IDLE_HIDDEN && !wait_state_is_blocked(task->wait.state) &&
           !(thread ? thread->has_run : task->wait.has_run || task->tid != PID_UNKNOWN);
}

void wait_threads_drop_idle(WaitThreads *threads, PartSelection *selection, Profile *profile) {
    const Manifest *manifest = selection->manifest;
    for (uint32_t i = 0; selection->has_slices && i < manifest->tasks->len; i++) {
        const Task *task = manifest_task(manifest, i);
        Thread *thread = selection->tasks[i] ? find_thread(threads, manifest, task) : NULL;
        if (!selection->tasks[i] || !is_idle(threads, task, thread))
            continue;
        part_selection_drop_task(selection, i);
        if (thread && thread->is_in_range && !thread->is_counted) {
            thread->is_counted = true;
            profile->waits.idle_threads++;
        }
    }
}

static uint64_t whole_ms(uint64_t ns) {
    return ns / NS_PER_MS + (ns % NS_PER_MS > 0);
}

/* Separate waits come independently, so each adds the square of its length. Time that is spent in
 * waits of one length therefore adds that time, times the length. */
void wait_threads_turn_to_variance(const WaitThreads *threads, const Manifest *manifest,
                                   const CountGroup *group) {
    const Task *task = manifest_task(manifest, group->task);
    const Meter *meter =
        manifest_meter(manifest, manifest_slice(manifest, group->slice), group->meter);
    const Thread *thread = task->wait.has_run ? NULL : find_thread(threads, manifest, task);
    for (Count *count = group->counts; count < group->counts + group->n_counts; count++) {
        Amount amount = count_amount(count, meter_weight(meter));
        uint64_t look_ns = meter->period ?: amount.count / MAX(amount.samples, 1);
        uint64_t length_ns = task->wait.has_run ? look_ns << task->wait.doublings
                             : thread           ? thread->parked_ns / MAX(thread->n_stretches, 1)
                                                : UINT64_MAX;
        uint64_t length_ms = whole_ms(MAX(length_ns, look_ns));
        count->excess += whole_ms(amount.count) * MIN(length_ms, LONGEST_WAIT_MS) - amount.count;
    }
}
