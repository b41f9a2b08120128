#include "lib/format/command.h"

char *command_in_form(const char *stored, CommandForm form) {
    if (!stored)
        return NULL;
    GString *text = g_string_new(NULL);
    for (const char *at = stored;; at++) {
        const char *end = strchrnul(at, COMMAND_SEPARATOR);
        const char *mark = memchr(at, COMMAND_LINE_MARK, (size_t)(end - at));
        const char *from = mark && form == COMMAND_WHOLE ? mark + 1 : at;
        g_string_append_len(text, from, (mark && form == COMMAND_BRIEF ? mark : end) - from);
        if (!*end)
            return g_string_free(text, FALSE);
        g_string_append_c(text, COMMAND_SEPARATOR);
        at = end;
    }
}
