#include "lib/views/lifetime.h"

#include <math.h>

/* A silence in which this many samples were due is no accident. */
#define TELLING_SAMPLES 20

typedef struct {
    const char *host;
    int64_t start_ns;
    double seconds;
    double own, other; /* samples of this build, and of the one that it is compared with */
} SliceUse;

static int compare_uses(const void *a, const void *b) {
    const SliceUse *x = a, *y = b;
    return g_strcmp0(x->host, y->host) ?: ORDER(x->start_ns, y->start_ns);
}

static Profile *count_by_slice(const Query *build, GError **error) {
    Query query = {.selection = build->selection,
                   .keys = KEYS(KEY_HOST, KEY_TIME),
                   .step_ns = 1,
                   .step_is_exact = true,
                   .lists_slices = true};
    query.selection.patterns[SELECT_SYMBOL] = NULL;
    return query_run(&query, error);
}

static void add_rows(GArray *uses, const Profile *profile, bool are_own) {
    for (guint i = 0; i < profile->rows->len; i++) {
        const Row *row = profile->rows->pdata[i];
        SliceUse key = {row->origin->host->name, .start_ns = row->origin->time_ns};
        guint at;
        if (!g_array_binary_search(uses, &key, compare_uses, &at))
            continue;
        SliceUse *use = &g_array_index(uses, SliceUse, at);
        for (guint e = 0; e < profile->events->len; e++)
            *(are_own ? &use->own : &use->other) += (double)row->amounts[e].samples;
    }
}

static GArray *list_uses(const Profile *own, const Profile *other) {
    GArray *uses = g_array_new(FALSE, FALSE, sizeof(SliceUse));
    for (guint i = 0; i < own->coverage.slices->len; i++) {
        const Gap *slice = &g_array_index(own->coverage.slices, Gap, i);
        SliceUse use = {slice->host, slice->span.from_ns,
                        .seconds = (double)span_ns(slice->span) / NS_PER_SECOND};
        g_array_append_val(uses, use);
    }
    g_array_sort(uses, compare_uses);
    add_rows(uses, own, true);
    add_rows(uses, other, false);
    return uses;
}

/* A slice at either end that has far fewer samples than `rate` gives was filled only in part. */
static double filled_seconds(const SliceUse *end, double rate) {
    double due = rate * end->seconds;
    return end->own < due - 3 * sqrt(due) ? end->own / rate : end->seconds;
}

static double rate_of(const SliceUse *use) {
    return use->seconds > 0 ? use->own / use->seconds : 0;
}

static void add_stretch(Lifetime *lifetime, const SliceUse *first, const SliceUse *last) {
    SliceUse inner = {0};
    for (const SliceUse *use = first + 1; use < last; use++) {
        inner.own += use->own;
        inner.seconds += use->seconds;
    }
    bool has_inner = inner.seconds > 0;
    double rate = has_inner ? rate_of(&inner) : MAX(rate_of(first), rate_of(last));
    lifetime->seconds += inner.seconds + filled_seconds(first, rate) +
                         (last > first ? filled_seconds(last, rate) : 0);
    lifetime->is_rough &= !has_inner;
}

static Lifetime measure(const Profile *own, const Profile *other) {
    g_autoptr(GArray) uses = list_uses(own, other);
    double own_for_other = (double)own->selected / (double)MAX(other->selected, 1);
    Lifetime lifetime = {.is_rough = true};
    const SliceUse *first = NULL, *last = NULL;
    double due = 0; /* since `last`, going by what the other build did */
    for (guint i = 0; i < uses->len; i++) {
        const SliceUse *use = &g_array_index(uses, SliceUse, i);
        if (use->own == 0) {
            due += use->other * own_for_other;
            continue;
        }
        if (last && (due >= TELLING_SAMPLES || last->host != use->host))
            add_stretch(&lifetime, g_steal_pointer(&first), last);
        first = first ?: use;
        last = use;
        due = 0;
    }
    if (last)
        add_stretch(&lifetime, first, last);
    return lifetime;
}

bool lifetimes_measure(const Query *const builds[N_SIDES], Lifetime lifetimes[N_SIDES],
                       GError **error) {
    g_autoptr(Profile) base = count_by_slice(builds[SIDE_BASE], error);
    g_autoptr(Profile) new = base ? count_by_slice(builds[SIDE_NEW], error) : NULL;
    if (!new)
        return false;
    lifetimes[SIDE_BASE] = measure(base, new);
    lifetimes[SIDE_NEW] = measure(new, base);
    return true;
}
