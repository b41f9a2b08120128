/* Reads one part of a store's history: a sealed epoch, a thinned file, a record of the journal or
 * a day that format 1 folded; or what an archive has of one.
 *
 * The summary is always at hand. The rest is read on request, and reading one image's counts
 * touches no other image's. Errors name the file: ERROR_DAMAGED for bad bytes, and ERROR_CHANGED if
 * retention removed the epoch meanwhile, after which the store should be opened again. */
#pragma once

#include "lib/format/counts.h"
#include "lib/format/manifest_codec.h"
#include "lib/format/stack_tree.h"

typedef struct Part Part;

/* How a part's slices were merged into buckets. Archives store the values. */
typedef enum {
    FOLDING_NONE,
    FOLDING_HOURLY,
    FOLDING_DAILY,
    FOLDING_THINNED,
} FoldLevel;

/* From 0 for the most detail to 3 for the least. */
static inline unsigned folding_coarseness(FoldLevel folding) {
    return folding == FOLDING_THINNED ? 1 : folding ? folding + 1 : 0;
}

/* A thinned or folded part holds the same samples several times, each time with another kind of
 * detail. The tasks of the layers of totals are owners: they have only a program, a brief
 * command, a cgroup, a user, a container and a pod. */
typedef enum {
    LAYER_MINUTES, /* exact totals by image, with no offsets */
    /* If thinned, the kept samples by the minute, as an epoch has them. If folded, all samples by
     * the hour or day, with no callers. */
    LAYER_ADDRESSES,
    /* Only if folded: the same slices, meters and tasks, with callers. Every offset is a function's
     * first byte. */
    LAYER_STACKS,
    LAYER_HOURS, /* only if thinned: as LAYER_MINUTES, by the hour */
    /* Only if thinned, and of many samples: as LAYER_ADDRESSES, but with OVERVIEW_PER_MINUTE
     * samples of each event, and no exact counts or totals of programs. */
    LAYER_OVERVIEW,
    LAYER_OWNERS, /* likewise: as LAYER_HOURS, with one label in place of all images */
    N_LAYERS,
    N_ARCHIVED_LAYERS = LAYER_HOURS,
} Layer;

#define OVERVIEW_PER_MINUTE 3

/* The first block of a thinned or folded part: where each layer's summary starts, or 0. */
typedef struct {
    uint64_t layer_at_le[N_LAYERS];
    uint64_t waits_at_le; /* where the head of its waits starts, or 0 */
} FoldedHead;

/* On disk, in an archive: counts and stacks, then summary and tables. `head` is 0 for no layer. */
typedef struct {
    uint64_t body, head;
} LayerSizes;

/* An "epoch" may be a thinned or folded file, or a kept record. Both keep `folder_fd` or
 * `extent.fd`, which must outlive the part. `path` is for messages. */
Part *part_open_epoch(int folder_fd, const char *name, const char *path, GError **error);
Part *part_open_record(Extent extent, const char *path, GError **error);
/* Its layers follow one another from `at`. It is named as an epoch is. */
Part *part_open_archived(int fd, uint64_t at, const LayerSizes sizes[N_ARCHIVED_LAYERS],
                         FoldLevel folding, const char *path, GError **error);
/* The part of waits within one that is not of an archive; see waits.h. It may outlive `part`. Those
 * of a record mean nothing without the records before it: see store_turn_to_waits(). */
bool part_has_waits(const Part *part);
Part *part_open_waits(const Part *part, GError **error);
void part_free(Part *part);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Part, part_free)

/* Between these, a part that is one file keeps it open, and does not open it for each image. */
void part_hold(Part *part);
void part_release(Part *part);

const PartSummary *part_summary(const Part *part);
const char *part_epoch_name(const Part *part); /* NULL for a record of the journal */
uint64_t part_disk_bytes(const Part *part);    /* the sum of its files' lengths */

bool part_is_folder(const Part *part);   /* an epoch, with a file for each piece */
bool part_has_unknown(const Part *part); /* in any layer; see PartSummary */

FoldLevel part_folding(const Part *part);
bool part_has_layer(const Part *part, Layer layer);
/* Chooses what the summary and the readers below give; at first it is LAYER_ADDRESSES. Returns
 * false, and changes nothing, if the part has no such layer of its own. */
bool part_choose_layer(Part *part, Layer layer);

/* Of a record of the journal: where the counts of its first image start, and the record ends. */
Extent part_body(const Part *part);

/* Reads the tables of every layer, and fails if a newer everprof wrote something there that this
 * one cannot read. Damage passes. Ask before removing a part. */
bool part_check_version(Part *part, GError **error);

/* The caller frees the manifest, and passes it to those below. */
Manifest *part_read_manifest(Part *part, GError **error); /* with EACH_TASK */
Manifest *part_read_manifest_with(Part *part, TaskDetail detail, GError **error);
bool part_read_counts(Part *part, const Manifest *manifest, uint32_t image, CountVisitor *visit,
                      void *data, GError **error);
bool part_read_batches(Part *part, const Manifest *manifest, uint32_t image,
                       CountBatchVisitor *visit, void *data, GError **error);
/* As part_read_counts(), but shows a lasting wait once, as it is stored; see lasting.h. */
bool part_read_stored_counts(Part *part, const Manifest *manifest, uint32_t image,
                             CountVisitor *visit, void *data, GError **error);
StackTree *part_read_stacks(Part *part, const Manifest *manifest, GError **error);
