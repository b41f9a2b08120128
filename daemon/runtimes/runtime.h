/* What the support for one language's runtime provides. It has two halves. This one runs in the
 * collector and never blocks. The other is a reader in a worker (lib/runtimes/runtime_reader.h).
 *
 * A runtime is attached to each process that maps its file. For each sample of that process, the
 * unwinder calls the hooks below as it goes outward through the user frames. Any hook may be NULL.
 */
#pragma once

#include "daemon/frames/unwind_state.h"
#include "daemon/workers/pool.h"

typedef struct Runtimes Runtimes;
typedef struct Runtime Runtime;
typedef struct RuntimeProcess RuntimeProcess;

/* One runtime's file in one process, until the process ends or runs another program. It lives on
 * while samples or a question wait for it. */
struct RuntimeProcess {
    const Runtime *runtime;
    Runtimes *runtimes;
    void *shared; /* what the runtime's start() gave */
    void *state;  /* the runtime's own */
    pid_t pid;
    Mapping file;    /* a mapping of the runtime's code */
    uint64_t serial; /* never 0, and never given to another */
    bool has_ended;
    bool is_asking;
    bool is_refused;    /* see runtime_refuse() */
    uint64_t asked_ns;  /* when the last question was submitted, so before anything was read */
    uint64_t n_answers; /* waiting samples try again when this or `has_ended` changes */

    /* Private. */
    RuntimeProcess *next; /* of the same process */
    unsigned references;
    bool wants_poll;
};

typedef enum {
    CLAIM_DECLINED,       /* the unwinder treats the frame as native */
    CLAIM_STEPPED,        /* the runtime has added the frame's functions, and stepped out of it */
    CLAIM_STEPPED_NATIVE, /* it has stepped out of it, and the unwinder adds it as a native frame */
    CLAIM_WAITS, /* it has changed nothing, and is to be asked again after its next answer */
} Claim;

/* A native frame that the unwinder has added, and has tried to step out of. */
typedef struct {
    const MappedCode *code;
    uint64_t offset;  /* in that file, within the frame's instruction */
    uint64_t address; /* likewise */
    uint64_t sp;      /* its stack pointer; 0 if only the kernel's chain of callers is left */
    StepResult result;
} NativeFrame;

struct Runtime {
    /* State that all its processes share, of whichever kinds it serves. stop() is called after they
     * have all been freed. */
    void *(*start)(Runtimes *runtimes);
    void (*stop)(void *shared);
    /* Sampling has started with the in-kernel helper, which sends notes. */
    void (*use_helper)(void *shared, const Broker *broker);
    void (*take_note)(void *shared, const void *bytes, size_t size, uint64_t time_ns);

    /* Sets `state`, as soon as the mapping is known. `parent` is the process that this is a fork
     * of, or NULL. Most processes are brief or never sampled, so it should cost little. */
    void (*attach)(RuntimeProcess *process, const RuntimeProcess *parent);
    void (*ended)(RuntimeProcess *process);
    void (*free)(RuntimeProcess *process);

    /* After runtime_want_poll(), once no question is under way: the time to ask one. */
    void (*poll)(RuntimeProcess *process);
    /* JOB_FAILED if the file or the memory could not be opened, and JOB_REFUSED if the reader gave
     * false. A worker may be compromised, so the answer is to be checked. It may be NULL. */
    void (*answered)(RuntimeProcess *process, JobOutcome outcome, GBytes *answer);

    /* Whether it takes the sample. Of a process's runtimes, the first that does gets the calls
     * below. Without this hook it takes all. */
    bool (*begin)(RuntimeProcess *process, Unwind *unwind, const Sample *sample);
    /* For frames that the runtime has generated. It is asked about each user frame first, and again
     * if the sample had to wait there. If `unwind->noted`, the frame itself is there already. Once
     * it has stepped, it has set `*result`. Waiting is of no use once the process has ended. */
    Claim (*claim)(RuntimeProcess *process, Unwind *unwind, StepResult *result);
    /* For frames that an interpreter keeps elsewhere: it adds those that `native` was running. */
    void (*passed)(RuntimeProcess *process, Unwind *unwind, const NativeFrame *native);
    /* Unwinding has ended so. It may add the frames that it has left, and returns how the whole
     * stack ends. */
    StepResult (*finish)(RuntimeProcess *process, Unwind *unwind, StepResult result);
};

typedef enum {
    NEEDS_FILE = 1 << 0,
    NEEDS_MEMORY = 1 << 1, /* only for a kind with runtime_kind_needs_memory() */
} QuestionNeeds;

/* Has poll() called at the end of this drain, or when the question under way has its answer. */
void runtime_want_poll(RuntimeProcess *process);
/* Asks the runtime's reader. One question at a time, of at most RUNTIME_QUESTION_BYTES_MAX. */
void runtime_ask(RuntimeProcess *process, QuestionNeeds needs, const void *question, size_t size);
/* Has the next drain come within that time, though no sooner than it does after a new mapping. */
void runtime_hurry(RuntimeProcess *process, uint64_t within_ns);
/* Leaves the process to native unwinding. `why` is told to the administrator, once for each file.
 * It is NULL if the file does not hold the runtime after all. */
void runtime_refuse(RuntimeProcess *process, const char *why);
/* Whether it is, or descends from, the command that `everprof record` runs. */
bool runtime_is_recorded(const RuntimeProcess *process);
/* NULL once it has ended. */
const Process *runtime_process(const RuntimeProcess *process);
