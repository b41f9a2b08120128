#include "daemon/waits/waits.h"

#include "daemon/runtimes/runtime.h"
#include "daemon/slice/slice_waits.h"
#include "daemon/waits/kept_stacks.h"
#include "daemon/waits/lock_callers.h"
#include "daemon/waits/wait_state.h"

/* Looks are at most two intervals apart, unless the looker is held up. */
#define LATE_NS NS_PER_SECOND
/* The helper learns where an interpreter is within this time of its being mapped. */
#define INTERPRETER_DELAY_NS (5 * NS_PER_SECOND)

/* A wait whose time is being counted. */
typedef struct {
    GList link, due_link;
    pid_t pid, tid;
    uint32_t seen; /* its index in the open slice */
    uint32_t weight;
    uint64_t since_ns, since_looks; /* what the looked time and the count of looks were then */
    bool is_held, is_due;
} Ongoing;

struct Waits {
    WaitsParts parts;
    Looker *looker;
    LockCallers *locks;
    char *refusal;
    bool is_looking;
    bool is_stopping;     /* the open slice is the last */
    const char *why_none; /* in this run */
    uint32_t first_generation, generation;
    const WaitSink *sink; /* during a drain */

    OpenSlice *slice;
    GQueue ongoing;
    GQueue due;       /* those that the next look ends, or gives the weight 1 */
    GHashTable *held; /* by tid */
    KeptStacks *kept; /* of the last slice that was finished */

    /* The *looked time* is a clock that runs only while the last look counts. */
    uint64_t look_ns, lasts_ns; /* when the last look was, and for how long it may count */
    uint64_t looked_ns;         /* at that look */
    uint64_t slice_looked_ns;   /* at the start of the open slice */
    uint64_t interval_ns, n_looks, n_stacks;
};

static SeenWait *seen_at(const OpenSlice *slice, uint32_t index) {
    return &g_array_index(slice->seen_waits, SeenWait, index);
}

/* A record may be from just before the open slice, which then has it from its start. */
static uint64_t looked_at(const Waits *self, uint64_t time_ns) {
    uint64_t after_ns = time_ns - MIN(self->look_ns, time_ns);
    return MAX(self->looked_ns + MIN(after_ns, self->lasts_ns), self->slice_looked_ns);
}

static void count_time(Waits *self, Ongoing *wait, uint64_t looked_ns) {
    SeenWait *seen = seen_at(self->slice, wait->seen);
    seen->key.samples += (looked_ns - wait->since_ns) * wait->weight;
    seen->looks += self->n_looks - wait->since_looks;
    wait->since_ns = looked_ns;
    wait->since_looks = self->n_looks;
}

static void make_due(Waits *self, Ongoing *wait) {
    if (!wait->is_due)
        g_queue_push_tail_link(&self->due, &wait->due_link);
    wait->is_due = true;
}

static void end_at_next_look(Waits *self, Ongoing *wait) {
    if (wait->is_held)
        g_hash_table_remove(self->held, GINT_TO_POINTER(wait->tid));
    wait->is_held = false;
    make_due(self, wait);
}

static void drop(Waits *self, Ongoing *wait) {
    end_at_next_look(self, wait);
    g_queue_unlink(&self->due, &wait->due_link);
    g_queue_unlink(&self->ongoing, &wait->link);
    g_free(wait);
}

static void on_look(const LookRecord *look, void *data) {
    Waits *self = data;
    if (!self->is_looking || (int32_t)(look->generation - self->first_generation) < 0)
        return;
    for (GList *link = self->ongoing.head; link && look->generation != self->generation;
         link = link->next)
        end_at_next_look(self, link->data);
    self->generation = look->generation;
    self->looked_ns = looked_at(self, look->time_ns);
    self->look_ns = look->time_ns;
    self->interval_ns = look->interval_ns;
    self->lasts_ns = 2 * look->interval_ns + LATE_NS;
    self->n_looks++;
    for (GList *link; (link = g_queue_pop_head_link(&self->due));) {
        Ongoing *wait = link->data;
        count_time(self, wait, self->looked_ns);
        wait->weight = 1;
        wait->is_due = false;
        if (!wait->is_held) {
            g_queue_unlink(&self->ongoing, &wait->link);
            g_free(wait);
        }
    }
}

static void on_end(pid_t tid, void *data) {
    Waits *self = data;
    Ongoing *wait = g_hash_table_lookup(self->held, GINT_TO_POINTER(tid));
    if (!wait)
        return;
    count_time(self, wait, looked_at(self, 0));
    drop(self, wait);
}

/* NULL if the table no longer has it. */
static const Thread *live_thread(const Waits *self, pid_t pid, pid_t tid) {
    const Thread *thread = processes_find_thread(self->parts.processes, pid, tid);
    return thread && thread->tid == tid && !thread->exited_ns ? thread : NULL;
}

