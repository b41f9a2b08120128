/* Every file of a store is a run of blocks: a header with a checksum, then compressed bytes.
 * `owner` seeds the checksum, so that a block under another image's name fails it; NULL for none.
 */
#pragma once

#include "lib/base/error.h"
#include "lib/base/image.h"
#include "lib/base/units.h"

#define STORE_FORMAT 2
#define BLOCK_MAGIC "EPB" /* and the kind */
#define BLOCK_HEADER_SIZE 20
#define BLOCK_MAX_SIZE (256 * MIB) /* decoded */
/* The largest ratio of decoded to stored size; the writer pads a block to stay within it. The limit
 * is half as much for kinds whose items take far more memory than they take bytes. */
#define BLOCK_MAX_RATIO 32

typedef enum {
    BLOCK_SUMMARY = 'S',
    BLOCK_TABLES = 'T',
    BLOCK_COUNTS = 'C',
    BLOCK_STACKS = 'K',
    BLOCK_FOLDED = 'F',
    BLOCK_RANGE = 'R',
    BLOCK_INDEX = 'I',
    BLOCK_SYMBOLS = 'Y',
    BLOCK_ARCHIVE = 'A',
    BLOCK_LINES = 'L',
    BLOCK_BINARY = 'B',
    BLOCK_CONTENTS = 'D',
    BLOCK_END = 'Z',
} BlockKind;

/* The bytes [at, end) of an open file. */
typedef struct {
    int fd;
    uint64_t at, end;
} Extent;

void block_append(GString *out, BlockKind kind, const ImageId *owner, const void *data,
                  size_t size);

typedef enum {
    EFFORT_LEAST, /* for the journal, which is soon written anew */
    EFFORT_LESS,  /* for the counts of an epoch */
    EFFORT_USUAL,
} BlockEffort;

void block_append_with(GString *out, BlockKind kind, const ImageId *owner, const void *data,
                       size_t size, BlockEffort effort);

/* Decodes the block at the start of `extent`, and advances past it. The result is followed by a
 * NUL. Fails with ERROR_DAMAGED and a message, such as "is cut short", that the caller puts after
 * the file's name. Other headers say of such a message that it "follows the file's name". */
GString *block_read(Extent *extent, BlockKind kind, const ImageId *owner, GError **error);

/* Whether that many bytes of blocks can decode to so much. Check a size that a file claims before
 * allocating for it. */
static inline bool blocks_can_hold(uint64_t stored, uint64_t decoded) {
    return decoded / BLOCK_MAX_RATIO <= stored;
}

/* Takes ownership of `failure`. Damage is permanent, so it becomes a warning and the result is
 * true. Any other failure may go away on a retry, so it moves to `error`. */
bool damage_tolerate(GError *failure, GPtrArray *warnings, GError **error);

/* What a file that starts with `head` is, as "a sample file"; NULL if it is none of ours. */
const char *block_describe(const uint8_t head[4]);
