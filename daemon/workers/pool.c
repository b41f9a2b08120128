#include "daemon/workers/pool.h"

#include <errno.h>
#include <sys/stat.h>

#include "daemon/log/log.h"
#include "kernel-interface/broker/channel.h"
#include "kernel-interface/kernel.h"
#include "lib/base/files.h"

#define SLOW_US (100 * G_TIME_SPAN_MILLISECOND)
#define SLOW_FOR_BACKGROUND_US (500 * G_TIME_SPAN_MILLISECOND)
#define IDLE_US (30 * G_TIME_SPAN_SECOND)
#define EXTRA_IDLE_US (500 * G_TIME_SPAN_MILLISECOND) /* for all but the first */
#define STALLED_US (BROKER_DEADLINE_SECONDS * G_TIME_SPAN_SECOND / 2)
#define HUNG_PAUSE_US G_TIME_SPAN_MINUTE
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
    Workers *workers;
    int fd;
    sd_event_source *event_source;
    pid_t pids[2];
    Entry *entry;         /* NULL while idle */
    int64_t since_us;     /* busy or idle */
    unsigned store_moves; /* that it has been told of */
} Worker;

struct Workers {
    sd_event *loop;
    const Broker *broker;
    GPtrArray *all; /* Worker * */
    void (*job_ended)(void *data);
    void *data;
    GQueue queues[2]; /* by Urgency */
    GQueue later;     /* not yet due */
    GQueue failed;    /* whose callers have yet to be told */
    GHashTable *hung; /* from a device to when it may be tried again */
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
    case JOB_RUNTIME:
        return UINT64_C(1) << 63 | (uint32_t)job->runtime.pid;
    case JOB_NAME_USER:
    case JOB_NAME_CONTAINER:
        return UINT64_C(1) << 60 | (job->type == JOB_NAME_USER ? UINT32_MAX : job->names.uid);
    case JOB_READ_RANK:
        return UINT64_C(1) << 63 | (uint32_t)job->rank.tid;
    default:
        return 0;
    }
}

/* Jobs with the same result may hang together, so they get few workers. Perf maps often share
 * one /tmp, but one that hangs is no reason to fail the others, so this differs from
 * device_of(). Likewise, many processes may share a runtime's file. */
static uint64_t crowd_of(const Entry *entry) {
    const Job *job = entry->job;
    if (job->type == JOB_RUNTIME && job->runtime.needs_file)
        return UINT64_C(1) << 59 | job->runtime.file.device;
    return job->type == JOB_JIT_MAP ? UINT64_C(1) << 61 | job->jit.mount_namespace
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
    if (job->type == JOB_NAME_USER || job->type == JOB_NAME_CONTAINER)
        return g_strdup("looking up the name of a user or a container takes too long; that");
    if (job->type == JOB_JIT_MAP)
        return g_strdup_printf("reading the perf map of process %d takes too long; it",
                               job->jit.pid);
    return g_strdup_printf("reading /proc/%d takes too long; it",
                           job->type == JOB_READ_RANK ? job->rank.tid
                           : job->type == JOB_RUNTIME ? job->runtime.pid
                                                      : job->pid);
}

static void entry_finish(Workers *workers, Entry *entry, const JobResult *result, GBytes *bytes) {
    entry->done(result ? result : &(JobResult){.outcome = JOB_FAILED}, bytes, entry->data);
    g_free(entry->job);
    g_free(entry);
    if (workers->job_ended)
        workers->job_ended(workers->data);
}

static void log_problem(Workers *workers, const char *problem) {
    int64_t now_us = kernel_timer_us();
    if (workers->logged_us == 0 || now_us - workers->logged_us > LOG_INTERVAL_US) {
        log_line(LOG_WARNING, "%s", problem);
        workers->logged_us = now_us;
    }
}

static void run_soon(Workers *workers) {
    sd_event_source_set_enabled(workers->soon, SD_EVENT_ONESHOT);
}

static void worker_free(void *data) {
    Worker *worker = data;
    if (worker->entry)
        g_queue_push_tail(&worker->workers->failed, worker->entry);
    sd_event_source_disable_unref(worker->event_source);
    fd_clear(&worker->fd);
    g_free(worker);
}

/* For a worker that has died or is overdue. It ends by its own alarm, if the kernel lets it. An
 * early death may be none of its job's doing, so the job gets one more worker. */
