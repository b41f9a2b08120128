/* everprof annotate: counts beside source lines, instructions or both. */

#include "lib/base/hash.h"
#include "tools/annotate/function.h"
#include "tools/annotate/scripts.h"
#include "tools/cli/commands.h"
#include "tools/cli/reading.h"
#include "tools/report/report.h"

#define USUAL_CONTEXT 3
#define USUAL_TOP 10

static const Usage usage = {
    .arguments = "[IMAGE... | SCRIPT...]",
    .summary = "Shows samples beside source lines, instructions or both, hottest function first.\n"
               "Without --source or --asm, a function's source if it is there, else its\n"
               "instructions. Needs an image, a script, --function, --symbol or --app.",
    .example = "everprof annotate app\n"
               "everprof annotate app --symbol parse --source --asm\n"
               "everprof annotate --source shop/cart.py\n"
               "everprof annotate app --full --map-prefix /build/app=/home/me/app",
};

typedef struct {
    gboolean source, instructions, full;
    char **folders, **mappings;
    uint32_t context, top;
    const char *only; /* the label of the one function to show; or NULL */
} Flags;

static void flags_clear(Flags *flags) {
    g_strfreev(flags->folders);
    g_strfreev(flags->mappings);
}
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Flags, flags_clear)

static bool parse_number(const char *text, const char *what, uint32_t *number, GError **error) {
    guint64 value = *number;
    if (text && !g_ascii_string_to_unsigned(text, 10, 0, UINT32_MAX, &value, NULL))
        return FAIL(error, ERROR_USAGE, "%s, not '%s'", what, text);
    *number = value;
    return true;
}

static void prepare(Reading *reading, const Flags *flags) {
    reading_hide_idle(reading);
    reading->query.keys = ANNOTATION_KEYS;
    reading->query.with_address_functions = true;
    reading->query.shown = (Shown){.top = flags->top, .keys = KEYS(KEY_IMAGE, KEY_EACH_SYMBOL)};
}

static bool parse(Reading *reading, Flags *flags, int argc, char **argv, GError **error) {
    g_autofree char *context = NULL, *top = NULL;
    const GOptionEntry entries[] = {
        {"source", 0, 0, G_OPTION_ARG_NONE, &flags->source, "Show source lines", NULL},
        {"asm", 0, 0, G_OPTION_ARG_NONE, &flags->instructions, "Show instructions", NULL},
        {"top", 0, 0, G_OPTION_ARG_STRING, &top, "Show N functions, or all for 0 (10)", "N"},
        {"context", 0, 0, G_OPTION_ARG_STRING, &context,
         "Show N lines around each with samples (3)", "N"},
        {"full", 0, 0, G_OPTION_ARG_NONE, &flags->full,
         "Show whole files; with --asm, whole functions", NULL},
        {"source-dir", 0, 0, G_OPTION_ARG_STRING_ARRAY, &flags->folders,
         "Look here first for sources", "FOLDER"},
        {"map-prefix", 0, 0, G_OPTION_ARG_STRING_ARRAY, &flags->mappings,
         "Sources that were built in OLD are in NEW", "OLD=NEW"},
        OWN_LINES_OPTION(reading),
        G_OPTION_ENTRY_NULL};
    if (!reading_parse(reading, &usage, entries, argc, argv, error))
        return false;
    if (flags->full && context)
        return FAIL(error, ERROR_USAGE, "--full shows every line; drop it or --context");
    flags->context = flags->full ? LISTING_WHOLE : USUAL_CONTEXT;
    flags->top = flags->full ? 0 : USUAL_TOP;
    const char *const *const *patterns = reading->query.selection.patterns;
    if (!parse_number(context, "--context takes a number of lines", &flags->context, error) ||
        !parse_number(top, "--top takes a number of functions, or 0 for all", &flags->top, error))
        return false;
    prepare(reading, flags);
    return (patterns[SELECT_IMAGE] || patterns[SELECT_IMAGE_ID] || patterns[SELECT_SYMBOL] ||
            patterns[SELECT_FUNCTION] || patterns[SELECT_APP] ||
            FAIL(error, ERROR_USAGE,
                 "say what to annotate: an image, a script, --function NAME, --symbol NAME or "
                 "--app PROGRAM; `everprof "
                 "report` shows the hottest"));
}

