/* The second stage: draws from the candidates, and encodes the result in memory, until it has the
 * right size. They are in the order of their addresses, so each function gets almost exactly its
 * share of a pool. */
#include "lib/retention/thin.h"

#include <math.h>

#include "lib/base/files.h"
#include "lib/exact/exact_counts.h"
#include "lib/format/bytes.h"
#include "lib/format/layout.h"
#include "lib/retention/buckets.h"
#include "lib/retention/candidates.h"
#include "lib/retention/layer_writer.h"
#include "lib/store/digest.h"

#define GUESSED_SAMPLE_BYTES 12
#define CLOSE_ENOUGH 0.97 /* of the bytes that a layer may take */
#define MOST_ATTEMPTS 6   /* but for those that are needed to fit at all */
#define WAITS_SHARE 0.1   /* of the file; or more, if the CPU samples leave it */
#define EXACT_COUNTS_SHARE 0.1
#define LEAST_COUNTS_FOR_OVERVIEW 100U /* a minute; fewer are read soon enough */
#define LEAST_WAITS_PER_MINUTE 20

typedef struct {
    EncodedLayer of[N_LAYERS];
} Layers;

static void layers_clear(Layers *layers) {
    for (Layer layer = 0; layer < N_LAYERS; layer++)
        encoded_layer_clear(&layers->of[layer]);
}
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Layers, layers_clear)

static double layers_bytes(const Layers *layers) {
    size_t bytes = BLOCK_HEADER_SIZE + sizeof(FoldedHead);
    for (Layer layer = 0; layer < N_LAYERS; layer++)
        bytes += layers->of[layer].bytes ? layers->of[layer].bytes->len : 0;
    return (double)bytes;
}

static Pool *pool_of(const Candidates *all, const GArray *pools, const CountRow *row) {
    return &g_array_index(pools, Pool, strata_at(all->strata, row->stratum)->pool);
}

static EncodedLayer encode_samples(const Candidates *all, double per_minute, bool is_thinnest,
                                   uint64_t seed) {
    g_autoptr(GArray) pools = strata_allot(all->strata, per_minute);
    const CountRow *rows = (void *)all->rows->data;
    for (guint i = 0; i < pools->len; i++)
        g_array_index(pools, Pool, i).offered = 0;
    for (guint i = 0; i < all->rows->len; i++)
        if (rows[i].stratum != NO_STRATUM)
            pool_of(all, pools, &rows[i])->offered += rows[i].kept;
    g_autoptr(GArray) kept = g_array_new(FALSE, FALSE, sizeof(CountRow));
    Draw draw = {kept, seed, 0};
    for (guint i = 0; i < all->rows->len; i++)
        if (rows[i].stratum == NO_STRATUM)
            g_array_append_val(kept, rows[i]);
        else
            draw_offer(&draw, pool_of(all, pools, &rows[i]), rows[i]);
    return layer_encode(&(LayerSource){all->manifest, all->manifest, all->stacks, is_thinnest},
                        kept);
}

/* The least that keeps all the candidates. */
static double most_per_minute(const Candidates *all) {
    g_autofree double *kept = g_new0(double, all->manifest->slices->len);
    for (uint32_t i = 0; i < strata_size(all->strata); i++)
        kept[strata_at(all->strata, i)->slice] += (double)strata_at(all->strata, i)->kept;
    double most = 1;
    for (uint32_t i = 0; i < all->manifest->slices->len; i++) /* with a margin for rounding */
        most = MAX(most, 1.001 * kept[i] / bucket_minutes(all->manifest, i));
    return MIN(most, all->per_minute);
}

