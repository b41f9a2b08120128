#include "daemon/workers/worker.h"

#include <fcntl.h>
#include <malloc.h>
#include <poll.h>
#include <sys/mman.h>
#include <unistd.h>

#include "daemon/workers/memory_cap.h"
#include "daemon/workers/snapshot.h"
#include "kernel-interface/broker/channel.h"
#include "kernel-interface/kernel.h"
#include "kernel-interface/waits/looks.h"
#include "lib/base/files.h"
#include "lib/base/units.h"
#include "lib/store/image_quota.h"

#define COPY_DEADLINE_SECONDS 60
#define HEAVY_JOB_NS NS_PER_MS
#define REUSED_HEAP_BYTES (4 * MIB)

size_t job_size(const Job *job) {
    switch (job->type) {
    case JOB_IDENTIFY:
    case JOB_KEEP:
    case JOB_RESTORE:
        return offsetof(Job, file) + sizeof job->file;
    case JOB_KERNEL_CODE:
        return offsetof(Job, code.granules) +
               MIN(job->code.n_granules, JOB_ADDRESSES_MAX) * sizeof(uint64_t);
    case JOB_RULES:
        return offsetof(Job, rules.places) + job->rules.n_places * sizeof(CodePlace);
    case JOB_JIT_MAP:
        return offsetof(Job, jit) + sizeof job->jit;
    case JOB_RUNTIME:
        return offsetof(Job, runtime.question) + job->runtime.size;
    case JOB_NAME_USER:
    case JOB_NAME_CONTAINER:
        return offsetof(Job, names) + sizeof job->names;
    case JOB_LOCKS:
        return offsetof(Job, image) + sizeof job->image;
    case JOB_READ_RANK:
        return offsetof(Job, rank.program) + strlen(job->rank.program) + 1;
    default:
        return offsetof(Job, mappings_only) + sizeof job->mappings_only;
    }
}

unsigned job_deadline_seconds(const Job *job) {
    if (job->type == JOB_PROBE_STORE)
        return 0;
    bool writes_much =
        job->type == JOB_KEEP || job->type == JOB_KERNEL || job->type == JOB_KERNEL_CODE;
    return writes_much ? COPY_DEADLINE_SECONDS : BROKER_DEADLINE_SECONDS;
}

static User read_user(pid_t tid) {
    uid_t uid;
    bool is_contained;
    if (!procfs_read_runner(tid, &uid, &is_contained))
        return (User){0};
    return (User){is_contained ? USER_IN_CONTAINER : USER_OF_HOST, uid};
}

/* A process in a chroot has a shorter path for its program than we see. The program is looked at
 * last, so the user is not that of a later one, such as sudo. */
static void work_job_rank(Work *work) {
    User user = work->job->rank.wants_user ? read_user(work->job->rank.tid) : (User){0};
    g_autofree char *command =
        work->job->rank.wants_command
            ? snapshot_read_command(work->job->rank.tid, work->job->rank.program,
                                    work->job->rank.arguments)
            : NULL;
    work->result.rank.command_ns = kernel_monotonic_ns();
    JobRankFacts facts;
    if (!broker_read_job_rank(work->broker, work->job->rank.tid, &facts))
        return;
    procfs_trim_deleted(facts.program);
    if (!g_str_has_suffix(facts.program, work->job->rank.program))
        return;
    work->result.rank.variables = facts.variables;
    work->result.rank.user = user;
    work->bytes = g_string_new(command);
    work->result.outcome = JOB_DONE;
}

static void do_work(Work *work, GError **error) {
    switch (work->job->type) {
    case JOB_SNAPSHOT:
        work->bytes = work->job->mappings_only
                          ? snapshot_take_mappings(work->broker, work->job->pid)
                          : snapshot_take(work->broker, work->job->pid, work->job->arguments);
        work->result.outcome = JOB_DONE;
        break;
    case JOB_IDENTIFY:
        work_identify(work, error);
        break;
    case JOB_KEEP:
        work_keep(work, error);
        break;
    case JOB_RESTORE:
        work_restore(work, error);
        break;
    case JOB_PROBE_STORE:
        store_probe_disk(work->store_fd);
        work->result.outcome = JOB_DONE;
        break;
    case JOB_MOVE_STORE:
        dup3(work->watches_fd, work->store_fd, O_CLOEXEC);
        break;
    case JOB_LOCKS:
        work_locks(work);
        break;
    case JOB_LOOK:
        break;
    case JOB_RULES:
        work_rules(work);
        break;
    case JOB_JIT_MAP:
        work_jit(work);
        break;
    case JOB_RUNTIME:
        work_runtime(work);
        break;
    case JOB_NAME_USER:
        work_name_user(work);
        break;
    case JOB_NAME_CONTAINER:
        work_name_container(work);
        break;
    case JOB_READ_RANK:
        work_job_rank(work);
        break;
    case JOB_KERNEL:
        work_kernel(work, error);
        break;
    case JOB_KERNEL_CODE:
        work_kernel_code(work, error);
        break;
    }
}