typedef enum {
    LINES_UNKNOWN,
    LINES_NUMBERED, /* but no source can be read */
    LINES_READABLE,
} Lines;

static Lines lines_of(const Listing *listing, const Subject *subject, const Routine *routine) {
    Lines lines = LINES_UNKNOWN;
    for (guint i = 0; i < routine->rows->len && lines != LINES_READABLE; i++) {
        const char *file = subject_row_line(subject, routine->rows->pdata[i]).file;
        if (file)
            lines = sources_find(listing->sources, file, subject_users(subject))->problem
                        ? LINES_NUMBERED
                        : LINES_READABLE;
    }
    return lines;
}

/* Why a routine cannot be shown as was asked, or NULL if it can. */
static char *find_lack(const Listing *listing, const Flags *flags, const Subject *subject,
                       const Routine *routine) {
    const char *path = routine->image->path ?: UNKNOWN_NAME;
    if (flags->instructions && subject->no_text)
        return g_strdup_printf("%s: %s", path, subject->no_text->message);
    if ((flags->instructions && !flags->source) || lines_of(listing, subject, routine))
        return NULL;
    const char *notice = subject->names ? image_names_notice(subject->names) : NULL;
    if (!flags->source && subject->no_text)
        return g_strdup_printf("%s: %s", path, subject->no_text->message);
    if (!flags->source && !notice)
        return NULL;
    return g_strdup_printf("%s: %s", path,
                           notice
                               ?: "some of its code has no line numbers; build all of it with "
                                  "-g, or use --asm");
}

static guint n_shown(const Annotation *annotation, const Flags *flags) {
    return MIN(annotation->routines->len, flags->top ?: UINT32_MAX);
}

/* Warns of what is lacking, and fails if that leaves nothing of what was asked for. */
static bool check(const Listing *listing, Annotation *annotation, const Flags *flags,
                  GError **error) {
    g_autoptr(GPtrArray) lacks = g_ptr_array_new_with_free_func(g_free);
    bool shows_some = n_shown(annotation, flags) == 0;
    for (guint i = 0; i < n_shown(annotation, flags); i++) {
        const Routine *routine = annotation->routines->pdata[i];
        const Subject *subject = annotation_subject(annotation, routine->image);
        char *lack = find_lack(listing, flags, subject, routine);
        shows_some |= !lack || (flags->source == flags->instructions && !subject->no_text);
        if (lack)
            g_ptr_array_add(lacks, lack);
    }
    if (!shows_some)
        return FAIL(error, ERROR_NOT_FOUND, "%s", (const char *)lacks->pdata[0]);
    for (guint i = 0; i < lacks->len; i++)
        listing_warn(listing, "%s", (const char *)lacks->pdata[i]);
    return true;
}

static bool shows_only_source(const Listing *listing, const Flags *flags, const Subject *subject,
                              const Routine *routine) {
    if (flags->instructions)
        return false;
    return flags->source || lines_of(listing, subject, routine) >=
                                (subject->no_text ? LINES_NUMBERED : LINES_READABLE);
}

static void write_title(const Listing *listing, const Routine *routine) {
    const GPtrArray *images = listing->profile->catalog.images;
    bool shares_path = false;
    for (guint i = 0; i < images->len; i++) {
        const Image *other = images->pdata[i];
        shares_path |= other != routine->image && other->samples &&
                       !g_strcmp0(other->path, routine->image->path);
    }
    ImageIdText id = image_id_text(&routine->image->id);
    g_autofree char *title = g_strdup_printf(shares_path ? "%s in %s (%.8s)" : "%s in %s",
                                             function_label(routine->function) ?: UNKNOWN_NAME,
                                             routine->image->path ?: UNKNOWN_NAME, id.text);
    listing_title(listing, title, routine->amounts);
}

