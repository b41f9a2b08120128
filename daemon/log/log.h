/* The daemon's messages: one line each on stderr, with a priority where that is the journal. */
#pragma once

#include <glib.h>
#include <syslog.h>

/* Messages less urgent than `least_urgent` are dropped. */
void log_open(const char *program, int least_urgent);
void log_line(int priority, const char *format, ...) G_GNUC_PRINTF(2, 3);
