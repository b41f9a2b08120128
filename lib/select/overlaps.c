#include "lib/select/overlaps.h"

#include "lib/base/hash.h"
#include "lib/base/numbering.h"
#include "lib/base/order.h"
#include "lib/base/wording.h"
#include "lib/select/history.h"

/* Each share has the part read again, and each part is compared with those that overlap it. */
#define MOST_SHARES 64
#define FREE_STEPS (UINT64_C(1) << 29)
#define STEPS_FOR_AN_ITEM 64

#define TOTALS UINT32_MAX /* in place of an image: every holder has those of its slices */
#define NO_SHARE UINT32_MAX

/* Consecutive slices, or one bucket. */
typedef struct {
    uint64_t first;
    uint32_t more, run;
} Claim;

/* A part that has been entered. */
typedef struct {
    Offer offer;
    GArray *images; /* uint32_t, sorted: those with samples; NULL if it is whole */
    GArray *claims; /* Claim, sorted */
} Holder;

typedef struct {
    uint8_t id[16];
    uint32_t number;
    GArray *holdings; /* Holding */
} Run;

typedef struct {
    const Holder *holder;
    uint64_t first, last; /* of all its claims in the run */
} Holding;

/* What one claim has of the slice or bucket in hand, counted from the start of that. */
typedef struct {
    const Holder *holder;
    uint64_t first, last;
    uint64_t is_misfit; /* a bucket of the same rank, with other ends */
} Piece;

struct Overlaps {
    GHashTable *runs;  /* a set of Run */
    Numbering *images; /* ImageId */
    GPtrArray *holders;
    uint64_t steps, allowed_steps;
};

/* A part as it is entered. */
typedef struct {
    Overlaps *overlaps;
    const Manifest *manifest;
    Holder *holder;
    Run *run;
    GPtrArray *rivals;     /* Holder *: those of the run that overlap the part */
    GArray *pieces;        /* Piece, by `first` */
    GByteArray *verdicts;  /* whether each image has been met, and last whether the totals have */
    GPtrArray *share_keys; /* each share's verdicts */
    GArray *shares;
} Entry;

static void holder_free(void *data) {
    Holder *holder = data;
    g_clear_pointer(&holder->images, g_array_unref);
    g_array_unref(holder->claims);
    g_free(holder);
}

static void run_free(void *run) {
    g_array_unref(((Run *)run)->holdings);
    g_free(run);
}

static void share_clear(void *data) {
    Share *share = data;
    g_free(share->wanted);
    g_clear_pointer(&share->repeated, g_hash_table_unref);
}

Overlaps *overlaps_new(void) {
    Overlaps *overlaps = g_new0(Overlaps, 1);
    /* A run's id is as long as an image's. */
    overlaps->runs = g_hash_table_new_full(hash_id, image_id_equal, run_free, NULL);
    overlaps->images = numbering_new(sizeof(ImageId));
    overlaps->holders = g_ptr_array_new_with_free_func(holder_free);
    overlaps->allowed_steps = FREE_STEPS;
    return overlaps;
}

void overlaps_free(Overlaps *overlaps) {
    if (!overlaps)
        return;
    g_hash_table_unref(overlaps->runs);
    numbering_free(overlaps->images);
    g_ptr_array_unref(overlaps->holders);
    g_free(overlaps);
}

static int compare_numbers(const void *left, const void *right) {
    return ORDER(*(const uint32_t *)left, *(const uint32_t *)right);
}

static Holder *holder_new(Overlaps *overlaps, const Offer *offer, const Manifest *manifest) {
    Holder *holder = g_new0(Holder, 1);
    holder->offer = *offer;
    holder->claims = g_array_new(FALSE, FALSE, sizeof(Claim));
    g_ptr_array_add(overlaps->holders, holder);
    if (offer->is_whole)
        return holder;
    holder->images = g_array_new(FALSE, FALSE, sizeof(uint32_t));
    for (uint32_t i = 0; i < manifest->images->len; i++)
        if (manifest_image(manifest, i)->samples) {
            uint32_t number = numbering_add(overlaps->images, &manifest_image(manifest, i)->id);
            g_array_append_val(holder->images, number);
        }
    g_array_sort(holder->images, compare_numbers);
    return holder;
}

static bool holds(const Holder *holder, uint32_t image) {
    return image == TOTALS || !holder->images ||
           g_array_binary_search(holder->images, &image, compare_numbers, NULL);
}

static void enter_run(Entry *entry, const Slice *from) {
    Overlaps *overlaps = entry->overlaps;
    Run *run = g_hash_table_lookup(overlaps->runs, from->run);
    if (!run) {
        run = g_new(Run, 1);
        memcpy(run->id, from->run, sizeof run->id);
        run->number = g_hash_table_size(overlaps->runs);
        run->holdings = g_array_new(FALSE, FALSE, sizeof(Holding));
        g_hash_table_add(overlaps->runs, run);
    }
    const Manifest *manifest = entry->manifest;
    uint64_t last = slice_last_sequence(manifest_slice(manifest, manifest->slices->len - 1));
    g_ptr_array_set_size(entry->rivals, 0);
    for (guint i = 0; i < run->holdings->len; i++) {
        const Holding *holding = &g_array_index(run->holdings, Holding, i);
        if (holding->last >= from->sequence && holding->first <= last)
            g_ptr_array_add(entry->rivals, (Holder *)holding->holder);
    }
    overlaps->steps += run->holdings->len;
    entry->run = run;
}

