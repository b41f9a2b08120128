#include "lib/jit/jitdump.h"

#include <unistd.h>
#include <xxhash.h>

#include "lib/base/files.h"

#define FLAG_CYCLE_COUNTER 1

enum {
    RECORD_LOAD,
    RECORD_MOVE,
};

typedef struct {
    uint32_t magic, version, size, machine, padding, pid;
    uint64_t time, flags;
} FileHeader;

typedef struct {
    uint32_t type, size;
    uint64_t time;
} RecordHeader;

/* The name follows, and then the code. */
typedef struct {
    RecordHeader header;
    uint32_t pid, tid;
    uint64_t mapped_address, address, size, number;
} Load;

typedef struct {
    RecordHeader header;
    uint32_t pid, tid;
    uint64_t mapped_address, old_address, address, size, number;
} Move;

typedef enum {
    PARSED,
    SKIPPED,
    UNFINISHED,
} Parsing;

/* The first `n` bytes of the record are there; `whole` says that it has no more. */
static Parsing parse_load(const char *bytes, size_t n, bool whole, JitEntry *entry) {
    Load load;
    size_t room = n - MIN(sizeof load, n);
    size_t length = room ? strnlen(bytes + sizeof load, MIN(room, JIT_NAME_MAX)) : 0;
    if (length == room)
        return whole ? SKIPPED : UNFINISHED;
    memcpy(&load, bytes, sizeof load);
    *entry = (JitEntry){.start = load.address, .size = (uint32_t)load.size};
    memcpy(entry->name, bytes + sizeof load, length);
    return jit_range_is_sound(load.address, load.size) ? PARSED : SKIPPED;
}

static Parsing parse_move(const char *bytes, size_t n, bool whole, JitEntry *entry) {
    Move move;
    if (n < sizeof move)
        return whole ? SKIPPED : UNFINISHED;
    memcpy(&move, bytes, sizeof move);
    *entry = (JitEntry){move.address, (uint32_t)move.size, .moved_from = move.old_address};
    return move.old_address && jit_range_is_sound(move.address, move.size) ? PARSED : SKIPPED;
}

JitdumpProgress jitdump_read(int fd, JitdumpPlace *place, size_t max_bytes, JitEntryHandler *handle,
                             void *data) {
    FileHeader file;
    if (!fd_read_at(fd, &file, sizeof file, 0))
        return JITDUMP_AT_END;
    uint64_t hash = XXH3_64bits(&file, sizeof file);
    if (file.magic != JITDUMP_MAGIC || file.size < offsetof(FileHeader, flags) ||
        (place->offset > 0 && place->header_hash != hash))
        return JITDUMP_MALFORMED;
    *place = (JitdumpPlace){MAX(place->offset, file.size), hash};
    bool has_clock = file.size < sizeof file || !(file.flags & FLAG_CYCLE_COUNTER);

    g_autofree char *chunk = g_malloc(max_bytes);
    ssize_t n_read = pread(fd, chunk, max_bytes, (off_t)place->offset);
    size_t size = (size_t)MAX(n_read, 0);
    RecordHeader record;
    for (uint64_t at = 0; at + sizeof record <= size; at += record.size) {
        memcpy(&record, chunk + at, sizeof record);
        if (record.size < sizeof record)
            return JITDUMP_MALFORMED;
        JitEntry entry;
        size_t n = MIN(record.size, size - at);
        bool whole = n == record.size;
        Parsing parsing = record.type == RECORD_LOAD   ? parse_load(chunk + at, n, whole, &entry)
                          : record.type == RECORD_MOVE ? parse_move(chunk + at, n, whole, &entry)
                                                       : SKIPPED;
        if (parsing == UNFINISHED)
            break;
        if (parsing == PARSED) {
            entry.time_ns = has_clock ? record.time : 0;
            handle(&entry, data);
        }
        place->offset += record.size;
    }
    return size == max_bytes ? JITDUMP_MORE : JITDUMP_AT_END;
}
