#include "lib/select/archived_selection.h"

#include "lib/base/text.h"
#include "lib/select/filter.h"

#define PLAIN G_CSET_a_2_z G_CSET_A_2_Z G_CSET_DIGITS "/._-+,:@="

/* Sorts them, and leaves out those that are empty or repeated. */
static char *join_set(char **texts, char separator) {
    qsort(texts, g_strv_length(texts), sizeof *texts, text_compare_at);
    GString *all = g_string_new(NULL);
    for (char **text = texts; *text; text++) {
        if (!**text || (text > texts && g_str_equal(*text, text[-1])))
            continue;
        if (all->len)
            g_string_append_c(all, separator);
        g_string_append(all, *text);
    }
    return g_string_free(all, FALSE);
}

const char *selection_join(const char *a, const char *b, GStringChunk *strings) {
    g_autofree char *both = g_strjoin("\n", a, b, NULL);
    g_auto(GStrv) lines = g_strsplit(both, "\n", -1);
    g_autofree char *text = join_set(lines, '\n');
    return g_string_chunk_insert_const(strings, text);
}

static void add_flags(const char **text, const char *flag, const char *const *patterns,
                      GStringChunk *strings) {
    if (!patterns || !*patterns)
        return;
    g_auto(GStrv) flags = g_new0(char *, g_strv_length((char **)patterns) + 1);
    for (size_t i = 0; patterns[i]; i++) {
        bool is_plain = !patterns[i][strspn(patterns[i], PLAIN)];
        g_autofree char *quoted = is_plain ? g_strdup(patterns[i]) : g_shell_quote(patterns[i]);
        flags[i] = g_strdelimit(g_strdup_printf("--%s %s", flag, quoted), "\n", '?');
    }
    g_autofree char *line = join_set(flags, ' ');
    *text = selection_join(*text, line, strings);
}

static void add_time(const char **text, const char *flag, int64_t ns, GStringChunk *strings) {
    g_autofree char *time = ns != TIME_EARLIEST && ns != TIME_LATEST ? time_format_utc(ns) : NULL;
    add_flags(text, flag, (const char *[]){time, NULL}, strings);
}

ArchiveSelection selection_record(const Selection *selection, GStringChunk *strings) {
    static const char *const withheld[] = {"...", NULL};
    ArchiveSelection texts = {"", "", ""};
    add_time(&texts.slices, "since", selection->range.since_ns, strings);
    add_time(&texts.slices, "until", selection->range.until_ns, strings);
    add_flags(&texts.slices, "saved", (const char *[]){selection->saved, NULL}, strings);
    for (Selector s = 0; s < N_SELECTORS; s++) {
        const char *const *patterns = selection->patterns[s];
        bool of_images = s == SELECT_IMAGE || s == SELECT_IMAGE_ID || s == SELECT_EXCLUDE_IMAGE;
        /* The pattern would give away what was to be left out. */
        if (patterns && s == SELECT_EXCLUDE_IMAGE)
            patterns = withheld;
        add_flags(s == SELECT_HOST ? &texts.slices
                  : of_images      ? &texts.images
                                   : &texts.rows,
                  selector_flag(s), patterns, strings);
    }
    return texts;
}
