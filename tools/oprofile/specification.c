#include "tools/oprofile/specification.h"

#include <fnmatch.h>
#include <stdlib.h>

#include "lib/views/calls.h"

#define TAG_CHARACTERS G_CSET_a_2_z "-"

typedef enum {
    TAG_IMAGE,
    TAG_LIB_IMAGE,
    TAG_IMAGE_EXCLUDE,
    TAG_EVENT,
    TAG_COUNT,
    TAG_UNIT_MASK,
    TAG_CPU,
    TAG_TGID,
    TAG_TID,
    TAG_SESSION,
    TAG_ARCHIVE,
    TAG_NONE,
    N_TAGS,
} Tag;

static const char *const tag_names[N_TAGS] = {"image", "lib-image", "image-exclude", "event",
                                              "count", "unit-mask", "cpu",           "tgid",
                                              "tid",   "session",   "archive"};

typedef enum {
    MERGE_LIB,
    MERGE_CPU,
    MERGE_TID,
    MERGE_TGID,
    MERGE_UNIT_MASK,
    MERGE_ALL,
} Merge;

typedef struct {
    GPtrArray *values[N_TAGS]; /* char *; NULL for a tag that is not used */
    Filter *included, *excluded;
    bool merges[MERGE_ALL];
    GPtrArray *flags; /* char *: the same in everprof's words, as far as they can say it */
} Specification;

static void specification_clear(Specification *spec) {
    for (Tag tag = 0; tag < N_TAGS; tag++)
        g_clear_pointer(&spec->values[tag], g_ptr_array_unref);
    filter_free(spec->included);
    filter_free(spec->excluded);
    g_ptr_array_unref(spec->flags);
}
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Specification, specification_clear)

void session_clear(Session *session) {
    op_profile_free(session->op);
    reading_clear(&session->reading);
}

static void add_flag(const Specification *spec, const char *flag, const char *value) {
    if (value)
        g_ptr_array_add(spec->flags, g_strconcat("--", flag, "=", value, NULL));
}

static bool check_value(Tag tag, const char *value, GError **error) {
    if (tag == TAG_UNIT_MASK && !g_regex_match_simple("^(all|0|0x0+)$", value, G_REGEX_RAW, 0))
        return FAIL(error, ERROR_USAGE,
                    "unit-mask:%s is not supported; a unit mask is part of the event's name, so "
                    "use event:NAME:MASK",
                    value);
    bool is_number = tag == TAG_COUNT || tag == TAG_CPU || tag == TAG_TGID || tag == TAG_TID;
    return !is_number || g_regex_match_simple("^(all|[0-9]+)$", value, G_REGEX_RAW, 0) ||
           FAIL(error, ERROR_USAGE, "%s: takes numbers or all, not '%s'", tag_names[tag], value);
}

static bool add_word(Specification *spec, const char *word, GError **error) {
    g_autofree char *name = g_strndup(word, strspn(word, TAG_CHARACTERS));
    bool is_tagged = *name && word[strlen(name)] == ':';
    int tag = is_tagged ? cli_choice("a profile specification", name, tag_names, error) : TAG_NONE;
    if (tag < 0)
        return false;
    g_auto(GStrv) values = list_split(is_tagged ? word + strlen(name) + 1 : word);
    if (!*values)
        return FAIL(error, ERROR_USAGE, "the word '%s' needs a value", word);
    GPtrArray *list = spec->values[tag] =
        spec->values[tag] ?: g_ptr_array_new_with_free_func(g_free);
    for (char **value = values; *value; value++) {
        if (!check_value(tag, *value, error))
            return false;
        g_ptr_array_add(list, g_strdup(*value));
        /* The store has absolute paths without symbolic links. */
        char *real = tag <= TAG_IMAGE_EXCLUDE || tag == TAG_NONE ? realpath(*value, NULL) : NULL;
        if (real)
            g_ptr_array_add(list, real);
    }
    return true;
}

