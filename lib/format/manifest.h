/* The tables that a part's counts refer to by index. A part is a sealed epoch, or one record of
 * the journal, which holds one slice.
 *
 * A manifest owns its strings and keeps one copy of each, so that within it equal strings are equal
 * pointers. A string that is not known is NULL. */
#pragma once

#include "lib/base/image.h"
#include "lib/base/times.h"
#include "lib/base/units.h"
#include "lib/format/waits.h"

typedef struct {
    const char *name;
    const char *cpu;     /* the model */
    const char *kernel;  /* the release */
    const char *machine; /* "x86_64", "aarch64" */
} Host;

/* One event at one period during one slice. Two meters of a slice may have one event's name: on a
 * hybrid CPU there is one for each type of core. */
typedef struct {
    const char *event;               /* without its @PERIOD */
    uint64_t period;                 /* in a bucket, 0 if it varied */
    uint64_t enabled_ns, running_ns; /* summed over CPUs; they differ when multiplexed */
    uint64_t samples;                /* the sum of its counts over all images */
    uint64_t idle;                   /* samples of the idle loop, which are not among `samples` */
    uint64_t throttled;              /* samples that the kernel did not take; an estimate */
    /* These are 0 but in a thinned part. */
    uint64_t dropped; /* of `samples`, those that are known only through the weights of others */
    uint64_t looks;   /* the samples that one lasting wait has here; see lasting.h */
} Meter;

/* How many events one sample stands for: the period, scaled for multiplexing. */
uint64_t meter_weight(const Meter *meter);

typedef enum {
    SLICE_PER_CPU = 1 << 0,    /* counts carry their CPU */
    SLICE_STACKS = 1 << 1,     /* counts carry their callers */
    SLICE_COMMAND = 1 << 2,    /* one command and its descendants were sampled, not the machine */
    SLICE_USER_ONLY = 1 << 3,  /* there was no privilege to sample the kernel */
    SLICE_FOLDED = 1 << 4,     /* a bucket of format 1, with no processes, threads or CPUs */
    SLICE_NO_OFFSETS = 1 << 5, /* a bucket whose counts all have offset 0 */
    SLICE_WAITS = 1 << 6,      /* its samples are waits; so are all or none of a part's */
    SLICE_THINNED = 1 << 7,    /* a bucket whose counts may be weighted; see Count */
    SLICE_KNOWN_FLAGS = (1 << 8) - 1,
} SliceFlags;

/* Bytes that a manifest owns, and that another module decodes. */
typedef struct {
    const uint8_t *data;
    size_t size;
} Packed;

typedef struct {
    uint8_t run[16];   /* random for each run of the daemon; with `sequence`, the identity */
    uint64_t sequence; /* rises by one through a store */
    int64_t start_ns;  /* since 1970, UTC; may step either way between slices */
    uint64_t duration_ns;
    uint32_t host;
    uint32_t flags;
    uint64_t busy_ns, capacity_ns; /* CPU time not idle, and in all, summed over CPUs */
    uint64_t gap_ns;               /* time of online CPUs that went unsampled, summed over CPUs */
    uint64_t lost;                 /* samples that were taken and not kept */
    uint64_t lost_records;         /* mapping and task records that the kernel dropped */
    uint32_t first_meter, n_meters;
    uint32_t first_program, n_programs;
    /* Of a bucket, whose slices are consecutive: how many follow the first, and how much later the
     * last one starts. Otherwise 0. */
    uint64_t more_slices, last_start_after_ns;
    const char *no_waits; /* why its waits were not sampled; NULL if they were, or if unknown */
    Packed exact;         /* see lib/exact/exact_counts.h; empty if it has none */
} Slice;

/* A bucket is several slices that were merged into one. */
static inline bool slice_is_bucket(const Slice *slice) {
    return slice->flags & (SLICE_FOLDED | SLICE_THINNED);
}

static inline uint64_t slice_last_sequence(const Slice *slice) {
    return slice->sequence + slice->more_slices;
}

static inline int64_t slice_last_start_ns(const Slice *slice) {
    return slice->start_ns + (int64_t)slice->last_start_after_ns;
}

/* Starts are by the wall clock and durations are not, so slices never meet exactly. */
#define SHORTEST_GAP_NS (100 * NS_PER_MS)

/* One program's samples in one slice, over all images, so that none has to be read for them. */
typedef struct {
    const char *app;
    uint32_t meter; /* among the slice's */
    uint64_t samples;
} ProgramTotal;

#define PID_UNKNOWN (-1)

typedef enum {
    USER_UNKNOWN,
    USER_OF_HOST,
    USER_IN_CONTAINER, /* in a pid namespace of its own, so it may not see the host's files */
} UserScope;

/* Who ran a process. */
typedef struct {
    uint32_t scope; /* UserScope */
    uint32_t uid;   /* the real one, as the host numbers it; 0 if the scope is USER_UNKNOWN */
} User;

