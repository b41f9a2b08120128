#include "tools/cluster/words.h"

#include <inttypes.h>
#include <math.h>

#include "tools/cluster/members.h"

#define MOST_EACH_WAY 2
/* A ratio to less than this part of a count, or to less than a sample, says nothing. */
#define NEXT_TO_NONE 0.02
/* In units of noise. */
#define WIDE_DEVIATION 3
#define FEW_SAMPLES 500

typedef struct {
    const Analysis *analysis;
    size_t group;
    GPtrArray *clauses;
} Sentence;

static void add_clause(GPtrArray *clauses, const char *format, ...) G_GNUC_PRINTF(2, 3);
static void add_clause(GPtrArray *clauses, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    g_ptr_array_add(clauses, g_strdup_vprintf(format, arguments));
    va_end(arguments);
}

static char *join_clauses(const GPtrArray *clauses) {
    GString *text = g_string_new(NULL);
    for (guint i = 0; i < clauses->len; i++)
        g_string_append_printf(text, "%s%s",
                               i == 0                 ? ""
                               : i + 1 < clauses->len ? ", "
                                                      : ", and ",
                               (const char *)clauses->pdata[i]);
    return g_string_free(text, FALSE);
}

static bool is_next_to_none(double count, double beside) {
    return count < fmax(1, NEXT_TO_NONE * beside);
}

static char *describe_ratio(double ratio, const char *much) {
    if (ratio < 1)
        return g_strdup_printf("%.0f%% as %s", 100 * ratio, much);
    return g_strdup_printf("%.*f times as %s", ratio < 10, ratio, much);
}

static void add_feature(const Sentence *sentence, size_t column) {
    const Analysis *analysis = sentence->analysis;
    const char *name = matrix_feature(analysis->matrix, column)->name;
    double own = analysis_mean(analysis, sentence->group, column);
    double usual = analysis_mean(analysis, 0, column);
    double total = analysis_mean(analysis, sentence->group,
                                 counts_total_column(analysis->matrix->counts, column));
    if (own < usual && is_next_to_none(own, usual)) {
        add_clause(sentence->clauses, "%s in `%s`", own > 0 ? "next to nothing" : "nothing", name);
    } else if (own > usual && is_next_to_none(usual, own)) {
        add_clause(sentence->clauses, "%.0f%% of %s samples in `%s` (against %s)",
                   100 * own / total, analysis->sizes[sentence->group] == 1 ? "its" : "their", name,
                   usual > 0 ? "next to none" : "none");
    } else {
        g_autofree char *ratio = describe_ratio(own / usual, "much");
        add_clause(sentence->clauses, "%s in `%s`", ratio, name);
    }
}

static void add_features(const Sentence *sentence) {
    const Analysis *analysis = sentence->analysis;
    g_autoptr(GArray) columns = analysis_differences(analysis, sentence->group);
    for (int wants_more = 1; wants_more >= 0; wants_more--)
        for (guint i = 0, taken = 0; i < columns->len && taken < MOST_EACH_WAY; i++) {
            uint32_t j = g_array_index(columns, uint32_t, i);
            bool is_more =
                analysis_mean(analysis, sentence->group, j) > analysis_mean(analysis, 0, j);
            if (is_more == wants_more) {
                add_feature(sentence, j);
                taken++;
            }
        }
}

static void add_totals(const Sentence *sentence) {
    const Analysis *analysis = sentence->analysis;
    const Counts *counts = analysis->matrix->counts;
    for (size_t e = 0; e < counts->n_events; e++) {
        size_t j = counts->n_features + e;
        double own = analysis_mean(analysis, sentence->group, j);
        double usual = analysis_mean(analysis, 0, j);
        if (!analysis_differs(analysis, sentence->group, j))
            continue;
        g_autofree char *amount = usual > 0 && own > 0 ? describe_ratio(own / usual, "many")
                                                       : g_strdup(own > 0 ? "some" : "no");
        add_clause(sentence->clauses, "%s samples%s%s", amount, counts->n_events > 1 ? " of " : "",
                   counts->n_events > 1 ? profile_event(analysis->profile, e)->name : "");
    }
}

static char *describe_group(const Analysis *analysis, size_t group, const char *name) {
    g_autoptr(GPtrArray) features = g_ptr_array_new_with_free_func(g_free);
    g_autoptr(GPtrArray) totals = g_ptr_array_new_with_free_func(g_free);
    add_features(&(Sentence){analysis, group, features});
    add_totals(&(Sentence){analysis, group, totals});
    g_autofree char *where = join_clauses(features), *in_all = join_clauses(totals);
    const char *s = analysis->sizes[group] == 1 ? "s" : "";
    bool same_mix = analysis_has_same_mix(analysis, group);
    if (totals->len && (same_mix || !features->len))
        return g_strdup_printf("%s take%s %s%s.", name, s, in_all,
                               same_mix ? ", in the same mix of functions" : "");
    if (totals->len)
        return g_strdup_printf("%s spend%s %s; %s in all.", name, s, where, in_all);
    if (features->len)
        return g_strdup_printf("%s spend%s %s.", name, s, where);
    return g_strdup_printf(analysis->grouping.n_groups
                               ? "%s differ%s in no one function by more than noise."
                               : "%s differ%s a little in each of many functions.",
                           name, s);
}

