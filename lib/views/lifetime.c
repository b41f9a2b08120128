#include "lib/views/lifetime.h"

#include <math.h>

/* A silence in which this many samples were due is no accident. */
#define TELLING_SAMPLES 20

typedef struct {
    const char *host;
    int64_t start_ns;
    double seconds;
    double own, other;         /* samples of this build, and of the one that it is compared with */
    int64_t first_ns, last_ns; /* the times of its first and last sample here; 0 if unknown */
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
    query.selection.patterns[SELECT_SYMBOL] = query.selection.patterns[SELECT_FUNCTION] = NULL;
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

typedef struct {
    GArray *uses;
    const GPtrArray *images;
} EndSearch;

static void note_span(GArray *uses, const Manifest *manifest, Span sampled) {
    for (uint32_t i = 0; !span_is_empty(sampled) && i < manifest->slices->len; i++) {
        const Slice *slice = manifest_slice(manifest, i);
        SliceUse key = {manifest_host(manifest, slice->host)->name, .start_ns = slice->start_ns};
        guint at;
        if (!g_array_binary_search(uses, &key, compare_uses, &at))
            continue;
        SliceUse *use = &g_array_index(uses, SliceUse, at);
        Span span = slice_span(slice);
        if (sampled.from_ns >= span.from_ns && sampled.from_ns <= span.to_ns)
            use->first_ns = MIN(use->first_ns ?: TIME_LATEST, sampled.from_ns);
        if (sampled.to_ns >= span.from_ns && sampled.to_ns <= span.to_ns)
            use->last_ns = MAX(use->last_ns, sampled.to_ns);
    }
}

static bool note_ends(const HistoryPart *part, void *data, GError **error G_GNUC_UNUSED) {
    const EndSearch *search = data;
    for (uint32_t i = 0; i < part->manifest->images->len; i++) {
        const ImageEntry *entry = manifest_image(part->manifest, i);
        for (guint own = 0; own < search->images->len; own++)
            if (image_id_equal(&entry->id, &((const Image *)search->images->pdata[own])->id))
                note_span(search->uses, part->manifest, entry->sampled);
    }
    return true;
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
    double samples = inner.own + first->own + (last > first ? last->own : 0);
    if (first->first_ns > 0 && last->last_ns > first->first_ns && samples >= TELLING_SAMPLES) {
        double before_last = last > first ? first->seconds + inner.seconds : 0;
        int64_t shift_ns = (last->last_ns - last->start_ns) - (first->first_ns - first->start_ns);
        /* The first and last sample have one interval less between them than there are samples. */
        lifetime->seconds +=
            (before_last + (double)shift_ns / NS_PER_SECOND) * samples / (samples - 1);
        lifetime->is_rough = false;
        return;
    }
    bool has_inner = inner.seconds > 0;
    double rate = has_inner ? rate_of(&inner) : MAX(rate_of(first), rate_of(last));
    lifetime->seconds += inner.seconds + filled_seconds(first, rate) +
                         (last > first ? filled_seconds(last, rate) : 0);
    lifetime->is_rough &= !has_inner;
}

static bool measure(const Query *build, const Profile *own, const Profile *other, Lifetime *result,
                    GError **error) {
    g_autoptr(GArray) uses = list_uses(own, other);
    g_autoptr(GPtrArray) images = profile_sampled_images(own);
    if (!history_walk(&build->selection, note_ends, &(EndSearch){uses, images}, &SPAN_EMPTY, NULL,
                      error))
        return false;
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
    *result = lifetime;
    return true;
}

bool lifetimes_measure(const Query *const builds[N_SIDES], Lifetime lifetimes[N_SIDES],
                       GError **error) {
    g_autoptr(Profile) base = count_by_slice(builds[SIDE_BASE], error);
    g_autoptr(Profile) new = base ? count_by_slice(builds[SIDE_NEW], error) : NULL;
    return new &&measure(builds[SIDE_BASE], base, new, &lifetimes[SIDE_BASE], error) &&
           measure(builds[SIDE_NEW], new, base, &lifetimes[SIDE_NEW], error);
}