static void worker_abandon(Worker *worker) {
    Workers *workers = worker->workers;
    int64_t now_us = kernel_timer_us();
    if (may_wait_for_store(worker) &&
        (workers->store.is_stalled || workers->store.back_us > worker->since_us) &&
        worker->entry->store_stalls++ < STORE_STALLS_MAX)
        g_queue_push_head(&workers->queues[URGENT], g_steal_pointer(&worker->entry));
    uint64_t device = worker->entry ? device_of(worker->entry) : 0;
    bool stalled = now_us - worker->since_us > STALLED_US;
    if (worker->entry && !stalled && !worker->entry->repeated) {
        worker->entry->repeated = true;
        g_queue_push_head(&workers->queues[URGENT], g_steal_pointer(&worker->entry));
    }
    if (device && stalled) {
        int64_t until_us = now_us + HUNG_PAUSE_US;
        g_hash_table_insert(workers->hung, g_memdup2(&device, sizeof device),
                            g_memdup2(&until_us, sizeof until_us));
        g_autofree char *stall = describe_stall(worker->entry->job);
        g_autofree char *problem = g_strconcat(stall, " is left alone for a minute", NULL);
        log_problem(workers, problem);
    }
    g_ptr_array_remove(workers->all, worker);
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
    Workers *workers = worker->workers;
    run_soon(workers);
    auto_fd int fd = -1;
    ssize_t size = channel_receive(channel, &workers->reply, sizeof workers->reply, &fd) -
                   (ssize_t)offsetof(JobReply, bytes);
    bool answered = size >= 0;
    JobResult result = workers->reply.result;
    /* A slow failure is an opener that its alarm has ended; its worker is of no more use. */
    bool stalled = answered && result.outcome == JOB_FAILED &&
                   kernel_timer_us() - worker->since_us > STALLED_US;
    if (!answered || !worker->entry || stalled) {
        worker_abandon(worker);
        return 0;
    }
    result.problem[sizeof result.problem - 1] = '\0';
    if (result.problem[0])
        log_problem(workers, result.problem);
    g_autoptr(GBytes) bytes =
        fd >= 0 ? read_bytes(fd) : g_bytes_new(workers->reply.bytes, (size_t)size);
    worker->since_us = kernel_timer_us();
    entry_finish(workers, g_steal_pointer(&worker->entry), &result, bytes);
    return 0;
}

static Worker *worker_start(Workers *workers) {
    Worker *worker = g_new0(Worker, 1);
    worker->workers = workers;
    worker->fd = broker_start_worker(workers->broker, worker->pids);
    if (worker->fd < 0 || sd_event_add_io(workers->loop, &worker->event_source, worker->fd, EPOLLIN,
                                          on_result, worker) < 0) {
        g_autofree char *problem = g_strdup_printf("cannot start a worker: %s", g_strerror(errno));
        log_problem(workers, problem);
        worker_free(worker);
        return NULL;
    }
    g_ptr_array_add(workers->all, worker);
    return worker;
}

static gboolean is_over(void *device, void *until_us, void *now_us) {
    (void)device;
    return *(int64_t *)until_us <= *(int64_t *)now_us;
}

static bool is_crowded(const Workers *workers, const Entry *entry) {
    uint64_t crowd = crowd_of(entry);
    unsigned n = 0;
    for (guint i = 0; crowd && i < workers->all->len; i++) {
        const Worker *worker = workers->all->pdata[i];
        n += worker->entry && crowd_of(worker->entry) == crowd;
    }
    return n >= WORKERS_PER_DEVICE_MAX;
}

/* Takes the first job that may run now. Jobs on a device that has hung lately fail on the way. */
static Entry *next_entry(Workers *workers) {
    for (GQueue *queue = workers->queues; queue < workers->queues + G_N_ELEMENTS(workers->queues);
         queue++) {
        for (GList *link = queue->head, *next; link; link = next) {
            next = link->next;
            Entry *entry = link->data;
            uint64_t device = device_of(entry);
            bool hung = g_hash_table_contains(workers->hung, &device);
            bool held = workers->store.is_stalled && writes_store(entry->job);
            if (!hung && (held || is_crowded(workers, entry)))
                continue;
            g_queue_delete_link(queue, link);
            if (!hung)
                return entry;
            g_queue_push_tail(&workers->failed, entry);
        }
    }
    return NULL;
}

/* Another worker is two more processes, which only an urgent job is worth soon. */
static int64_t slow_us(const Workers *workers) {
    return workers->queues[URGENT].length > 0 ? SLOW_US : SLOW_FOR_BACKGROUND_US;
}

