/* A process that answers one request. It can be ended at any moment, its memory has a cap and goes
 * with it, and whatever happens to it leaves the server as it was.
 *
 * It is a fork, so the server must have one thread. It does not outlive the server. */
#pragma once

#include <sys/types.h>

#include "tools/browse/request.h"
#include "tools/browse/scope.h"

typedef struct {
    pid_t pid;     /* 0 once it has been waited for */
    int answer_fd; /* a file in memory; or -1 */
} Job;
#define JOB_INIT \
    { .answer_fd = -1 }

bool job_start(Job *job, Scope *scope, const Request *request, GError **error);
/* Does not wait. Once it returns true, either `answer_fd` has the answer or `failure` is set. */
bool job_has_ended(Job *job, GError **failure);
/* Ends the process if it still runs. */
void job_clear(Job *job);
