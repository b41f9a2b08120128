#include "daemon/naming/jvm.h"

#include "kernel-interface/kernel.h"
#include "lib/base/order.h"

#define NOTED_MAX (4 * JOB_ADDRESSES_MAX)

struct Jvm {
    JitTable *table;
    GHashTable *noted; /* addresses, rounded down */
    uint32_t highest_id, n_collections;
    uint64_t read_ns; /* when its memory was last read; 0 if never */
};

typedef struct {
    Jvm *jvm;
    uint64_t time_ns;
    uint32_t earlier_id; /* the highest of the reads before */
    bool has_collected;  /* since the last of them */
} Sighting;

Jvm *jvm_new(JitTable *table) {
    Jvm *jvm = g_new(Jvm, 1);
    *jvm = (Jvm){.table = table, .noted = g_hash_table_new(NULL, NULL)};
    return jvm;
}

void jvm_free(Jvm *jvm) {
    if (!jvm)
        return;
    g_hash_table_unref(jvm->noted);
    g_free(jvm);
}

void jvm_note_sample(Jvm *jvm, uint64_t address) {
    if (g_hash_table_size(jvm->noted) < NOTED_MAX)
        g_hash_table_add(jvm->noted, GSIZE_TO_POINTER(address - address % HOTSPOT_BLOCK_ALIGNMENT));
}

static int compare_addresses(const void *a, const void *b) {
    return ORDER(*(const uint64_t *)a, *(const uint64_t *)b);
}

bool jvm_fill_job(Jvm *jvm, Job *job, uint64_t stale_ns) {
    GHashTableIter iterator;
    g_hash_table_iter_init(&iterator, jvm->noted);
    for (void *address; job->jit.n_addresses < JOB_ADDRESSES_MAX &&
                        g_hash_table_iter_next(&iterator, &address, NULL);) {
        if (jit_table_known_until(jvm->table, GPOINTER_TO_SIZE(address)) >= stale_ns)
            continue;
        job->jit.addresses[job->jit.n_addresses++] = GPOINTER_TO_SIZE(address);
        g_hash_table_iter_remove(&iterator);
    }
    qsort(job->jit.addresses, job->jit.n_addresses, sizeof(uint64_t), compare_addresses);
    return job->jit.n_addresses > 0;
}

/* A method that is older than one seen at the last read was there then. A newer one has the samples
 * that led to it only if the JVM has not collected garbage meanwhile, and has never been seen to
 * reuse an address. */
static void add_seen(const JitEntry *entry, void *data) {
    const Sighting *sighting = data;
    Jvm *jvm = sighting->jvm;
    bool is_old = entry->id > 0 && entry->id <= sighting->earlier_id;
    JitTimes times = {.since_ns = is_old ? jvm->read_ns : kernel_monotonic_ns(),
                      .until_ns = sighting->time_ns};
    times.earliest_ns =
        sighting->has_collected || jit_table_has_reuse(jvm->table) ? times.since_ns : 0;
    jit_table_add(jvm->table, entry, &times);
    jvm->highest_id = MAX(jvm->highest_id, entry->id);
}

void jvm_take_entries(Jvm *jvm, GBytes *bytes, uint64_t asked_ns) {
    uint32_t n_collections;
    size_t size = g_bytes_get_size(bytes);
    if (size < sizeof n_collections)
        return;
    memcpy(&n_collections, g_bytes_get_data(bytes, NULL), sizeof n_collections);
    g_autoptr(GBytes) entries =
        g_bytes_new_from_bytes(bytes, sizeof n_collections, size - sizeof n_collections);
    Sighting sighting = {jvm, asked_ns, jvm->highest_id, n_collections != jvm->n_collections};
    jit_entries_unpack(entries, add_seen, &sighting);
    jvm->n_collections = n_collections;
    jvm->read_ns = kernel_monotonic_ns();
}

/* Where the JVM's memory cannot be read, two maps that agree name the samples between them. */
static void add_mapped(const JitEntry *entry, void *data) {
    const Sighting *sighting = data;
    uint64_t time_ns = sighting->time_ns;
    if (sighting->jvm->read_ns)
        jit_table_confirm(sighting->jvm->table, entry, time_ns);
    else
        jit_table_add(sighting->jvm->table, entry, &(JitTimes){0, time_ns, time_ns, time_ns});
}

void jvm_take_map(Jvm *jvm, GBytes *entries, uint64_t written_ns) {
    jit_entries_unpack(entries, add_mapped, &(Sighting){.jvm = jvm, .time_ns = written_ns});
}
