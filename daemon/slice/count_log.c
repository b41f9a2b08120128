#include "daemon/slice/count_log.h"

#include <sys/mman.h>

#include "lib/format/count_order.h"

#define RECENT_BITS 9
#define FIRST_ENTRIES 1024
#define SMALL_ENTRIES (64 * 1024)
#define LARGE_ENTRIES (4 * 1024 * 1024) /* of which only the touched pages take memory */
#define HUGE_PAGE_BYTES (2 * MIB)
#define PROBED_ONE_IN 128
#define INSERTION_MAX 40
#define LOW_BITS UINT64_C(0xffffffff)
#define UNNAMED 1 /* in a group's `samples`, during renaming */

typedef struct {
    uint64_t place; /* the low half of the offset, and then the caller */
    uint32_t group;
    uint32_t samples;
} Entry;

typedef struct {
    uint64_t who, where;
} GroupKey;

typedef struct {
    GroupKey key;
    uint32_t group; /* from 1 */
} Recent;

struct CountLog {
    Entry *entries;
    size_t n_entries, capacity;
    size_t review_at; /* a number of entries */
    /* RecordCount, with the high half of the offset. A key gets another group whenever it has
     * dropped out of `recent`, and sorting makes them one. */
    GArray *groups;
    Recent recent[1 << RECENT_BITS];
};

/* Fresh pages cost more than all that is done with their entries. So large buffers have huge pages,
 * and wait here for the next slice, until one comes that is small. One thread has all logs. */
static Entry *spare_buffers[2];

static Entry *entries_new(size_t n) {
    if (n < SMALL_ENTRIES)
        return g_aligned_alloc(n, sizeof(Entry), sizeof(Entry));
    for (size_t i = 0; i < G_N_ELEMENTS(spare_buffers) && n <= LARGE_ENTRIES; i++)
        if (spare_buffers[i])
            return g_steal_pointer(&spare_buffers[i]);
    size_t n_pages = (MAX(n, LARGE_ENTRIES) * sizeof(Entry) - 1) / HUGE_PAGE_BYTES + 1;
    Entry *entries = g_aligned_alloc(n_pages, HUGE_PAGE_BYTES, HUGE_PAGE_BYTES);
    madvise(entries, n_pages * HUGE_PAGE_BYTES, MADV_HUGEPAGE);
    return entries;
}

static void entries_free(Entry *entries, size_t n) {
    for (size_t i = 0; i < G_N_ELEMENTS(spare_buffers); i++)
        if (!spare_buffers[i] && n >= SMALL_ENTRIES && n <= LARGE_ENTRIES)
            spare_buffers[i] = g_steal_pointer(&entries);
    g_aligned_free(entries);
}

CountLog *count_log_new(void) {
    CountLog *log = g_new0(CountLog, 1);
    log->groups = g_array_new(FALSE, FALSE, sizeof(RecordCount));
    return log;
}

void count_log_free(CountLog *log) {
    if (!log)
        return;
    entries_free(log->entries, log->capacity);
    for (size_t i = 0; i < G_N_ELEMENTS(spare_buffers) && log->capacity < LARGE_ENTRIES; i++)
        g_clear_pointer(&spare_buffers[i], g_aligned_free);
    g_array_unref(log->groups);
    g_free(log);
}

size_t count_log_size(const CountLog *log) {
    return MAX(log->n_entries, log->groups->len);
}

static inline RecordCount *group_at(const CountLog *log, uint32_t index) {
    return &g_array_index(log->groups, RecordCount, index);
}

static inline GroupKey key_of(const RecordCount *count) {
    return (GroupKey){(uint64_t)count->task << 32 | (uint64_t)count->meter << 16 |
                          (uint16_t)count->cpu,
                      (count->offset & ~LOW_BITS) | count->image};
}

static inline uint64_t key_hash(GroupKey key) {
    return (key.who + (key.where << 8) + (key.where >> 40)) * UINT64_C(0x9e3779b97f4a7c15);
}

static inline bool key_equal(GroupKey a, GroupKey b) {
    return ((a.who ^ b.who) | (a.where ^ b.where)) == 0;
}

static __attribute__((noinline)) void add_group(CountLog *log, const RecordCount *count,
                                                Recent *recent) {
    RecordCount group = *count;
    group.offset &= ~LOW_BITS;
    group.samples = group.caller = 0;
    *recent = (Recent){key_of(count), g_array_append_val(log->groups, group)->len};
}

static inline Entry entry_of(CountLog *log, const RecordCount *count, uint32_t samples) {
    Recent *recent = &log->recent[key_hash(key_of(count)) >> (64 - RECENT_BITS)];
    if (recent->group == 0 || !key_equal(key_of(count), recent->key))
        add_group(log, count, recent);
    return (Entry){count->offset << 32 | count->caller, recent->group - 1, samples};
}