/* Writes the files of the image of routine `first`, for it and the later routines that show source.
 */
static void write_whole_files(const Listing *listing, Annotation *annotation, const Flags *flags,
                              guint first) {
    const Image *image = ((const Routine *)annotation->routines->pdata[first])->image;
    const Subject *subject = annotation_subject(annotation, image);
    g_autoptr(GPtrArray) rows = g_ptr_array_new();
    for (guint i = first; i < n_shown(annotation, flags); i++) {
        const Routine *routine = annotation->routines->pdata[i];
        if (routine->image == image && shows_only_source(listing, flags, subject, routine))
            g_ptr_array_extend(rows, routine->rows, NULL, NULL);
    }
    listing_write_files(listing, subject, rows);
}

static void write_rest(const Listing *listing, const GPtrArray *routines, guint first) {
    guint n_events = listing->profile->events->len, n = routines->len - first;
    g_autofree Amount *rest = g_new0(Amount, n_events);
    for (guint i = first; i < routines->len; i++)
        amounts_add(rest, ((const Routine *)routines->pdata[i])->amounts, n_events);
    fputc('\n', listing->out);
    listing_remark(listing, rest, "(%u more function%s; --top 0 shows all)", n, n > 1 ? "s" : "");
}

static void write_routines(const Listing *listing, Annotation *annotation, const Flags *flags) {
    g_autoptr(GHashTable) written_whole = g_hash_table_new(NULL, NULL);
    for (guint i = 0; i < n_shown(annotation, flags); i++) {
        const Routine *routine = annotation->routines->pdata[i];
        const Subject *subject = annotation_subject(annotation, routine->image);
        if (!shows_only_source(listing, flags, subject, routine)) {
            write_title(listing, routine);
            listing_write_instructions(listing, subject, routine,
                                       flags->source || !flags->instructions);
        } else if (!flags->full) {
            write_title(listing, routine);
            listing_write_source(listing, subject, routine);
        } else if (g_hash_table_add(written_whole, (Image *)routine->image)) {
            write_whole_files(listing, annotation, flags, i);
        }
    }
    if (n_shown(annotation, flags) < annotation->routines->len)
        write_rest(listing, annotation->routines, n_shown(annotation, flags));
}

static bool begin_listing(Reading *reading, Listing *listing, GError **error) {
    if (listing->out) /* for annotate_function(), which has no header */
        return true;
    if (!reading_open_output(reading, error))
        return false;
    listing->out = reading->output.stream;
    listing->has_colour = cli_has_colour(fileno(listing->out));
    g_autoptr(GArray) no_ratios = g_array_new(FALSE, FALSE, sizeof(Ratio));
    Report report = {.query = &reading->query, .profile = reading->profile, .ratios = no_ratios};
    report_write_header(&report, "%T", listing->out);
    return true;
}

/* Sets `*routines` and the reading's profile if the user asked about functions of runtimes. It
 * leaves the reading as it was if there turn out to be none. */
static bool find_scripts(Reading *reading, const Flags *flags, GPtrArray **routines,
                         GError **error) {
    const char *const *files = reading->query.selection.patterns[SELECT_IMAGE];
    for (const char *const *file = files; file && *file; file++)
        if (!script_is_likely(*file))
            files = NULL;
    if (flags->instructions || (!files && !reading->patterns[SELECT_FUNCTION]))
        return true;
    if (!reading_choose_stores(reading, error))
        return false;
    Query query = reading_begin_progress(reading);
    query.keys = SCRIPT_KEYS;
    query.shown = (Shown){.top = 1};
    if (files)
        query.selection.patterns[SELECT_IMAGE] = NULL;
    g_autoptr(Profile) profile = query_run(&query, error);
    reading_end_progress(reading);
    if (!profile)
        return false;
    g_autoptr(GPtrArray) found = script_routines_find(profile, files);
    if (found->len == 0)
        return !files || profile->runtime_functions->len == 0 || reading->allow_empty ||
               FAIL(error, ERROR_NOT_FOUND,
                    "no function of '%s' has samples; `everprof report --by function` gives the "
                    "files of those that do",
                    files[0]);
    reading->profile = g_steal_pointer(&profile);
    reading_show_warnings(reading, 0);
    *routines = g_steal_pointer(&found);
    return true;
}