bool specification_compares(char *const *words) {
    return g_strv_contains((const char *const *)words, "{") ||
           g_strv_contains((const char *const *)words, "}");
}

static bool add_words(Specification *spec, char *const *words, int side, GError **error) {
    g_autoptr(GString) braces = g_string_new(NULL);
    for (; *words; words++) {
        bool is_ours = braces->len % 2 == 0 || (int)braces->len == 2 * side - 1;
        if (g_str_equal(*words, "{") || g_str_equal(*words, "}"))
            g_string_append(braces, *words);
        else if (is_ours && !add_word(spec, *words, error))
            return false;
    }
    if (side == 0 && braces->len)
        return FAIL(error, ERROR_USAGE, "{ A } { B } is not supported here; use it with opreport");
    return side == 0 || g_str_equal(braces->str, "{}{}") ||
           FAIL(error, ERROR_USAGE, "a comparison has the form { A } { B }, with the spaces");
}

static bool has_value(const Specification *spec, Tag tag, const char *value) {
    return spec->values[tag] &&
           g_ptr_array_find_with_equal_func(spec->values[tag], value, g_str_equal, NULL);
}

static void add_selector(const Specification *spec, Tag tag, const char *flag) {
    const GPtrArray *values = has_value(spec, tag, "all") ? NULL : spec->values[tag];
    for (guint i = 0; values && i < values->len; i++)
        add_flag(spec, flag,
                 tag == TAG_EVENT ? event_from_oprofile(values->pdata[i]) : values->pdata[i]);
}

static bool add_source(const Specification *spec, const Arguments *arguments, GError **error) {
    const GPtrArray *sessions = spec->values[TAG_SESSION];
    if (sessions && sessions->len > 1)
        return FAIL(error, ERROR_USAGE,
                    "session: with several names is not supported; give one, or compare two with "
                    "{ session:A } { session:B }");
    if (sessions && !has_value(spec, TAG_SESSION, "current"))
        add_flag(spec, "saved", sessions->pdata[0]);
    add_selector(spec, TAG_ARCHIVE, "store");
    if (!spec->values[TAG_ARCHIVE])
        add_flag(spec, "store", arguments->values[FLAG_SESSION_DIR]);
    return true;
}

static bool parse_merge(Specification *spec, const char *text, GError **error) {
    static const char *const names[] = {"lib", "cpu", "tid", "tgid", "unitmask", "all", NULL};
    g_auto(GStrv) items = list_split(text ?: "");
    for (char **item = items; *item; item++) {
        int choice = cli_choice("--merge", *item, names, error);
        if (choice < 0)
            return false;
        for (int merge = 0; merge < MERGE_ALL; merge++)
            spec->merges[merge] |= choice == merge || choice == MERGE_ALL;
    }
    return true;
}

static Filter *symbol_filter(const char *text) {
    g_auto(GStrv) patterns = list_split(text);
    return patterns && *patterns ? filter_new(SELECT_SYMBOL, (const char *const *)patterns, NULL)
                                 : NULL;
}

static bool names_path(const GPtrArray *patterns, const char *path) {
    for (guint i = 0; patterns && i < patterns->len; i++)
        if (g_str_equal(patterns->pdata[i], path) || fnmatch(patterns->pdata[i], path, 0) == 0)
            return true;
    return false;
}

static bool names_image(const GPtrArray *patterns, const Image *image) {
    bool named = names_path(patterns, op_image_name(image));
    for (guint i = 0; i < image->paths->len; i++)
        named |= names_path(patterns, image->paths->pdata[i]);
    return named;
}

