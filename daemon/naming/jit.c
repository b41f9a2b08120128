#include "daemon/naming/jit.h"

#include "daemon/log.h"
#include "daemon/naming/jit_table.h"
#include "kernel-interface/kernel.h"

/* A mark is an address, and above it the time since the slice began, in ticks. */
#define TIME_SHIFT 48
#define TICKS_PER_SLICE 65000
#define TICK_MIN_NS (50 * NS_PER_MS)
#define CALLER_TICKS 16

#define YOUNG_NS (5 * NS_PER_SECOND)
#define YOUNG_INTERVAL_NS (90 * NS_PER_MS)
#define INTERVAL_NS (700 * NS_PER_MS)
#define NO_MAP_INTERVAL_NS (5 * NS_PER_SECOND)
#define REPLACED_KEPT_NS (60 * NS_PER_SECOND) /* past a slice's end */

typedef struct {
    JitNamer *namer;
    Source *source;
    JitTable *table;
    JitMapPlace place;
    uint64_t first_ns;
    uint64_t read_ns; /* from before the last read that reached the end; 0 if none has */
    uint64_t asked_ns;
    uint64_t modified_ns, bytes_read;
    bool sampled; /* since a read was last asked for */
    bool reading;
    bool again; /* a slice has closed since the read under way began */
    bool ended; /* the last read began after the process had ended */
    bool closed, told;
} Jit;

struct JitNamer {
    const Config *config;
    Pool *pool;
    Processes *processes;
    void (*progress)(void *data);
    void *data;
    GHashTable *jits; /* by source */
    size_t n_unnamed;
};

static void jit_free(void *data) {
    Jit *jit = data;
    source_unref(jit->source);
    jit_table_free(jit->table);
    g_free(jit);
}

JitNamer *jit_namer_new(const Config *config, Pool *pool, Processes *processes,
                        void (*progress)(void *data), void *data) {
    JitNamer *namer = g_new(JitNamer, 1);
    *namer = (JitNamer){config,   pool, processes,
                        progress, data, .jits = g_hash_table_new_full(NULL, NULL, NULL, jit_free)};
    return namer;
}

void jit_namer_free(JitNamer *namer) {
    if (!namer)
        return;
    g_hash_table_unref(namer->jits);
    g_free(namer);
}

static const Process *process_of(const Jit *jit) {
    const Process *process = processes_find(jit->namer->processes, jit->source->pid);
    return process && process->generated == jit->source ? process : NULL;
}

static void become_image(Source *source) {
    if (source->kind == IMAGE_JIT)
        return;
    g_autofree char *unique = g_uuid_string_random();
    source_become(source, PATH_JIT);
    ImageId id = image_id_derive(IMAGE_JIT, unique, strlen(unique));
    source_identify(source, IMAGE_JIT, &id);
}

static Jit *jit_of(JitNamer *namer, Source *source) {
    Jit *jit = g_hash_table_lookup(namer->jits, source);
    if (jit || g_hash_table_size(namer->jits) >= JIT_PROCESSES_MAX)
        return jit;
    jit = g_new(Jit, 1);
    *jit = (Jit){namer, source_ref(source), jit_table_new(&namer->n_unnamed),
                 .first_ns = kernel_monotonic_ns()};
    g_hash_table_insert(namer->jits, source, jit);
    /* A JVM writes its map only when told to, so its samples must be ready for one. */
    const Process *process = process_of(jit);
    if (process && process->program->path && g_str_has_suffix(process->program->path, "/java"))
        become_image(source);
    return jit;
}

static uint64_t tick_ns(const Tally *tally) {
    return MAX(tally->longest_ns / TICKS_PER_SLICE, TICK_MIN_NS);
}

uint64_t jit_namer_mark(JitNamer *namer, const Tally *tally, Source *generated, uint64_t address,
                        uint64_t time_ns, JitRole role) {
    Jit *jit = jit_of(namer, generated);
    if (!jit || address >= PERF_MAP_ADDRESS_LIMIT)
        return 0;
    jit->sampled = true;
    uint64_t ticks = (time_ns - MIN(tally->start_ns, time_ns)) / tick_ns(tally);
    ticks |= role == JIT_CALLER ? CALLER_TICKS - 1 : 0;
    return address | MIN(ticks, UINT16_MAX) << TIME_SHIFT;
}

uint64_t jit_namer_offset(JitNamer *namer, const Tally *tally, const Source *generated,
                          uint64_t mark) {
    Jit *jit = g_hash_table_lookup(namer->jits, generated);
    uint64_t time_ns = tally->start_ns + (mark >> TIME_SHIFT) * tick_ns(tally) + tick_ns(tally) / 2;
    return jit ? jit_table_offset(jit->table, mark % PERF_MAP_ADDRESS_LIMIT, time_ns) : JIT_NOWHERE;
}

static void tell_once(Jit *jit, const char *what) {
    if (!jit->told)
        log_line(LOG_WARNING, "the generated code of process %d goes unnamed: %s", jit->source->pid,
                 what);
    jit->told = true;
}