/* When the process mapped an interpreter that the helper walks; or 0. */
static uint64_t interpreter_since_ns(const Waits *self, pid_t pid) {
    const Process *process = processes_find(self->parts.processes, pid);
    for (const RuntimeProcess *each = process ? process->runtimes : NULL; each; each = each->next)
        if (each->runtime->take_note && !each->is_refused)
            return MAX(each->file.mapped_ns, 1);
    return 0;
}

static bool is_before_walks(const Waits *self, const Sample *sample) {
    uint64_t since_ns = sample->stack.runtime_size ? 0 : interpreter_since_ns(self, sample->pid);
    return since_ns && sample->time_ns < since_ns + INTERPRETER_DELAY_NS;
}

static void on_wait(const WaitRecord *record, Sample *sample, void *data) {
    Waits *self = data;
    /* A thread that ended while it was read may have lost its numbers. */
    if (self->lasts_ns == 0 || record->pid <= 0 || record->tid <= 0)
        return;
    on_end(record->tid, self);
    SeenWait seen = {
        .wait = {.state = wait_state_of(record),
                 .is_throttled = record->state == SCHEDULED_THROTTLED,
                 .has_run = record->ran_ns >= MIN(self->slice->start_ns, self->look_ns)},
        .uid = record->uid,
        .may_be_lock = wait_may_be_lock(record),
        .lacks_walk = sample->stack.runtime_size == 0,
        .may_retake = !(record->flags & WAIT_IS_RETAKEN),
    };
    uint32_t index = g_array_append_val(self->slice->seen_waits, seen)->len - 1;
    sample->meter = METER_SEEN_WAIT;
    sample->weight = index;
    sample->stacks = self->parts.config->stacks == STACKS_NONE ? STACKS_NONE : STACKS_UNWIND;
    if (!self->sink->count(sample, self->sink->data)) {
        g_array_set_size(self->slice->seen_waits, index);
        return;
    }
    self->n_stacks++;
    Ongoing *wait = g_new(Ongoing, 1);
    *wait = (Ongoing){
        .link.data = wait,
        .due_link.data = wait,
        .pid = record->pid,
        .tid = record->tid,
        .seen = index,
        .weight = record->weight,
        .since_ns = looked_at(self, 0),
        .since_looks = self->n_looks,
        .is_held = (record->flags & WAIT_IS_HELD) && live_thread(self, record->pid, record->tid),
    };
    g_queue_push_tail_link(&self->ongoing, &wait->link);
    if (wait->is_held)
        g_hash_table_insert(self->held, GINT_TO_POINTER(wait->tid), wait);
    if ((record->flags & WAIT_IS_HELD) && (!wait->is_held || is_before_walks(self, sample)))
        looker_retake(self->looker, wait->tid);
    if (!wait->is_held || wait->weight > 1)
        make_due(self, wait);
}

static void on_note(const HelperOutput *note, void *data) {
    const WaitSink *sink = ((Waits *)data)->sink;
    if (sink->note)
        sink->note(note, -1, sink->data);
}

uint64_t waits_drain(Waits *self, uint64_t until_ns, const WaitSink *sink) {
    static const WaitHandlers handlers = {on_look, on_wait, on_end, on_note};
    if (!self->looker || !self->slice)
        return UINT64_MAX;
    self->sink = sink;
    looker_poll(self->looker);
    return wait_ring_drain(looker_ring(self->looker), until_ns, &handlers, self);
}

/* No look can report the end of a thread that has gone. Its last wait still counts until the next,
 * which makes up for the time from a thread's birth to its first look. */
void waits_apply(Waits *self, const TaskRecord *record) {
    Ongoing *wait = record->type == TASK_EXIT
                        ? g_hash_table_lookup(self->held, GINT_TO_POINTER(record->tid))
                        : NULL;
    if (wait)
        end_at_next_look(self, wait);
    if (record->type == TASK_LOST)
        waits_doubt(self);
}

void waits_doubt(Waits *self) {
    if (self->is_looking)
        looker_retake_all(self->looker);
}

/* Another thread may have renamed it meanwhile. */
static uint32_t carry_task(const Waits *self, const Ongoing *wait, const SeenWait *seen,
                           OpenSlice *next) {
    const OpenSliceTask *entry = &g_array_index(self->slice->tasks, OpenSliceTask, seen->key.task);
    Task task = entry->task;
    task.wait = seen->wait;
    task.wait.has_run &= !wait->is_held;
    const Thread *thread = wait->is_held ? live_thread(self, task.pid, task.tid) : NULL;
    if (thread) {
        task.comm = thread->process->name;
        task.thread_comm = thread->name;
    }
    return open_slice_add_task(next, &task, entry->program);
}

static void open_in(Waits *self, OpenSlice *slice) {
    self->slice = slice;
    if (self->why_none)
        open_slice_set_no_waits(slice, self->why_none);
}

static void drop_all(Waits *self) {
    while (self->ongoing.head)
        drop(self, self->ongoing.head->data);
    self->lasts_ns = 0;
}