static RecordCount count_of(const CountLog *log, const Entry *entry) {
    RecordCount count = *group_at(log, entry->group);
    count.offset |= entry->place >> 32;
    count.caller = (uint32_t)entry->place;
    return count;
}

/* Makes equal groups one, and returns the new number of each. */
static uint32_t *sort_groups(CountLog *log) {
    uint32_t n = 0, *numbers = g_new(uint32_t, log->groups->len);
    for (uint32_t i = 0; i < log->groups->len; i++)
        group_at(log, i)->samples = i;
    record_counts_sort(log->groups);
    for (uint32_t i = 0; i < log->groups->len; i++) {
        RecordCount group = *group_at(log, i);
        if (n == 0 || !key_equal(key_of(&group), key_of(group_at(log, n - 1))))
            *group_at(log, n++) = group;
        numbers[group.samples] = n - 1;
        group_at(log, n - 1)->samples = 0;
    }
    g_array_set_size(log->groups, n);
    memset(log->recent, 0, sizeof log->recent);
    return numbers;
}

static void sort_by_insertion(const Entry *from, Entry *to, size_t n) {
    for (size_t i = 0; i < n; i++) {
        Entry entry = from[i];
        size_t at = i;
        for (; at > 0 && to[at - 1].place > entry.place; at--)
            to[at] = to[at - 1];
        to[at] = entry;
    }
}

/* By radix, passing over the bits in which all agree. Spoils `from`. */
static void sort_places(Entry *from, Entry *to, size_t n) {
    if (n <= INSERTION_MAX) {
        sort_by_insertion(from, to, n);
        return;
    }
    uint64_t varying = 0;
    for (size_t i = 1; i < n; i++)
        varying |= from[i].place ^ from[0].place;
    unsigned width = CLAMP(g_bit_storage(n), 6, 10), mask = (1u << width) - 1;
    Entry *sorted = from, *spare = to;
    while (varying) {
        unsigned shift = (unsigned)__builtin_ctzll(varying);
        varying &= ~((uint64_t)mask << shift);
        uint32_t next[1 << 10];
        memset(next, 0, sizeof *next << width);
        for (size_t i = 0; i < n; i++)
            next[sorted[i].place >> shift & mask]++;
        for (uint32_t digit = 0, start = 0; digit <= mask; digit++) {
            start += next[digit];
            next[digit] = start - next[digit];
        }
        for (size_t i = 0; i < n; i++)
            spare[next[sorted[i].place >> shift & mask]++] = sorted[i];
        Entry *swap = sorted;
        sorted = spare;
        spare = swap;
    }
    if (sorted != to)
        memcpy(to, sorted, n * sizeof *to);
}

typedef void GroupVisitor(CountLog *log, uint32_t group, const Entry *entries, size_t n,
                          void *data);

/* Visits the groups in order, each with its entries sorted at the start of the log's free room. */
static void sort_and_visit(CountLog *log, GroupVisitor *visit, void *data) {
    g_autofree uint32_t *numbers = sort_groups(log);
    g_autofree uint32_t *next = g_new0(uint32_t, log->groups->len + 1);
    for (Entry *entry = log->entries; entry < log->entries + log->n_entries; entry++) {
        entry->group = numbers[entry->group];
        next[entry->group + 1]++;
    }
    for (uint32_t group = 1; group < log->groups->len; group++)
        next[group] += next[group - 1];
    size_t n_entries = log->n_entries;
    Entry *grouped = entries_new(n_entries);
    for (const Entry *entry = log->entries; entry < log->entries + log->n_entries; entry++)
        grouped[next[entry->group]++] = *entry;

    log->n_entries = 0;
    for (uint32_t group = 0, start = 0; group < log->groups->len; start = next[group++]) {
        size_t n = next[group] - start;
        sort_places(grouped + start, log->entries + log->n_entries, n);
        if (n > 0)
            visit(log, group, log->entries + log->n_entries, n, data);
    }
    entries_free(grouped, n_entries);
}

static void keep_sums(CountLog *log, uint32_t group, const Entry *entries, size_t n, void *data) {
    (void)group, (void)data;
    Entry *last = &log->entries[log->n_entries];
    for (size_t i = 1; i < n; i++) {
        if (entries[i].place == last->place && entries[i].samples <= UINT32_MAX - last->samples)
            last->samples += entries[i].samples;
        else
            *++last = entries[i];
    }
    log->n_entries = (size_t)(last + 1 - log->entries);
}

