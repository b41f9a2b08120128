#include "bench/generator/host.h"

#include "bench/generator/draws.h"
#include "lib/exact/exact_counts.h"
#include "lib/format/wait_record.h"

#define RATE_HZ 49
#define MOST_THREADS 64
#define SCRIPTS 16     /* the commands of a program whose processes last one slice */
#define WAIT_SITES 32  /* the contexts in which a program's threads wait */
#define SLICE_LOOKS 10 /* at each thread */
#define SLICES_A_MINUTE (NS_PER_MINUTE / SLICE_NS)

/* Each takes this share of the samples while it lasts, in one context. */
typedef struct {
    uint32_t program, least_rank;
    float share;
} Burst;

static const Burst spike = {19, 300000, 3.0F / 64};
static const Burst regular_job = {11, 200000, 4.0F / 64};

static const HostModel models[] = {
    {"busy", 64, 100, MOST_PROGRAMS, MOST_LIBRARIES, MOST_THREADS, 90, 2, false},
    {"quiet", 4, 10, 20, 40, 16, 360, 12, true},
};

struct GeneratedHost {
    const HostModel *model;
    Code *code;
    bool has_spike;

    /* Of the slice that is being made. */
    uint64_t number, draws;
    uint32_t tasks[MOST_PROGRAMS][MOST_THREADS]; /* from 1, and 0 until they are sampled */
};

const HostModel *host_model(const char *name) {
    for (size_t i = 0; i < G_N_ELEMENTS(models); i++)
        if (g_str_equal(models[i].name, name))
            return &models[i];
    return NULL;
}

uint64_t host_slice_samples(const HostModel *model) {
    return SLICE_NS / NS_PER_SECOND * model->cpus * RATE_HZ * model->busy_percent / 100;
}

GeneratedHost *host_new(const HostModel *model, bool has_spike) {
    GeneratedHost *host = g_new0(GeneratedHost, 1);
    host->model = model;
    host->code = code_new(model->n_programs, model->n_libraries);
    host->has_spike = has_spike;
    return host;
}

void host_free(GeneratedHost *host) {
    code_free(host->code);
    g_free(host);
}

const Code *host_code(const GeneratedHost *host) {
    return host->code;
}

char *host_spike_command(void) {
    return g_strdup_printf("program%u", spike.program);
}

char *host_spike_stack(const GeneratedHost *host) {
    return code_describe_stack(host->code, spike.program,
                               code_own_rank(host->code, spike.program, spike.least_rank));
}

static uint64_t draw(GeneratedHost *host) {
    return mix(~host->draws++);
}

static bool is_short_lived(uint32_t program) {
    return program % 8 == 2;
}

static uint32_t add_task(const GeneratedHost *host, Manifest *manifest, uint32_t program,
                         uint32_t thread, TaskWait wait) {
    char app[PATH_BYTES], cgroup[64], command[64], user[16];
    code_program_path(program, app);
    const char *name = strrchr(app, '/') + 1;
    bool is_short = is_short_lived(program), is_contained = program % 4 == 1;
    g_snprintf(cgroup, sizeof cgroup, "%sunit%u.service",
               is_contained ? "/containers/" : "/system.slice/", program);
    g_snprintf(command, sizeof command, is_short ? "%s job%u.sh" : "%s", name, thread % SCRIPTS);
    g_snprintf(user, sizeof user, "user%u", program % 10);
    uint64_t life = is_short ? host->number + 1 : 0;
    int32_t tid =
        (int32_t)(((life * MOST_PROGRAMS + program) * MOST_THREADS + thread) % 4000000 + 2);
    int64_t born_ms = (int64_t)(life * SLICE_NS / NS_PER_MS) +
                      (is_short ? (int64_t)(mix((uint64_t)tid) % 9000) : program);
    Task task = {.pid = is_short ? tid : tid - (int32_t)thread,
                 .tid = tid,
                 .born_ms = born_ms,
                 .comm = name,
                 .thread_comm = name,
                 .app = app,
                 .cgroup = cgroup,
                 .command = command,
                 .ancestors = is_short ? "sh\nrunner\nsystemd" : "systemd",
                 .user_name = is_contained ? NULL : user,
                 .user = {is_contained ? USER_IN_CONTAINER : USER_OF_HOST, 1000 + program % 10},
                 .wait = wait,
                 .started_ms = born_ms + 1};
    return manifest_add_task(manifest, &task);
}

static const Burst *find_burst(const GeneratedHost *host) {
    uint64_t minute = host->number / SLICES_A_MINUTE;
    if (host->has_spike && minute == SPIKE_MINUTE)
        return &spike;
    return minute % 30 == 17 || minute % 30 == 18 ? &regular_job : NULL;
}

