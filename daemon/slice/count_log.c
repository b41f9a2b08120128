#include "daemon/slice/count_log.h"

#include "lib/base/radix_sort.h"
#include "lib/format/count_order.h"

#define RECENT_BITS 9
#define FIRST_ENTRIES 1024
#define LEAST_SUMMED_ENTRIES (64 * 1024)
#define PROBED_ONE_IN 128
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
    /* RecordCount, with the high half of the offset. A key gets another group whenever it has
     * dropped out of `recent`, and sorting makes them one. */
    GArray *groups;
    Recent recent[1 << RECENT_BITS];
};

CountLog *count_log_new(void) {
    CountLog *log = g_new0(CountLog, 1);
    log->groups = g_array_new(FALSE, FALSE, sizeof(RecordCount));
    return log;
}

void count_log_free(CountLog *log) {
    if (!log)
        return;
    g_free(log->entries);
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

static uint64_t group_of(const void *entry) {
    return ((const Entry *)entry)->group;
}

static uint64_t place_of(const void *entry) {
    return ((const Entry *)entry)->place;
}

/* The index after the last of the neighbouring entries that have the group of `first`. */
static size_t group_end(const CountLog *log, size_t first) {
    size_t end = first;
    while (end < log->n_entries && log->entries[end].group == log->entries[first].group)
        end++;
    return end;
}

/* By group and then by place. The places of one group differ in few bits, so sort each apart. */
static void sort_entries(CountLog *log) {
    g_autofree uint32_t *numbers = sort_groups(log);
    for (size_t i = 0; i < log->n_entries; i++)
        log->entries[i].group = numbers[log->entries[i].group];
    radix_sort(log->entries, log->n_entries, sizeof(Entry), group_of);
    for (size_t first = 0, end; first < log->n_entries; first = end) {
        end = group_end(log, first);
        radix_sort(log->entries + first, end - first, sizeof(Entry), place_of);
    }
}

static void sum_repeats(CountLog *log) {
    sort_entries(log);
    Entry *last = log->entries;
    for (const Entry *entry = last + 1; entry < log->entries + log->n_entries; entry++) {
        if (entry->group == last->group && entry->place == last->place &&
            entry->samples <= UINT32_MAX - last->samples)
            last->samples += entry->samples;
        else
            *++last = *entry;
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

static void make_space(CountLog *log) {
    if (log->n_entries >= LEAST_SUMMED_ENTRIES && half_are_repeats(log))
        sum_repeats(log);
    if (log->n_entries >= log->capacity / 4 * 3) {
        log->capacity = MAX(2 * log->capacity, FIRST_ENTRIES);
        log->entries = g_renew(Entry, log->entries, log->capacity);
    }
}

void count_log_add(CountLog *log, const RecordCount *key) {
    if (log->capacity == 0)
        make_space(log);
    for (uint64_t left = key->samples; left > 0; left -= MIN(left, UINT32_MAX)) {
        log->entries[log->n_entries++] = entry_of(log, key, (uint32_t)MIN(left, UINT32_MAX));
        if (log->n_entries == log->capacity)
            make_space(log);
    }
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

/* `counts` is scratch space. */
static void pack_group(const CountLog *log, const Entry *entries, size_t n, GArray *counts,
                       RecordPacker *packer) {
    const RecordCount *key = group_at(log, entries->group);
    g_array_set_size(counts, n);
    CountGroup group = {0, key->task, key->meter, key->cpu, 0, (void *)counts->data};
    uint64_t samples = 0;
    for (size_t i = 0; i < n; i++) {
        uint64_t place = entries[i].place;
        bool is_new = i == 0 || place != entries[i - 1].place;
        group.n_counts += is_new;
        samples = (is_new ? 0 : samples) + entries[i].samples;
        group.counts[group.n_counts - 1] =
            (Count){key->offset | place >> 32, samples, (uint32_t)place, 0};
    }
    record_packer_add(packer, key->image, &group);
}

void count_log_pack(CountLog *log, const CountRenaming *renaming, JournalRecord *record) {
    rename_counts(log, renaming);
    g_autoptr(GArray) counts = g_array_new(FALSE, FALSE, sizeof(Count));
    RecordPacker *packer = record_packer_new(record);
    sort_entries(log);
    for (size_t first = 0, end; first < log->n_entries; first = end) {
        end = group_end(log, first);
        pack_group(log, log->entries + first, end - first, counts, packer);
    }
    record_packer_finish(packer);
}
