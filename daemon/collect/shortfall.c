#include "daemon/collect/shortfall.h"

#include "kernel-interface/kernel.h"
#include "kernel-interface/sampling/meters.h"
#include "lib/base/units.h"

#define LIVE_THREADS_INTERVAL_NS NS_PER_SECOND
#define PROGRAMS_MAX 1024 /* past it, their parts of a period are left for the end */
/* Rounding each program's total leaves less than this, as a rule. */
#define UNTRACED_MIN_SAMPLES 3

/* Of one meter. Amounts are in events. */
typedef struct {
    uint64_t explained;   /* by samples, real or added */
    GHashTable *threads;  /* from a tid to how much of its count is accounted for */
    GHashTable *programs; /* from an interned path to its remainder, which may be negative */
    uint64_t total;       /* at the last reading */
} Balance;

struct Shortfall {
    Processes *processes;
    ShortfallHandler *add_samples;
    void *data;
    GArray *balances;
    uint64_t live_threads_ns;
};

static void balance_clear(void *data) {
    Balance *balance = data;
    g_hash_table_unref(balance->threads);
    g_hash_table_unref(balance->programs);
}

Shortfall *shortfall_new(Processes *processes, ShortfallHandler *add_samples, void *data) {
    Shortfall *self = g_new(Shortfall, 1);
    *self =
        (Shortfall){processes, add_samples, data, g_array_new(FALSE, FALSE, sizeof(Balance)), 0};
    g_array_set_clear_func(self->balances, balance_clear);
    return self;
}

void shortfall_free(Shortfall *self) {
    g_array_unref(self->balances);
    g_free(self);
}

static Balance *balance_of(Shortfall *self, uint32_t meter) {
    while (self->balances->len <= meter) {
        Balance balance = {
            .threads = g_hash_table_new(NULL, NULL),
            .programs =
                g_hash_table_new_full(NULL, NULL, (GDestroyNotify)g_ref_string_release, NULL),
        };
        g_array_append_val(self->balances, balance);
    }
    return &g_array_index(self->balances, Balance, meter);
}

static int64_t amount_of(GHashTable *amounts, const void *key) {
    return (intptr_t)g_hash_table_lookup(amounts, key);
}

static void set_amount(GHashTable *amounts, void *key, int64_t amount) {
    g_hash_table_insert(amounts, key, GSIZE_TO_POINTER(amount));
}

void shortfall_note_sample(Shortfall *self, const Sample *sample, const Sampler *sampler) {
    const SamplerMeter *meter = sampler_meter(sampler, sample->meter);
    Balance *balance = balance_of(self, sample->meter);
    void *tid = GINT_TO_POINTER(sample->tid);
    uint64_t events = sample->weight * meter->pace.period;
    balance->explained += events;
    if (meter->task_counts)
        set_amount(balance->threads, tid, amount_of(balance->threads, tid) + (int64_t)events);
}

/* One settling of one meter. */
typedef struct {
    Shortfall *self;
    uint32_t meter;
    Balance *balance;
    int64_t period;
    uint64_t until_ns;
} Settling;

/* In samples, to the nearest. */
static int64_t unexplained(const Settling *settling) {
    const Balance *balance = settling->balance;
    return ((int64_t)(balance->total - balance->explained) + settling->period / 2) /
           settling->period;
}

static void add_samples(const Settling *settling, Thread *thread, int64_t samples) {
    settling->balance->explained += (uint64_t)(samples * settling->period);
    settling->self->add_samples(thread, settling->meter, (uint64_t)samples, settling->self->data);
}

/* The kernel hands a begun period from one thread to the next, so a thread can have more samples
 * than its count, and `amount` can be negative. */
static void add_shortfall(const Settling *settling, pid_t pid, pid_t tid, int64_t amount) {
    Processes *processes = settling->self->processes;
    Process *process = processes_find(processes, pid);
    if (!process || !process->program->path)
        return;
    GHashTable *programs = settling->balance->programs;
    int64_t remainder = amount_of(programs, process->program->path) + amount;
    /* A thread that takes the main thread's number by exec seems to have had no samples. */
    int64_t samples =
        MIN((remainder + settling->period / 2) / settling->period, unexplained(settling));
    samples = MAX(samples, 0);
    if (g_hash_table_size(programs) >= PROGRAMS_MAX)
        g_hash_table_remove_all(programs);
    set_amount(programs, g_ref_string_acquire(process->program->path),
               remainder - samples * settling->period);
    if (samples > 0)
        add_samples(settling, processes_find_thread(processes, pid, tid), samples);
}

