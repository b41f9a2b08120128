#include "lib/query/function_sums.h"

#include <fcntl.h>

#include "lib/base/files.h"
#include "lib/store/images.h"

#define MOST_BYTES (UINT32_MAX - 1) /* from the first function on; later ones are not summed */
#define SPARE_USED 256
#define LEAST_CELLS 2048     /* a smaller table of offsets stays in the cache */
#define SYMBOLS_FOR_A_CELL 2 /* loading so many costs about as much as a cell does */

typedef struct {
    uint32_t start, size; /* from `base` */
    Amount amount;
} Sum;

struct FunctionSums {
    OffsetSums *offset_sums;
    uint64_t base, span; /* the offsets that the functions lie in */
    Sum *functions;      /* rising, and then one that starts after them all */
    uint32_t n_functions;

    /* For each stretch of 2^shift offsets, the last function that starts at or before its start.
     * There are more of them than functions, so most look-ups need no search. */
    uint32_t *firsts;
    unsigned shift;

    /* What waits, all of one origin and event. */
    Cell key;
    uint32_t *used; /* the functions that have an amount; counts of no samples may repeat one */
    uint32_t n_used;
};

/* The largest. Of two that hold an offset the first gives its address, so one that may overlap an
 * earlier one is passed over. */
static ImageSegment choose_segment(const SymbolIndex *index) {
    ImageSegment best = {.size = index->segments->len ? 0 : UINT64_MAX};
    uint64_t floor = 0;
    for (guint i = 0; i < index->segments->len; i++) {
        ImageSegment segment = g_array_index(index->segments, ImageSegment, i);
        if (segment.size > UINT64_MAX - MAX(segment.offset, segment.address))
            break;
        if (segment.offset >= floor && segment.size > best.size)
            best = segment;
        floor = MAX(floor, segment.offset + segment.size);
    }
    return best;
}

/* Those that start in the segment, cut at its end. */
static void list_functions(FunctionSums *sums, const SymbolIndex *index) {
    ImageSegment segment = choose_segment(index);
    sums->functions = g_new(Sum, index->symbols->len + 1);
    for (guint i = 0; i < index->symbols->len; i++) {
        const Symbol *symbol = &g_array_index(index->symbols, Symbol, i);
        uint64_t into = symbol->address - segment.address;
        if (symbol->address < segment.address || into >= segment.size || symbol->size == 0)
            continue;
        if (sums->n_functions == 0)
            sums->base = segment.offset + into;
        uint64_t start = segment.offset + into - sums->base;
        uint64_t size = MIN(symbol->size, segment.size - into);
        if (start + size > MOST_BYTES)
            break;
        sums->functions[sums->n_functions++] = (Sum){.start = start, .size = size};
        sums->span = start + size;
    }
    sums->functions[sums->n_functions] = (Sum){.start = UINT32_MAX};
}

static void cut_into_stretches(FunctionSums *sums) {
    while (sums->span >> sums->shift > 2 * (uint64_t)sums->n_functions)
        sums->shift++;
    size_t n = (sums->span >> sums->shift) + 2;
    uint64_t almost_one = (UINT64_C(1) << sums->shift) - 1;
    sums->firsts = g_new0(uint32_t, n);
    for (uint32_t i = 1; i < sums->n_functions; i++)
        sums->firsts[(sums->functions[i].start + almost_one) >> sums->shift] = i;
    for (size_t i = 1; i < n; i++)
        sums->firsts[i] = MAX(sums->firsts[i], sums->firsts[i - 1]);
}

FunctionSums *function_sums_new(const SymbolIndex *index, OffsetSums *offset_sums) {
    FunctionSums *sums = g_new0(FunctionSums, 1);
    sums->offset_sums = offset_sums;
    list_functions(sums, index);
    if (sums->n_functions == 0) {
        function_sums_free(sums);
        return NULL;
    }
    cut_into_stretches(sums);
    sums->used = g_new(uint32_t, sums->n_functions + SPARE_USED);
    return sums;
}

void function_sums_free(FunctionSums *sums) {
    if (!sums)
        return;
    g_free(sums->functions);
    g_free(sums->firsts);
    g_free(sums->used);
    g_free(sums);
}

void function_sums_flush(FunctionSums *sums) {
    if (!sums)
        return;
    for (uint32_t i = 0; i < sums->n_used; i++) {
        Sum *sum = &sums->functions[sums->used[i]];
        Cell cell = {sums->base + sum->start, sums->key.origin, sums->key.event, sum->amount};
        offset_sums_add(sums->offset_sums, &cell);
        sum->amount = (Amount){0};
    }
    sums->n_used = 0;
}

