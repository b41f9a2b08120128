#include "tools/cluster/matrix.h"

#include <math.h>

#include "lib/base/numbering.h"
#include "lib/base/units.h"
#include "lib/views/changes.h"

#define NO_ROW UINT32_MAX
/* A function of which no row has this many samples gets no column. */
#define LEAST_PEAK 3

/* One event of one function. */
typedef struct {
    const char *image, *symbol;
    uint32_t event, column;
    double peak; /* the most in any row */
} Candidate;

typedef struct {
    const Profile *profile;
    Matrix *matrix;
    size_t n_events;
    uint32_t *member_of;   /* for each origin's number, its row or NO_ROW */
    uint32_t *function_of; /* for each of the profile's rows */
    GStringChunk *names;
    GArray *candidates; /* Candidate, for each function and then each event */
} Builder;

Keys matrix_keys(Key by) {
    return by == KEY_HOST ? (Keys)KEYS(by, KEY_IMAGE, KEY_SYMBOL)
                          : (Keys)KEYS(by, KEY_JOB, KEY_RANK, KEY_IMAGE, KEY_SYMBOL);
}

/* The origins of one member differ where its rank was not known at first. */
typedef struct {
    Member member;
    uint32_t same_as; /* the number of the origin that stands for the member */
} Piece;

static int compare_members(const void *a, const void *b, void *keys) {
    return row_compare(&(Row){.origin = &((const Member *)a)->origin},
                       &(Row){.origin = &((const Member *)b)->origin}, keys);
}

static GArray *sum_by_origin(const Builder *builder) {
    GArray *pieces = g_array_new(FALSE, TRUE, sizeof(Piece));
    for (guint i = 0; i < builder->profile->rows->len; i++) {
        const Row *row = builder->profile->rows->pdata[i];
        g_array_set_size(pieces, MAX(pieces->len, row->origin->number + 1));
        Member *member = &g_array_index(pieces, Piece, row->origin->number).member;
        if (!member->samples)
            member->origin = *row->origin;
        for (size_t e = 0; e < builder->n_events; e++) {
            member->samples += row->amounts[e].samples;
            member->kept += amount_kept(row->amounts[e]);
        }
    }
    return pieces;
}

static GArray *join_pieces(GArray *pieces, Matrix *matrix) {
    GArray *members = g_array_new(FALSE, FALSE, sizeof(Member));
    for (guint i = 0; i < pieces->len; i++) {
        const Member *piece = &g_array_index(pieces, Piece, i).member;
        g_array_index(pieces, Piece, i).same_as = i;
        if (matrix->by != KEY_HOST && piece->origin.pid < 0)
            matrix->ownerless += piece->samples;
        else if (piece->samples)
            g_array_append_vals(members, piece, 1);
    }
    g_array_sort_with_data(members, compare_members, &(Keys)KEYS(matrix->by, KEY_RANK, KEY_JOB));
    Member *all = (void *)members->data;
    guint n = 0;
    for (guint i = 0; i < members->len; i++) {
        if (n == 0 || compare_members(&all[n - 1], &all[i], &(Keys)KEYS(matrix->by))) {
            all[n++] = all[i];
            continue;
        }
        all[n - 1].samples += all[i].samples;
        all[n - 1].kept += all[i].kept;
        g_array_index(pieces, Piece, all[i].origin.number).same_as = all[n - 1].origin.number;
    }
    g_array_set_size(members, n);
    g_array_sort_with_data(members, compare_members,
                           &(Keys)KEYS(KEY_JOB, KEY_RANK, KEY_HOST, matrix->by));
    return members;
}

static void find_members(Builder *builder) {
    Matrix *matrix = builder->matrix;
    g_autoptr(GArray) pieces = sum_by_origin(builder);
    g_autoptr(GArray) members = join_pieces(pieces, matrix);
    uint32_t *rows = builder->member_of = g_new(uint32_t, pieces->len);
    for (guint i = 0; i < pieces->len; i++)
        rows[i] = NO_ROW;
    for (guint i = 0; i < members->len; i++) {
        const Member *member = &g_array_index(members, Member, i);
        bool has_enough = member->kept >= matrix->least_samples;
        if (has_enough)
            rows[member->origin.number] = matrix->members->len;
        g_array_append_vals(has_enough ? matrix->members : matrix->set_aside, member, 1);
    }
    for (guint i = 0; i < pieces->len; i++)
        rows[i] = rows[g_array_index(pieces, Piece, i).same_as];
}