/* A thread as it was when sampled. An exec, a rename or a move between cgroups gives another. */
typedef struct {
    int32_t pid, tid; /* 0 for work done on an idle CPU; or PID_UNKNOWN */
    int64_t born_ms;  /* tells apart the processes that had one pid; not for showing */
    const char *comm; /* of the process */
    const char *thread_comm;
    const char *app; /* the program's path; "[kernel]" for kernel threads */
    const char *cgroup;
    const char *job, *rank;          /* from a batch system's or MPI launcher's environment */
    const char *command, *ancestors; /* see command.h */
    const char *user_name;           /* on its host; NULL for the user of a container */
    const char *container_name;      /* of a container that its cgroup gives only the id of */
    const char *pod;                 /* NAMESPACE/NAME */
    User user;
    TaskWait wait; /* zeros, but in a part of waits */
    /* When its program was started, on the wall clock; or 0. A fork has its parent's. */
    int64_t started_ms;
} Task;

/* The task without what tells its process and thread from others. */
static inline Task task_kind(Task task) {
    task.pid = task.tid = PID_UNKNOWN;
    task.born_ms = task.started_ms = 0;
    task.thread_comm = NULL;
    return task;
}

typedef enum {
    EACH_TASK,
    /* Tasks that differ only in their pid, tid, times and thread's name may be one, which has none
     * of those. Counts and links then refer to that. Such a manifest is not for writing. */
    KINDS_OF_TASKS,
} TaskDetail;

#define IMAGE_PATHS_MAX 4096 /* in one part */

typedef struct {
    ImageId id;
    ImageKind kind;
    GPtrArray *paths;  /* const char *, in the order first seen; empty for IMAGE_UNKNOWN */
    uint64_t samples;  /* 0 for an image that is only in stacks */
    uint64_t size;     /* of its counts on disk */
    uint64_t position; /* the sum of the sizes of the images before it */
    Span sampled;      /* of a file: from its first sample to its last; empty if unknown */
    GArray *links;     /* PathLink; see path_links.h */

    /* Private. */
    uint32_t n_sorted_links;
} ImageEntry;

typedef struct {
    GArray *hosts;          /* Host */
    GArray *slices;         /* Slice, by sequence */
    GArray *meters;         /* Meter; each slice has a run of them */
    GArray *programs;       /* ProgramTotal; likewise */
    GArray *tasks;          /* Task */
    GArray *images;         /* ImageEntry, one for an id */
    GArray *function_tasks; /* see function_tasks.h */
    uint64_t stacks_size;
    uint32_t n_frames;
    uint64_t waits_size; /* of the part of waits within this one, on disk */
    bool is_thinnest;    /* thinning it again would hardly make it smaller; for the writer */
    /* int32_t, rising. Only in a record of waits that carries lasting ones over; see lasting.h. */
    GArray *ended_waits;

    /* Private. */
    GArray *task_kinds; /* uint32_t: each stored task's index in `tasks`; NULL if it is its own */
    GHashTable *strings;
    GPtrArray *packed; /* the data of each Packed */
    GHashTable *task_numbers, *image_numbers;
    GHashTable *program_numbers; /* of the last slice */
} Manifest;

Manifest *manifest_new(void);
void manifest_free(Manifest *manifest);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Manifest, manifest_free)

const char *manifest_intern(Manifest *manifest, const char *text);
/* A copy that lasts as long as the manifest. */
Packed manifest_keep(Manifest *manifest, Packed bytes);

/* Each copies what it is given, and returns the index. An equal host or task is not added again,
 * and a known image only gains the path, which may be NULL. `slice->n_meters` counts `meters`. */
uint32_t manifest_add_host(Manifest *manifest, const Host *host);
uint32_t manifest_add_slice(Manifest *manifest, const Slice *slice, const Meter *meters);
uint32_t manifest_add_task(Manifest *manifest, const Task *task);
uint32_t manifest_add_image(Manifest *manifest, const ImageId *id, ImageKind kind,
                            const char *path);

/* With all its paths, but not their links. */
uint32_t manifest_copy_image(Manifest *manifest, const ImageEntry *image);
/* The image of a row such as "[overflow]". */
uint32_t manifest_add_label(Manifest *manifest, const char *label);

/* Adds to the totals of the last slice, which starts with none. */
void manifest_add_program(Manifest *manifest, const ProgramTotal *total);

static inline ProgramTotal *manifest_program(const Manifest *manifest, const Slice *slice,
                                             uint32_t index) {
    return &g_array_index(manifest->programs, ProgramTotal, slice->first_program + index);
}

static inline Host *manifest_host(const Manifest *manifest, uint32_t index) {
    return &g_array_index(manifest->hosts, Host, index);
}

static inline Slice *manifest_slice(const Manifest *manifest, uint32_t index) {
    return &g_array_index(manifest->slices, Slice, index);
}

static inline Meter *manifest_meter(const Manifest *manifest, const Slice *slice, uint32_t index) {
    return &g_array_index(manifest->meters, Meter, slice->first_meter + index);
}

static inline bool manifest_is_of_waits(const Manifest *manifest) {
    return manifest->slices->len > 0 && (manifest_slice(manifest, 0)->flags & SLICE_WAITS);
}

static inline Task *manifest_task(const Manifest *manifest, uint32_t index) {
    return &g_array_index(manifest->tasks, Task, index);
}

/* How many tasks the stored counts and links know. */
static inline uint32_t manifest_stored_tasks(const Manifest *manifest) {
    return (manifest->task_kinds ?: manifest->tasks)->len;
}

static inline ImageEntry *manifest_image(const Manifest *manifest, uint32_t index) {
    return &g_array_index(manifest->images, ImageEntry, index);
}
