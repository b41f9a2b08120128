/* The jobs themselves, as they run in a worker. An error is one for the daemon's log. */
#pragma once

#include "daemon/workers/jobs.h"

typedef struct {
    const Broker *broker;
    int store_fd;
    int watches_fd; /* comes with JOB_IDENTIFY, as the folder does with JOB_MOVE_STORE; or -1 */
    const Job *job;
    JobResult result;
    GString *bytes;
} Work;

void work_identify(Work *work, GError **error);
void work_keep(Work *work, GError **error);
void work_restore(Work *work, GError **error);
void work_rules(Work *work);
void work_locks(Work *work);
void work_jit(Work *work);
void work_runtime(Work *work);
void work_name_user(Work *work);
void work_name_container(Work *work);
void work_kernel(Work *work, GError **error);
void work_kernel_code(Work *work, GError **error);