static void assign(Workers *workers, Worker *idle, Entry *entry, int64_t now_us) {
    Worker *worker = idle ? idle : worker_start(workers);
    if (!worker) {
        g_queue_push_tail(&workers->failed, entry);
        return;
    }
    worker->entry = entry;
    worker->since_us = now_us;
    JobType move = JOB_MOVE_STORE;
    bool sent = worker->store_moves == workers->store_moves ||
                channel_send(worker->fd, &move, sizeof move, workers->store_fd);
    worker->store_moves = workers->store_moves;
    int fd = entry->job->type == JOB_IDENTIFY ? workers->watches_fd : -1;
    if (!sent || !channel_send(worker->fd, entry->job, job_size(entry->job), fd))
        worker_abandon(worker);
}

static Entry *entry_new(const Job *job, JobDone *done, void *data) {
    Entry entry = {.job = g_memdup2(job, job_size(job)), .done = done, .data = data};
    return g_memdup2(&entry, sizeof entry);
}

static void set_stalled(Workers *workers, bool is_stalled) {
    workers->store.is_stalled = is_stalled;
    if (workers->store.changed)
        workers->store.changed(workers->store.data);
}

static void on_probed(G_GNUC_UNUSED const JobResult *result, G_GNUC_UNUSED GBytes *bytes,
                      void *data) {
    Workers *workers = data;
    workers->store.is_probing = false;
    workers->store.probed_us = kernel_timer_us();
    if (workers->store.is_stalled) {
        workers->store.back_us = workers->store.probed_us;
        set_stalled(workers, false);
    }
}

/* When the store is next to be probed, or the probe under way to be taken for stalled. */
static int64_t store_due_us(const Workers *workers) {
    if (workers->store.is_probing)
        return workers->store.is_stalled ? INT64_MAX : workers->store.probed_us + PROBE_STALLED_US;
    int64_t due_us = INT64_MAX;
    for (guint i = 0; i < workers->all->len; i++) {
        const Worker *worker = workers->all->pdata[i];
        if (may_wait_for_store(worker))
            due_us = MIN(due_us, MAX(worker->since_us, workers->store.probed_us) + PROBE_AFTER_US);
    }
    return due_us;
}

/* The probe gets a worker of its own, since all others may be waiting. */
static void watch_store(Workers *workers, int64_t now_us) {
    if (now_us < store_due_us(workers))
        return;
    if (workers->store.is_probing) {
        set_stalled(workers, true);
        return;
    }
    workers->store.is_probing = true;
    workers->store.probed_us = now_us;
    assign(workers, NULL, entry_new(&(Job){.type = JOB_PROBE_STORE}, on_probed, workers), now_us);
}

/* Does nothing while a worker is busy with a job that is not yet slow. */
static void dispatch(Workers *workers, int64_t now_us) {
    for (;;) {
        Worker *idle = NULL;
        bool room = workers->all->len < WORKERS_MAX;
        for (guint i = workers->all->len; i > 0; i--) {
            Worker *worker = workers->all->pdata[i - 1];
            if (!worker->entry)
                idle = worker;
            else if (now_us - worker->since_us < slow_us(workers))
                return;
        }
        Entry *entry = idle || room ? next_entry(workers) : NULL;
        if (!entry)
            return;
        assign(workers, idle, entry, now_us);
    }
}

static int64_t worker_end_us(const Worker *worker) {
    if (worker->entry && worker->entry->job->type == JOB_PROBE_STORE)
        return INT64_MAX;
    if (worker->entry)
        return worker->since_us +
               (job_deadline_seconds(worker->entry->job) + 1) * G_TIME_SPAN_SECOND;
    return worker->since_us + (worker == worker->workers->all->pdata[0] ? IDLE_US : EXTRA_IDLE_US);
}

static void set_timer(Workers *workers, int64_t now_us) {
    bool waiting = workers->queues[URGENT].length + workers->queues[BACKGROUND].length > 0;
    int64_t next_us = store_due_us(workers);
    for (guint i = 0; i < workers->all->len; i++) {
        const Worker *worker = workers->all->pdata[i];
        next_us = MIN(next_us, worker_end_us(worker));
        if (waiting && worker->since_us + slow_us(workers) > now_us)
            next_us = MIN(next_us, worker->since_us + slow_us(workers));
    }
    for (const GList *link = workers->later.head; link; link = link->next)
        next_us = MIN(next_us, ((Entry *)link->data)->due_us);
    sd_event_source_set_time(workers->timer, (uint64_t)next_us);
    sd_event_source_set_enabled(workers->timer,
                                next_us < INT64_MAX ? SD_EVENT_ONESHOT : SD_EVENT_OFF);
}

