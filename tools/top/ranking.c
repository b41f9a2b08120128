#include "tools/top/ranking.h"

#include "lib/base/text.h"
#include "tools/cli/reading.h"
#include "tools/report/report.h"

RankingRow ranking_row_copy(const RankingRow *row) {
    RankingRow copy = *row;
    copy.label = g_strdup(row->label);
    copy.key = g_strdup(row->key);
    return copy;
}

void ranking_row_clear(void *row) {
    g_clear_pointer(&((RankingRow *)row)->label, g_free);
    g_clear_pointer(&((RankingRow *)row)->key, g_free);
}

void ranking_free(Ranking *ranking) {
    if (!ranking)
        return;
    g_array_unref(ranking->rows);
    g_free(ranking->event);
    g_free(ranking->about);
    g_free(ranking->notice);
    g_free(ranking);
}

bool ranking_can_start_from(Key key) {
    return key == KEY_IMAGE || key == KEY_UNIT || key == KEY_COMMAND || key == KEY_USER ||
           key == KEY_CONTAINER || key == KEY_POD;
}

static char *image_label(const Profile *profile, const Image *image) {
    const GPtrArray *images = profile->catalog.images;
    for (guint i = 0; image->path && image_kind_has_index(image->kind) && i < images->len; i++) {
        const Image *other = images->pdata[i];
        if (other != image && other->samples && g_strcmp0(other->path, image->path) == 0)
            return g_strdup_printf("%s (%.8s)", image->path, image_id_text(&image->id).text);
    }
    return g_strdup(image->path ?: UNKNOWN_NAME);
}

/* What was asked for, and the rows that were entered on the way. */
typedef struct {
    Key owners;
    Level level;
    const RankingRow *chosen;
} Path;

static RankingRow describe(const Profile *profile, const Row *found, const Path *path) {
    const Place *place = &found->place;
    Level level = path->level;
    RankingRow row = {0};
    g_autofree char *label = NULL;
    if (level == LEVEL_OWNERS) {
        label = report_describe_key(found, path->owners);
        row.key = g_strdup(label);
    } else if (level == LEVEL_IMAGES) {
        label = image_label(profile, place->image);
        row.language = place->image->language;
        row.key_is_id = image_kind_has_index(place->image->kind);
        row.key = g_strdup(row.key_is_id ? image_id_text(&place->image->id).text : label);
    } else if (level == LEVEL_SYMBOLS) {
        label = g_strdup(function_label(place->function) ?: UNKNOWN_NAME);
        row.key = g_strdup(label);
    } else {
        label = place->file ? g_strdup_printf("%s:%u", place->file, place->line)
                            : g_strdup(UNKNOWN_NAME);
    }
    row.label = text_printable(label);
    return row;
}

static int compare_rows(const void *a, const void *b) {
    const RankingRow *x = a, *y = b;
    return ORDER(y->percent, x->percent) ?: strcmp(x->label, y->label);
}

static char *describe_range(const Profile *profile) {
    const Coverage *coverage = &profile->coverage;
    if (span_is_empty(coverage->span))
        return profile->waits.why_unsampled ? text_printable(profile->why_empty)
                                            : g_strdup("no samples in this range");
    g_autofree char *time = time_format_span(coverage->span.from_ns, coverage->span.to_ns, "%T");
    g_autofree char *missing = report_describe_missing(profile);
    g_autofree char *idle = reading_describe_idle(profile);
    if (coverage->flags & SLICE_WAITS)
        return g_strdup_printf("%s; %s", time, idle ?: missing);
    return g_strdup_printf("%s, %.0f%% busy; %s", time,
                           percent_of(coverage->busy_ns, coverage->capacity_ns), missing);
}

