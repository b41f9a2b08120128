#include "daemon/workers/pool.h"

#include <errno.h>
#include <sys/stat.h>

#include "daemon/log/log.h"
#include "kernel-interface/broker/channel.h"
#include "lib/base/files.h"

#define SLOW_US (100 * G_TIME_SPAN_MILLISECOND)
#define SLOW_FOR_BACKGROUND_US (500 * G_TIME_SPAN_MILLISECOND)
#define IDLE_US (30 * G_TIME_SPAN_SECOND)
#define EXTRA_IDLE_US (500 * G_TIME_SPAN_MILLISECOND) /* for all but the first */
#define STALLED_US (BROKER_DEADLINE_SECONDS * G_TIME_SPAN_SECOND / 2)
#define SHUN_US G_TIME_SPAN_MINUTE
#define LOG_INTERVAL_US G_TIME_SPAN_MINUTE
#define PROBE_AFTER_US (2 * G_TIME_SPAN_SECOND)
#define PROBE_STALLED_US (2 * G_TIME_SPAN_SECOND)
#define STORE_STALLS_MAX 3 /* that one job is run again for */
#define WORKERS_PER_DEVICE_MAX 2
#define RESULT_MAX_BYTES (64 << 20)

typedef struct {
    Job *job; /* job_size() bytes of one */
    JobDone *done;
    void *data;
    int64_t due_us;
    bool repeated; /* it has lost a worker before */
    unsigned store_stalls;
} Entry;

typedef struct {
    Pool *pool;
    int fd;
    sd_event_source *code;
    pid_t pids[2];
    Entry *entry;         /* NULL while idle */
    int64_t since_us;     /* busy or idle */
    unsigned store_moves; /* that it has been told of */
} Worker;

struct Pool {
    sd_event *loop;
    const Broker *broker;
    GPtrArray *workers;
    GQueue queues[2];    /* by Urgency */
    GQueue later;        /* not yet due */
    GQueue failed;       /* whose callers have yet to be told */
    GHashTable *shunned; /* from a device to when it may be tried again */
    sd_event_source *timer, *soon;
    int64_t logged_us;
    int watches_fd;
    int store_fd;
    unsigned store_moves;
    struct {
        bool is_probing, is_stalled;
        int64_t probed_us; /* when the last probe began, or ended */
        int64_t back_us;   /* when the last stall ended */
        void (*changed)(void *data);
        void *data;
    } store;
    JobReply reply;
};

/* What a job may hang on; 0 if nothing. Linux gives devices and namespaces 32 bits, so a process
 * and its perf map pass for devices with numbers of their own. */
static uint64_t device_of(const Entry *entry) {
    const Job *job = entry->job;
    switch (job->type) {
    case JOB_IDENTIFY:
    case JOB_KEEP:
    case JOB_RESTORE:
        return job->file.mapped.device;
    case JOB_JIT_MAP:
        return UINT64_C(1) << 62 | (uint32_t)job->jit.pid;
    case JOB_SNAPSHOT:
        return UINT64_C(1) << 63 | (uint32_t)job->pid;
    case JOB_READ_RANK:
        return UINT64_C(1) << 63 | (uint32_t)job->launch.tid;
    default:
        return 0;
    }
}

/* Perf maps are likely to hang together, on one /tmp; but one that hangs proves nothing of others.
 */
static uint64_t crowd_of(const Entry *entry) {
    return entry->job->type == JOB_JIT_MAP ? UINT64_C(1) << 61 | entry->job->jit.mount_namespace
                                           : device_of(entry);
}

static bool reads_mapped_file(const Job *job) {
    return job->type == JOB_IDENTIFY || job->type == JOB_KEEP || job->type == JOB_RESTORE;
}

static bool writes_store(const Job *job) {
    return reads_mapped_file(job) || job->type == JOB_KERNEL || job->type == JOB_KERNEL_CODE;
}

static bool may_wait_for_store(const Worker *worker) {
    return worker->entry &&
           (writes_store(worker->entry->job) || worker->entry->job->type == JOB_RULES);
}

