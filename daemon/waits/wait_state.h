/* Tells what a thread waits for, from its scheduler's state and its system call. A state is given
 * only where those prove it, and is otherwise WAIT_OTHER.
 *
 * Locks, condition variables and semaphores all wait on a futex. That is WAIT_LOCK here only for an
 * operation or a value that only a lock has, and otherwise WAIT_SLEEP. The caller may know more. */
#pragma once

#include "kernel-interface/bpf/wait_records.h"
#include "lib/format/waits.h"

WaitState wait_state_of(const WaitRecord *wait);
/* Whether it sleeps in a call that locks are built on, and that is no proof of one. */
bool wait_may_be_lock(const WaitRecord *wait);
