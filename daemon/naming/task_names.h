/* The names that a task's numbers stand for on this host, now: that of its user, and those of its
 * container and pod. They are stored with the task, since a reader may be elsewhere, and the
 * container gone. Workers look them up. */
#pragma once

#include "daemon/workers/pool.h"

#define TASK_NAMES_MAX 8192 /* users, and cgroups; past it, all are looked up anew */

typedef struct TaskNames TaskNames;

/* Free the workers before this. */
TaskNames *task_names_new(Workers *workers);
void task_names_free(TaskNames *names);

/* Each has the name looked up if that is due. The path may be NULL. */
void task_names_want_user(TaskNames *names, User user);
void task_names_want_container(TaskNames *names, const char *cgroup);
/* Whether an answer is on its way. */
bool task_names_are_pending(const TaskNames *names, User user, const char *cgroup);

/* Sets those that are known. They last until the next call here. */
void task_names_fill(const TaskNames *names, Task *task);
