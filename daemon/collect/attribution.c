#include "daemon/collect/attribution.h"

#include <linux/perf_event.h>

#include "daemon/collect/hidden_idle.h"
#include "daemon/collect/shortfall.h"
#include "daemon/commands/exec_reports.h"
#include "daemon/config/filter.h"
#include "daemon/naming/process_details.h"
#include "daemon/stacks/unwind_queue.h"
#include "daemon/tracking/cgroup_finder.h"
#include "daemon/tracking/fair_share.h"
#include "daemon/tracking/family.h"
#include "daemon/tracking/scanner.h"
#include "kernel-interface/host/sysfs.h"
#include "kernel-interface/kernel.h"
#include "kernel-interface/records/registers.h"
#include "lib/base/units.h"

#define TASK_FILTERED UINT32_MAX

/* The task of a sample whose thread is not in the process table. */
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
    Runtimes *runtimes;
    ProcessDetails *details;
    TaskNames *task_names;
    ExecReports *execs; /* or NULL */
    UnwindQueue *unwind_queue;
    EventOrder *order;
    Scanner *scanner;
    MoveChecks *moves;
    /* Under `record`, `family` is used if the sampler sees every process, and else `shortfall`. */
    Family *family;
    Shortfall *shortfall;
    CgroupFinder *cgroups;
    HiddenIdle *hidden_idle;
    bool sees_all_pids;
    MappedCode *unknown, *filtered, *outside, *guest, *overflow, *unsampled, *maybe_idle, *woke;
    Thread stand_ins[N_STAND_INS]; /* only their stamp and task are used */

    /* During a drain. */
    const Sampler *sampler;
    DrainTotals *totals;
    uint64_t cgroups_moved; /* stands in for the id that samples lack; or 0 */
    Thread *last_thread;
};

static void doubt_table(Attribution *self) {
    processes_doubt(self->processes, kernel_monotonic_ns());
    scanner_want_all(self->scanner);
    cgroup_finder_doubt(self->cgroups);
}

void attribution_doubt(Attribution *self) {
    doubt_table(self);
    if (self->family)
        family_doubt(self->family);
}

void attribution_rescan(Attribution *self) {
    doubt_table(self);
    scanner_poll(self->scanner);
}

bool attribution_is_scanning(const Attribution *self) {
    return scanner_is_running(self->scanner);
}

/* The processes that are dropped for a cap may include those of a recorded command. */
static void enforce_caps(Attribution *self) {
    self->last_thread = NULL;
    if (!fair_share_is_due(self->processes))
        return;
    unwind_queue_end_waiting(self->unwind_queue);
    if (fair_share_enforce(self->processes) && self->family)
        family_doubt(self->family);
}

static void apply_record(const TaskRecord *record, void *data) {
    Attribution *self = data;
    enforce_caps(self);
    waits_apply(self->totals->waits, record);
    bool of_task = record->type != TASK_CGROUP && record->type != TASK_LOST;
    if (of_task && self->family && !family_admits_record(self->family, record))
        return;
    self->totals->new_mappings |= record->type == TASK_MAP && record->pid > 0;
    if (record->type == TASK_CGROUP)
        cgroup_finder_add(self->cgroups, record);
    else if (record->type != TASK_LOST)
        processes_apply(self->processes, record);
    else if (record->lost > 0)
        self->totals->lost_records += record->lost; /* the full ring was seen before this */
    else
        attribution_doubt(self);
}

static void apply_snapshot(const Snapshot *snapshot, void *data) {
    Attribution *self = data;
    enforce_caps(self);
    if (!self->family || family_admits_snapshot(self->family, snapshot))
        processes_apply_snapshot(self->processes, snapshot);
}

