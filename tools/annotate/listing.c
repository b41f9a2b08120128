#include "tools/annotate/listing.h"

#include <inttypes.h>

#include "lib/base/text.h"
#include "tools/cli/cli.h"

#define TAB_WIDTH 8
#define LONGEST_LINE 1000
#define MANY_WARNINGS 5
#define SHARE_WIDTH 6
#define SAMPLES_WIDTH 8
#define BOLD "1"
#define FAINT "2"
#define HOT "1;31"
#define WARM "33"

static int share_width(const Event *event) {
    return MAX((int)strlen(event->name), SHARE_WIDTH);
}

static void put_line(const Listing *listing, const char *attributes, const char *line) {
    g_autofree char *text = g_strchomp(text_printable(line));
    if (attributes && listing->has_colour)
        fprintf(listing->out, "\033[%sm%s\033[0m\n", attributes, text);
    else
        fprintf(listing->out, "%s\n", text);
}

void listing_title(const Listing *listing, const char *title, const Amount *amounts) {
    g_autoptr(GString) line = g_string_new(title);
    g_autoptr(GString) headings = g_string_new(NULL);
    for (guint e = 0; e < listing->profile->events->len; e++) {
        const Event *event = profile_event(listing->profile, e);
        g_string_append_printf(line, "%s %.1f%% of %s (%" PRIu64 " sample%s)", e ? "," : ":",
                               percent_of(amounts[e].count, event->selected.count), event->name,
                               amounts[e].samples, amounts[e].samples == 1 ? "" : "s");
        g_string_append_printf(headings, "%*s %*s  ", share_width(event), event->name,
                               SAMPLES_WIDTH, "samples");
    }
    fputc('\n', listing->out);
    put_line(listing, BOLD, line->str);
    put_line(listing, FAINT, headings->str);
}

G_GNUC_PRINTF(4, 0)
static void put_counted(const Listing *listing, const Amount *amounts, const char *attributes,
                        const char *format, va_list arguments) {
    g_autoptr(GString) line = g_string_new(NULL);
    double most = 0;
    for (guint e = 0; e < listing->profile->events->len; e++) {
        const Event *event = profile_event(listing->profile, e);
        if (!amounts || !amounts[e].samples) {
            g_string_append_printf(line, "%*s %*s  ", share_width(event), "", SAMPLES_WIDTH, "");
            continue;
        }
        double percent = percent_of(amounts[e].count, event->selected.count);
        most = MAX(most, percent);
        g_string_append_printf(line, "%*.1f%% %*" PRIu64 "  ", share_width(event) - 1, percent,
                               SAMPLES_WIDTH, amounts[e].samples);
    }
    g_string_append_vprintf(line, format, arguments);
    put_line(listing, attributes ?: most >= 10 ? HOT : most >= 2 ? WARM : NULL, line->str);
}

void listing_line(const Listing *listing, const Amount *amounts, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    put_counted(listing, amounts, NULL, format, arguments);
    va_end(arguments);
}

void listing_remark(const Listing *listing, const Amount *amounts, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    put_counted(listing, amounts, FAINT, format, arguments);
    va_end(arguments);
}

char *listing_expand(const char *text) {
    GString *line = g_string_new(NULL);
    for (; *text && line->len < LONGEST_LINE; text++)
        if (*text == '\t')
            g_string_append_printf(line, "%*s", (int)(TAB_WIDTH - line->len % TAB_WIDTH), "");
        else
            g_string_append_c(line, *text);
    return g_strchomp(g_string_free(g_string_append(line, *text ? ".." : ""), FALSE));
}

void listing_warn(const Listing *listing, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    char *text = g_strdup_vprintf(format, arguments);
    va_end(arguments);
    if (g_hash_table_add(listing->warned, text))
        cli_warning("%s", text);
}

/* Times can show that a file has changed, but not that it has not: a binary may be a later copy. */
static void warn_unless_compiled(const Listing *listing, const Subject *subject, SourceLine line,
                                 const SourceFile *file) {
    SourceMatch match = subject->names
                            ? image_names_match_source(subject->names, line.file, file->md5)
                            : SOURCE_UNPROVEN;
    if (match == SOURCE_SAME)
        return;
    const char *image = subject->image->path ?: UNKNOWN_NAME;
    bool is_newer = subject->code && file->modified_ns > subject->code->built_ns;
    const char *sign = match == SOURCE_DIFFERS        ? "not the text that was compiled into"
                       : is_newer                     ? "newer than"
                       : line.line > file->lines->len ? "too short to be the source of"
                                                      : NULL;
    if (sign)
        listing_warn(listing,
                     "%s is %s %s, so counts may stand beside the wrong lines; give --source-dir "
                     "with the sources of that build",
                     file->path, sign, image);
    else if (g_hash_table_add(listing->warned, g_strdup(image))) /* once for all of its files */
        cli_warning("%s cannot be shown to match %s, which lacks checksums; that matters only if "
                    "a source was edited since the build",
                    file->path, image);
}

const SourceFile *listing_source(const Listing *listing, const Subject *subject, SourceLine line) {
    const SourceFile *file = sources_find(listing->sources, line.file, subject_users(subject));
    /* A distribution's library brings dozens of sources that nobody has. */
    if (file->problem && g_hash_table_size(listing->warned) >= MANY_WARNINGS &&
        !g_hash_table_contains(listing->warned, file->problem))
        listing_warn(listing, "further sources cannot be read, and their lines have no text");
    else if (file->problem)
        listing_warn(listing, "%s", file->problem);
    else
        warn_unless_compiled(listing, subject, line, file);
    return file;
}
