/* The counts of one slice, until it is ready to be stored. It may not be known yet which image
 * some mapped code is. So the `image` of a count or a frame is an index into `code_list`, until
 * open_slice_finish() replaces it. */
#pragma once

#include "daemon/config/config.h"
#include "daemon/slice/seen_wait.h"
#include "daemon/tracking/processes.h"
#include "lib/format/journal_record.h"

/* A slice closes early when it has this many counts and frames. */
#define OPEN_SLICE_COUNTS_MAX (1024 * 1024)
#define OPEN_SLICE_PATH_EXCESS_BYTES_MAX (256 * KIB) /* see path_excess_bytes() */
/* For the names of runtimes' functions. A slice closes early at half of this. */
#define OPEN_SLICE_FUNCTION_BYTES_MAX (8 * MIB)

typedef struct {
    Task task; /* its strings are the manifest's, and the program's are not set yet */
    Program *program;
} OpenSliceTask;

static inline User open_slice_task_user(const OpenSliceTask *entry) {
    const Program *program = entry->program;
    return program && program->user_pid == entry->task.pid ? program->user : entry->task.user;
}

typedef struct {
    JournalRecord *record;
    GPtrArray *code_list; /* MappedCode *; one stands for all that are known to be its image */
    GArray *tasks;        /* OpenSliceTask */
    GArray *seen_waits;   /* SeenWait; first those that came from the slice before */
    uint64_t stamp;       /* unique to this slice; marks the code and threads numbered here */
    uint64_t start_ns, longest_ns;
    uint64_t end_ns; /* no sample is later; UINT64_MAX until it is in the outbox */
    bool closed;
    bool scales_by_cpu; /* counts have their CPU until it is finished; see cpu_meters.h */
    unsigned n_waiting; /* samples that are yet to be counted here, once they have their stacks */

    /* Private. */
    struct {
        uint64_t interval_ns, looked_ns;
        const char *why_none;
    } waits; /* see slice_waits.h */
    GHashTable *code_numbers, *image_numbers;
    GHashTable *long_paths;
    GHashTable *cpu_meters; /* NULL, or the further meter of each meter and CPU that has one */
    GArray *sampled;        /* a Span for each of `code_list`, from the start of the slice */
    size_t path_excess_bytes;
    guint n_summed; /* how many counts were left when repeats were last summed */
} OpenSlice;

OpenSlice *open_slice_new(uint64_t stamp, uint64_t start_ns, uint64_t longest_ns);
void open_slice_free(OpenSlice *slice);

size_t open_slice_size(const OpenSlice *slice); /* its counts and frames */
bool open_slice_is_full(const OpenSlice *slice);

/* Whether an interned path, which may be NULL, fits in the slice. Only a long one can fail to. */
bool open_slice_admit_path(OpenSlice *slice, char *path);

void open_slice_add_code(OpenSlice *slice, MappedCode *code);

static inline uint32_t open_slice_code_number(OpenSlice *slice, MappedCode *code) {
    if (code->slice.stamp != slice->stamp)
        open_slice_add_code(slice, code);
    return code->slice.number;
}

static inline void open_slice_note_time(OpenSlice *slice, uint32_t code_number, uint64_t time_ns) {
    int64_t after_ns = (int64_t)(time_ns - MIN(slice->start_ns, time_ns));
    span_widen(&g_array_index(slice->sampled, Span, code_number), (Span){after_ns, after_ns});
}

/* Copies the strings. `program` may be NULL, and then `task->app` counts. */
uint32_t open_slice_add_task(OpenSlice *slice, const Task *task, Program *program);

/* Adds `key->samples` samples. */
void open_slice_count(OpenSlice *slice, const RecordCount *key);

/* The addresses that were counted in the kernel's dynamic code: an array of uint64_t. */
GArray *open_slice_kernel_addresses(OpenSlice *slice, const MappedCode *code);

typedef struct {
    const Config *config;
    const MappedCode *dynamic; /* whose offsets are timed addresses, to be looked up in `regions` */
    const GArray *regions;     /* KernelRegion; or NULL */
    /* The offset to store, for one that was counted in code of IMAGE_JIT. */
    uint64_t (*jit_offset)(const OpenSlice *slice, const MappedCode *code, uint64_t counted,
                           void *data);
    void (*add_task_names)(Task *task, void *data); /* of its user and its container; or NULL */
    void *data;
} OpenSliceNaming;

/* Turns the code and offset of a frame into an image of that manifest and the offset to store.
 * `images` has a number for each of `code_list`, which is UINT32_MAX at first. */
void open_slice_name_place(const OpenSlice *slice, const OpenSliceNaming *naming,
                           Manifest *manifest, uint32_t *images, Frame *frame);

/* Gives each count the image that its code is known to be by now, and hands over the record. */
JournalRecord *open_slice_finish(OpenSlice *slice, const OpenSliceNaming *naming);