/* An estimate, from the entries at a few of all places. */
static bool half_are_repeats(const CountLog *log) {
    g_autoptr(GHashTable) seen = g_hash_table_new(NULL, NULL);
    for (const Entry *entry = log->entries; entry < log->entries + log->n_entries; entry++) {
        uint64_t hash = (entry->place + 1) * UINT64_C(0xd6e8feb86659fd93);
        if (hash < UINT64_MAX / PROBED_ONE_IN)
            g_hash_table_add(
                seen,
                GSIZE_TO_POINTER((hash ^ key_hash(key_of(group_at(log, entry->group)))) >> 20));
    }
    return (size_t)g_hash_table_size(seen) * PROBED_ONE_IN <= log->n_entries / 2;
}

static void review(CountLog *log) {
    if (log->n_entries >= SMALL_ENTRIES && half_are_repeats(log))
        sort_and_visit(log, keep_sums, NULL);
    if (log->n_entries >= log->review_at / 4 * 3)
        log->review_at = MAX(2 * log->review_at, FIRST_ENTRIES);
    if (log->review_at <= log->capacity)
        return;
    size_t capacity = MAX(log->review_at, log->review_at < SMALL_ENTRIES ? 0 : LARGE_ENTRIES);
    Entry *entries = entries_new(capacity);
    if (log->n_entries > 0)
        memcpy(entries, log->entries, log->n_entries * sizeof *entries);
    entries_free(log->entries, log->capacity);
    log->entries = entries;
    log->capacity = capacity;
}

void count_log_add(CountLog *log, const RecordCount *key) {
    if (G_UNLIKELY(log->capacity == 0))
        review(log);
    log->entries[log->n_entries++] = entry_of(log, key, 1);
    if (G_UNLIKELY(log->n_entries == log->review_at))
        review(log);
}

void count_log_list_offsets(const CountLog *log, uint32_t image, GArray *offsets) {
    for (size_t i = 0; i < log->n_entries; i++)
        if (group_at(log, log->entries[i].group)->image == image)
            g_array_append_vals(offsets, &(uint64_t){count_of(log, &log->entries[i]).offset}, 1);
}

void count_log_visit(const CountLog *log,
                     void (*visit)(uint32_t image, uint32_t task, uint32_t caller, void *data),
                     void *data) {
    for (const Entry *entry = log->entries; entry && entry < log->entries + log->n_entries;
         entry++) {
        const RecordCount *group = group_at(log, entry->group);
        visit(group->image, group->task, (uint32_t)entry->place, data);
    }
}

static void rename_counts(CountLog *log, const CountRenaming *renaming) {
    bool some_unnamed = false;
    for (uint32_t i = 0; i < log->groups->len; i++) {
        bool named = renaming->group(group_at(log, i), renaming->data);
        group_at(log, i)->samples = named ? 0 : UNNAMED;
        some_unnamed |= !named;
    }
    memset(log->recent, 0, sizeof log->recent);
    for (size_t i = 0; i < log->n_entries && (some_unnamed || renaming->callers); i++) {
        Entry *entry = &log->entries[i];
        if (renaming->callers)
            entry->place = (entry->place & ~LOW_BITS) | renaming->callers[(uint32_t)entry->place];
        if (group_at(log, entry->group)->samples == UNNAMED) {
            RecordCount count = count_of(log, entry);
            renaming->count(&count, renaming->data);
            *entry = entry_of(log, &count, entry->samples);
        }
    }
}

typedef struct {
    RecordPacker *packer;
    GArray *counts;
} Packing;

static void pack_group(CountLog *log, uint32_t index, const Entry *entries, size_t n, void *data) {
    Packing *packing = data;
    const RecordCount *key = group_at(log, index);
    if (packing->counts->len < n)
        g_array_set_size(packing->counts, n);
    CountGroup group = {0, key->task, key->meter, key->cpu, 0, (void *)packing->counts->data};
    uint64_t samples = 0;
    for (size_t i = 0; i < n; i++) {
        uint64_t place = entries[i].place;
        bool is_new = i == 0 || place != entries[i - 1].place;
        group.n_counts += is_new;
        samples = (is_new ? 0 : samples) + entries[i].samples;
        group.counts[group.n_counts - 1] =
            (Count){key->offset | place >> 32, samples, (uint32_t)place, 0};
    }
    record_packer_add(packing->packer, key->image, &group);
}

void count_log_pack(CountLog *log, const CountRenaming *renaming, JournalRecord *record) {
    rename_counts(log, renaming);
    g_autoptr(GArray) counts = g_array_new(FALSE, FALSE, sizeof(Count));
    Packing packing = {record_packer_new(record), counts};
    if (log->n_entries > 0)
        sort_and_visit(log, pack_group, &packing);
    record_packer_finish(packing.packer);
}
