#include "daemon/naming/jit.h"

#include "daemon/log/log.h"
#include "daemon/naming/file_jobs.h"
#include "daemon/naming/jit_table.h"
#include "daemon/tracking/namespace_peer.h"
#include "kernel-interface/kernel.h"

#define YOUNG_NS (5 * NS_PER_SECOND)
#define YOUNG_INTERVAL_NS (90 * NS_PER_MS)
#define INTERVAL_NS (700 * NS_PER_MS)
#define NO_MAP_INTERVAL_NS (5 * NS_PER_SECOND)
#define REPLACED_KEPT_NS (60 * NS_PER_SECOND) /* past a slice's end */
#define FILE_TIME_LAG_NS (10 * NS_PER_MS)     /* file times go by the kernel's tick */

typedef struct {
    JitNamer *namer;
    MappedCode *code;
    JitTable *table;
    JitMapPlace place;
    MappedCode *dump; /* its jitdump file, which is read in place of a perf map; or NULL */
    uint64_t first_ns, sampled_ns;
    uint64_t read_ns; /* from before the last read that reached the end; 0 if none has */
    uint64_t asked_ns;
    uint64_t modified_ns, bytes_read;
    bool sampled; /* since a read was last asked for */
    bool reading;
    bool again; /* a slice has closed since the read under way began */
    bool ended; /* the last read began after the process had ended */
    bool closed, told, refused_dump;
    bool is_hotspot; /* its perf map shows only one moment of a code cache that is reused */
} Jit;

struct JitNamer {
    const Config *config;
    Workers *workers;
    Processes *processes;
    HeldImages *held_images;
    GHashTable *jits; /* by generated code */
    size_t n_unnamed;
    uint64_t keeps_replaced_until_ns;
};

static void jit_free(void *data) {
    Jit *jit = data;
    mapped_code_unref(jit->code);
    mapped_code_unref(jit->dump);
    jit_table_free(jit->table);
    g_free(jit);
}

JitNamer *jit_namer_new(const Config *config, Workers *workers, Processes *processes,
                        HeldImages *held_images) {
    JitNamer *namer = g_new(JitNamer, 1);
    *namer = (JitNamer){config, workers, processes, held_images,
                        .jits = g_hash_table_new_full(NULL, NULL, NULL, jit_free)};
    return namer;
}

void jit_namer_free(JitNamer *namer) {
    if (!namer)
        return;
    g_hash_table_unref(namer->jits);
    g_free(namer);
}

static const Process *process_of(const Jit *jit) {
    return processes_find_by_code(jit->namer->processes, jit->code);
}

static void become_image(const Jit *jit) {
    MappedCode *code = jit->code;
    if (code->kind == IMAGE_JIT)
        return;
    g_autofree char *unique = g_uuid_string_random();
    mapped_code_become(code, PATH_JIT);
    ImageId id = image_id_derive(IMAGE_JIT, unique, strlen(unique));
    mapped_code_identify(code, IMAGE_JIT, &id, jit->namer->held_images);
}

/* A writer of jitdump maps its file as code, to make it known. A child inherits that mapping. */
static void recognise_runtime(Jit *jit) {
    const Process *process = process_of(jit);
    if (!process || jit->dump)
        return;
    bool has_libjvm = false;
    bool is_openj9 = false; /* it has a libjvm.so too, but appends to its map as it compiles */
    const GArray *mappings = address_space_mappings(process->space);
    for (guint i = 0; i < mappings->len; i++) {
        const Mapping *mapping = &g_array_index(mappings, Mapping, i);
        const char *name =
            mapped_code_is_file(mapping->code) ? strrchr(mapping->code->path, '/') : NULL;
        if (!name)
            continue;
        is_openj9 |= g_str_has_prefix(name, "/libj9vm");
        has_libjvm |= g_str_equal(name, "/libjvm.so");
        if (!jit->dump && !jit->refused_dump && g_str_has_prefix(name, "/jit-") &&
            g_str_has_suffix(name, ".dump") && mapping->mapped_ns >= process->changed_ns) {
            jit->dump = mapped_code_ref(mapping->code);
        }
    }
    bool is_java = process->program->path && g_str_has_suffix(process->program->path, "/java");
    jit->is_hotspot = !is_openj9 && (has_libjvm || is_java);
    jit->code->omits_frame_pointers = jit->is_hotspot;
    if (jit->dump)
        become_image(jit);
}