/* The largest layer of samples that it finds within `bytes`, or else the least that is allowed. */
static EncodedLayer fit_samples(const Candidates *all, double bytes, const ThinOptions *options) {
    double most = most_per_minute(all);
    double least = MIN(most, manifest_is_of_waits(all->manifest) ? LEAST_WAITS_PER_MINUTE
                                                                 : THIN_LEAST_PER_MINUTE);
    /* Each draw makes a row, so that bounds them if counts have many samples. */
    double most_drawn = MAX(THIN_MAX_COUNTS / all->minutes, least);
    double fitting = 0, too_many = INFINITY;
    bool may_all_fit = isinf(all->per_minute) && bytes >= all->rows->len;
    double next = may_all_fit ? most : bytes / GUESSED_SAMPLE_BYTES / all->minutes;
    EncodedLayer best = {0};
    for (int attempt = 1;; attempt++) {
        double tried = next >= most ? most : CLAMP(next, least, most_drawn);
        if (best.bytes && (tried <= fitting || attempt > MOST_ATTEMPTS))
            return best;
        uint64_t seed = options->seed + (uint64_t)attempt * UINT64_C(0x9e3779b97f4a7c15);
        g_auto(EncodedLayer) layer = encode_samples(all, tried, false, seed);
        if (options->pause)
            options->pause(options->data);
        double fullness = (double)layer.bytes->len / MAX(bytes, 1);
        if (fullness > 1 && tried <= least)
            return encode_samples(all, tried, true, seed);
        *(fullness > 1 ? &too_many : &fitting) = tried;
        if (fullness <= 1) {
            EncodedLayer worse = best;
            best = layer;
            layer = worse;
            if (fullness >= CLOSE_ENOUGH)
                return best;
        }
        /* Samples share their stacks, so bytes grow more slowly than they do. */
        next = tried * pow((1 + CLOSE_ENOUGH) / 2 / fullness, attempt < MOST_ATTEMPTS ? 1.3 : 4);
        if (next <= fitting || next >= too_many)
            next = sqrt(fitting * too_many);
    }
}

static EncodedLayer encode_totals(const Candidates *all, Layer layer) {
    uint32_t label = layer == LAYER_OWNERS ? manifest_add_label(all->owners, "[all images]") : 0;
    g_autoptr(Manifest) buckets = manifest_new();
    buckets_add(buckets, all->manifest, layer == LAYER_MINUTES ? NS_PER_MINUTE : NS_PER_HOUR);
    g_autofree MeterPlace *places = buckets_place(buckets, all->manifest);
    g_autoptr(GArray) rows = g_array_new(FALSE, FALSE, sizeof(CountRow));
    for (uint32_t i = 0; places && i < strata_size(all->strata); i++) {
        const Stratum *stratum = strata_at(all->strata, i);
        MeterPlace place =
            places[manifest_slice(all->manifest, stratum->slice)->first_meter + stratum->meter];
        CountRow row = {.image = layer == LAYER_OWNERS ? label : stratum->image,
                        .slice = place.bucket,
                        .meter = place.meter,
                        .task = stratum->owner,
                        .cpu = CPU_ANY,
                        .samples = stratum->exact.samples,
                        .events = stratum->exact.events,
                        .kept = stratum->exact.samples};
        if (row.samples > 0)
            g_array_append_val(rows, row);
    }
    return layer_encode(&(LayerSource){.buckets = buckets, .tables = all->owners}, rows);
}

static uint32_t meter_of(const Candidates *all, const CountRow *row) {
    return manifest_slice(all->manifest, row->slice)->first_meter + row->meter;
}

