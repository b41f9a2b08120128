/* Samples in the order they came, sorted and summed only when that is worth it.
 *
 * Most samples of a slice fall on a place that no other does, and the sampled programs have had the
 * caches since the last drain. A hash table would miss them twice for each sample; a log is written
 * in a row. What a thread's samples in one image have in common is kept once, as their group. */
#pragma once

#include "lib/format/journal_record.h"

typedef struct CountLog CountLog;

CountLog *count_log_new(void);
void count_log_free(CountLog *log);

/* Adds `key->samples` samples. */
void count_log_add(CountLog *log, const RecordCount *key);
/* Its counts, or its groups if those are more. Repeats are summed once they seem to be half. */
size_t count_log_size(const CountLog *log);
/* Appends the offsets that were counted in that image to an array of uint64_t. */
void count_log_list_offsets(const CountLog *log, uint32_t image, GArray *offsets);

/* Shows every count, in no order and with repeats. */
void count_log_visit(const CountLog *log,
                     void (*visit)(uint32_t image, uint32_t task, uint32_t caller, void *data),
                     void *data);

typedef struct {
    /* Changes a group's image and task; or returns false, and then each of its counts is asked. */
    bool (*group)(RecordCount *group, void *data);
    void (*count)(RecordCount *count, void *data);
    const uint32_t *callers; /* each frame's new number; NULL if no count has a caller */
    void *data;
} CountRenaming;

/* Renames the counts and packs them into the record, after which the log can only be freed. */
void count_log_pack(CountLog *log, const CountRenaming *renaming, JournalRecord *record);