static char *describe_stall(const Job *job) {
    if (reads_mapped_file(job))
        return g_strdup_printf("reading %s takes too long; its file system", job->file.mapped.path);
    if (job->type == JOB_JIT_MAP)
        return g_strdup_printf("reading the perf map of process %d takes too long; it",
                               job->jit.pid);
    return g_strdup_printf("reading /proc/%d takes too long; it",
                           job->type == JOB_READ_RANK ? job->launch.tid : job->pid);
}

static void entry_finish(Entry *entry, const JobResult *result, GBytes *bytes) {
    entry->done(result ? result : &(JobResult){.outcome = JOB_FAILED}, bytes, entry->data);
    g_free(entry->job);
    g_free(entry);
}

static void log_problem(Pool *pool, const char *problem) {
    int64_t now_us = g_get_monotonic_time();
    if (pool->logged_us == 0 || now_us - pool->logged_us > LOG_INTERVAL_US) {
        log_line(LOG_WARNING, "%s", problem);
        pool->logged_us = now_us;
    }
}

static void run_soon(Pool *pool) {
    sd_event_source_set_enabled(pool->soon, SD_EVENT_ONESHOT);
}

static void worker_free(void *data) {
    Worker *worker = data;
    if (worker->entry)
        g_queue_push_tail(&worker->pool->failed, worker->entry);
    sd_event_source_disable_unref(worker->code);
    fd_clear(&worker->fd);
    g_free(worker);
}

/* For a worker that has died or is overdue. It ends by its own alarm, if the kernel lets it. An
 * early death may be none of its job's doing, so the job gets one more worker. */
static void worker_abandon(Worker *worker) {
    Pool *pool = worker->pool;
    int64_t now_us = g_get_monotonic_time();
    if (may_wait_for_store(worker) &&
        (pool->store.is_stalled || pool->store.back_us > worker->since_us) &&
        worker->entry->store_stalls++ < STORE_STALLS_MAX)
        g_queue_push_head(&pool->queues[URGENT], g_steal_pointer(&worker->entry));
    uint64_t device = worker->entry ? device_of(worker->entry) : 0;
    bool stalled = now_us - worker->since_us > STALLED_US;
    if (worker->entry && !stalled && !worker->entry->repeated) {
        worker->entry->repeated = true;
        g_queue_push_head(&pool->queues[URGENT], g_steal_pointer(&worker->entry));
    }
    if (device && stalled) {
        int64_t until_us = now_us + SHUN_US;
        g_hash_table_insert(pool->shunned, g_memdup2(&device, sizeof device),
                            g_memdup2(&until_us, sizeof until_us));
        g_autofree char *stall = describe_stall(worker->entry->job);
        g_autofree char *problem = g_strconcat(stall, " is left alone for a minute", NULL);
        log_problem(pool, problem);
    }
    g_ptr_array_remove(pool->workers, worker);
}

static GBytes *read_bytes(int fd) {
    struct stat status;
    if (fstat(fd, &status) < 0 || status.st_size > RESULT_MAX_BYTES)
        return NULL;
    size_t size = (size_t)status.st_size;
    g_autofree void *data = g_malloc(size);
    return fd_read_at(fd, data, size, 0) ? g_bytes_new_take(g_steal_pointer(&data), size) : NULL;
}

static int on_result(sd_event_source *event_source, int channel, uint32_t events, void *data) {
    (void)event_source, (void)events;
    Worker *worker = data;
    Pool *pool = worker->pool;
    run_soon(pool);
    auto_fd int fd = -1;
    ssize_t size = channel_receive(channel, &pool->reply, sizeof pool->reply, &fd) -
                   (ssize_t)offsetof(JobReply, bytes);
    bool answered = size >= 0;
    JobResult result = pool->reply.result;
    /* A slow failure is an opener that its alarm has ended; its worker is of no more use. */
    bool stalled = answered && result.outcome == JOB_FAILED &&
                   g_get_monotonic_time() - worker->since_us > STALLED_US;
    if (!answered || !worker->entry || stalled) {
        worker_abandon(worker);
        return 0;
    }
    result.problem[sizeof result.problem - 1] = '\0';
    if (result.problem[0])
        log_problem(pool, result.problem);
    g_autoptr(GBytes) bytes =
        fd >= 0 ? read_bytes(fd) : g_bytes_new(pool->reply.bytes, (size_t)size);
    worker->since_us = g_get_monotonic_time();
    entry_finish(g_steal_pointer(&worker->entry), &result, bytes);
    return 0;
}