static bool send_reply(int channel, const JobResult *result, const GString *bytes) {
    g_autofree JobReply *reply = g_new(JobReply, 1);
    reply->result = *result;
    size_t size = bytes ? bytes->len : 0;
    if (size <= sizeof reply->bytes) {
        memcpy(reply->bytes, bytes ? bytes->str : "", size);
        return channel_send(channel, reply, offsetof(JobReply, bytes) + size, -1);
    }
    auto_fd int fd = memfd_create("result", MFD_CLOEXEC);
    if (fd < 0 || !fd_write_all(fd, bytes->str, size))
        reply->result.outcome = JOB_FAILED;
    return channel_send(channel, reply, offsetof(JobReply, bytes), fd);
}

/* The current job. */
typedef struct {
    int channel;
    const Work *work;
} Serving;

/* A file that took too much would do so again, so it is refused and not failed. */
static void reply_without_memory(void *data) {
    static JobReply reply;
    const Serving *serving = data;
    if (!serving->work)
        return;
    const Job *job = serving->work->job;
    bool of_file = job->type == JOB_IDENTIFY;
    reply.result = serving->work->result;
    reply.result.outcome = of_file ? JOB_REFUSED : JOB_FAILED;
    g_snprintf(reply.result.problem, sizeof reply.result.problem,
               "a worker needed more than its %u MiB of memory%s%s",
               (unsigned)(WORKER_MEMORY_BYTES_MAX / MIB),
               of_file ? ", so there are no names for " : "", of_file ? job->file.mapped.path : "");
    channel_send(serving->channel, &reply, offsetof(JobReply, bytes), -1);
}

static bool serve(Serving *serving, Work work) {
    work.result.outcome = JOB_FAILED;
    g_autoptr(GError) error = NULL;
    serving->work = &work;
    do_work(&work, &error);
    serving->work = NULL;
    g_autoptr(GString) bytes = work.bytes;
    /* Without its opener a worker can read nothing. If it ends, the job goes to another. */
    if (poll(&(struct pollfd){.fd = work.broker->fd, .events = POLLRDHUP}, 1, 0) > 0)
        return false;
    if (error)
        g_strlcpy(work.result.problem, error->message, sizeof work.result.problem);
    return work.job->type == JOB_MOVE_STORE || send_reply(serving->channel, &work.result, bytes);
}

/* Without its opener a worker would fail every job, so it ends and another takes its place. */
static bool next_job(int channel, const Broker *broker, Job *job, int *fd) {
    struct pollfd peers[] = {{channel, POLLIN, 0}, {broker->fd, POLLRDHUP, 0}};
    return TEMP_FAILURE_RETRY(poll(peers, G_N_ELEMENTS(peers), -1)) > 0 && !peers[1].revents &&
           channel_receive(channel, job, sizeof *job, fd) > 0;
}

void worker_run(int channel, const Broker *broker, int store_fd) {
    g_autofree Job *job = g_new0(Job, 1);
    Work work = {.broker = broker, .store_fd = store_fd, .job = job};
    Serving serving = {channel, NULL};
    /* A job reads table after table. Each can use the pages of the last, until the job's end. */
    mallopt(M_MMAP_THRESHOLD, REUSED_HEAP_BYTES);
    mallopt(M_TRIM_THRESHOLD, REUSED_HEAP_BYTES);
    memory_cap_apply(reply_without_memory, &serving);
    for (bool served = true; served && next_job(channel, broker, job, &work.watches_fd);) {
        if (job->type == JOB_LOOK) {
            close(broker->fd); /* which ends its opener */
            close(store_fd);
            looks_run(channel, work.watches_fd);
            return;
        }
        uint64_t start_ns = kernel_monotonic_ns();
        alarm(job_deadline_seconds(job));
        served = serve(&serving, work);
        fd_clear(&work.watches_fd);
        alarm(0);
        if (job->type != JOB_RULES && kernel_monotonic_ns() - start_ns > HEAVY_JOB_NS)
            malloc_trim(0);
    }
}
