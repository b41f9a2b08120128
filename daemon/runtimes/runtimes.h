/* Follows the processes that map a language's runtime, and carries each runtime's questions to its
 * reader. runtime.h is what a runtime provides. */
#pragma once

#include "daemon/config/config.h"
#include "daemon/runtimes/runtime.h"

#define RUNTIME_PROCESSES_MAX 16384
#define RUNTIMES_PER_PROCESS_MAX 4
#define RUNTIME_NOTICES_MAX 32

/* Free the workers and the waiting samples before this, and the table of processes after. */
Runtimes *runtimes_new(const Config *config, Workers *workers, Processes *processes);
void runtimes_free(Runtimes *runtimes);

/* Call it when sampling starts with the in-kernel helper, before processes are read. */
void runtimes_use_helper(Runtimes *runtimes, const Broker *broker);
/* Takes the bytes of a HELPER_NOTE. */
void runtimes_take_note(Runtimes *runtimes, const void *bytes, size_t size, uint64_t time_ns);

/* Sets `unwind->runtime`, if one takes the sample. */
void runtimes_begin(Process *process, Unwind *unwind, const Sample *sample);
/* The unwinder has met that mapping in a process. Its file has proved to hold a runtime. */
void runtimes_meet(Runtimes *runtimes, pid_t pid, const Mapping *mapping);
/* Call it after a drain, and when a job has ended. */
void runtimes_poll(Runtimes *runtimes);

/* The least time given to runtime_hurry() since this was last called; or UINT64_MAX. */
uint64_t runtimes_take_hurry(Runtimes *runtimes);

/* Texts that say which files got only native frames, and why. */
const GPtrArray *runtimes_notices(const Runtimes *runtimes);

RuntimeProcess *runtime_process_ref(RuntimeProcess *process);
void runtime_process_unref(RuntimeProcess *process); /* takes NULL */
