#include "lib/archiving/archived_images.h"

#include "lib/base/files.h"
#include "lib/lines/line_set.h"

static void need_free(void *data) {
    ImageNeed *need = data;
    if (!need)
        return;
    offset_sums_clear(&need->offsets);
    g_free(need);
}

ImageNeeds image_needs_make(const Query *query, Profile *profile, const ArchiveOptions *options) {
    return (ImageNeeds){query, profile, options, g_ptr_array_new_with_free_func(need_free)};
}

void image_needs_clear(ImageNeeds *needs) {
    g_ptr_array_unref(needs->needs);
}

ImageNeed *image_needs_find(ImageNeeds *needs, Image *image) {
    void **need = image_slot(needs->needs, image);
    *need = *need ?: g_memdup2(&(ImageNeed){.image = image}, sizeof(ImageNeed));
    return *need;
}

void image_need_add(ImageNeed *need, uint64_t offset) {
    offset_sums_add(&need->offsets, &(Cell){.offset = offset, .amount.samples = 1});
}

/* Takes the symbols and lines of the needed offsets, and the first line of each such function. */
static SymbolIndex *extract(const ImageNeed *need, ImageNames *names, LineSet *lines) {
    const SymbolIndex *all = image_names_index(names);
    const Symbol *symbols = (const Symbol *)all->symbols->data;
    g_autofree bool *is_needed = g_new0(bool, all->symbols->len + 1);
    g_autoptr(GHashTable) unnamed = g_hash_table_new(NULL, NULL);
    for (size_t i = 0; i < need->offsets.n_cells; i++) {
        uint64_t address;
        if (!symbol_index_address(all, need->offsets.cells[i].offset, &address))
            continue;
        const Symbol *symbol = symbol_index_find(all, address);
        if (symbol && lines && !is_needed[symbol - symbols])
            line_set_learn(lines, names, symbol->address);
        if (symbol)
            is_needed[symbol - symbols] = true;
        else
            g_hash_table_add(unnamed, (Symbol *)symbol_index_find_unnamed(all, address));
        if (lines)
            line_set_learn(lines, names, address);
    }
    SymbolIndex *index = symbol_index_new_like(all);
    index->coverage = all->coverage;
    for (guint i = 0; i < all->symbols->len; i++) {
        if (!is_needed[i])
            continue;
        const char *name = symbol_index_name(all, &symbols[i]);
        g_array_append_vals(index->symbols,
                            &(Symbol){symbols[i].address, symbols[i].size, index->names->len}, 1);
        g_string_append_len(index->names, name, (gssize)strlen(name) + 1);
    }
    for (guint i = 0; i < all->unnamed->len; i++)
        if (g_hash_table_contains(unnamed, &g_array_index(all->unnamed, Symbol, i)))
            g_array_append_vals(index->unnamed, &g_array_index(all->unnamed, Symbol, i), 1);
    return index;
}

static bool write_image(const ImageNeeds *needs, ImageNeed *need, ArchiveWriter *writer,
                        ArchiveTotals *totals, GError **error) {
    const Image *image = need->image;
    GPtrArray *warnings = needs->profile->warnings;
    bool wants_binary = needs->options->with_binaries && need->is_sampled;
    g_autoptr(GError) failure = NULL;
    g_autoptr(ImageNames) names =
        image_open_names_for(image, wants_binary ? NAMES_OF_ALL_CODE : NAMES_OF_SAMPLES,
                             &needs->query->names, warnings, &failure);
    if (error_is(failure, ERROR_CHANGED)) {
        g_propagate_error(error, g_steal_pointer(&failure));
        return false;
    }
    if (failure)
        g_ptr_array_add(warnings, g_strdup_printf("%s is written without names: %s",
                                                  image->path ?: UNKNOWN_NAME, failure->message));
    if (!names)
        return true;

    offset_sums_sort(&need->offsets);
    g_autoptr(LineSet) lines = needs->options->without_lines ? NULL : line_set_new();
    g_autoptr(SymbolIndex) needed = extract(need, names, lines);
    offset_sums_clear(&need->offsets);
    image_warn(warnings, image, image_names_fault(names));
    image_warn(warnings, image, image_names_doubt(names));
    auto_fd int binary_fd = wants_binary ? image_names_open_binary(names) : -1;
    totals->binaries += binary_fd >= 0;
    totals->missing_binaries += wants_binary && binary_fd < 0 && image->kind == IMAGE_FILE;
    ImagePieces pieces = {.id = image->id,
                          .index = binary_fd >= 0 ? image_names_index(names) : needed,
                          .has_all_symbols = binary_fd >= 0 && image_names_are_all(names),
                          .lines = lines,
                          .binary_fd = binary_fd};
    if (archive_writer_add_image(writer, &pieces, error))
        return true;
    g_prefix_error(error, "%s: ", image->path ?: UNKNOWN_NAME);
    return false;
}

static int compare_needs(const void *left, const void *right) {
    const ImageNeed *a = *(ImageNeed *const *)left, *b = *(ImageNeed *const *)right;
    return memcmp(&a->image->id, &b->image->id, sizeof(ImageId));
}

bool image_needs_write(ImageNeeds *needs, ArchiveWriter *writer, ArchiveTotals *totals,
                       GError **error) {
    g_autoptr(GPtrArray) used = g_ptr_array_new();
    for (guint i = 0; i < needs->needs->len; i++) {
        ImageNeed *need = needs->needs->pdata[i];
        if (need && (need->is_sampled || need->offsets.n_cells))
            g_ptr_array_add(used, need);
    }
    g_ptr_array_sort(used, compare_needs);
    const Query *query = needs->query;
    for (guint i = 0; i < used->len; i++) {
        ImageNeed *need = used->pdata[i];
        if (query->progress)
            query->progress("naming", (double)i / used->len, query->progress_data);
        totals->images += need->is_sampled;
        totals->calling_images += !need->is_sampled && need->image->kind != IMAGE_LABEL;
        if (!write_image(needs, need, writer, totals, error))
            return false;
    }
    return true;
}