static Worker *worker_start(Pool *pool) {
    Worker *worker = g_new0(Worker, 1);
    worker->pool = pool;
    worker->fd = broker_start_worker(pool->broker, worker->pids);
    if (worker->fd < 0 ||
        sd_event_add_io(pool->loop, &worker->code, worker->fd, EPOLLIN, on_result, worker) < 0) {
        g_autofree char *problem = g_strdup_printf("cannot start a worker: %s", g_strerror(errno));
        log_problem(pool, problem);
        worker_free(worker);
        return NULL;
    }
    g_ptr_array_add(pool->workers, worker);
    return worker;
}

static gboolean is_over(void *device, void *until_us, void *now_us) {
    (void)device;
    return *(int64_t *)until_us <= *(int64_t *)now_us;
}

static bool is_crowded(const Pool *pool, const Entry *entry) {
    uint64_t crowd = crowd_of(entry);
    unsigned n = 0;
    for (guint i = 0; crowd && i < pool->workers->len; i++) {
        const Worker *worker = pool->workers->pdata[i];
        n += worker->entry && crowd_of(worker->entry) == crowd;
    }
    return n >= WORKERS_PER_DEVICE_MAX;
}

/* Takes the first job that may run now, and fails those on shunned devices on the way. */
static Entry *next_entry(Pool *pool) {
    for (GQueue *queue = pool->queues; queue < pool->queues + G_N_ELEMENTS(pool->queues); queue++) {
        for (GList *link = queue->head, *next; link; link = next) {
            next = link->next;
            Entry *entry = link->data;
            uint64_t device = device_of(entry);
            bool shunned = g_hash_table_contains(pool->shunned, &device);
            bool held = pool->store.is_stalled && writes_store(entry->job);
            if (!shunned && (held || is_crowded(pool, entry)))
                continue;
            g_queue_delete_link(queue, link);
            if (!shunned)
                return entry;
            g_queue_push_tail(&pool->failed, entry);
        }
    }
    return NULL;
}

/* Another worker is two more processes, which only an urgent job is worth soon. */
static int64_t slow_us(const Pool *pool) {
    return pool->queues[URGENT].length > 0 ? SLOW_US : SLOW_FOR_BACKGROUND_US;
}

static void assign(Pool *pool, Worker *idle, Entry *entry, int64_t now_us) {
    Worker *worker = idle ? idle : worker_start(pool);
    if (!worker) {
        g_queue_push_tail(&pool->failed, entry);
        return;
    }
    worker->entry = entry;
    worker->since_us = now_us;
    JobType move = JOB_MOVE_STORE;
    bool sent = worker->store_moves == pool->store_moves ||
                channel_send(worker->fd, &move, sizeof move, pool->store_fd);
    worker->store_moves = pool->store_moves;
    int fd = entry->job->type == JOB_IDENTIFY ? pool->watches_fd : -1;
    if (!sent || !channel_send(worker->fd, entry->job, job_size(entry->job), fd))
        worker_abandon(worker);
}

static Entry *entry_new(const Job *job, JobDone *done, void *data) {
    Entry entry = {.job = g_memdup2(job, job_size(job)), .done = done, .data = data};
    return g_memdup2(&entry, sizeof entry);
}

static void set_stalled(Pool *pool, bool is_stalled) {
    pool->store.is_stalled = is_stalled;
    if (pool->store.changed)
        pool->store.changed(pool->store.data);
}