/* The samples of an image that ran for a runtime's function are in that language's rows. */
static bool is_within(const Row *row, const Path *path) {
    const Place *place = &row->place;
    const RankingRow *chosen = path->chosen;
    Level level = path->level;
    g_autofree char *owner =
        path->owners == KEY_IMAGE ? NULL : report_describe_key(row, path->owners);
    if (owner && !g_str_equal(owner, chosen[LEVEL_OWNERS].key))
        return false;
    Language language = chosen[LEVEL_IMAGES].language;
    return level == LEVEL_IMAGES ||
           (place->image->language == language &&
            (level == LEVEL_SYMBOLS || !language ||
             g_str_equal(function_label(place->function), chosen[LEVEL_SYMBOLS].key)));
}

/* Builds of one image that were entered together share their rows. */
static GPtrArray *rows_within(const Profile *profile, const Path *path) {
    const Key keys[N_LEVELS] = {path->owners, KEY_IMAGE, KEY_SYMBOL, KEY_LINE};
    if (path->level == LEVEL_OWNERS)
        return g_ptr_array_ref(profile->rows);
    g_autoptr(GPtrArray) rows = g_ptr_array_new();
    for (guint i = 0; i < profile->rows->len; i++)
        if (is_within(profile->rows->pdata[i], path))
            g_ptr_array_add(rows, profile->rows->pdata[i]);
    return rows_regroup(profile, rows, &(Keys)KEYS(keys[path->level]));
}

static Ranking *ranking_of(const Profile *profile, const Path *path, guint event) {
    Ranking *ranking = g_new(Ranking, 1);
    *ranking = (Ranking){
        .rows = g_array_new(FALSE, FALSE, sizeof(RankingRow)),
        .about = describe_range(profile),
        .n_events = profile->events->len,
        .is_of_waits = profile->coverage.flags & SLICE_WAITS,
        .has_functions = profile->maybe_interpreted > 0,
    };
    g_array_set_clear_func(ranking->rows, ranking_row_clear);
    const GPtrArray *remarks = profile->warnings->len ? profile->warnings : profile->notices;
    if (remarks->len && (remarks == profile->warnings || path->level > LEVEL_IMAGES))
        ranking->notice = text_printable(remarks->pdata[0]);
    if (profile->events->len == 0)
        return ranking;

    event %= profile->events->len;
    ranking->event = text_printable(profile_event(profile, event)->name);
    g_autoptr(GPtrArray) rows = rows_within(profile, path);
    uint64_t total = 0;
    for (guint i = 0; i < rows->len; i++)
        total += ((const Row *)rows->pdata[i])->amounts[event].count;
    for (guint i = 0; i < rows->len; i++) {
        const Row *found = rows->pdata[i];
        if (found->amounts[event].samples == 0)
            continue;
        RankingRow row = describe(profile, found, path);
        row.samples = found->amounts[event].samples;
        row.threads = waits_mean_threads(profile, NULL, found->amounts[event].count);
        row.percent = percent_of(found->amounts[event].count, total);
        g_array_append_val(ranking->rows, row);
    }
    g_array_sort(ranking->rows, compare_rows);
    return ranking;
}

Ranking *ranking_new(const Query *query, Key owners, Level level, const RankingRow *chosen,
                     guint event, GError **error) {
    Query own = *query;
    own.keys = (Keys)KEYS(KEY_IMAGE, KEY_SYMBOL, KEY_LINE);
    own.keys.n = level;
    keys_add(&own.keys, owners);
    bool is_native = chosen[LEVEL_IMAGES].language == LANGUAGE_NATIVE;
    const char *image[] = {chosen[LEVEL_IMAGES].key, NULL};
    const char *symbol[] = {chosen[LEVEL_SYMBOLS].key, NULL};
    if (level > LEVEL_IMAGES && is_native)
        own.selection.patterns[chosen[LEVEL_IMAGES].key_is_id ? SELECT_IMAGE_ID : SELECT_IMAGE] =
            image;
    if (level > LEVEL_SYMBOLS && is_native)
        own.selection.patterns[SELECT_SYMBOL] = symbol;
    g_autoptr(Profile) profile = query_run(&own, error);
    return profile ? ranking_of(profile, &(Path){owners, level, chosen}, event) : NULL;
}