static bool keeps_image(const Specification *spec, const char *app, const Image *image) {
    GPtrArray *const *of = spec->values;
    return !names_path(of[TAG_IMAGE_EXCLUDE], app) && !names_image(of[TAG_IMAGE_EXCLUDE], image) &&
           (!of[TAG_IMAGE] || names_path(of[TAG_IMAGE], app)) &&
           (!of[TAG_LIB_IMAGE] || names_image(of[TAG_LIB_IMAGE], image)) &&
           (!of[TAG_NONE] || names_path(of[TAG_NONE], app) || names_image(of[TAG_NONE], image));
}

static bool keeps_symbol(const char *app, const OpSymbol *symbol, void *data) {
    const Specification *spec = data;
    const char *name = symbol->function ? symbol->function->linker_name : NULL;
    return keeps_image(spec, app, symbol->image) && filter_keeps(spec->included, name) &&
           !(spec->excluded && filter_keeps(spec->excluded, name));
}

static bool parse_flags(Reading *reading, const Specification *spec, GError **error) {
    static const Usage usage = {0};
    static const GOptionEntry none[] = {G_OPTION_ENTRY_NULL};
    g_autofree char **argv = g_new0(char *, spec->flags->len + 2);
    argv[0] = (char[]){"opreport"};
    for (guint i = 0; i < spec->flags->len; i++)
        argv[i + 1] = spec->flags->pdata[i];
    return reading_parse(reading, &usage, none, (int)spec->flags->len + 1, argv, error);
}

static bool narrow_events(const Specification *spec, const Profile *survey, GError **error) {
    if (!spec->values[TAG_COUNT] || has_value(spec, TAG_COUNT, "all")) {
        add_selector(spec, TAG_EVENT, "event");
        return true;
    }
    guint before = spec->flags->len;
    g_autoptr(GString) others = g_string_new(NULL);
    for (guint i = 0; i < survey->events->len; i++) {
        const Event *event = profile_event(survey, i);
        g_autofree char *period = g_strdup_printf("%" G_GUINT64_FORMAT, event_mean_period(event));
        if (has_value(spec, TAG_COUNT, period))
            add_flag(spec, "event", event->name);
        g_string_append_printf(others, "\n  event:%s count:%s", event->name, period);
    }
    return spec->flags->len > before ||
           FAIL(error, ERROR_NOT_FOUND, "no event has that count; choose from:%s", others->str);
}

/* With calls, a selected function may have called into any image. Not every kind has an id. */
static bool narrow_images(const Specification *spec, const Profile *survey, bool calls,
                          GError **error) {
    g_autoptr(GHashTable) seen = g_hash_table_new(NULL, NULL);
    g_autoptr(GPtrArray) images = g_ptr_array_new();
    bool by_id = !calls;
    for (guint i = 0; i < survey->rows->len; i++) {
        const Row *row = survey->rows->pdata[i];
        const char *app = row->origin->app;
        const Image *image = row->place.image;
        if (!keeps_image(spec, app ?: op_image_name(image), image))
            continue;
        if (g_hash_table_add(seen, (char *)app))
            add_flag(spec, "app", app ?: UNKNOWN_NAME);
        if (g_hash_table_add(seen, (Image *)image))
            g_ptr_array_add(images, (Image *)image);
        by_id &= image_kind_has_index(image->kind);
    }
    for (guint i = 0; by_id && i < images->len; i++)
        add_flag(spec, "image-id", image_id_text(&((const Image *)images->pdata[i])->id).text);
    return g_hash_table_size(seen) ||
           FAIL(error, ERROR_NOT_FOUND,
                "no samples match the profile specification; its globs are for whole paths, as in "
                "'*/libc.so*', and `opreport -f` lists those");
}

