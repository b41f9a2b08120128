#include "daemon/log/log.h"

#include <stdio.h>

#include "lib/base/text.h"

static const char *log_program = "everprofd";
static int log_level = LOG_INFO;

void log_open(const char *program, int least_urgent) {
    log_program = program;
    log_level = least_urgent;
}

void log_line(int priority, const char *format, ...) {
    if (priority > log_level)
        return;
    va_list arguments;
    va_start(arguments, format);
    g_autofree char *message = g_strdup_vprintf(format, arguments);
    va_end(arguments);
    g_autofree char *text = text_printable(message);
    if (g_log_writer_is_journald(fileno(stderr)))
        fprintf(stderr, "<%d>%s\n", priority, text);
    else
        fprintf(stderr, "%s: %s\n", log_program, text);
}
