/* One process of Node.js: the layout of its V8, its threads, and the questions to its reader.
 *
 * The reader's time is rationed for each process. Once that is used up, frames stay unnamed until
 * more has been earned. */
#pragma once

#include "daemon/runtimes/node_thread.h"
#include "daemon/runtimes/runtime.h"
#include "lib/v8/v8_layout.h"

#define NODE_BYTES_MAX (24 * MIB) /* for all threads; past it, the largest forgets its objects */
#define NODE_THREADS_PER_PROCESS_MAX 512

/* The hooks of those names in runtime.h. */
void *node_start(Runtimes *runtimes);
void node_stop(void *shared);
void node_process_free(RuntimeProcess *process);
void node_process_poll(RuntimeProcess *process);
void node_process_answered(RuntimeProcess *process, JobOutcome outcome, GBytes *answer);

/* Call it for each sample, before the functions below. */
void node_process_note_sample(RuntimeProcess *process, uint64_t time_ns);
/* NULL until it is known. */
const V8Layout *node_process_layout(const RuntimeProcess *process);
/* NULL past the cap. It lasts until the next poll. */
NodeThread *node_process_thread(RuntimeProcess *process, pid_t tid);
/* Whether a sample that waits would get an answer. If so, a question will be asked. */
bool node_process_will_ask(RuntimeProcess *process, uint64_t time_ns);