/* Where rows were sampled at different periods, the longest is the unit, so that no row is noisier
 * than its numbers say. Thinning lengthens it by the heaviest weight. */
static void choose_periods(const Builder *builder) {
    Matrix *matrix = builder->matrix;
    size_t n_events = builder->n_events, n = matrix->members->len * n_events;
    g_autofree Amount *sums = g_new0(Amount, n);
    g_autofree double *extra_weights = g_new0(double, n_events);
    for (guint i = 0; i < builder->profile->rows->len; i++) {
        const Row *row = builder->profile->rows->pdata[i];
        uint32_t member = builder->member_of[row->origin->number];
        for (size_t e = 0; member != NO_ROW && e < n_events; e++) {
            amount_add(&sums[member * n_events + e], row->amounts[e]);
            extra_weights[e] = fmax(extra_weights[e], amount_dispersion(row->amounts[e]) - 1);
        }
    }
    for (size_t e = 0; e < n_events; e++) {
        double longest = 1;
        for (size_t i = e; i < n; i += n_events)
            if (sums[i].samples)
                longest = fmax(longest, (double)sums[i].count / (double)sums[i].samples);
        matrix->periods[e] =
            fmax(builder->profile->waits.length_ns, longest) + longest * extra_weights[e];
    }
}

static const char *intern(const Builder *builder, char *text) {
    g_autofree char *taken = text;
    return taken ? g_string_chunk_insert_const(builder->names, taken) : NULL;
}

static void find_candidates(const Builder *builder) {
    typedef struct {
        const void *image, *function;
    } Pair;
    pairing_drop_addresses(&builder->profile, 1, NULL);
    g_autoptr(Numbering) places = numbering_new(sizeof(Pair));
    g_autoptr(Numbering) functions = numbering_new(sizeof(Pair));
    g_autoptr(GArray) paired = g_array_new(FALSE, FALSE, sizeof(uint32_t));
    for (guint i = 0; i < builder->profile->rows->len; i++) {
        const Row *row = builder->profile->rows->pdata[i];
        if (builder->member_of[row->origin->number] == NO_ROW)
            continue;
        uint32_t place = numbering_add(places, &(Pair){row->place.image, row->place.function}) - 1;
        if (place == paired->len) {
            Pair names = {intern(builder, pairing_image_name(row->place.image->path)),
                          intern(builder, pairing_function_name(row->place.function))};
            uint32_t function = numbering_add(functions, &names) - 1;
            g_array_append_val(paired, function);
            bool is_new = function * builder->n_events == builder->candidates->len;
            for (uint32_t e = 0; is_new && e < builder->n_events; e++)
                g_array_append_vals(builder->candidates,
                                    &(Candidate){names.image, names.function, .event = e}, 1);
        }
        builder->function_of[i] = g_array_index(paired, uint32_t, place);
        for (size_t e = 0; e < builder->n_events; e++) {
            Candidate *candidate = &g_array_index(builder->candidates, Candidate,
                                                  builder->function_of[i] * builder->n_events + e);
            candidate->peak =
                fmax(candidate->peak, (double)row->amounts[e].count / builder->matrix->periods[e]);
        }
    }
}

static int compare_peaks(const void *a, const void *b) {
    const Candidate *x = *(Candidate *const *)a, *y = *(Candidate *const *)b;
    return ORDER(y->peak, x->peak)         ?:
           g_strcmp0(x->symbol, y->symbol) ?:
           g_strcmp0(x->image, y->image)   ?: ORDER(x->event, y->event);
}

static void add_feature(const Builder *builder, const Candidate *candidate, const char *name,
                        bool with_image) {
    const char *event = profile_event(builder->profile, candidate->event)->name;
    GString *text = g_string_new(name);
    if (with_image && candidate->image)
        g_string_append_printf(text, " in %s", candidate->image);
    if (builder->n_events > 1)
        g_string_append_printf(text, " (%s)", event);
    Feature feature = {g_string_free(text, FALSE), event, g_strdup(candidate->image),
                       g_strdup(candidate->symbol)};
    g_array_append_val(builder->matrix->features, feature);
}

