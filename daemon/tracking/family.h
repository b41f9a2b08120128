/* Picks one command and its descendants out of the whole machine's records and samples.
 *
 * Only what is admitted here reaches the process table, so the table is the list of members. A
 * process joins by its fork record, and stays when its parent exits. After records were lost, /proc
 * is asked once about each process that is seen. */
#pragma once

#include "daemon/tracking/processes.h"

typedef struct Family Family;

/* The family begins at the next exec of `first`. */
Family *family_new(Processes *processes, pid_t first);
void family_free(Family *self);

/* Records may have been missed. */
void family_doubt(Family *self);

/* Each may add a process to the table or remove one, so pointers into it go stale. */
bool family_has(Family *self, pid_t pid);
bool family_admits_record(Family *self, const TaskRecord *record);
bool family_admits_snapshot(Family *self, const Snapshot *snapshot);
