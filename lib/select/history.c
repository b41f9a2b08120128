#include "lib/select/history.h"

#include "lib/base/files.h"
#include "lib/base/hash.h"
#include "lib/base/parallel.h"
#include "lib/format/layout.h"
#include "lib/select/overlaps.h"
#include "lib/store/digest.h"
#include "lib/store/saved.h"

#define MOST_DESCRIBED 200

typedef struct {
    const char *path;
    bool is_in_folder, overlaps_itself;
    unsigned ranks; /* a bit for each that it has been seen to have parts of */
} Source;

typedef struct {
    const Selection *selection;
    HistoryVisitor *visit;
    void *data;
    Span *whole;
    GPtrArray *warnings;
    GArray *sources;
    Overlaps *overlaps;
    GHashTable *strings;
    unsigned rank;  /* of the parts that this pass visits */
    bool widens;    /* any slice in which the range starts is wanted */
    bool may_widen; /* there is such a slice */
    bool has_visited, has_visited_thinned;
} Walk;

Span slice_span(const Slice *slice) {
    Span span = {.from_ns = slice->start_ns};
    if (__builtin_add_overflow(slice->start_ns, slice->duration_ns, &span.to_ns))
        span.to_ns = TIME_LATEST;
    return span;
}

bool history_tolerate(GError *failure, GPtrArray *warnings, GError **error) {
    if (!error_is(failure, ERROR_DAMAGED) && !error_is(failure, ERROR_NOT_FOUND)) {
        g_propagate_error(error, failure);
        return false;
    }
    if (warnings)
        g_ptr_array_add(warnings,
                        g_strdup_printf("%s; what it held is left out", failure->message));
    g_error_free(failure);
    return true;
}

char *history_describe_limits(const char *first, const char *second) {
    g_autofree char *both =
        g_strdup_printf("%.*s%s%.*s", MOST_DESCRIBED + 1, first, *first && *second ? " " : "",
                        MOST_DESCRIBED + 1, second);
    return g_strdelimit(
        g_strdup_printf("%.*s%s", MOST_DESCRIBED, both, strlen(both) > MOST_DESCRIBED ? "..." : ""),
        "\n", ' ');
}

static void choose_layer(const Walk *walk, const HistoryPart *current, const Offer *offer) {
    Part *part = current->part;
    const Selection *selection = walk->selection;
    const PartSummary *summary = part_summary(part);
    bool by_hour = selection->totals == TOTALS_BY_HOUR && !offer &&
                   summary->first_start_ns >= current->range.since_ns &&
                   summary->last_start_ns < current->range.until_ns;
    if (by_hour && ((selection->ignores_images && part_choose_layer(part, LAYER_OWNERS)) ||
                    part_choose_layer(part, LAYER_HOURS)))
        return;
    if (selection->overview && part_choose_layer(part, LAYER_OVERVIEW))
        return;
    bool by_minute = part_folding(part) == FOLDING_THINNED ? selection->totals != TOTALS_NONE
                                                           : selection->by_minute;
    if (!by_minute || !part_choose_layer(part, LAYER_MINUTES))
        part_choose_layer(part, LAYER_ADDRESSES);
}

static bool visit_shares(const Walk *walk, HistoryPart *current, const Offer *offer,
                         GError **error) {
    g_autoptr(GArray) shares =
        overlaps_enter(walk->overlaps, offer, current->manifest, current->wanted, error);
    for (guint i = 0; shares && i < shares->len; i++) {
        const Share *share = &g_array_index(shares, Share, i);
        current->wanted = share->wanted;
        current->is_counted = share->is_counted;
        current->repeated = share->repeated;
        current->is_again = i > 0;
        choose_layer(walk, current, offer);
        if (!walk->visit(current, walk->data, error))
            return false;
    }
    return shares != NULL;
}

/* Ranges that meet must not share a slice, so a slice belongs to the range in which it starts. A
 * range that is shorter than a slice, or that would be empty, also takes the one that it starts in.
 */
static bool is_wanted(Walk *walk, const Slice *slice, TimeRange range) {
    if (slice->start_ns >= range.until_ns || slice_last_start_ns(slice) >= range.since_ns)
        return slice->start_ns < range.until_ns;
    uint64_t length_ns = span_ns((Span){range.since_ns, range.until_ns});
    int64_t end_ns = slice_span(slice).to_ns;
    if (length_ns == 0 || span_ns((Span){range.since_ns, end_ns}) < MIN(SHORTEST_GAP_NS, length_ns))
        return false;
    walk->may_widen = true;
    return walk->widens || length_ns < span_ns((Span){slice_last_start_ns(slice), end_ns});
}

static Manifest *read_manifest(const Selection *selection, Part *part, GError **error) {
    bool kinds_suffice = selection->ignores_processes && !selection->patterns[SELECT_PID] &&
                         !selection->patterns[SELECT_TID];
    return part_read_manifest_with(part, kinds_suffice ? KINDS_OF_TASKS : EACH_TASK, error);
}