/* Leaves the flags for the second query, and warnings and notices to it. */
static bool survey(Specification *spec, const Wanted *wanted, Keys *keys, GError **error) {
    g_auto(Reading) reading = READING_INIT;
    guint n_lasting = spec->flags->len;
    add_selector(spec, TAG_EVENT, "event");
    reading.query.keys = (Keys)KEYS(KEY_APP, KEY_IMAGE);
    if (!parse_flags(&reading, spec, error))
        return false;
    bool names_store = reading.stores != NULL;
    if (!reading_choose_stores(&reading, error) ||
        !(reading.profile = query_run(&reading.query, error)))
        return false;
    if (reading.profile->why_empty)
        return FAIL(error, ERROR_NOT_FOUND, "%s", reading.profile->why_empty);
    g_ptr_array_set_size(spec->flags, (gint)n_lasting);
    add_flag(spec, "store", names_store ? NULL : reading.query.selection.stores[0]);

    GPtrArray *const *of = spec->values;
    if (!wanted->sums_tasks && !spec->merges[MERGE_CPU] &&
        (of[TAG_CPU] || reading.profile->coverage.flags & SLICE_PER_CPU))
        keys_add(keys, KEY_CPU);
    if (!wanted->sums_tasks && !spec->merges[MERGE_TGID] && (of[TAG_TGID] || of[TAG_TID]))
        keys_add(keys, spec->merges[MERGE_TID] ? KEY_PROCESS : KEY_THREAD);
    bool selects_images = of[TAG_IMAGE] || of[TAG_LIB_IMAGE] || of[TAG_NONE];
    return narrow_events(spec, reading.profile, error) &&
           (!selects_images || narrow_images(spec, reading.profile, wanted->calls, error));
}

static bool read_samples(Session *session, Specification *spec, const Wanted *wanted,
                         GError **error) {
    Reading *reading = &session->reading;
    reading->query.keys = wanted->keys;
    reading->query.stacks = wanted->calls ? FRAMES_REAL : FRAMES_NONE;
    add_selector(spec, TAG_CPU, "cpu");
    add_selector(spec, TAG_TGID, "pid");
    add_selector(spec, TAG_TID, "tid");
    add_flag(spec, "output", wanted->output);
    return survey(spec, wanted, &reading->query.keys, error) && parse_flags(reading, spec, error) &&
           reading_run(reading, error) && (!wanted->calls || calls_check(reading->profile, error));
}

bool session_read(Session *session, const Arguments *arguments, int side, const Wanted *wanted,
                  GError **error) {
    char *const *values = arguments->values;
    g_auto(Specification) spec = {.included = symbol_filter(values[FLAG_INCLUDE]),
                                  .excluded = symbol_filter(values[FLAG_EXCLUDE]),
                                  .flags = g_ptr_array_new_with_free_func(g_free)};
    if (values[FLAG_NO_DEBUGINFOD])
        debug_servers_turn_off(NULL, NULL, NULL, NULL);
    if (!cli_parse_percent("--threshold", values[FLAG_THRESHOLD] ?: "0", &session->threshold,
                           error) ||
        !parse_merge(&spec, values[FLAG_MERGE], error) ||
        !add_words(&spec, arguments->words, side, error) || !add_source(&spec, arguments, error) ||
        !read_samples(session, &spec, wanted, error))
        return false;

    bool cuts_symbols = side == 0 && keys_have(&wanted->keys, KEY_EACH_SYMBOL);
    OpOptions options = {.merges_apps = spec.merges[MERGE_LIB] || wanted->merges_apps,
                         .excludes_dependent = values[FLAG_NO_DEPENDENT] != NULL,
                         .has_task_classes = wanted->has_task_classes,
                         .threshold = cuts_symbols ? session->threshold : 0,
                         .keeps = keeps_symbol,
                         .data = &spec};
    session->op = op_profile_new(&session->reading.query, session->reading.profile, &options);
    g_autofree char *misses = spec.included ? filter_describe_misses(spec.included) : NULL;
    if (session->op->classes->len == 0)
        return FAIL(error, ERROR_NOT_FOUND, "%s",
                    misses ?: "no samples are left; drop -e, -i, -x or image-exclude:");
    if (misses)
        cli_notice("%s", misses);
    return true;
}
