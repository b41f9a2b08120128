/* The file of the journal that the writer appends to. Since the writer holds it open, its records
 * can be put back if someone deletes, moves or replaces it. */
#pragma once

#include <stdint.h>

#include "lib/base/error.h"

typedef struct {
    int store_fd; /* borrowed */
    int fd;       /* -1 until the first append, and after closing */
    char *name;
    uint64_t bytes;
    uint64_t samples, lost; /* of the records that were appended */
} JournalFile;

/* Makes a file, named after `sequence`, if none is open. If a failed write cannot be taken back,
 * the file is closed. */
bool journal_file_append(JournalFile *file, uint64_t sequence, const GString *record,
                         GError **error);
bool journal_file_sync(const JournalFile *file, GError **error);
void journal_file_close(JournalFile *file);

/* Makes the file visible to readers again if it is not, and sets `*put_back` then. If it was cut
 * short or overwritten, `samples` and `lost` become those of the records of `run` that are left. */
bool journal_file_repair(JournalFile *file, const uint8_t run[16], bool *put_back, GError **error);