/* Draws among all the samples of a minute, so that only its total stays exact. */
static EncodedLayer encode_overview(const Candidates *all, uint64_t seed) {
    g_autoptr(Manifest) buckets = manifest_new();
    buckets_add(buckets, all->manifest, NS_PER_MINUTE);
    g_autofree MeterPlace *places = buckets_place(buckets, all->manifest);
    for (uint32_t i = 0; i < buckets->slices->len; i++) {
        manifest_slice(buckets, i)->exact = (Packed){0};
        manifest_slice(buckets, i)->n_programs = 0;
    }
    g_autofree Pool *pools = g_new0(Pool, all->manifest->meters->len + 1);
    const CountRow *rows = (void *)all->rows->data;
    for (guint i = 0; i < all->rows->len; i++) {
        Pool *pool = &pools[meter_of(all, &rows[i])];
        pool->offered += rows[i].kept;
        pool->zones = OVERVIEW_PER_MINUTE;
    }
    g_autoptr(GArray) kept = g_array_new(FALSE, FALSE, sizeof(CountRow));
    Draw draw = {kept, seed, 0};
    for (guint i = 0; places && i < all->rows->len; i++) {
        CountRow row = rows[i];
        uint32_t meter = meter_of(all, &row);
        row.slice = places[meter].bucket;
        row.meter = places[meter].meter;
        draw_offer(&draw, &pools[meter], row);
    }
    return layer_encode(
        &(LayerSource){.buckets = buckets, .tables = all->manifest, .stacks = all->stacks}, kept);
}

/* They lose their CPUs if they take more than `bytes`. */
static void fit_exact_counts(Manifest *buckets, double bytes) {
    for (uint32_t i = 0; i < buckets->slices->len; i++)
        bytes -= (double)manifest_slice(buckets, i)->exact.size;
    for (uint32_t i = 0; bytes < 0 && i < buckets->slices->len; i++)
        exact_counts_merge(buckets, manifest_slice(buckets, i), &(Slice){0}, EXACT_SUM_OF_CPUS);
}

/* Leaves `layers` empty if no part can be read. */
static bool make_layers(Part *const *parts, guint n_parts, double bytes, const ThinOptions *options,
                        Layers *layers, GPtrArray *warnings, GError **error) {
    g_auto(Candidates) all = {0};
    if (!candidates_read(&all, parts, n_parts, options, warnings, error))
        return false;
    if (all.manifest->slices->len == 0)
        return true;
    if (!manifest_is_of_waits(all.manifest)) {
        fit_exact_counts(all.manifest, bytes * EXACT_COUNTS_SHARE);
        layers->of[LAYER_MINUTES] = encode_totals(&all, LAYER_MINUTES);
        layers->of[LAYER_HOURS] = encode_totals(&all, LAYER_HOURS);
        if (all.rows->len > all.manifest->meters->len * LEAST_COUNTS_FOR_OVERVIEW) {
            layers->of[LAYER_OVERVIEW] = encode_overview(&all, options->seed);
            layers->of[LAYER_OWNERS] = encode_totals(&all, LAYER_OWNERS);
        }
    }
    layers->of[LAYER_ADDRESSES] = fit_samples(&all, bytes - layers_bytes(layers), options);
    return true;
}

static bool make_waits(Part *const *parts, guint n_parts, const ThinOptions *options,
                       Layers *layers, GPtrArray *warnings, GError **error) {
    g_autoptr(GPtrArray) inputs = g_ptr_array_new_with_free_func((GDestroyNotify)part_free);
    double spare_bytes = (double)options->bytes;
    for (guint i = 0; i < n_parts; i++) {
        spare_bytes -= (double)(part_disk_bytes(parts[i]) - part_summary(parts[i])->waits_size);
        GError *problem = NULL;
        if (!part_has_waits(parts[i]))
            continue;
        Part *waits = part_open_waits(parts[i], &problem);
        if (waits)
            g_ptr_array_add(inputs, waits);
        else if (!damage_tolerate(problem, warnings, error))
            return false;
    }
    ThinOptions own = *options;
    own.seed = ~own.seed;
    return make_layers((Part *const *)inputs->pdata, inputs->len,
                       MAX((double)options->bytes * WAITS_SHARE, spare_bytes), &own, layers,
                       warnings, error);
}

