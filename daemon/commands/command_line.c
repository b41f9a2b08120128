#include "daemon/commands/command_line.h"

#include "daemon/commands/scripts.h"
#include "lib/format/command.h"

#define BLANKS " \t\n"
#define CUT_MARK "..."

static const char *base_name(const char *path) {
    const char *slash = strrchr(path, '/');
    return slash && slash[1] ? slash + 1 : path;
}

static void append_text(GString *out, const char *text, size_t most) {
    for (size_t i = 0; text[i] && i < most; i++)
        g_string_append_c(
            out, text[i] == COMMAND_LINE_MARK || text[i] == COMMAND_SEPARATOR ? ' ' : text[i]);
}

/* Servers write a title over their arguments, as in "postgres: alice orders idle". Only its first
 * word is a name. A login shell has a dash before its own. A path may have blanks too, and only
 * the executable's name tells it from a title. */
static char *started_name(const char *first, const char *program, bool *is_title) {
    *is_title =
        strpbrk(first, BLANKS) && !(program && g_str_equal(base_name(first), base_name(program)));
    g_autofree char *word = g_strndup(first, *is_title ? strcspn(first, BLANKS) : strlen(first));
    if (g_str_has_suffix(word, ":"))
        word[strlen(word) - 1] = '\0';
    const char *name = base_name(word + (word[0] == '-'));
    return g_strdup(*name || !program ? name : base_name(program));
}

static void append_whole(GString *out, const GPtrArray *words, bool is_cut) {
    g_string_append_c(out, COMMAND_LINE_MARK);
    size_t start = out->len;
    for (guint i = 0; words->pdata[i] && out->len - start <= COMMAND_LINE_BYTES_MAX; i++) {
        if (i > 0)
            g_string_append_c(out, ' ');
        append_text(out, words->pdata[i], COMMAND_LINE_BYTES_MAX + 1);
    }
    /* A title is padded with NULs. */
    while (out->len > start && out->str[out->len - 1] == ' ')
        g_string_truncate(out, out->len - 1);
    if (is_cut || out->len - start > COMMAND_LINE_BYTES_MAX)
        g_string_append(g_string_truncate(out, start + COMMAND_LINE_BYTES_MAX), CUT_MARK);
}

char *command_line_keep(const CommandLine *line, KeptArguments kept, bool *needs_rest) {
    g_autofree char *bytes = g_malloc0(line->size + 1);
    memcpy(bytes, line->bytes, line->size);
    g_autoptr(GPtrArray) words = g_ptr_array_new();
    for (char *word = bytes; word < bytes + line->size; word += strlen(word) + 1)
        g_ptr_array_add(words, word);
    *needs_rest = false;
    if (words->len == 0)
        return NULL;
    g_ptr_array_add(words, NULL);

    const char *first = words->pdata[0];
    if (!line->program && strpbrk(first, BLANKS) && memchr(first, '/', strcspn(first, BLANKS))) {
        *needs_rest = true;
        return NULL;
    }
    bool is_title;
    g_autofree char *name = started_name(first, line->program, &is_title);
    if (!*name)
        return NULL;
    GString *command = g_string_new(NULL);
    append_text(command, name, COMMAND_WORD_BYTES_MAX);
    if (kept != ARGUMENTS_NONE && !is_title) {
        const char *script = script_find(name, (const char *const *)words->pdata + 1);
        if (script && line->is_cut && script + strlen(script) == bytes + line->size)
            script = NULL;
        if (script && *script)
            append_text(g_string_append_c(command, ' '), base_name(script), COMMAND_WORD_BYTES_MAX);
        *needs_rest = !script && line->is_cut && script_program_is_known(name);
    }
    if (kept == ARGUMENTS_ALL)
        append_whole(command, words, line->is_cut);
    return g_string_free(command, FALSE);
}
