/* The code behind a range of addresses: a mapping of a file, a process's generated code, a part
 * of the kernel, or a label. It is cheap to make, and samples are counted in it at once. Which
 * image it is gets found out later, and only if it was sampled. */
#pragma once

#include "daemon/tracking/held_images.h"
#include "kernel-interface/records/records.h"
#include "lib/base/runtime_kind.h"

typedef struct MappedCode MappedCode;

/* What the kernel's record said of a file's mapping. Generated code has only the last two. */
typedef struct {
    uint64_t start, end, offset, device, inode;
    uint64_t time_ns, mount_namespace;
} CodeMapping;

/* Its latest sample. */
typedef struct {
    pid_t pid;
    uint64_t sampled_ns; /* 0 if it has had none */
} CodeUse;

typedef enum {
    MAPPED_CODE_SETTLED,
    MAPPED_CODE_UNCHECKED, /* a file that is not identified yet, or failed at the last try */
    MAPPED_CODE_CHECKING,
} MappedCodeState;

/* How far daemon/naming has got with identifying it. Stamps are those of slices. */
typedef struct {
    MappedCodeState state;
    unsigned jobs;            /* of workers; a slice with this code waits for them */
    bool doubted;             /* records were lost, so only its process can confirm the mapping */
    bool in_archive;          /* the code is that of an ELF file inside the mapped file */
    uint32_t fresh_samples;   /* since the end of the last drain */
    uint32_t fresh_waits;     /* those of them that are waits, which do not count toward a copy */
    uint32_t waiting_samples; /* since a worker was asked; they count toward copying the binary */
    uint64_t wanted_stamp, tried_stamp; /* a file gets one try in each slice */
    uint64_t unconfirmed_stamp;         /* while it waits as naming/watch_check.h says; or 0 */
} CodeCheck;

/* See naming/move_checks.h. */
typedef struct {
    bool movable;           /* code that no loader has mapped */
    bool permanent;         /* a file that its process never unloads */
    uint8_t n_movable;      /* of generated code: the movable mappings of its process, up to 2 */
    bool displaced;         /* of a stand-in: its library is no longer there */
    MappedCode *stands_for; /* of a stand-in: its library; otherwise NULL */
    uint64_t present_ns;    /* until when that library is known to have been there */
} CodeMoves;

struct MappedCode {
    /* Which image it is: the best answer so far. */
    ImageKind kind;
    ImageId id;              /* only for kinds that have an index */
    HeldImages *held_images; /* where that id is counted; or NULL */
    char *path;              /* reference-counted; NULL for IMAGE_UNKNOWN */
    uint64_t base;       /* where the image starts in an archive; subtracted from sampled offsets */
    RuntimeKind runtime; /* that the file may hold, by its name or else by its symbols */
    uint32_t image_kib;  /* what a copy of its binary would take */
    bool has_dwarf;
    bool is_named;  /* its offsets are already those to be stored; see waits/kept_stacks.h */
    bool anonymous; /* stands for the generated code of whichever process has it mapped */
    bool omits_frame_pointers; /* generated code of a JVM that is not known to keep them */
    unsigned references;

    /* Each part has one owner. They lie here so that counting a sample needs no look-up. */
    CodeMapping mapping;
    CodeUse use;
    CodeCheck check;
    CodeMoves moves;
    struct {
        uint64_t stamp;
        uint32_t number;
    } slice; /* slice/open_slice.h: its number in the slice that last counted it */
    struct {
        uint64_t stamp;
        bool excluded;
    } filter; /* collect/attribution.c: the image filter's answer, for one slice */
};

MappedCode *mapped_code_new(ImageKind kind, const char *path);
/* For a TASK_MAP of a file. */
MappedCode *mapped_code_new_file(const TaskRecord *record, uint64_t mount_namespace);
/* A copy of a file's mapped code, which must be checked anew in that process. */
MappedCode *mapped_code_new_doubted(const MappedCode *code, pid_t pid, uint64_t since_ns);

MappedCode *mapped_code_ref(MappedCode *code);
void mapped_code_unref(MappedCode *code);

static inline bool mapped_code_is_file(const MappedCode *code) {
    return code->mapping.inode != 0;
}

/* Whether an answer about it is on its way, or is about to be asked for. */
static inline bool mapped_code_is_pending(const MappedCode *code) {
    return code->check.state == MAPPED_CODE_CHECKING ||
           (code->check.state == MAPPED_CODE_UNCHECKED &&
            code->check.tried_stamp < code->check.wanted_stamp);
}

/* Makes it a label, or unknown if `label` is NULL, for good. */
void mapped_code_become(MappedCode *code, const char *label);
/* Makes it that image, which stays in `held_images` for as long as this is so. */
void mapped_code_identify(MappedCode *code, ImageKind kind, const ImageId *id,
                          HeldImages *held_images);
/* Takes that back for a file, which is then to be identified anew. */
void mapped_code_unidentify(MappedCode *code);
int64_t mapped_code_wall_ns(const MappedCode *code); /* when it was mapped, by the wall clock */
ImageId mapped_code_image_id(const MappedCode *code);

/* Caps on numbers of things allow for paths this long. What is beyond it has caps of its own. */
#define ORDINARY_PATH_BYTES 512

static inline size_t path_excess_bytes(const char *path) {
    size_t length = path ? strlen(path) : 0;
    return length - MIN(length, ORDINARY_PATH_BYTES);
}

#define PATH_KERNEL "[kernel]"
#define PATH_VDSO "[vdso]"