void waits_next_slice(Waits *self, OpenSlice *next) {
    uint64_t looked_ns = looked_at(self, next->start_ns);
    if (!self->why_none)
        open_slice_add_look(self->slice, self->interval_ns, looked_ns - self->slice_looked_ns);
    self->slice_looked_ns = looked_ns;
    for (GList *link = self->ongoing.head; link; link = link->next) {
        Ongoing *wait = link->data;
        count_time(self, wait, looked_ns);
        if (self->is_stopping)
            continue;
        SeenWait *seen = seen_at(self->slice, wait->seen);
        seen->goes_on_as = next->seen_waits->len + 1;
        seen->may_retake &= wait->is_held;
        SeenWait carried = {.key.task = carry_task(self, wait, seen, next),
                            .uid = seen->uid,
                            .came_as = seen->goes_on_as};
        carried.wait = g_array_index(next->tasks, OpenSliceTask, carried.key.task).task.wait;
        wait->seen = g_array_append_val(next->seen_waits, carried)->len - 1;
    }
    open_in(self, next);
    if (self->is_stopping)
        drop_all(self);
}

static uint32_t task_in_state(OpenSlice *slice, const SeenWait *seen) {
    OpenSliceTask entry = g_array_index(slice->tasks, OpenSliceTask, seen->key.task);
    if (entry.task.wait.state == seen->wait.state)
        return seen->key.task;
    entry.task.wait = seen->wait;
    return open_slice_add_task(slice, &entry.task, entry.program);
}

void waits_complete_slice(Waits *self, const OpenSlice *slice) {
    for (guint i = 0; i < slice->seen_waits->len; i++)
        if (seen_at(slice, i)->may_be_lock)
            lock_callers_prepare(self->locks, slice, seen_at(slice, i));
}

void waits_finish_slice(Waits *self, OpenSlice *slice, const OpenSliceNaming *naming) {
    for (guint i = 0; i < slice->seen_waits->len && seen_at(slice, i)->came_as; i++)
        kept_stacks_restore(self->kept, slice, seen_at(slice, i));
    KeptStacks *kept = NULL;
    for (guint i = 0; i < slice->seen_waits->len; i++) {
        SeenWait *seen = seen_at(slice, i);
        if (seen->may_be_lock && lock_callers_match(self->locks, slice, seen))
            seen->wait.state = WAIT_LOCK;
        seen->key.task = task_in_state(slice, seen);
        open_slice_add_wait(slice, &seen->key, seen->looks);
        if (!seen->goes_on_as)
            continue;
        kept = kept ? kept : kept_stacks_new(self->parts.held_images);
        const Task *task = &g_array_index(slice->tasks, OpenSliceTask, seen->key.task).task;
        bool is_whole = kept_stacks_add(kept, slice, naming, seen) &&
                        !(seen->lacks_walk && interpreter_since_ns(self, task->pid));
        if (!is_whole && seen->may_retake && task->tid > 0)
            looker_retake(self->looker, task->tid);
    }
    kept_stacks_free(self->kept);
    self->kept = kept;
}

void waits_prepare(Waits *self) {
    const WaitsParts *parts = &self->parts;
    if (parts->config->waits_hz && !self->looker && !self->refusal) {
        HelperRefusal refusal;
        self->looker = looker_new(parts->loop, parts->broker, parts->config, parts->drain,
                                  parts->data, &refusal);
        if (!self->looker)
            self->refusal =
                g_strdup_printf("the in-kernel helper cannot be loaded: %s", refusal.text);
    }
}

void waits_start(Waits *self, OpenSlice *slice) {
    const WaitsParts *parts = &self->parts;
    self->why_none = parts->config->waits_hz == 0 ? NO_WAITS_OFF : self->refusal;
    self->is_stopping = false;
    open_in(self, slice);
    self->looked_ns = self->slice_looked_ns;
    self->is_looking = !self->why_none;
    if (!self->is_looking)
        return;
    self->interval_ns = NS_PER_SECOND / parts->config->waits_hz;
    self->first_generation = looker_start(self->looker);
}

void waits_stop(Waits *self) {
    if (self->is_looking)
        looker_stop(self->looker);
    self->is_stopping = true;
}

void waits_end(Waits *self) {
    drop_all(self);
    self->is_looking = false;
    self->slice = NULL;
}

WaitsStatus waits_status(const Waits *self) {
    return (WaitsStatus){self->why_none,       self->interval_ns,
                         self->n_looks,        self->n_stacks,
                         self->ongoing.length, self->looker ? looker_pid(self->looker) : 0};
}

Waits *waits_new(const WaitsParts *parts) {
    Waits *self = g_new(Waits, 1);
    *self = (Waits){.parts = *parts,
                    .locks = lock_callers_new(parts->workers),
                    .held = g_hash_table_new(NULL, NULL)};
    return self;
}

void waits_free(Waits *self) {
    if (!self)
        return;
    drop_all(self);
    g_hash_table_unref(self->held);
    kept_stacks_free(self->kept);
    lock_callers_free(self->locks);
    looker_free(self->looker);
    g_free(self->refusal);
    g_free(self);
}