static void add_samples(GeneratedHost *host, JournalRecord *record) {
    const Burst *burst = find_burst(host);
    code_begin_record(host->code, record);
    memset(host->tasks, 0, sizeof host->tasks);
    g_array_set_size(record->counts, (guint)host_slice_samples(host->model));
    for (guint i = 0; i < record->counts->len; i++) {
        uint64_t bits = draw(host);
        bool bursts = burst && fraction(draw(host)) < burst->share;
        uint32_t program = bursts ? burst->program : zipf(bits, host->model->n_programs);
        uint32_t rank = bursts ? code_own_rank(host->code, program, burst->least_rank)
                               : code_draw_rank(mix(bits));
        uint32_t thread = zipf(bits >> 40, host->model->n_threads);
        uint32_t *task = &host->tasks[program][thread];
        *task = *task ?: 1 + add_task(host, record->manifest, program, thread, (TaskWait){0});
        RecordCount *count = &g_array_index(record->counts, RecordCount, i);
        *count = code_add_sample(host->code, program, rank, bits >> 20);
        count->task = *task - 1;
    }
}

/* Each site has one state, and few of them are those of a blocked thread. */
static void add_wait(GeneratedHost *host, JournalRecord *waits, uint32_t program, uint32_t thread,
                     uint32_t site, uint32_t looks) {
    static const WaitState states[] = {WAIT_IO, WAIT_SLEEP, WAIT_IO,    WAIT_LOCK,
                                       WAIT_IO, WAIT_DISK,  WAIT_SLEEP, WAIT_RUNNABLE};
    TaskWait wait = {.state = states[site % G_N_ELEMENTS(states)],
                     .has_run = host->tasks[program][thread] != 0};
    RecordCount key = code_add_sample(host->code, program, 100 + 7 * site, 0), counts[2];
    key.task = add_task(host, waits->manifest, program, thread, wait);
    key.samples = looks * SLICE_NS / SLICE_LOOKS;
    wait_counts_make(&key, wait.has_run ? looks : 1, counts);
    g_array_append_vals(waits->counts, counts, 2);
}

/* A thread that was sampled waits in its usual place, and for a few looks in another. The others
 * are parked. A short-lived process is seen once, or not at all. */
static void add_waits(GeneratedHost *host, JournalRecord *record) {
    JournalRecord *waits = record->waits =
        wait_record_new(record->manifest, SLICE_NS / SLICE_LOOKS, SLICE_NS);
    code_begin_record(host->code, waits);
    for (uint32_t program = 0; program < host->model->n_programs; program++)
        for (uint32_t thread = 0; thread < host->model->n_threads; thread++) {
            uint64_t bits = draw(host);
            bool has_run = host->tasks[program][thread], is_short = is_short_lived(program);
            uint32_t elsewhere = !has_run   ? 0
                                 : is_short ? bits >> 63
                                            : steep(bits, SLICE_LOOKS / 2);
            if (elsewhere)
                add_wait(host, waits, program, thread, 3 + zipf(bits >> 20, WAIT_SITES - 3),
                         elsewhere);
            if (!is_short)
                add_wait(host, waits, program, thread, thread % 3, SLICE_LOOKS - elsewhere);
        }
    wait_record_finish(waits);
}

static void add_exact_counts(GeneratedHost *host, Manifest *manifest) {
    static const char *const events[] = {"cycles", "instructions"};
    g_autoptr(GArray) counts = g_array_new(FALSE, FALSE, sizeof(ExactCount));
    uint64_t us = SLICE_NS / NS_PER_US, usual = 3 * SLICE_NS * host->model->busy_percent / 100;
    for (size_t e = 0; e < G_N_ELEMENTS(events); e++)
        for (uint32_t cpu = 0; cpu < host->model->cpus; cpu++) {
            ExactCount count = {
                events[e], (int32_t)cpu, {usual + draw(host) % (usual / 4), us, us, 0}};
            g_array_append_val(counts, count);
        }
    exact_counts_set(manifest, manifest_slice(manifest, 0), counts);
}

JournalRecord *host_make_slice(GeneratedHost *host, int64_t origin_ns, uint64_t number) {
    const HostModel *model = host->model;
    JournalRecord *record = journal_record_new();
    host->number = number;
    host->draws = number << 32;
    uint64_t cpu_ns = SLICE_NS * model->cpus;
    Slice slice = {.start_ns = origin_ns + (int64_t)(number * SLICE_NS),
                   .duration_ns = SLICE_NS,
                   .flags = SLICE_STACKS,
                   .busy_ns = cpu_ns * model->busy_percent / 100,
                   .capacity_ns = cpu_ns,
                   .n_meters = 1};
    manifest_add_host(record->manifest, &(Host){model->name, "generated", "6.1", "x86_64"});
    manifest_add_slice(
        record->manifest, &slice,
        &(Meter){"cpu-clock", NS_PER_SECOND / RATE_HZ, .enabled_ns = cpu_ns, .running_ns = cpu_ns});
    add_samples(host, record);
    add_waits(host, record);
    add_exact_counts(host, record->manifest);
    return record;
}
