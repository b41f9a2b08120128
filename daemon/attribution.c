#include "daemon/attribution.h"

#include "daemon/filter.h"
#include "daemon/naming/launches.h"
#include "daemon/stacks/stacker.h"
#include "daemon/tracking/scanner.h"
#include "kernel-interface/cgroups.h"
#include "kernel-interface/kernel.h"
#include "kernel-interface/sysfs.h"
#include "lib/base/units.h"

#define CGROUP_SCAN_INTERVAL_NS (10 * NS_PER_SECOND)
#define ANCESTORS_MAX 16
#define TASK_FILTERED UINT32_MAX

/* Who a sample belongs to when it is no thread of the table's. */
typedef enum {
    NOBODY,
    IDLE_TASK,
    N_STAND_INS,
} StandIn;

struct Attribution {
    const Config *config;
    KernelMap *kernel;

    Processes *processes;
    FileNamer *files;
    JitNamer *jit;
    Launches *launches;
    Stacker *stacker;
    Order *order;
    Scanner *scanner;
    MoveChecks *moves;
    CgroupNames *cgroups;
    uint64_t cgroups_scanned_ns;
    bool sees_all_pids;
    Source *unknown, *filtered, *outside, *guest, *overflow;
    Thread stand_ins[N_STAND_INS]; /* only their stamp and task are used */

    /* During a drain. */
    Harvest *harvest;
    bool cgroup_ids;
    Thread *last_thread;
};

void attribution_doubt(Attribution *self) {
    processes_doubt(self->processes, kernel_monotonic_ns());
    scanner_want_all(self->scanner);
    self->cgroups_scanned_ns = 0;
}

void attribution_rescan(Attribution *self) {
    attribution_doubt(self);
    scanner_poll(self->scanner);
}

bool attribution_is_scanning(const Attribution *self) {
    return scanner_is_running(self->scanner);
}

static void apply_record(const TaskRecord *record, void *data) {
    Attribution *self = data;
    self->last_thread = NULL;
    self->harvest->new_mappings |= record->type == TASK_MAP;
    if (record->type == TASK_CGROUP)
        cgroup_names_add(self->cgroups, record->cgroup, record->text);
    else if (record->type != TASK_LOST)
        processes_apply(self->processes, record);
    else if (record->lost > 0)
        self->harvest->lost_records += record->lost; /* the full ring was seen before this */
    else
        attribution_doubt(self);
}

static void apply_snapshot(const Snapshot *snapshot, void *data) {
    Attribution *self = data;
    self->last_thread = NULL;
    processes_apply_snapshot(self->processes, snapshot);
}

static char *cgroup_by_id(Attribution *self, const Sample *sample) {
    char *path = cgroup_names_find(self->cgroups, sample->cgroup);
    bool scanned_lately = self->cgroups_scanned_ns &&
                          sample->time_ns < self->cgroups_scanned_ns + CGROUP_SCAN_INTERVAL_NS;
    if (!path && !scanned_lately) {
        self->cgroups_scanned_ns = sample->time_ns;
        cgroup_names_scan(self->cgroups);
        path = cgroup_names_find(self->cgroups, sample->cgroup);
    }
    return path ? g_ref_string_acquire(path) : NULL;
}

/* These put their children into other cgroups than their own. */
static bool is_manager(const Process *process) {
    static const char *const prefixes[] = {"systemd", "containerd", "runc", "crun", "conmon"};
    for (size_t i = 0; i < G_N_ELEMENTS(prefixes); i++)
        if (g_str_has_prefix(process->name, prefixes[i]))
            return true;
    return process->pid == 1;
}

/* A thread that has gone is taken to have stayed where it was born. */
static char *cgroup_by_asking(const Attribution *self, const Thread *thread) {
    const Process *process = thread->process;
    char *path = cgroup_of_thread(process->pid, thread->tid);
    for (int depth = 0; !path && depth < ANCESTORS_MAX; depth++) {
        if (process_live_thread(process))
            path = cgroup_of_thread(process->pid, process_live_thread(process));
        process = processes_find(self->processes, process->parent);
        if (!process || is_manager(process))
            break;
    }
    return path;
}

static void number_thread(Attribution *self, Thread *thread, const Sample *sample) {
    Tally *tally = self->harvest->tally;
    Process *process = thread->process;
    if (processes_in_doubt(self->processes, process))
        scanner_ask(self->scanner, process, sample->time_ns);
    char *cgroup = self->cgroup_ids ? cgroup_by_id(self, sample) : cgroup_by_asking(self, thread);
    Task task = {
        .pid = process->pid,
        .tid = thread->tid,
        /* As coarse as /proc has it, so that another run of the daemon is likely to agree. */
        .born_ms = (int64_t)(process->born_ns / BIRTH_TICK_NS * BIRTH_TICK_NS / NS_PER_MS),
        .comm = process->name,
        .thread_comm = thread->name,
        .cgroup = cgroup,
    };
    thread->task = filter_keeps_task(self->config, process->program->path, cgroup)
                       ? tally_add_task(tally, &task, process->program)
                       : TASK_FILTERED;
    if (thread->task != TASK_FILTERED)
        launches_note(self->launches, process);
    /* Until the program is known, the filter's answer may yet change. */
    thread->slice_stamp =
        thread->task == TASK_FILTERED && process->awaits_program ? 0 : tally->stamp;
    thread->cgroup_id = sample->cgroup;
    thread->n_renames = process->n_renames;
    g_clear_pointer(&cgroup, g_ref_string_release);
}