/* A head is too short to be compressed, so its size is known. */
static void append_layers(GString *file, const Layers *layers, bool waits_follow) {
    FoldedHead head = {0};
    uint64_t at = file->len + BLOCK_HEADER_SIZE + sizeof head;
    for (Layer layer = 0; layer < N_LAYERS; layer++) {
        const EncodedLayer *own = &layers->of[layer];
        head.layer_at_le[layer] = own->bytes ? GUINT64_TO_LE(at + own->summary_at) : 0;
        at += own->bytes ? own->bytes->len : 0;
    }
    head.waits_at_le = waits_follow ? GUINT64_TO_LE(at) : 0;
    block_append(file, BLOCK_FOLDED, NULL, &head, sizeof head);
    for (Layer layer = 0; layer < N_LAYERS; layer++)
        if (layers->of[layer].bytes)
            put_bytes(file, layers->of[layer].bytes->str, layers->of[layer].bytes->len);
}

/* A name is never used for other bytes, since a reader may still know it. So it ends with how many
 * times its oldest samples have been written thus. */
static char *thinned_name(const Store *store, Part *const *parts, guint n_parts) {
    uint64_t generation = 0;
    for (guint i = 0; i < n_parts; i++) {
        const char *last_word = strrchr(part_epoch_name(parts[i]), '-');
        if (part_folding(parts[i]) == FOLDING_THINNED && last_word)
            generation = MAX(generation, g_ascii_strtoull(last_word + 1, NULL, 10));
    }
    const PartSummary *first = part_summary(parts[0]);
    g_autofree char *start = layout_epoch_name(first->first_sequence, first->first_start_ns);
    g_autofree char *stem =
        g_strdup_printf("%s-%012" G_GUINT64_FORMAT "-%04" G_GUINT64_FORMAT, start,
                        part_summary(parts[n_parts - 1])->last_sequence, generation + 1);
    return folder_unused_name(store->epochs_fd, stem, THINNED_SUFFIX);
}

bool thin_parts(const Store *store, guint first, guint n, const ThinOptions *options,
                GPtrArray *warnings, GError **error) {
    Part *const *parts = (Part *const *)store->parts->pdata + first;
    g_auto(Layers) waits = {0};
    g_auto(Layers) samples = {0};
    if (!make_waits(parts, n, options, &waits, warnings, error))
        return false;
    bool has_waits = waits.of[LAYER_ADDRESSES].bytes != NULL;
    double bytes = (double)options->bytes - (has_waits ? layers_bytes(&waits) : 0);
    if (!make_layers(parts, n, bytes, options, &samples, warnings, error))
        return false;
    if (!samples.of[LAYER_ADDRESSES].bytes)
        return true;
    g_autoptr(GString) file = g_string_new(NULL);
    append_layers(file, &samples, has_waits);
    if (has_waits)
        append_layers(file, &waits, false);
    if (file->len + 2 * layout_block_bytes(store->fd) > options->room_bytes)
        return FAIL(error, ERROR_OVER_QUOTA, "there is no room to thin; raise max-size");
    g_autofree char *name = thinned_name(store, parts, n);
    return file_publish(store->epochs_fd, name, file->str, file->len, STORE_FILE_MODE, error);
}

bool thin_to_digest(const Store *store, Part *epoch, const ThinOptions *options, GError **error) {
    g_auto(Layers) layers = {0};
    g_autoptr(GPtrArray) damage = g_ptr_array_new_with_free_func(g_free);
    if (!make_layers(&epoch, 1, (double)options->bytes, options, &layers, damage, error))
        return false;
    if (damage->len > 0 || !layers.of[LAYER_ADDRESSES].bytes)
        return true;
    g_autoptr(GString) file = g_string_new(NULL);
    append_layers(file, &layers, false);
    if (file->len + 2 * layout_block_bytes(store->fd) > options->room_bytes)
        return FAIL(error, ERROR_OVER_QUOTA, "there is no room for a digest");
    g_autofree char *name = digest_path(epoch);
    return file_publish(store->epochs_fd, name, file->str, file->len, STORE_FILE_MODE, error);
}