static bool write_scripts(Reading *reading, Listing *listing, const GPtrArray *routines,
                          const Flags *flags, GError **error) {
    guint n = MIN(routines->len, flags->top ?: UINT32_MAX);
    if (!begin_listing(reading, listing, error))
        return false;
    script_routines_write(listing, routines, n);
    if (n < routines->len)
        write_rest(listing, routines, n);
    return true;
}

static bool keep_only(GPtrArray *routines, const char *label, GError **error) {
    for (guint i = routines->len; label && i-- > 0;)
        if (g_strcmp0(function_label(((Routine *)routines->pdata[i])->function), label) != 0)
            g_ptr_array_remove_index(routines, i);
    return !label || routines->len > 0 ||
           FAIL(error, ERROR_NOT_FOUND, "'%s' has no samples of its own in the selection", label);
}

static bool annotate(Reading *reading, const Flags *flags, Listing *listing, GError **error) {
    g_autoptr(GPtrArray) scripts = NULL;
    if (!find_scripts(reading, flags, &scripts, error) ||
        (!scripts && !reading_run(reading, error)))
        return false;
    listing->profile = reading->profile;
    listing->context = flags->context;
    if (scripts)
        return keep_only(scripts, flags->only, error) &&
               write_scripts(reading, listing, scripts, flags, error);
    g_autoptr(Annotation) annotation = annotation_new(reading->profile, &reading->query.names);
    if (!keep_only(annotation->routines, flags->only, error) ||
        !check(listing, annotation, flags, error) || !begin_listing(reading, listing, error))
        return false;
    write_routines(listing, annotation, flags);
    return true;
}

static void select_one(Reading *reading, Selector selector, const char *pattern) {
    g_clear_pointer(&reading->patterns[selector], g_strfreev);
    cli_append(&reading->patterns[selector], pattern);
    reading->query.selection.patterns[selector] = (const char *const *)reading->patterns[selector];
}

static bool select_image(Reading *reading, const ImageId *image, GError **error) {
    const char *const *patterns = reading->query.selection.patterns[SELECT_IMAGE_ID];
    g_autoptr(Filter) filter = patterns ? filter_new(SELECT_IMAGE_ID, patterns, NULL) : NULL;
    ImageIdText id = image_id_text(image);
    if (patterns && !(filter && filter_keeps(filter, id.text)))
        return FAIL(error, ERROR_NOT_FOUND, "that function's image is not in the selection");
    select_one(reading, SELECT_IMAGE_ID, id.text);
    return true;
}

bool annotate_function(Reading *reading, const ImageId *image, const char *label, Listing *listing,
                       GError **error) {
    Flags flags = {.context = USUAL_CONTEXT, .top = USUAL_TOP};
    Selector selector = image_id_is_language(image) ? SELECT_FUNCTION : SELECT_SYMBOL;
    if (selector == SELECT_SYMBOL && !select_image(reading, image, error))
        return false;
    /* One more pattern of a selector would widen it. */
    if (reading->patterns[selector])
        flags.only = label;
    else
        select_one(reading, selector, label);
    prepare(reading, &flags);
    return annotate(reading, &flags, listing, error);
}

bool command_annotate(int argc, char **argv, GError **error) {
    g_auto(Reading) reading = READING_INIT;
    reading.shows_limits = true;
    g_auto(Flags) flags = {0};
    g_autoptr(Sources) sources = NULL;
    if (!parse(&reading, &flags, argc, argv, error) ||
        !(sources = sources_new(flags.folders, flags.mappings, error)))
        return false;
    g_autoptr(GHashTable) warned = g_hash_table_new_full(hash_text, g_str_equal, g_free, NULL);
    Listing listing = {.sources = sources, .warned = warned};
    return annotate(&reading, &flags, &listing, error) && output_finish(&reading.output, error);
}
