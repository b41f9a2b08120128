/* Names generated code. The names come from a perf map or a jitdump file, which is read for as
 * long as its process lives. A HotSpot JVM's perf map is not read, since it cannot tell what ran.
 *
 * All anonymous code of a process is one MappedCode. That is "[anonymous]" until names are
 * found, and then an image of its own. Its samples are counted by address and time. They get
 * their offsets after the slice has closed and the names have been read once more. */
#pragma once

#include "daemon/slice/timed_offset.h"
#include "daemon/workers/pool.h"
#include "lib/symbols/index.h"

#define PATH_JIT "[jit]"
#define JIT_PROCESSES_MAX 1024
#define JIT_BYTES_PER_PROCESS_MAX (16 * MIB) /* of names in memory */
#define JIT_BYTES_MAX (64 * MIB)
#define JIT_MAP_MAX_BYTES (256 * MIB) /* read, over a process's life */

typedef struct JitNamer JitNamer;

/* Free the workers before this. */
JitNamer *jit_namer_new(const Config *config, Workers *workers, Processes *processes,
                        HeldImages *held_images);
void jit_namer_free(JitNamer *namer);

typedef enum {
    JIT_LEAF,
    JIT_CALLER, /* timed more coarsely, so that stacks still share their frames */
} JitRole;

/* What to count as the offset, for an address in a process's generated code. */
uint64_t jit_namer_mark(JitNamer *namer, const OpenSlice *slice, MappedCode *generated,
                        uint64_t address, uint64_t time_ns, JitRole role);

/* Reads the maps that are due. If a slice is `closing`, it reads every map that may have new
 * names, and the slice waits for that. */
void jit_namer_poll(JitNamer *namer, OpenSlice *closing);

/* The offset to store, for what jit_namer_mark() gave. */
uint64_t jit_namer_offset(JitNamer *namer, const OpenSlice *slice, const MappedCode *generated,
                          uint64_t mark);

/* Until that time, no function that was replaced is forgotten: slices are waiting for longer. */
void jit_namer_keep_replaced(JitNamer *namer, uint64_t until_ns);

/* Has the index of that image handed over again, if its process is still followed. */
void jit_namer_index_again(JitNamer *namer, const ImageId *id);
/* Hands over each index that has changed. */
typedef void JitIndexHandler(const ImageId *id, SymbolIndex *index, uid_t user, void *data);
void jit_namer_take_indexes(JitNamer *namer, JitIndexHandler *take, void *data);