/* The last function that starts at or before `at`, which is within the span. */
static inline uint32_t find_function(const FunctionSums *sums, uint64_t at) {
    const uint32_t *first = &sums->firsts[at >> sums->shift];
    uint32_t found = *first + (sums->functions[*first + 1].start <= at);
    if (G_UNLIKELY(sums->functions[found + 1].start <= at))
        for (uint32_t n = first[1] - found + 1; n > 1; n -= n / 2)
            found += sums->functions[found + n / 2].start <= at ? n / 2 : 0;
    return found;
}

uint64_t function_sums_round(const FunctionSums *sums, uint64_t offset) {
    uint64_t at = offset - sums->base;
    const Sum *sum = &sums->functions[at < sums->span ? find_function(sums, at) : 0];
    return at - sum->start < sum->size ? sums->base + sum->start : offset;
}

/* At most SPARE_USED. */
static void add_some(FunctionSums *shared, const Count *counts, size_t n, uint64_t weight) {
    FunctionSums sums = *shared; /* stays in registers */
    for (const Count *count = counts; count < counts + n; count++) {
        uint64_t at = count->offset - sums.base;
        uint32_t number = at < sums.span ? find_function(&sums, at) : 0;
        Sum *sum = &sums.functions[number];
        Amount amount = count_amount(count, weight);
        if (G_UNLIKELY(at - sum->start >= sum->size)) {
            offset_sums_add(sums.offset_sums,
                            &(Cell){count->offset, sums.key.origin, sums.key.event, amount});
            continue;
        }
        sums.used[sums.n_used] = number;
        sums.n_used += sum->amount.samples == 0;
        amount_add(&sum->amount, amount);
    }
    shared->n_used = sums.n_used;
}

void function_sums_add(FunctionSums *sums, Cell key, const Count *counts, size_t n,
                       uint64_t weight) {
    if (key.origin != sums->key.origin || key.event != sums->key.event)
        function_sums_flush(sums);
    sums->key = key;
    for (size_t done = 0; done < n; done += SPARE_USED) {
        if (sums->n_used > sums->n_functions)
            function_sums_flush(sums);
        add_some(sums, counts + done, MIN(n - done, SPARE_USED), weight);
    }
}

void image_sums_free(ImageSums *sums) {
    if (!sums)
        return;
    function_sums_free(sums->archived);
    function_sums_free(sums->stored);
    offset_sums_clear(&sums->offsets);
    g_free(sums);
}

/* Damage is left for naming to report. */
static FunctionSums *sum_by(const SymbolIndex *index, ImageSums *sums) {
    return index && index->coverage == SYMBOLS_FULL ? function_sums_new(index, &sums->offsets)
                                                    : NULL;
}

static FunctionSums *find_archived(ImageSums *sums, Archive *archive) {
    if (sums->has_asked_archive)
        return sums->archived;
    sums->has_asked_archive = true;
    const ArchiveImage *entry = archive_find_image(archive, &sums->image->id);
    g_autoptr(SymbolIndex) index = entry ? archive_load_index(archive, entry, true, NULL) : NULL;
    return sums->archived = sum_by(index, sums);
}

/* Waiting for the offsets to grow also keeps the memory of the functions in proportion to them. */
static FunctionSums *find_stored(ImageSums *sums) {
    size_t n_cells = sums->offsets.n_cells;
    if (n_cells < MAX(sums->cells_before_stored, LEAST_CELLS))
        return sums->stored;
    sums->cells_before_stored = SIZE_MAX;
    const char *store = image_final_store(sums->image);
    auto_fd int fd = store ? folder_open(AT_FDCWD, store) : -1;
    if (fd < 0)
        return NULL;
    size_t least_cells = store_index_count_symbols(fd, &sums->image->id) / SYMBOLS_FOR_A_CELL;
    if (n_cells < least_cells) {
        sums->cells_before_stored = least_cells;
        return NULL;
    }
    g_autoptr(SymbolIndex) index = store_index_load(fd, &sums->image->id, NULL);
    return sums->stored = sum_by(index, sums);
}

FunctionSums *image_sums_by_function(ImageSums *sums, Archive *archive) {
    return archive ? find_archived(sums, archive) : find_stored(sums);
}

void image_sums_end_archive(ImageSums *sums) {
    function_sums_flush(sums->archived);
    g_clear_pointer(&sums->archived, function_sums_free);
    sums->has_asked_archive = false;
}

void image_sums_finish(ImageSums *sums) {
    image_sums_end_archive(sums);
    function_sums_flush(sums->stored);
    g_clear_pointer(&sums->stored, function_sums_free);
    offset_sums_sort(&sums->offsets);
}