static void on_probed(G_GNUC_UNUSED const JobResult *result, G_GNUC_UNUSED GBytes *bytes,
                      void *data) {
    Pool *pool = data;
    pool->store.is_probing = false;
    pool->store.probed_us = g_get_monotonic_time();
    if (pool->store.is_stalled) {
        pool->store.back_us = pool->store.probed_us;
        set_stalled(pool, false);
    }
}

/* When the store is next to be probed, or the probe under way to be taken for stalled. */
static int64_t store_due_us(const Pool *pool) {
    if (pool->store.is_probing)
        return pool->store.is_stalled ? INT64_MAX : pool->store.probed_us + PROBE_STALLED_US;
    int64_t due_us = INT64_MAX;
    for (guint i = 0; i < pool->workers->len; i++) {
        const Worker *worker = pool->workers->pdata[i];
        if (may_wait_for_store(worker))
            due_us = MIN(due_us, MAX(worker->since_us, pool->store.probed_us) + PROBE_AFTER_US);
    }
    return due_us;
}

/* The probe gets a worker of its own, since all others may be waiting. */
static void watch_store(Pool *pool, int64_t now_us) {
    if (now_us < store_due_us(pool))
        return;
    if (pool->store.is_probing) {
        set_stalled(pool, true);
        return;
    }
    pool->store.is_probing = true;
    pool->store.probed_us = now_us;
    assign(pool, NULL, entry_new(&(Job){.type = JOB_PROBE_STORE}, on_probed, pool), now_us);
}

/* Does nothing while a worker is busy with a job that is not yet slow. */
static void dispatch(Pool *pool, int64_t now_us) {
    for (;;) {
        Worker *idle = NULL;
        bool room = pool->workers->len < POOL_WORKERS_MAX;
        for (guint i = pool->workers->len; i > 0; i--) {
            Worker *worker = pool->workers->pdata[i - 1];
            if (!worker->entry)
                idle = worker;
            else if (now_us - worker->since_us < slow_us(pool))
                return;
        }
        Entry *entry = idle || room ? next_entry(pool) : NULL;
        if (!entry)
            return;
        assign(pool, idle, entry, now_us);
    }
}

static int64_t worker_end_us(const Worker *worker) {
    if (worker->entry && worker->entry->job->type == JOB_PROBE_STORE)
        return INT64_MAX;
    if (worker->entry)
        return worker->since_us +
               (job_deadline_seconds(worker->entry->job) + 1) * G_TIME_SPAN_SECOND;
    return worker->since_us + (worker == worker->pool->workers->pdata[0] ? IDLE_US : EXTRA_IDLE_US);
}

static void set_timer(Pool *pool, int64_t now_us) {
    bool waiting = pool->queues[URGENT].length + pool->queues[BACKGROUND].length > 0;
    int64_t next_us = store_due_us(pool);
    for (guint i = 0; i < pool->workers->len; i++) {
        const Worker *worker = pool->workers->pdata[i];
        next_us = MIN(next_us, worker_end_us(worker));
        if (waiting && worker->since_us + slow_us(pool) > now_us)
            next_us = MIN(next_us, worker->since_us + slow_us(pool));
    }
    for (const GList *link = pool->later.head; link; link = link->next)
        next_us = MIN(next_us, ((Entry *)link->data)->due_us);
    sd_event_source_set_time(pool->timer, (uint64_t)next_us);
    sd_event_source_set_enabled(pool->timer, next_us < INT64_MAX ? SD_EVENT_ONESHOT : SD_EVENT_OFF);
}

static void tell_failures(Pool *pool) {
    for (Entry *entry; (entry = g_queue_pop_head(&pool->failed));)
        entry_finish(entry, NULL, NULL);
}

static int on_soon(sd_event_source *event_source, void *data) {
    (void)event_source;
    Pool *pool = data;
    int64_t now_us = g_get_monotonic_time();
    g_hash_table_foreach_remove(pool->shunned, is_over, &now_us);
    watch_store(pool, now_us);
    dispatch(pool, now_us);
    tell_failures(pool);
    set_timer(pool, now_us);
    return 0;
}