static void number_thread(Attribution *self, Thread *thread, const Sample *sample) {
    OpenSlice *slice = self->totals->slice;
    Process *process = thread->process;
    if (processes_in_doubt(self->processes, process))
        scanner_ask(self->scanner, process, sample->time_ns);
    char *cgroup = cgroup_finder_find(self->cgroups, thread, sample);
    Program *program =
        open_slice_admit_path(slice, process->program->path) ? process->program : NULL;
    Task task = {
        .pid = process->pid,
        .tid = thread->tid,
        /* As coarse as /proc has it, so that another run of the daemon is likely to agree. */
        .born_ms = (int64_t)(process->born_ns / BIRTH_TICK_NS * BIRTH_TICK_NS / NS_PER_MS),
        .started_ms = processes_started_ms(self->processes, process),
        .comm = process->name,
        .thread_comm = thread->name,
        .cgroup = open_slice_admit_path(slice, cgroup) ? cgroup : NULL,
    };
    thread->task = filter_keeps_task(self->config, process->program->path, cgroup)
                       ? open_slice_add_task(slice, &task, program)
                       : TASK_FILTERED;
    if (thread->task != TASK_FILTERED) {
        processes_link_ancestors(self->processes, process);
        process_details_note(self->details, process);
        task_names_want_container(self->task_names, cgroup);
    }
    /* Until the program is known, the filter's answer may yet change. */
    thread->slice_stamp =
        thread->task == TASK_FILTERED && process->awaits_program ? 0 : slice->stamp;
    thread->cgroup_id = sample->cgroup | self->cgroups_moved;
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
    OpenSlice *slice = self->totals->slice;
    Thread *thread = &self->stand_ins[who];
    if (thread->slice_stamp != slice->stamp)
        thread->task = open_slice_add_task(slice, &tasks[who], NULL);
    thread->slice_stamp = slice->stamp;
    return thread->task;
}

static bool is_filtered(Attribution *self, MappedCode *code) {
    if (code->filter.stamp != self->totals->slice->stamp) {
        code->filter.stamp = self->totals->slice->stamp;
        code->filter.excluded =
            code != self->kernel->dynamic && !filter_keeps_image(self->config, code->path);
    }
    return code->filter.excluded;
}

/* `last_thread` is the sample's thread, or NULL if it has none. */
static void count(Attribution *self, const Sample *sample, uint32_t task, MappedCode *code,
                  uint64_t offset) {
    OpenSlice *slice = self->totals->slice;
    if (task == TASK_FILTERED || is_filtered(self, code)) {
        code = self->filtered;
        task = stand_in(self, NOBODY);
        offset = 0;
    } else if (code->slice.stamp != slice->stamp && !open_slice_admit_path(slice, code->path)) {
        code = self->overflow;
        offset = 0;
    }
    if (mapped_code_is_file(code)) {
        code->use.sampled_ns = sample->time_ns;
        file_namer_touch(self->files, code, sample->pid, slice->stamp);
    }
    Process *process = self->last_thread ? self->last_thread->process : NULL;
    MappedCode *counted = code;
    if (process && move_checks_apply(process->generated, code))
        counted = move_checks_stand_in(self->moves, slice, process->generated, code, &offset,
                                       sample->time_ns);
    bool has_cpu =
        self->config->per_cpu || (slice->scales_by_cpu && sample->meter < METER_SEEN_WAIT);
    RecordCount key = {
        .offset = offset,
        .samples = sample->weight,
        .image = open_slice_code_number(slice, counted),
        .task = task,
        .cpu = (int16_t)(has_cpu ? sample->cpu : CPU_ANY),
        .meter = (uint16_t)sample->meter,
    };
    open_slice_note_time(slice, key.image, sample->time_ns);
    if (sample->meter == METER_SEEN_WAIT)
        open_slice_count(slice, &key); /* its task is needed before its stack is known */
    else
        self->totals->meters[sample->meter].samples += sample->weight;
    if (sample->stacks == STACKS_NONE || code == self->filtered || code == self->outside ||
        code == self->guest || code == self->maybe_idle) {
        open_slice_count(slice, &key);
        return;
    }
    if (process)
        processes_renew(self->processes, process);
    unwind_queue_count(self->unwind_queue, slice, &key, code, sample, process);
}

static void count_in_kernel(Attribution *self, const Sample *sample, uint32_t task) {
    uint64_t offset;
    MappedCode *code = kernel_map_locate(self->kernel, sample->address, &offset);
    if (code == self->kernel->dynamic)
        offset = timed_offset_make(self->totals->slice, offset, sample->time_ns, TIMED_FINELY);
    count(self, sample, task, code, offset);
}