static void tell_failures(Workers *workers) {
    for (Entry *entry; (entry = g_queue_pop_head(&workers->failed));)
        entry_finish(workers, entry, NULL, NULL);
}

static int on_soon(sd_event_source *event_source, void *data) {
    (void)event_source;
    Workers *workers = data;
    int64_t now_us = kernel_timer_us();
    g_hash_table_foreach_remove(workers->hung, is_over, &now_us);
    watch_store(workers, now_us);
    dispatch(workers, now_us);
    tell_failures(workers);
    set_timer(workers, now_us);
    return 0;
}

static int on_timer(sd_event_source *event_source, uint64_t time_us, void *data) {
    (void)time_us;
    Workers *workers = data;
    for (guint i = workers->all->len; i > 0; i--)
        if (worker_end_us(workers->all->pdata[i - 1]) <= kernel_timer_us())
            worker_abandon(workers->all->pdata[i - 1]);
    for (guint n = workers->later.length; n > 0; n--) {
        Entry *entry = g_queue_pop_head(&workers->later);
        bool due = entry->due_us <= kernel_timer_us();
        g_queue_push_tail(due ? &workers->queues[BACKGROUND] : &workers->later, entry);
    }
    return on_soon(event_source, workers);
}

Workers *workers_new(sd_event *loop, const Broker *broker, void (*job_ended)(void *data),
                     void *data) {
    Workers *workers = g_new(Workers, 1);
    *workers = (Workers){
        .watches_fd = -1,
        .loop = loop,
        .broker = broker,
        .job_ended = job_ended,
        .data = data,
        .all = g_ptr_array_new_with_free_func(worker_free),
        .hung = g_hash_table_new_full(g_int64_hash, g_int64_equal, g_free, g_free),
    };
    if (sd_event_add_time(loop, &workers->timer, CLOCK_MONOTONIC, UINT64_MAX, SLOW_US / 4, on_timer,
                          workers) < 0 ||
        sd_event_add_defer(loop, &workers->soon, on_soon, workers) < 0)
        g_error("cannot add to the event loop");
    /* After a pause of the whole daemon, a result that is waiting beats its deadline. */
    sd_event_source_set_priority(workers->timer, SD_EVENT_PRIORITY_NORMAL + 1);
    return workers;
}

void workers_free(Workers *workers) {
    if (!workers)
        return;
    workers->store.changed = NULL;
    g_ptr_array_set_size(workers->all, 0);
    /* A caller that is told of a failure may submit again. */
    for (Entry *entry; (entry = g_queue_pop_head(&workers->failed)) ||
                       (entry = g_queue_pop_head(&workers->later)) ||
                       (entry = g_queue_pop_head(&workers->queues[URGENT])) ||
                       (entry = g_queue_pop_head(&workers->queues[BACKGROUND]));)
        entry_finish(workers, entry, NULL, NULL);
    g_ptr_array_unref(workers->all);
    g_hash_table_unref(workers->hung);
    sd_event_source_disable_unref(workers->timer);
    sd_event_source_disable_unref(workers->soon);
    g_free(workers);
}

void workers_submit(Workers *workers, const Job *job, Urgency urgency, JobDone *done, void *data) {
    Entry *entry = entry_new(job, done, data);
    bool too_many = urgency == URGENT && workers->queues[URGENT].length >= WORKERS_URGENT_JOBS_MAX;
    g_queue_push_tail(too_many ? &workers->failed : &workers->queues[urgency], entry);
    run_soon(workers);
}

void workers_submit_later(Workers *workers, const Job *job, int64_t delay_us, JobDone *done,
                          void *data) {
    Entry *entry = entry_new(job, done, data);
    entry->due_us = kernel_timer_us() + delay_us;
    g_queue_push_tail(&workers->later, entry);
    run_soon(workers);
}

void workers_share_watches(Workers *workers, int fd) {
    workers->watches_fd = fd;
}

void workers_move_store(Workers *workers, int store_fd) {
    workers->store_fd = store_fd;
    workers->store_moves++;
}

void workers_watch_store(Workers *workers, void (*changed)(void *data), void *data) {
    workers->store.changed = changed;
    workers->store.data = data;
}

bool workers_store_is_stalled(const Workers *workers) {
    return workers->store.is_stalled;
}

void workers_list_processes(const Workers *workers, GArray *pids) {
    for (guint i = 0; i < workers->all->len; i++)
        g_array_append_vals(pids, ((Worker *)workers->all->pdata[i])->pids, 2);
}