static bool has_no_names(const Jit *jit) {
    return jit->is_hotspot && !jit->dump;
}

static Jit *jit_of(JitNamer *namer, MappedCode *code) {
    Jit *jit = g_hash_table_lookup(namer->jits, code);
    if (jit || g_hash_table_size(namer->jits) >= JIT_PROCESSES_MAX)
        return jit;
    jit = g_new(Jit, 1);
    *jit = (Jit){namer, mapped_code_ref(code), jit_table_new(&namer->n_unnamed),
                 .first_ns = kernel_monotonic_ns()};
    g_hash_table_insert(namer->jits, code, jit);
    recognise_runtime(jit);
    return jit;
}

uint64_t jit_namer_mark(JitNamer *namer, const OpenSlice *slice, MappedCode *generated,
                        uint64_t address, uint64_t time_ns, JitRole role) {
    Jit *jit = jit_of(namer, generated);
    if (!jit || address >= JIT_ADDRESS_LIMIT)
        return 0;
    jit->sampled = true;
    jit->sampled_ns = MAX(jit->sampled_ns, time_ns);
    if (has_no_names(jit))
        return 0;
    return timed_offset_make(slice, address, time_ns,
                             role == JIT_LEAF ? TIMED_FINELY : TIMED_COARSELY);
}

uint64_t jit_namer_offset(JitNamer *namer, const OpenSlice *slice, const MappedCode *generated,
                          uint64_t mark) {
    Jit *jit = g_hash_table_lookup(namer->jits, generated);
    if (!jit || has_no_names(jit))
        return JIT_NOWHERE;
    TimeSpan when = timed_offset_span(slice, mark);
    when.last_ns = MIN(when.last_ns, jit->sampled_ns);
    return jit_table_offset(jit->table, timed_offset_plain(mark), when);
}

static void tell_once(Jit *jit, const char *what) {
    if (!jit->told)
        log_line(LOG_WARNING, "the generated code of process %d goes unnamed: %s",
                 jit->code->use.pid, what);
    jit->told = true;
}

/* An entry with no time of its own was written between the read before and the file's last change.
 * A jitdump's times count only if they can be our clock's. */