static uint32_t stand_in(Attribution *self, StandIn who) {
    static const Task tasks[N_STAND_INS] = {
        [NOBODY] = {.pid = PID_UNKNOWN, .tid = PID_UNKNOWN},
        [IDLE_TASK] = {.comm = "swapper",
                       .thread_comm = "swapper",
                       .app = PATH_KERNEL,
                       .cgroup = "/"},
    };
    Tally *tally = self->harvest->tally;
    Thread *thread = &self->stand_ins[who];
    if (thread->slice_stamp != tally->stamp)
        thread->task = tally_add_task(tally, &tasks[who], NULL);
    thread->slice_stamp = tally->stamp;
    return thread->task;
}

static bool is_filtered(Attribution *self, Source *source) {
    if (source->filter_stamp != self->harvest->tally->stamp) {
        source->filter_stamp = self->harvest->tally->stamp;
        source->filtered =
            source != self->kernel->dynamic && !filter_keeps_image(self->config, source->path);
    }
    return source->filtered;
}

/* `last_thread` is the sample's thread, or NULL if it has none. */
static void count(Attribution *self, const Sample *sample, uint32_t task, Source *source,
                  uint64_t offset) {
    Tally *tally = self->harvest->tally;
    if (task == TASK_FILTERED || is_filtered(self, source)) {
        source = self->filtered;
        task = stand_in(self, NOBODY);
        offset = 0;
    }
    if (source_is_file(source)) {
        source->sampled_ns = sample->time_ns;
        file_namer_touch(self->files, source, sample->pid, tally->stamp);
    }
    Process *process = self->last_thread ? self->last_thread->process : NULL;
    Source *counted = source;
    if (process && move_checks_apply(process->generated, source))
        counted = move_checks_stand_in(self->moves, tally, process->generated, source, &offset,
                                       sample->time_ns);
    RecordCount key = {
        .offset = offset,
        .image = tally_source_number(tally, counted),
        .task = task,
        .cpu = (int16_t)(self->config->per_cpu ? sample->cpu : CPU_ANY),
        .meter = (uint16_t)sample->meter,
    };
    self->harvest->meters[sample->meter].samples++;
    if (sample->stacks == STACKS_NONE || source == self->filtered || source == self->outside ||
        source == self->guest) {
        tally_count(tally, &key);
        return;
    }
    if (process)
        processes_renew(self->processes, process);
    stacker_count(self->stacker, tally, &key, source, sample, process);
}

static void count_in_kernel(Attribution *self, const Sample *sample, uint32_t task) {
    uint64_t offset;
    Source *source = kernel_map_locate(self->kernel, sample->address, &offset);
    if (source == self->kernel->dynamic)
        offset = timed_offset_make(self->harvest->tally, offset, sample->time_ns, TIMED_FINELY);
    count(self, sample, task, source, offset);
}

static void count_in_process(Attribution *self, const Sample *sample, const Thread *thread) {
    Process *process = thread->process;
    const Mapping *mapping = processes_mapping(self->processes, process, sample->address);
    if (mapping && mapping->source->anonymous && process->generated &&
        thread->task != TASK_FILTERED) {
        count(self, sample, thread->task, process->generated,
              jit_namer_mark(self->jit, self->harvest->tally, process->generated, sample->address,
                             sample->time_ns, JIT_LEAF));
    } else if (mapping) {
        bool has_offsets = mapping->source->kind != IMAGE_LABEL;
        count(self, sample, thread->task, mapping->source,
              has_offsets ? sample->address - mapping->start + mapping->offset : 0);
    } else if (address_space_overflowed(process->space)) {
        if (address_space_has_room(process->space))
            scanner_ask(self->scanner, process, sample->time_ns);
        count(self, sample, thread->task, self->overflow, 0);
    } else {
        /* mremap moves code without a record. */
        scanner_ask(self->scanner, process, sample->time_ns);
        count(self, sample, thread->task, self->unknown, 0);
    }
}

