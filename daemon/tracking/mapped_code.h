/* What a range of addresses is a view of. Samples are counted against sources, which are cheap to
 * make; which image a source is gets settled later, and only for those that were sampled. */
#pragma once

#include "kernel-interface/records/records.h"
#include "lib/base/image.h"

typedef enum {
    MAPPED_CODE_SETTLED,
    MAPPED_CODE_UNCHECKED, /* a file that has not been identified, or could not be at the last try
                            */
    MAPPED_CODE_CHECKING,
} MappedCodeState;

typedef struct MappedCode {
    ImageKind kind; /* with `id`, the best answer so far */
    ImageId id;     /* only for kinds that have an index */
    char *path;     /* reference-counted; NULL for IMAGE_UNKNOWN */
    MappedCodeState state;
    unsigned jobs; /* workers' jobs that a slice with this source waits for */

    bool anonymous; /* stands for the generated code of whichever process has it mapped */

    /* See tracking/move_checks.h. */
    bool movable;      /* code that no loader has mapped */
    bool permanent;    /* a file that its process never unloads */
    bool displaced;    /* of a stand-in: nothing more can bear its library out */
    uint8_t n_movable; /* of generated code: the movable mappings of its process, up to 2 */
    struct MappedCode *stands_for; /* that library; or NULL */
    uint64_t present_ns;           /* until when it is known to have been there */

    /* Of a mapped file; a process's generated code has the time, the namespace and the pid. */
    uint64_t start, end, offset, device, inode;
    uint64_t mapped_ns, mount_namespace;
    pid_t pid;    /* the process that it was last sampled in */
    bool doubted; /* records were lost, so only that process itself can vouch for the mapping */
    bool has_dwarf;
    bool in_archive;          /* its code is of an ELF file inside the mapped one */
    uint64_t base;            /* where that starts; to be taken off the offsets of its samples */
    uint64_t sampled_ns;      /* the mapping was still in use then; or 0 */
    uint64_t vouched_stamp;   /* of the slice, while it waits as in naming/vouched.h; or 0 */
    uint32_t waiting_samples; /* since it was asked for; they count toward keeping it */

    uint64_t wanted_stamp, tried_stamp; /* of slices: a file gets one try in each */

    /* Of the tally that it was last counted in. */
    uint64_t slice_stamp;
    uint32_t number;
    uint32_t fresh_samples; /* since the end of the last drain */
    uint64_t filter_stamp;
    bool filtered;

    unsigned references;
} MappedCode;

MappedCode *mapped_code_new(ImageKind kind, const char *path);
/* For a TASK_MAP of a file. */
MappedCode *mapped_code_new_file(const TaskRecord *record, uint64_t mount_namespace);
/* A copy of a file's source that must be checked anew, in that process. */
MappedCode *mapped_code_new_doubted(const MappedCode *code, pid_t pid, uint64_t since_ns);

MappedCode *mapped_code_ref(MappedCode *code);
void mapped_code_unref(MappedCode *code);

static inline bool mapped_code_is_file(const MappedCode *code) {
    return code->inode != 0;
}

/* Whether an answer about it is on its way, or is about to be asked for. */
static inline bool mapped_code_is_pending(const MappedCode *code) {
    return code->state == MAPPED_CODE_CHECKING ||
           (code->state == MAPPED_CODE_UNCHECKED && code->tried_stamp < code->wanted_stamp);
}

/* Makes it a label, or unknown if `label` is NULL, for good. */
void mapped_code_become(MappedCode *code, const char *label);
/* Makes it that image. Retention collects no image that a source is. */
void mapped_code_identify(MappedCode *code, ImageKind kind, const ImageId *id);
/* Adds a copy of each such id to a set. Any thread may call it. */
void mapped_code_list_images(GHashTable *ids);
ImageId mapped_code_image_id(const MappedCode *code);

/* Caps on numbers of things allow for paths this long. What is beyond it has caps of its own. */
#define ORDINARY_PATH_BYTES 512

static inline size_t path_excess_bytes(const char *path) {
    size_t length = path ? strlen(path) : 0;
    return length - MIN(length, ORDINARY_PATH_BYTES);
}

#define LABEL_ANONYMOUS "[anonymous]"
#define PATH_KERNEL "[kernel]"
#define PATH_VDSO "[vdso]"