static bool meets_range(const Part *part, TimeRange range) {
    const PartSummary *summary = part_summary(part);
    return summary->end_ns >= range.since_ns && summary->first_start_ns < range.until_ns;
}

/* `offer` is NULL where no slice can come twice. `*ahead` is taken, if it holds the manifest. */
static bool walk_part(Walk *walk, HistoryPart *current, const Offer *offer, Manifest **ahead,
                      GError **error) {
    choose_layer(walk, current, offer);
    const PartSummary *summary = part_summary(current->part);
    TimeRange range = current->range;
    span_widen(walk->whole, (Span){summary->first_start_ns, summary->end_ns});
    if (!meets_range(current->part, range))
        return true;

    GError *failure = NULL;
    g_autoptr(Manifest) manifest =
        g_steal_pointer(ahead) ?: read_manifest(walk->selection, current->part, &failure);
    if (!manifest)
        return history_tolerate(failure, walk->warnings, error);
    g_autofree bool *wanted = g_new(bool, manifest->slices->len);
    bool any = false;
    for (uint32_t i = 0; i < manifest->slices->len; i++) {
        const Slice *slice = manifest_slice(manifest, i);
        bool has_waits = !slice->no_waits && (current->archive || part_has_waits(current->part));
        wanted[i] = is_wanted(walk, slice, range) &&
                    (has_waits || walk->selection->samples != SAMPLES_BESIDE_WAITS);
        wanted[i] &=
            slice->exact.size > 0 || walk->selection->samples != SAMPLES_BESIDE_EXACT_COUNTS;
        any |= wanted[i];
    }
    walk->has_visited |= any;
    walk->has_visited_thinned |= any && part_folding(current->part) == FOLDING_THINNED;
    current->manifest = manifest;
    current->wanted = wanted;
    return !any || (offer ? visit_shares(walk, current, offer, error)
                          : walk->visit(current, walk->data, error));
}

/* NULL if the part itself is to be read, as it is if its digest is damaged. */
static Part *choose_digest(const Walk *walk, const Store *store, const HistoryPart *current) {
    const Selection *selection = walk->selection;
    const PartSummary *summary = part_summary(current->part);
    bool is_coarse = (selection->totals || selection->overview) && walk->has_visited_thinned;
    bool suffices = (selection->prefers_digests || (selection->takes_digests && is_coarse)) &&
                    selection->samples == SAMPLES_OF_CPUS &&
                    summary->first_start_ns >= current->range.since_ns &&
                    summary->last_start_ns < current->range.until_ns;
    g_autoptr(Part) digest = suffices ? digest_open(store, current->part, NULL) : NULL;
    if (!digest)
        return NULL;
    choose_layer(walk, &(HistoryPart){.part = digest, .range = current->range}, NULL);
    return digest_layer_is_sound(digest) ? g_steal_pointer(&digest) : NULL;
}

static Store *open_store(const Selection *selection, const char *path, TimeRange *range,
                         GError **error) {
    *range = selection->range;
    if (!selection->saved)
        return store_open_any(path, error);
    if (archive_is_at(path)) {
        error_set(error, ERROR_USAGE,
                  "%s is an archive, which has no saved ranges; select with --since and --until",
                  path);
        return NULL;
    }
    auto_fd int fd = layout_open(path, error);
    SavedRange saved;
    Store *store = fd >= 0 ? saved_open(fd, path, selection->saved, &saved, error) : NULL;
    if (store)
        *range =
            (TimeRange){MAX(range->since_ns, saved.since_ns), MIN(range->until_ns, saved.until_ns)};
    return store;
}

/* For each of an archive's selections, its `rows` as an Offer has them. */
static const char **intern_rows(const Walk *walk, const Archive *archive) {
    guint n = archive ? archive->selections->len : 0;
    const char **rows = g_new(const char *, n + 1);
    for (guint i = 0; i < n; i++) {
        const char *text = g_array_index(archive->selections, ArchiveSelection, i).rows;
        rows[i] = *text ? text_set_intern(walk->strings, text) : NULL;
    }
    return rows;
}

/* One pass over the parts of one source. */
typedef struct {
    Walk *walk;
    guint number; /* of the source */
    const Store *store;
    TimeRange range;
    bool may_repeat;
    const char **rows;
    Manifest *ahead[PARALLEL_DEPTH]; /* by part, modulo the depth */
    gint has_failed;
    GError **error;
} Pass;

static bool is_read_ahead(const Pass *pass, const Part *part) {
    return !pass->may_repeat && part_folding(part) == FOLDING_THINNED &&
           meets_range(part, pass->range);
}

/* A month has hundreds of thinned files, whose tables take about as long to read as
 * the counts that most questions want. walk_part() reads one again if this fails, and so reports
 * why. */
static void read_ahead(size_t index, void *data) {
    Pass *pass = data;
    HistoryPart next = {.part = pass->store->parts->pdata[index], .range = pass->range};
    if (g_atomic_int_get(&pass->has_failed) || !is_read_ahead(pass, next.part))
        return;
    choose_layer(pass->walk, &next, NULL);
    pass->ahead[index % PARALLEL_DEPTH] = read_manifest(pass->walk->selection, next.part, NULL);
}