static char *name_rows(const Analysis *analysis, const Words *words, size_t group, size_t row) {
    g_autoptr(GPtrArray) members = g_ptr_array_new();
    for (size_t i = 0; i < analysis->matrix->members->len; i++)
        if (analysis->labels[i] == group || i == row)
            g_ptr_array_add(members, (void *)matrix_member(analysis->matrix, i));
    return members_describe(analysis->matrix, words->by_rank, members);
}

/* A slope across the members has no gap, and is still worth knowing. */
static char *describe_spread(const Analysis *analysis, const Words *words) {
    const Counts *counts = analysis->matrix->counts;
    size_t widest = 0, least = 0, most = 0;
    for (size_t j = 0; j < counts->n_features; j++)
        widest = analysis->anova[j].within > analysis->anova[widest].within ? j : widest;
    if (analysis->anova[widest].within < WIDE_DEVIATION * WIDE_DEVIATION)
        return NULL;
    const double *column = counts->raw + widest;
    for (size_t i = 0; i < counts->n_rows; i++) {
        least = column[i * counts->width] < column[least * counts->width] ? i : least;
        most = column[i * counts->width] > column[most * counts->width] ? i : most;
    }
    g_autofree char *low = name_rows(analysis, words, SIZE_MAX, least);
    g_autofree char *high = name_rows(analysis, words, SIZE_MAX, most);
    return g_strdup_printf(
        "With no clear gap, `%s` still ranges from %.0f samples in %s to %.0f in %s.",
        matrix_feature(analysis->matrix, widest)->name, column[least * counts->width], low,
        column[most * counts->width], high);
}

static char *give_verdict(const Analysis *analysis) {
    size_t n = analysis->matrix->members->len, k = analysis->n_groups;
    const char *noun = members_noun(analysis->matrix->by, n);
    if (n == 0)
        return g_strdup_printf("There are no %s to compare.", noun);
    if (n == 1)
        return g_strdup_printf("There is only one %s, and so nothing to compare it with.", noun);
    if (analysis->grouping.n_groups)
        return g_strdup_printf(
            "The %zu %s were put into %zu group%s, %s.", n, noun, k, k == 1 ? "" : "s",
            k == analysis->grouping.n_groups ? "as asked" : "since no more of them differ");
    if (k == 1)
        return g_strdup_printf("The %zu %s are one group: none stands apart from the rest.", n,
                               noun);
    return g_strdup_printf("The %zu %s fall into %zu groups.", n, noun, k);
}

/* One group is weak evidence where sampling noise would hide a difference. */
static void note_few_samples(const Analysis *analysis, const Words *words) {
    const GArray *members = analysis->matrix->members;
    if (analysis->n_groups != 1 || analysis->grouping.n_groups || members->len < 2)
        return;
    double mean = 0;
    for (guint i = 0; i < members->len; i++)
        mean += (double)matrix_member(analysis->matrix, i)->samples / members->len;
    if (mean < FEW_SAMPLES)
        add_clause(words->notes,
                   "With about %.0f samples each, only a large difference would show. Widen the "
                   "range, or sample faster.",
                   mean);
}

static void add_notes(const Analysis *analysis, const Words *words) {
    const Matrix *matrix = analysis->matrix;
    g_autoptr(GPtrArray) few = g_ptr_array_new();
    for (guint i = 0; i < matrix->set_aside->len; i++)
        g_ptr_array_add(few, &g_array_index(matrix->set_aside, Member, i));
    g_autofree char *names = members_describe(matrix, false, few);
    if (few->len)
        add_clause(words->notes, "Set aside, with fewer than %" PRIu64 " samples: %s.%s",
                   matrix->least_samples, names,
                   few->len < matrix->members->len
                       ? ""
                       : " Widen the range, sample faster, or lower --min-samples.");
    if (matrix->ownerless)
        add_clause(words->notes,
                   "Left out: %" PRIu64 " samples of no known process, as in folded history. "
                   "--by host counts them.",
                   matrix->ownerless);
    if (analysis->n_groups == MOST_GROUPS && !analysis->grouping.n_groups)
        add_clause(words->notes,
                   "The search stops at %d groups, so some may be mixed. Select one program with "
                   "--app, or one job with --job.",
                   MOST_GROUPS);
}

Words *words_new(const Analysis *analysis) {
    Words *words = g_new0(Words, 1);
    words->by_rank = members_go_by_rank(analysis->matrix);
    words->verdict = give_verdict(analysis);
    for (size_t group = 0; group < analysis->n_groups; group++) {
        words->names[group] = name_rows(analysis, words, group, SIZE_MAX);
        if (group > 0)
            words->findings[group] = describe_group(analysis, group, words->names[group]);
    }
    if (analysis->n_groups == 1 && !analysis->grouping.n_groups)
        words->findings[0] = describe_spread(analysis, words);
    words->notes = g_ptr_array_new_with_free_func(g_free);
    add_notes(analysis, words);
    note_few_samples(analysis, words);
    return words;
}

void words_free(Words *words) {
    if (!words)
        return;
    g_free(words->verdict);
    for (size_t group = 0; group < MOST_GROUPS; group++) {
        g_free(words->names[group]);
        g_free(words->findings[group]);
    }
    g_ptr_array_unref(words->notes);
    g_free(words);
}
