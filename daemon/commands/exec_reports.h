/* Gets the command and the user of each new program from the in-kernel helper. Without the helper
 * they come from /proc, for the processes that live long enough (see naming/process_details.h). */
#pragma once

#include "daemon/commands/command_line.h"
#include "kernel-interface/broker/broker.h"

typedef struct ExecReports ExecReports;

/* NULL if the helper cannot be loaded. Execs are reported until it is freed. */
ExecReports *exec_reports_open(const Broker *broker);
void exec_reports_free(ExecReports *reports);

/* It has an edge for epoll when the program of an interpreter runs for the first time. */
int exec_reports_wake_fd(const ExecReports *reports);

/* Passes a TASK_COMMAND for each exec since the last call. */
void exec_reports_drain(ExecReports *reports, KeptArguments kept,
                        void (*handle)(const TaskRecord *record, void *data), void *data);