/* By the most that any one row has, so that a function which only a straggler runs is kept. */
static void choose_features(const Builder *builder) {
    g_autoptr(GPtrArray) ranked = g_ptr_array_new();
    for (guint i = 0; i < builder->candidates->len; i++)
        if (g_array_index(builder->candidates, Candidate, i).peak > 0)
            g_ptr_array_add(ranked, &g_array_index(builder->candidates, Candidate, i));
    g_ptr_array_sort(ranked, compare_peaks);
    Candidate **all = (Candidate **)ranked->pdata;
    guint n_kept = 0;
    while (n_kept < MIN(ranked->len, MOST_FEATURES) && all[n_kept]->peak >= LEAST_PEAK)
        n_kept++;
    for (guint i = 0; i < n_kept; i++) {
        bool is_ambiguous = !all[i]->symbol;
        for (guint j = 0; j < n_kept; j++)
            is_ambiguous |= all[j]->symbol == all[i]->symbol && all[j]->image != all[i]->image;
        all[i]->column = i;
        add_feature(builder, all[i], all[i]->symbol ?: UNKNOWN_NAME, is_ambiguous);
    }
    for (uint32_t e = 0; e < builder->n_events; e++) {
        bool has_others = false;
        for (guint i = n_kept; i < ranked->len; i++)
            if (all[i]->event == e) {
                all[i]->column = builder->matrix->features->len;
                has_others = true;
            }
        if (has_others)
            add_feature(builder, &(Candidate){.event = e}, "[other functions]", false);
    }
}

static void fill_counts(const Builder *builder) {
    Matrix *matrix = builder->matrix;
    Counts *counts = matrix->counts =
        counts_new(matrix->members->len, matrix->features->len, builder->n_events);
    for (guint i = 0; i < builder->profile->rows->len; i++) {
        const Row *row = builder->profile->rows->pdata[i];
        uint32_t member = builder->member_of[row->origin->number];
        for (uint32_t e = 0; member != NO_ROW && e < builder->n_events; e++) {
            size_t candidate = builder->function_of[i] * builder->n_events + e;
            uint32_t column = g_array_index(builder->candidates, Candidate, candidate).column;
            if (!row->amounts[e].count)
                continue;
            counts->events[column] = e;
            counts->raw[member * counts->width + column] +=
                (double)row->amounts[e].count / matrix->periods[e];
        }
    }
    counts_finish(counts);
}

static void feature_clear(void *data) {
    Feature *feature = data;
    g_free(feature->name);
    g_free(feature->image);
    g_free(feature->symbol);
}

Matrix *matrix_new(const Profile *profile, Key by, uint64_t least_samples, GError **error) {
    if (profile->events->len > MOST_EVENTS_CLUSTERED) {
        error_set(error, ERROR_TOO_MANY,
                  "there are %u events, and at most %d can be clustered; choose some with --event",
                  profile->events->len, MOST_EVENTS_CLUSTERED);
        return NULL;
    }
    g_autoptr(Matrix) matrix = g_new(Matrix, 1);
    *matrix = (Matrix){.by = by,
                       .least_samples = least_samples,
                       .spans_hosts = profile->hosts->len > 1,
                       .members = g_array_new(FALSE, FALSE, sizeof(Member)),
                       .set_aside = g_array_new(FALSE, FALSE, sizeof(Member)),
                       .features = g_array_new(FALSE, FALSE, sizeof(Feature)),
                       .periods = g_new(double, profile->events->len)};
    g_array_set_clear_func(matrix->features, feature_clear);
    g_autoptr(GStringChunk) names = g_string_chunk_new(4 * KIB);
    g_autoptr(GArray) candidates = g_array_new(FALSE, FALSE, sizeof(Candidate));
    g_autofree uint32_t *function_of = g_new0(uint32_t, profile->rows->len);
    Builder builder = {profile, matrix, profile->events->len, NULL, function_of, names, candidates};
    find_members(&builder);
    G_GNUC_UNUSED g_autofree uint32_t *member_of = builder.member_of;
    if (matrix->members->len > MOST_MEMBERS) {
        error_set(error, ERROR_TOO_MANY,
                  "there are %u rows, and at most %d can be clustered; select fewer with --app or "
                  "--job, or raise --min-samples",
                  matrix->members->len, MOST_MEMBERS);
        return NULL;
    }
    choose_periods(&builder);
    find_candidates(&builder);
    choose_features(&builder);
    fill_counts(&builder);
    return g_steal_pointer(&matrix);
}

void matrix_free(Matrix *matrix) {
    if (!matrix)
        return;
    g_array_unref(matrix->members);
    g_array_unref(matrix->set_aside);
    g_array_unref(matrix->features);
    g_free(matrix->periods);
    counts_free(matrix->counts);
    g_free(matrix);
}