static void add_entry(const JitEntry *entry, void *data) {
    Jit *jit = data;
    JitTimes times = {jit->read_ns, 0, jit->modified_ns + FILE_TIME_LAG_NS};
    if (!jit->dump)
        times.before_ns = MAX(times.before_ns, entry->time_ns);
    else if (entry->time_ns > jit->code->mapping.time_ns && entry->time_ns <= kernel_monotonic_ns())
        times.before_ns = times.earliest_ns = times.since_ns = entry->time_ns;
    jit_table_add(jit->table, entry, &times);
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

static void close_past_cap(Jit *jit) {
    if (jit->closed || !is_past_cap(jit))
        return;
    jit->closed = true;
    jit_table_close(jit->table, jit->read_ns);
    tell_once(jit, "its names have grown past the limit");
}

static void take_entries(Jit *jit, const JobResult *result, GBytes *bytes) {
    jit->modified_ns = result->jit.modified_ns;
    jit->bytes_read += result->jit.n_read;
    become_image(jit);
    if (!is_past_cap(jit))
        jit_entries_unpack(bytes, add_entry, jit);
    close_past_cap(jit);
}

/* What a jitdump said before its flaw holds only as far as it was followed. */
static void refuse(Jit *jit, const char *flaw) {
    tell_once(jit, flaw);
    if (!jit->dump)
        return;
    jit->closed = jit->place.dump.offset > 0;
    if (jit->closed)
        jit_table_close(jit->table, jit->read_ns);
    jit->refused_dump = true;
    g_clear_pointer(&jit->dump, mapped_code_unref);
}

static Job *job_new(Jit *jit, JitKind kind, MappedCode *file) {
    const MappedCode *code = jit->code;
    const Process *process = process_of(jit);
    Job *job = g_new0(Job, 1);
    job->type = JOB_JIT_MAP;
    job->jit.kind = kind;
    job->jit.pid = code->use.pid;
    job->jit.tid = process_live_thread(process);
    job->jit.peer =
        namespace_peer_find(jit->namer->processes, process, code->mapping.mount_namespace);
    job->jit.shares_our_files = jit->namer->config->follow != 0;
    job->jit.since_ns = code->mapping.time_ns;
    job->jit.mount_namespace = code->mapping.mount_namespace;
    job->jit.place = jit->place;
    if (file) {
        file->use.pid = code->use.pid;
        g_autofree Job *other = file_job_new(jit->namer->processes, JOB_IDENTIFY, file);
        job->jit.file = other->file.mapped;
    }
    return job;
}

static void read_map(Jit *jit);

static void on_read(const JobResult *result, GBytes *bytes, void *data) {
    Jit *jit = data;
    if (result->jit.place.number != 0)
        jit->place = result->jit.place;
    if (result->outcome != JOB_FAILED && bytes && result->jit.n_read > 0)
        take_entries(jit, result, bytes);
    if (result->outcome == JOB_REFUSED)
        refuse(jit, result->jit.flaw);
    /* Its last entries have gone with the file, and in such a process they may have replaced
     * others. */
    if (result->outcome == JOB_FAILED && jit->ended && jit_table_has_reuse(jit->table))
        jit_table_close(jit->table, jit->read_ns);
    bool more = result->outcome == JOB_DONE && result->jit.more;
    if (result->outcome == JOB_DONE && !more)
        jit->read_ns = jit->asked_ns;

    jit->reading = false;
    jit->code->check.jobs--;
    if (more || jit->again)
        read_map(jit);
}

static void read_map(Jit *jit) {
    jit->again = jit->reading;
    if (jit->reading || jit->closed)
        return;
    recognise_runtime(jit);
    jit->ended = !process_live_thread(process_of(jit));
    jit->asked_ns = kernel_monotonic_ns();
    jit->sampled = false;
    if (has_no_names(jit))
        return;
    g_autofree Job *job = job_new(jit, jit->dump ? JIT_DUMP : JIT_PERF_MAP, jit->dump);
    jit->reading = true;
    jit->code->check.jobs++;
    workers_submit(jit->namer->workers, job, URGENT, on_read, jit);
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

void jit_namer_poll(JitNamer *namer, OpenSlice *closing) {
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
            open_slice_code_number(closing, jit->code);
        if (now_ns > namer->keeps_replaced_until_ns)
            jit_table_expire(jit->table, now_ns - MIN(kept_ns, now_ns));
    }
}

void jit_namer_keep_replaced(JitNamer *namer, uint64_t until_ns) {
    namer->keeps_replaced_until_ns = until_ns;
}

void jit_namer_index_again(JitNamer *namer, const ImageId *id) {
    GHashTableIter iterator;
    g_hash_table_iter_init(&iterator, namer->jits);
    for (void *value; g_hash_table_iter_next(&iterator, NULL, &value);) {
        const Jit *jit = value;
        if (image_id_equal(&jit->code->id, id))
            jit_table_mark_changed(jit->table);
    }
}

/* When nothing else holds the code, its process has gone and its samples have their offsets. */
void jit_namer_take_indexes(JitNamer *namer, JitIndexHandler *take, void *data) {
    GHashTableIter iterator;
    g_hash_table_iter_init(&iterator, namer->jits);
    for (void *value; g_hash_table_iter_next(&iterator, NULL, &value);) {
        Jit *jit = value;
        SymbolIndex *index = jit->code->kind == IMAGE_JIT ? jit_table_take_index(jit->table) : NULL;
        const Process *process = index ? process_of(jit) : NULL;
        if (index)
            take(&jit->code->id, index,
                 jit->place.owner
                     ?: process ? process->program->user.uid
                                : 0,
                 data);
        if (jit->code->references == 1 && !jit->reading && (jit->ended || jit->closed))
            g_hash_table_iter_remove(&iterator);
    }
}
