#include "lib/base/text.h"

char *text_printable(const char *name) {
    const char *plain = name;
    while (g_ascii_isprint(*plain))
        plain++;
    if (!*plain)
        return g_strdup(name);

    g_autofree char *valid = g_utf8_make_valid(name, -1);
    GString *text = g_string_new(NULL);
    for (const char *at = valid; *at; at = g_utf8_next_char(at)) {
        gunichar c = g_utf8_get_char(at);
        /* Format characters include those that reverse the direction of what follows. */
        if (g_unichar_iscntrl(c) || g_unichar_type(c) == G_UNICODE_FORMAT || c == 0xfffe ||
            c == 0xffff)
            g_string_append_printf(text, c < 0x100 ? "\\x%02x" : "\\u%04x", c);
        else
            g_string_append_unichar(text, c);
    }
    return g_string_free(text, FALSE);
}

char *text_printable_message(const char *message) {
    g_auto(GStrv) lines = g_strsplit(message, "\n  ", -1);
    for (char **line = lines; *line; line++) {
        g_autofree char *raw = *line;
        *line = text_printable(raw);
    }
    return g_strjoinv("\n  ", lines);
}

int text_compare_at(const void *a, const void *b) {
    return strcmp(*(char *const *)a, *(char *const *)b);
}

bool text_lists_equal(const GPtrArray *a, const GPtrArray *b) {
    for (guint i = 0; a->len == b->len && i < a->len; i++)
        if (!g_str_equal(a->pdata[i], b->pdata[i]))
            return false;
    return a->len == b->len;
}