static void settle_exits(const Settling *settling, TaskCounts *counts) {
    GHashTable *threads = settling->balance->threads;
    g_autoptr(GArray) exits = task_counts_take_exits(counts, settling->until_ns);
    for (guint i = 0; i < exits->len; i++) {
        TaskCount exited = g_array_index(exits, TaskCount, i);
        void *tid = GINT_TO_POINTER(exited.tid);
        add_shortfall(settling, exited.pid, exited.tid,
                      (int64_t)exited.count - amount_of(threads, tid));
        g_hash_table_remove(threads, tid);
    }
}

/* For a thread that is known to have counted at least that much. */
static void settle_so_far(const Settling *settling, pid_t pid, pid_t tid, int64_t count) {
    GHashTable *threads = settling->balance->threads;
    int64_t more = count - amount_of(threads, GINT_TO_POINTER(tid));
    if (more <= 0)
        return;
    set_amount(threads, GINT_TO_POINTER(tid), count);
    add_shortfall(settling, pid, tid, more);
}

/* A clock that has just been read may include this much whose samples are still in the rings. */
static int64_t undrained_ns(const Settling *settling) {
    return (int64_t)(kernel_monotonic_ns() - settling->until_ns);
}

/* So that a long-lived thread's time in the kernel is stored when it was spent, not at its exit. */
static void settle_live_threads(const Settling *settling, pid_t first) {
    Processes *processes = settling->self->processes;
    g_autoptr(GArray) pids = processes_list(processes);
    for (guint i = 0; i < pids->len; i++) {
        const Process *process = processes_find(processes, g_array_index(pids, pid_t, i));
        for (const GList *item = process->threads.head; item; item = item->next) {
            const Thread *thread = item->data;
            if (thread->exited_ns || thread->tid == first)
                continue;
            int64_t used_ns = (int64_t)procfs_read_cpu_time_ns(process->pid, thread->tid);
            settle_so_far(settling, process->pid, thread->tid, used_ns - undrained_ns(settling));
        }
    }
}

static void settle_meter(Shortfall *self, const Sampler *sampler, uint32_t index, uint64_t until_ns,
                         bool live_threads) {
    const SamplerMeter *meter = sampler_meter(sampler, index);
    bool is_clock = meter->code.unit == EVENT_COUNTS_NANOSECONDS;
    bool stopped = sampler_stopped_by(sampler, until_ns);
    if (!meter_counts_what_is_asked(meter) || (!meter->task_counts && !stopped))
        return;
    Settling settling = {self, index, balance_of(self, index), (int64_t)meter->pace.period,
                         until_ns};
    settling.balance->total = sampler_total(sampler, index);
    if (meter->task_counts) {
        settle_exits(&settling, meter->task_counts);
        int64_t first = (int64_t)task_counts_first(meter->task_counts);
        if (stopped || is_clock)
            settle_so_far(&settling, sampler->follow, sampler->follow,
                          first - (stopped ? 0 : undrained_ns(&settling)));
        if (is_clock && live_threads)
            settle_live_threads(&settling, sampler->follow);
    }
    if (stopped && unexplained(&settling) >= UNTRACED_MIN_SAMPLES)
        add_samples(&settling, NULL, unexplained(&settling));
}

void shortfall_settle(Shortfall *self, const Sampler *sampler, uint64_t until_ns) {
    bool live_threads = sampler_stopped_by(sampler, until_ns) ||
                        until_ns >= self->live_threads_ns + LIVE_THREADS_INTERVAL_NS;
    if (live_threads)
        self->live_threads_ns = until_ns;
    for (uint32_t m = 0; m < sampler->meters->len; m++)
        settle_meter(self, sampler, m, until_ns, live_threads);
}
