/* Has workers read processes from /proc where the kernel's records are not enough. It can read
 * one process, or scan all of them. The snapshots go to the EventOrder, which applies them in a
 * later drain. */
#pragma once

#include "daemon/config/config.h"
#include "daemon/tracking/event_order.h"
#include "daemon/tracking/processes.h"
#include "daemon/workers/pool.h"

typedef struct Scanner Scanner;

Scanner *scanner_new(const Config *config, Workers *workers, const Processes *processes,
                     EventOrder *order);
void scanner_free(Scanner *self); /* after the workers */

/* Does nothing if the process has ended, or was asked for shortly before `time_ns`. */
void scanner_ask(Scanner *self, Process *process, uint64_t time_ns);

/* A scan that is wanted starts at the first poll that finds none running. */
void scanner_want_all(Scanner *self);
void scanner_poll(Scanner *self);
bool scanner_is_running(const Scanner *self);