/* The index of the first claim that does not end before `sequence`. */
static guint find_claim(const GArray *claims, uint64_t sequence) {
    guint low = 0, high = claims->len;
    while (low < high) {
        guint middle = low + (high - low) / 2;
        const Claim *claim = &g_array_index(claims, Claim, middle);
        if (claim->first + claim->more < sequence)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

static int compare_pieces(const void *left, const void *right) {
    return ORDER(((const Piece *)left)->first, ((const Piece *)right)->first);
}

static void gather_pieces(Entry *entry, const Slice *slice) {
    const Offer *offer = &entry->holder->offer;
    uint64_t first = slice->sequence, last = slice_last_sequence(slice);
    g_array_set_size(entry->pieces, 0);
    for (guint r = 0; r < entry->rivals->len; r++) {
        const Holder *rival = entry->rivals->pdata[r];
        bool is_peer = offer->folding && offer_rank(&rival->offer) == offer_rank(offer);
        for (guint c = find_claim(rival->claims, first); c < rival->claims->len; c++) {
            const Claim *claim = &g_array_index(rival->claims, Claim, c);
            uint64_t end = claim->first + claim->more;
            entry->overlaps->steps += 8;
            if (claim->first > last)
                break;
            Piece piece = {rival, MAX(claim->first, first) - first, MIN(end, last) - first,
                           is_peer && (claim->first != first || end != last)};
            if (claim->run == entry->run->number)
                g_array_append_val(entry->pieces, piece);
        }
    }
    entry->overlaps->steps += entry->rivals->len;
    g_array_sort(entry->pieces, compare_pieces);
}

static bool refuse(const Offer *mine, const Offer *other, const Slice *slice, bool for_selections,
                   GError **error) {
    g_autofree char *when = time_format_span(slice->start_ns, slice_span(slice).to_ns, "%T");
    if (!for_selections)
        return FAIL(error, ERROR_UNSUPPORTED,
                    "%s and %s both have samples of %s, where one has merged them and the other "
                    "has only some of those slices, so the overlap cannot be separated; give only "
                    "one of the two, or leave that time out %s",
                    other->source, mine->source, when,
                    wording("with --since or --until", "of the range"));
    g_autofree char *theirs = history_describe_limits("", other->rows);
    g_autofree char *ours = history_describe_limits("", mine->rows);
    return FAIL(error, ERROR_UNSUPPORTED,
                "%s (%s) and %s (%s) have different selections of one image's samples of %s, so "
                "the overlap cannot be separated; give only one of the two, or write one archive "
                "that selects both",
                other->source, theirs, mine->source, ours, when);
}

/* Fails unless the pieces have all of the image's samples in the slice, or none. */
static bool judge(Entry *entry, const Slice *slice, uint32_t image, bool *is_met, GError **error) {
    const Offer *mine = &entry->holder->offer, *other = NULL;
    bool for_selections = false;
    uint64_t covered = 0;
    for (guint i = 0; i < entry->pieces->len; i++) {
        const Piece *piece = &g_array_index(entry->pieces, Piece, i);
        if (!holds(piece->holder, image))
            continue;
        other = &piece->holder->offer;
        for_selections = image != TOTALS && other->rows && other->rows != mine->rows;
        if (!for_selections && !piece->is_misfit && piece->first <= covered)
            covered = MAX(covered, piece->last + 1);
    }
    *is_met = covered > slice->more_slices;
    return !other || *is_met || refuse(mine, other, slice, for_selections, error);
}

static bool fail_tangled(const Entry *entry, GError **error) {
    return FAIL(error, ERROR_TOO_MANY,
                "%s overlaps itself or the other sources in too many ways; read fewer of them at "
                "a time, or a shorter range",
                entry->holder->offer.source);
}

static bool has_steps_left(const Entry *entry, GError **error) {
    return entry->overlaps->steps <= entry->overlaps->allowed_steps || fail_tangled(entry, error);
}

static void add_share(Entry *entry) {
    const Manifest *manifest = entry->manifest;
    const GByteArray *verdicts = entry->verdicts;
    Share share = {g_new0(bool, manifest->slices->len), verdicts->data[manifest->images->len],
                   NULL};
    for (uint32_t i = 0; i < manifest->images->len; i++) {
        if (!verdicts->data[i])
            continue;
        share.repeated = share.repeated ?: g_hash_table_new(hash_id, image_id_equal);
        g_hash_table_add(share.repeated, &manifest_image(manifest, i)->id);
    }
    g_array_append_val(entry->shares, share);
    g_ptr_array_add(entry->share_keys, g_memdup2(verdicts->data, verdicts->len));
}

/* The number of the share for slices with the pieces in hand; NO_SHARE if they bring no news. */
static bool choose_share(Entry *entry, const Slice *slice, uint32_t *share, GError **error) {
    const Manifest *manifest = entry->manifest;
    uint32_t n_images = manifest->images->len;
    entry->overlaps->steps += (uint64_t)(n_images + 1) * (8 * entry->pieces->len + 1);
    if (!has_steps_left(entry, error))
        return false;
    bool has_news = false;
    for (uint32_t i = 0; i <= n_images; i++) {
        const ImageEntry *image = i < n_images ? manifest_image(manifest, i) : NULL;
        bool matters = !image || image->samples, is_met = false;
        if (matters && entry->pieces->len &&
            !judge(entry, slice,
                   image ? numbering_add(entry->overlaps->images, &image->id) : TOTALS, &is_met,
                   error))
            return false;
        entry->verdicts->data[i] = is_met;
        has_news |= matters && !is_met;
    }
    *share = has_news ? 0 : NO_SHARE;
    while (*share < entry->shares->len &&
           memcmp(entry->share_keys->pdata[*share], entry->verdicts->data, n_images + 1) != 0)
        ++*share;
    if (*share == entry->shares->len)
        add_share(entry);
    return entry->shares->len <= MOST_SHARES || fail_tangled(entry, error);
}

static void add_claim(Entry *entry, const Slice *slice) {
    GArray *claims = entry->holder->claims, *holdings = entry->run->holdings;
    Claim *claim = claims->len ? &g_array_index(claims, Claim, claims->len - 1) : NULL;
    if (claim && !entry->holder->offer.folding && claim->run == entry->run->number &&
        claim->first + claim->more + 1 == slice->sequence)
        claim->more++;
    else
        g_array_append_vals(
            claims, &(Claim){slice->sequence, (uint32_t)slice->more_slices, entry->run->number}, 1);
    if (!holdings->len ||
        g_array_index(holdings, Holding, holdings->len - 1).holder != entry->holder)
        g_array_append_vals(holdings, &(Holding){entry->holder, slice->sequence, 0}, 1);
    g_array_index(holdings, Holding, holdings->len - 1).last = slice_last_sequence(slice);
}

static bool same_pieces(const GArray *a, const GArray *b) {
    return a->len == b->len && (!a->len || memcmp(a->data, b->data, a->len * sizeof(Piece)) == 0);
}

static bool enter_slices(Entry *entry, const bool *in_range, GError **error) {
    g_autoptr(GArray) judged_pieces = g_array_new(FALSE, FALSE, sizeof(Piece));
    const Slice *judged = NULL;
    uint32_t share = NO_SHARE;
    for (uint32_t i = 0; i < entry->manifest->slices->len; i++) {
        const Slice *slice = manifest_slice(entry->manifest, i);
        if (!in_range[i])
            continue;
        if (!entry->run || memcmp(entry->run->id, slice->run, sizeof slice->run) != 0)
            enter_run(entry, slice);
        gather_pieces(entry, slice);
        if (!has_steps_left(entry, error))
            return false;
        if (!judged || !same_pieces(judged_pieces, entry->pieces) ||
            (judged_pieces->len && judged->more_slices != slice->more_slices)) {
            if (!choose_share(entry, slice, &share, error))
                return false;
            judged = slice;
            g_array_append_vals(g_array_set_size(judged_pieces, 0), entry->pieces->data,
                                entry->pieces->len);
        }
        if (share == NO_SHARE)
            continue;
        g_array_index(entry->shares, Share, share).wanted[i] = true;
        add_claim(entry, slice);
    }
    return true;
}

GArray *overlaps_enter(Overlaps *overlaps, const Offer *offer, const Manifest *manifest,
                       const bool *in_range, GError **error) {
    g_autoptr(GPtrArray) rivals = g_ptr_array_new();
    g_autoptr(GArray) pieces = g_array_new(FALSE, FALSE, sizeof(Piece));
    g_autoptr(GByteArray) verdicts =
        g_byte_array_set_size(g_byte_array_new(), manifest->images->len + 1);
    g_autoptr(GPtrArray) share_keys = g_ptr_array_new_with_free_func(g_free);
    g_autoptr(GArray) shares = g_array_new(FALSE, FALSE, sizeof(Share));
    g_array_set_clear_func(shares, share_clear);
    overlaps->allowed_steps +=
        STEPS_FOR_AN_ITEM * ((uint64_t)manifest->slices->len + manifest->images->len);
    Entry entry = {.overlaps = overlaps,
                   .manifest = manifest,
                   .holder = holder_new(overlaps, offer, manifest),
                   .rivals = rivals,
                   .pieces = pieces,
                   .verdicts = verdicts,
                   .share_keys = share_keys,
                   .shares = shares};
    return enter_slices(&entry, in_range, error) ? g_steal_pointer(&shares) : NULL;
}