/* A line was written after the read before; only for the last does the file tell when. */
static void add_entry(const PerfMapEntry *entry, void *data) {
    Jit *jit = data;
    jit_table_add(jit->table, entry, MAX(jit->read_ns, entry->is_last ? jit->modified_ns : 0));
}

static bool is_past_cap(const Jit *jit) {
    size_t total = 0;
    GHashTableIter iterator;
    g_hash_table_iter_init(&iterator, jit->namer->jits);
    for (void *other; g_hash_table_iter_next(&iterator, NULL, &other);)
        total += jit_table_bytes(((Jit *)other)->table);
    return total > JIT_BYTES_MAX || jit_table_bytes(jit->table) > JIT_BYTES_PER_PROCESS_MAX ||
           jit->bytes_read > JIT_MAP_MAX_BYTES;
}

static void take_text(Jit *jit, const JobResult *result, GBytes *bytes) {
    size_t size;
    const char *text = g_bytes_get_data(bytes, &size);
    jit->modified_ns = result->jit.more ? 0 : result->jit.modified_ns;
    jit->bytes_read += size;
    become_image(jit->source);
    if (!is_past_cap(jit))
        perf_map_parse(text, size, add_entry, jit);
    if (is_past_cap(jit)) {
        jit->closed = true;
        jit_table_close(jit->table, jit->read_ns);
        tell_once(jit, "its perf map has grown past the limit");
    }
}

static void read_map(Jit *jit);

static void on_read(const JobResult *result, GBytes *bytes, void *data) {
    Jit *jit = data;
    if (result->jit.place.number != 0)
        jit->place = result->jit.place;
    if (result->outcome == JOB_REFUSED)
        tell_once(jit, result->jit.flaw);
    if (result->outcome == JOB_DONE && bytes)
        take_text(jit, result, bytes);
    bool more = result->outcome == JOB_DONE && result->jit.more;
    if (result->outcome == JOB_DONE && !more)
        jit->read_ns = jit->asked_ns;

    jit->reading = false;
    jit->source->jobs--;
    if (more || jit->again)
        read_map(jit);
    jit->namer->progress(jit->namer->data);
}

static void read_map(Jit *jit) {
    jit->again = jit->reading;
    if (jit->reading || jit->closed)
        return;
    const Source *source = jit->source;
    const Process *process = process_of(jit);
    g_autofree Job *job = g_new0(Job, 1);
    job->type = JOB_JIT_MAP;
    job->jit.pid = source->pid;
    job->jit.tid = process_live_thread(process);
    job->jit.witness = processes_witness(jit->namer->processes, process, source->mount_namespace);
    job->jit.shares_our_files = jit->namer->config->follow != 0;
    job->jit.since_ns = source->mapped_ns;
    job->jit.mount_namespace = source->mount_namespace;
    job->jit.place = jit->place;
    jit->ended = job->jit.tid == 0;
    jit->asked_ns = kernel_monotonic_ns();
    jit->sampled = false;
    jit->reading = true;
    jit->source->jobs++;
    pool_submit(jit->namer->pool, job, URGENT, on_read, jit);
}

static bool is_due(const Jit *jit, uint64_t now_ns) {
    if (jit->reading)
        return false;
    if (!process_live_thread(process_of(jit)))
        return !jit->ended;
    uint64_t interval_ns = now_ns - jit->first_ns < YOUNG_NS ? YOUNG_INTERVAL_NS
                           : jit->read_ns                    ? INTERVAL_NS
                                                             : NO_MAP_INTERVAL_NS;
    return jit->sampled && now_ns - jit->asked_ns >= interval_ns;
}

void jit_namer_poll(JitNamer *namer, Tally *closing) {
    uint64_t now_ns = kernel_monotonic_ns();
    uint64_t kept_ns = namer->config->slice_ns + REPLACED_KEPT_NS;
    GHashTableIter iterator;
    g_hash_table_iter_init(&iterator, namer->jits);
    for (void *value; g_hash_table_iter_next(&iterator, NULL, &value);) {
        Jit *jit = value;
        bool has_news = !jit->ended && (jit->sampled || jit_table_has_unnamed(jit->table));
        if (is_due(jit, now_ns) || (closing && has_news))
            read_map(jit);
        if (closing && jit->reading)
            tally_source_number(closing, jit->source);
        jit_table_expire(jit->table, now_ns - MIN(kept_ns, now_ns));
    }
}

/* Once nothing else holds the source, its process has gone and its samples have their offsets. */
void jit_namer_take_indexes(JitNamer *namer, JitIndexHandler *take, void *data) {
    GHashTableIter iterator;
    g_hash_table_iter_init(&iterator, namer->jits);
    for (void *value; g_hash_table_iter_next(&iterator, NULL, &value);) {
        Jit *jit = value;
        SymbolIndex *index =
            jit->source->kind == IMAGE_JIT ? jit_table_take_index(jit->table) : NULL;
        if (index)
            take(&jit->source->id, index, data);
        if (jit->source->references == 1 && !jit->reading && (jit->ended || jit->closed))
            g_hash_table_iter_remove(&iterator);
    }
}