static void count_in_process(Attribution *self, const Sample *sample, const Thread *thread) {
    Process *process = thread->process;
    const Mapping *mapping = processes_mapping(self->processes, process, sample->address);
    if (mapping && mapping->code->anonymous && process->generated &&
        thread->task != TASK_FILTERED) {
        count(self, sample, thread->task, process->generated,
              jit_namer_mark(self->jit, self->totals->slice, process->generated, sample->address,
                             sample->time_ns, JIT_LEAF));
    } else if (mapping) {
        bool has_offsets = mapping->code->kind != IMAGE_LABEL;
        count(self, sample, thread->task, mapping->code,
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
    bool hidden = sample->pid == 0 && in_kernel && kernel_map_is_restricted(self->kernel);
    if (hidden ? !hidden_idle_may_be_work(self->hidden_idle, self->sampler, sample->meter)
               : sample->pid == 0 && in_kernel &&
                     kernel_map_is_idle(self->kernel, sample->address, sample->stack.kernel,
                                        sample->stack.n_kernel)) {
        self->totals->meters[sample->meter].idle++;
        return;
    }
    bool outside = sample->pid == 0 && !self->sees_all_pids;
    StandIn who = sample->pid == 0 && !outside ? IDLE_TASK : NOBODY;
    bool kept = who == IDLE_TASK ? filter_keeps_task(self->config, PATH_KERNEL, "/")
                                 : filter_keeps_task(self->config, NULL, NULL);
    uint32_t task = kept ? stand_in(self, who) : TASK_FILTERED;
    if (hidden)
        count(self, sample, task, self->maybe_idle, 0);
    else if (outside)
        count(self, sample, task, self->outside, 0);
    else if (in_kernel)
        count_in_kernel(self, sample, task);
    else
        count(self, sample, task, self->unknown, 0);
}

static void count_shortfall(Thread *thread, uint32_t meter, uint64_t samples, void *data) {
    Attribution *self = data;
    Sample sample = {
        .time_ns = kernel_monotonic_ns(), .weight = samples, .meter = meter, .cpu = CPU_ANY};
    if (thread) {
        sample.cgroup = thread->cgroup_id;
        number_thread(self, thread, &sample);
    }
    uint32_t task = thread                                        ? thread->task
                    : filter_keeps_task(self->config, NULL, NULL) ? stand_in(self, NOBODY)
                                                                  : TASK_FILTERED;

    count(self, &sample, task, self->unsampled, 0);
}

/* Under `record`: whether the sample is the command's. */
static bool admit_sample(Attribution *self, const Sample *sample) {
    if (self->shortfall) {
        shortfall_note_sample(self->shortfall, sample, self->sampler);
        return true;
    }
    if (self->last_thread && self->last_thread->process->pid == sample->pid)
        return true;
    self->last_thread = NULL;
    bool admitted = family_has(self->family, sample->pid);
    self->totals->other_samples += !admitted;
    return admitted;
}

static void count_in_thread(Attribution *self, const Sample *sample) {
    Thread *thread = self->last_thread;
    if (!thread || thread->tid != sample->tid || thread->process->pid != sample->pid)
        thread = self->last_thread = processes_thread(self->processes, sample->pid, sample->tid);
    if (!thread) {
        count(self, sample, stand_in(self, NOBODY), self->overflow, 0);
        return;
    }
    process_set_runner(thread->process, sample->runner);
    if (thread->slice_stamp != self->totals->slice->stamp ||
        thread->cgroup_id != (sample->cgroup | self->cgroups_moved) ||
        thread->n_renames != thread->process->n_renames)
        number_thread(self, thread, sample);

    if (sample->meter == METER_SEEN_WAIT && sample->address == 0)
        count(self, sample, thread->task, self->woke, 0);
    else if (sample->mode == MODE_USER && sample->address == 0)
        count(self, sample, thread->task, self->unknown, 0);
    else if (sample->mode == MODE_USER)
        count_in_process(self, sample, thread);
    else if (sample->mode == MODE_KERNEL)
        count_in_kernel(self, sample, thread->task);
    else
        count(self, sample, thread->task, self->guest, 0);
}

/* A counter's interrupt comes late, so that of an event in user code can find the CPU in the
 * kernel. The sample belongs where the thread left its own code; 0 if that is not known. */
static void undo_skid(Sample *sample) {
    uint64_t numbered[SAMPLED_REGISTERS];
    bool has_registers = sample->stacks != STACKS_NONE && sample->stack.registers;
    sample->mode = MODE_USER;
    sample->address = has_registers ? registers_unpack(sample->stack.registers, numbered) : 0;
    sample->stack.n_kernel = 0;
}

/* On x86-64 a counter can interrupt the kernel's entry code before it has saved the thread's
 * registers, and the sample then has those of the entry before. Only that code has no caller in the
 * kernel. Without privilege there is no chain to tell by. arm64 takes no interrupt there. */
static bool may_have_stale_registers(const Attribution *self, const Sample *sample) {
    const SampleStack *stack = &sample->stack;
    if (sample->stacks == STACKS_NONE)
        return false;
    if (stack->n_kernel == 0)
        return REGISTERS_MAY_BE_STALE;
    return stack->n_kernel == 1 || kernel_map_saves_registers(self->kernel, stack->kernel[0]);
}

static void count_sample(const Sample *sample, void *data) {
    Attribution *self = data;
    const EventCode *code = &sampler_meter(self->sampler, sample->meter)->code;
    Sample own;
    bool is_of_counter = code->type != PERF_TYPE_SOFTWARE && sample->mode == MODE_KERNEL;
    if (is_of_counter || code->precise) {
        own = *sample;
        own.is_of_counter = is_of_counter;
        own.is_precise = code->precise > 0;
        if (is_of_counter && may_have_stale_registers(self, sample))
            own.stack = (SampleStack){.kernel = own.stack.kernel, .n_kernel = own.stack.n_kernel};
        if (is_of_counter && (code->exclude_kernel || (self->sampler->flags & PERF_USER_ONLY)))
            undo_skid(&own);
        sample = &own;
    }
    if (self->config->follow && !admit_sample(self, sample))
        return;
    if (sample->pid <= 0 || sample->tid <= 0) {
        self->last_thread = NULL;
        count_without_thread(self, sample);
        return;
    }
    count_in_thread(self, sample);
}

static void take_note(const HelperOutput *note, G_GNUC_UNUSED int cpu, void *data) {
    runtimes_take_note(((Attribution *)data)->runtimes, note->bytes, note->header->size,
                       note->time_ns);
}

static bool count_wait(const Sample *sample, void *data) {
    Attribution *self = data;
    self->last_thread = NULL;
    if (self->family ? !family_has(self->family, sample->pid)
                     : self->config->follow && !processes_find(self->processes, sample->pid))
        return false;
    Sample own = *sample;
    own.cgroup = self->sampler->flags & PERF_CGROUPS ? sample->cgroup : 0;
    count_in_thread(self, &own);
    return true;
}

static uint64_t drain_looks(uint64_t until_ns, void *data) {
    Attribution *self = data;
    return waits_drain(self->totals->waits, until_ns, &(WaitSink){count_wait, take_note, self});
}

void attribution_follow_execs(Attribution *self, const Broker *broker) {
    if (!broker)
        g_clear_pointer(&self->execs, exec_reports_free);
    else if (!self->execs)
        self->execs = exec_reports_open(broker);
}

int attribution_exec_wake_fd(const Attribution *self) {
    return self->execs ? exec_reports_wake_fd(self->execs) : -1;
}

static void add_exec_report(const TaskRecord *record, void *order) {
    event_order_add_record(order, record);
}

void attribution_drain(Attribution *self, Sampler *sampler, uint64_t until_ns,
                       DrainTotals *totals) {
    if (sampler->follow && !self->shortfall)
        self->shortfall = shortfall_new(self->processes, count_shortfall, self);
    else if (self->config->follow && !sampler->follow && !self->family)
        self->family = family_new(self->processes, self->config->follow);
    self->sampler = sampler;
    self->totals = totals;
    self->cgroups_moved = cgroup_finder_poll(self->cgroups, sampler->flags & PERF_CGROUPS);
    if (kernel_map_is_restricted(self->kernel))
        hidden_idle_poll(self->hidden_idle, sampler);
    enforce_caps(self);
    if (self->execs)
        exec_reports_drain(self->execs, self->config->arguments, add_exec_report, self->order);
    event_order_drain(self->order, sampler, until_ns);
    if (self->shortfall)
        shortfall_settle(self->shortfall, sampler, until_ns);
    self->totals = NULL;

    unwind_queue_resume(self->unwind_queue);
    jit_namer_poll(self->jit, NULL);
    move_checks_poll(self->moves, NULL);
    kernel_map_refresh(self->kernel);
    process_details_flush(self->details);
    processes_expire(self->processes, until_ns);
    scanner_poll(self->scanner);
}

void attribution_resume(Attribution *self) {
    unwind_queue_resume(self->unwind_queue);
}

void attribution_close_slice(Attribution *self, const OpenSlice *slice) {
    unwind_queue_resume(self->unwind_queue);
    file_namer_close_slice(self->files, slice->stamp);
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

TaskNames *attribution_task_names(const Attribution *self) {
    return self->task_names;
}

Runtimes *attribution_runtimes(const Attribution *self) {
    return self->runtimes;
}

Attribution *attribution_new(const Config *config, Workers *workers, KernelMap *kernel,
                             HeldImages *held_images) {
    Attribution *self = g_new(Attribution, 1);
    *self = (Attribution){
        .config = config,
        .kernel = kernel,
        .processes = processes_new(kernel->vdso),
        .order = event_order_new(&(EventOrderHandlers){count_sample, apply_record, apply_snapshot,
                                                       take_note, drain_looks},
                                 self),
        .sees_all_pids = sysfs_sees_all_pids(),
        .unknown = mapped_code_new(IMAGE_UNKNOWN, NULL),
        .filtered = mapped_code_new(IMAGE_LABEL, LABEL_FILTERED),
        .outside = mapped_code_new(IMAGE_LABEL, "[outside]"),
        .guest = mapped_code_new(IMAGE_LABEL, "[guest]"),
        .overflow = mapped_code_new(IMAGE_LABEL, LABEL_OVERFLOW),
        .unsampled = mapped_code_new(IMAGE_LABEL, LABEL_UNSAMPLED),
        .woke = mapped_code_new(IMAGE_LABEL, LABEL_WOKE),
        .maybe_idle = mapped_code_new(IMAGE_LABEL, LABEL_MAYBE_IDLE),
    };
    self->cgroups = cgroup_finder_new(self->processes);
    self->hidden_idle = hidden_idle_new(self->sees_all_pids);
    self->scanner = scanner_new(config, workers, self->processes, self->order);
    self->moves = move_checks_new(workers, self->processes, self->scanner);
    self->files = file_namer_new(config, workers, self->processes, held_images);
    self->jit = jit_namer_new(config, workers, self->processes, held_images);
    self->details = process_details_new(config, workers, self->processes);
    self->task_names = task_names_new(workers);
    self->runtimes = runtimes_new(config, workers, self->processes);
    self->unwind_queue = unwind_queue_new(
        &(UnwindParts){workers, kernel, self->files, self->moves, self->jit, self->runtimes});
    return self;
}

void attribution_free(Attribution *self) {
    if (!self)
        return;
    unwind_queue_free(self->unwind_queue);
    runtimes_free(self->runtimes);
    exec_reports_free(self->execs);
    task_names_free(self->task_names);
    process_details_free(self->details);
    jit_namer_free(self->jit);
    file_namer_free(self->files);
    move_checks_free(self->moves);
    scanner_free(self->scanner);
    event_order_free(self->order);
    family_free(self->family);
    g_clear_pointer(&self->shortfall, shortfall_free);
    processes_free(self->processes);
    cgroup_finder_free(self->cgroups);
    hidden_idle_free(self->hidden_idle);
    MappedCode *labels[] = {self->unknown,  self->filtered,  self->outside,    self->guest,
                            self->overflow, self->unsampled, self->maybe_idle, self->woke};
    for (size_t i = 0; i < G_N_ELEMENTS(labels); i++)
        mapped_code_unref(labels[i]);
    g_free(self);
}