static int on_timer(sd_event_source *event_source, uint64_t time_us, void *data) {
    (void)time_us;
    Pool *pool = data;
    for (guint i = pool->workers->len; i > 0; i--)
        if (worker_end_us(pool->workers->pdata[i - 1]) <= g_get_monotonic_time())
            worker_abandon(pool->workers->pdata[i - 1]);
    for (guint n = pool->later.length; n > 0; n--) {
        Entry *entry = g_queue_pop_head(&pool->later);
        bool due = entry->due_us <= g_get_monotonic_time();
        g_queue_push_tail(due ? &pool->queues[BACKGROUND] : &pool->later, entry);
    }
    return on_soon(event_source, pool);
}

Pool *pool_new(sd_event *loop, const Broker *broker) {
    Pool *pool = g_new(Pool, 1);
    *pool = (Pool){
        .watches_fd = -1,
        .loop = loop,
        .broker = broker,
        .workers = g_ptr_array_new_with_free_func(worker_free),
        .shunned = g_hash_table_new_full(g_int64_hash, g_int64_equal, g_free, g_free),
    };
    if (sd_event_add_time(loop, &pool->timer, CLOCK_MONOTONIC, UINT64_MAX, SLOW_US / 4, on_timer,
                          pool) < 0 ||
        sd_event_add_defer(loop, &pool->soon, on_soon, pool) < 0)
        g_error("cannot add to the event loop");
    /* After a pause of the whole daemon, a result that is waiting beats its deadline. */
    sd_event_source_set_priority(pool->timer, SD_EVENT_PRIORITY_NORMAL + 1);
    return pool;
}

void pool_free(Pool *pool) {
    if (!pool)
        return;
    pool->store.changed = NULL;
    g_ptr_array_set_size(pool->workers, 0);
    /* A caller that is told of a failure may submit again. */
    for (Entry *entry; (entry = g_queue_pop_head(&pool->failed)) ||
                       (entry = g_queue_pop_head(&pool->later)) ||
                       (entry = g_queue_pop_head(&pool->queues[URGENT])) ||
                       (entry = g_queue_pop_head(&pool->queues[BACKGROUND]));)
        entry_finish(entry, NULL, NULL);
    g_ptr_array_unref(pool->workers);
    g_hash_table_unref(pool->shunned);
    sd_event_source_disable_unref(pool->timer);
    sd_event_source_disable_unref(pool->soon);
    g_free(pool);
}

void pool_submit(Pool *pool, const Job *job, Urgency urgency, JobDone *done, void *data) {
    Entry *entry = entry_new(job, done, data);
    bool too_many = urgency == URGENT && pool->queues[URGENT].length >= POOL_URGENT_JOBS_MAX;
    g_queue_push_tail(too_many ? &pool->failed : &pool->queues[urgency], entry);
    run_soon(pool);
}

void pool_submit_later(Pool *pool, const Job *job, int64_t delay_us, JobDone *done, void *data) {
    Entry *entry = entry_new(job, done, data);
    entry->due_us = g_get_monotonic_time() + delay_us;
    g_queue_push_tail(&pool->later, entry);
    run_soon(pool);
}

void pool_share_watches(Pool *pool, int fd) {
    pool->watches_fd = fd;
}

void pool_move_store(Pool *pool, int store_fd) {
    pool->store_fd = store_fd;
    pool->store_moves++;
}

void pool_watch_store(Pool *pool, void (*changed)(void *data), void *data) {
    pool->store.changed = changed;
    pool->store.data = data;
}

bool pool_store_is_stalled(const Pool *pool) {
    return pool->store.is_stalled;
}

void pool_list_processes(const Pool *pool, GArray *pids) {
    for (guint i = 0; i < pool->workers->len; i++)
        g_array_append_vals(pids, ((Worker *)pool->workers->pdata[i])->pids, 2);
}