static void pass_part(size_t index, void *data) {
    Pass *pass = data;
    g_autoptr(Manifest) ahead = g_steal_pointer(&pass->ahead[index % PARALLEL_DEPTH]);
    if (g_atomic_int_get(&pass->has_failed))
        return;
    Walk *walk = pass->walk;
    Source *source = &g_array_index(walk->sources, Source, pass->number);
    const Store *store = pass->store;
    const ArchivePart *entry = store->archive ? store->archived->pdata[index] : NULL;
    const char *rows = entry ? pass->rows[entry->selection] : NULL;
    HistoryPart current = {
        .store = source->path,
        .part = store->parts->pdata[index],
        .range = pass->range,
        .progress = (pass->number + (double)index / store->parts->len) / walk->sources->len,
        .archive = store->archive,
        .limits =
            entry ? &g_array_index(store->archive->selections, ArchiveSelection, entry->selection)
                  : NULL,
        .is_whole = !entry || (entry->is_whole && !rows)};
    Offer offer = {source->path, rows, current.is_whole, part_folding(current.part)};
    if (source->overlaps_itself && part_epoch_name(current.part)) {
        g_autofree char *path =
            g_build_filename(source->path, STORE_EPOCHS, part_epoch_name(current.part), NULL);
        offer.source = text_set_intern(walk->strings, path);
    }
    g_autoptr(Part) digest = pass->may_repeat ? NULL : choose_digest(walk, store, &current);
    current.part = digest ?: current.part;
    unsigned rank = pass->may_repeat ? offer_rank(&offer) : 0;
    source->ranks |= 1U << rank;
    if (rank == walk->rank &&
        !walk_part(walk, &current, pass->may_repeat ? &offer : NULL, &ahead, pass->error))
        g_atomic_int_set(&pass->has_failed, true);
}

/* Thinning only raises a part's rank, so a later pass meets whatever changes between two. */
static bool walk_source(Walk *walk, guint number, GError **error) {
    Source *source = &g_array_index(walk->sources, Source, number);
    GError *failure = NULL;
    TimeRange range;
    g_autoptr(Store) store =
        open_store(walk->selection, source->path, &range, source->is_in_folder ? &failure : error);
    if (!store)
        return failure && history_tolerate(failure, walk->warnings, error);
    if (walk->selection->samples == SAMPLES_OF_WAITS && !store_turn_to_waits(store, error))
        return false;
    for (guint i = 0; walk->warnings && walk->rank == 0 && i < store->warnings->len; i++)
        g_ptr_array_add(walk->warnings, g_strdup(store->warnings->pdata[i]));

    source->overlaps_itself |= store->overlaps->len > 0;
    bool may_repeat = walk->sources->len > 1 || store->archive || source->overlaps_itself;
    g_autofree const char **rows = intern_rows(walk, store->archive);
    Pass pass = {walk, number, store, range, may_repeat, rows, .error = error};
    size_t n_ahead = 0;
    for (guint i = 0; i < store->parts->len; i++)
        n_ahead += is_read_ahead(&pass, store->parts->pdata[i]);
    parallel_run((ParallelJobs){read_ahead, pass_part, &pass, .is_serial = n_ahead < 2},
                 store->parts->len);
    return !pass.has_failed;
}

static void list_sources(Walk *walk) {
    for (const char *const *path = walk->selection->stores; *path; path++) {
        g_autoptr(GPtrArray) paths = g_ptr_array_new_with_free_func(g_free);
        bool is_folder = store_list_sources(*path, paths, walk->warnings);
        for (guint i = 0; i < paths->len; i++) {
            Source source = {is_folder ? text_set_intern(walk->strings, paths->pdata[i]) : *path,
                             is_folder, .ranks = 1};
            g_array_append_val(walk->sources, source);
        }
    }
}

static bool walk_ranks(Walk *walk, GError **error) {
    for (walk->rank = 0; walk->rank < N_RANKS; walk->rank++)
        for (guint i = 0; i < walk->sources->len; i++)
            if (g_array_index(walk->sources, Source, i).ranks >> walk->rank & 1 &&
                !walk_source(walk, i, error))
                return false;
    return true;
}

bool history_walk(const Selection *selection, HistoryVisitor *visit, void *data, Span *whole,
                  GPtrArray *warnings, GError **error) {
    g_autoptr(GArray) sources = g_array_new(FALSE, FALSE, sizeof(Source));
    g_autoptr(Overlaps) overlaps = overlaps_new();
    g_autoptr(GHashTable) strings = text_set_new();
    Walk walk = {selection, visit, data, whole, warnings, sources, overlaps, .strings = strings};
    list_sources(&walk);
    guint n_warnings = warnings ? warnings->len : 0;
    if (!walk_ranks(&walk, error))
        return false;
    if (walk.has_visited || !walk.may_widen)
        return true;
    if (warnings)
        g_ptr_array_set_size(warnings, (gint)n_warnings);
    walk.widens = true;
    return walk_ranks(&walk, error);
}