/* pid 0 is the idle task, or a task outside our pid namespace; -1 is one that has been reaped. */
static void count_without_thread(Attribution *self, const Sample *sample) {
    bool in_kernel = sample->mode == MODE_KERNEL;
    if (sample->pid == 0 && in_kernel && kernel_map_is_idle(self->kernel, sample->address)) {
        self->harvest->meters[sample->meter].idle++;
        return;
    }
    bool outside = sample->pid == 0 && !self->sees_all_pids;
    StandIn who = sample->pid == 0 && !outside ? IDLE_TASK : NOBODY;
    bool kept = who == IDLE_TASK ? filter_keeps_task(self->config, PATH_KERNEL, "/")
                                 : filter_keeps_task(self->config, NULL, NULL);
    uint32_t task = kept ? stand_in(self, who) : TASK_FILTERED;
    if (outside)
        count(self, sample, task, self->outside, 0);
    else if (in_kernel)
        count_in_kernel(self, sample, task);
    else
        count(self, sample, task, self->unknown, 0);
}

static void count_sample(const Sample *sample, void *data) {
    Attribution *self = data;
    if (sample->pid <= 0 || sample->tid <= 0) {
        self->last_thread = NULL;
        count_without_thread(self, sample);
        return;
    }
    Thread *thread = self->last_thread;
    if (!thread || thread->tid != sample->tid || thread->process->pid != sample->pid) {
        thread = self->last_thread = processes_thread(self->processes, sample->pid, sample->tid);
        if (thread)
            address_space_prefetch(thread->process->space);
    }
    if (!thread) {
        count(self, sample, stand_in(self, NOBODY), self->overflow, 0);
        return;
    }
    if (thread->slice_stamp != self->harvest->tally->stamp || thread->cgroup_id != sample->cgroup ||
        thread->n_renames != thread->process->n_renames)
        number_thread(self, thread, sample);

    if (sample->mode == MODE_USER)
        count_in_process(self, sample, thread);
    else if (sample->mode == MODE_KERNEL)
        count_in_kernel(self, sample, thread->task);
    else
        count(self, sample, thread->task, self->guest, 0);
}

void attribution_drain(Attribution *self, Sampler *sampler, uint64_t until_ns, Harvest *harvest) {
    self->harvest = harvest;
    self->cgroup_ids = sampler->flags & PERF_CGROUPS;
    self->last_thread = NULL;
    order_drain(self->order, sampler, until_ns);
    self->harvest = NULL;

    stacker_resume(self->stacker);
    jit_namer_poll(self->jit, NULL);
    move_checks_poll(self->moves, NULL);
    kernel_map_refresh(self->kernel);
    launches_flush(self->launches);
    processes_expire(self->processes, until_ns);
    scanner_poll(self->scanner);
}

void attribution_resume(Attribution *self) {
    stacker_resume(self->stacker);
}

void attribution_close_slice(Attribution *self, const Tally *tally) {
    stacker_resume(self->stacker);
    file_namer_close_slice(self->files, tally->stamp);
}

Processes *attribution_processes(const Attribution *self) {
    return self->processes;
}

FileNamer *attribution_files(const Attribution *self) {
    return self->files;
}

JitNamer *attribution_jit(const Attribution *self) {
    return self->jit;
}

MoveChecks *attribution_moves(const Attribution *self) {
    return self->moves;
}

Attribution *attribution_new(const Config *config, Pool *pool, KernelMap *kernel,
                             void (*progress)(void *data), void *data) {
    Attribution *self = g_new(Attribution, 1);
    *self = (Attribution){
        .config = config,
        .kernel = kernel,
        .processes = processes_new(kernel->vdso),
        .order = order_new(&(OrderHandlers){count_sample, apply_record, apply_snapshot}, self),
        .cgroups = cgroup_names_new(),
        .sees_all_pids = sysfs_sees_all_pids(),
        .unknown = source_new(IMAGE_UNKNOWN, NULL),
        .filtered = source_new(IMAGE_LABEL, LABEL_FILTERED),
        .outside = source_new(IMAGE_LABEL, "[outside]"),
        .guest = source_new(IMAGE_LABEL, "[guest]"),
        .overflow = source_new(IMAGE_LABEL, LABEL_OVERFLOW),
    };
    self->scanner = scanner_new(config, pool, self->processes, self->order, progress, data);
    self->moves = move_checks_new(pool, self->processes, self->scanner, progress, data);
    self->files = file_namer_new(config, pool, self->processes, progress, data);
    self->jit = jit_namer_new(config, pool, self->processes, progress, data);
    self->launches = launches_new(pool, self->processes, progress, data);
    self->stacker = stacker_new(
        &(StackerParts){pool, kernel, self->files, self->jit, self->moves, progress, data});
    return self;
}

void attribution_free(Attribution *self) {
    if (!self)
        return;
    stacker_free(self->stacker);
    launches_free(self->launches);
    jit_namer_free(self->jit);
    file_namer_free(self->files);
    move_checks_free(self->moves);
    scanner_free(self->scanner);
    order_free(self->order);
    processes_free(self->processes);
    cgroup_names_free(self->cgroups);
    Source *labels[] = {self->unknown, self->filtered, self->outside, self->guest, self->overflow};
    for (size_t i = 0; i < G_N_ELEMENTS(labels); i++)
        source_unref(labels[i]);
    g_free(self);
}
