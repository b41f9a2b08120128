/* The input is a symbol index: spans, of which each becomes a block. */
#include <sys/stat.h>

#include "lib/format/bytes.h"
#include "lib/store/images.h"
#include "tests/fuzz/fuzz.h"

static const ImageId image = {{1}};

void fuzz_prepare(void) {
    g_autoptr(SymbolIndex) index = symbol_index_new();
    g_autoptr(SymbolList) list = symbol_list_new();
    for (uint64_t i = 1; i <= 4; i++)
        symbol_list_add(list, &"function"[i], i * 0x100, i * 8, UINT64_MAX, BINDING_GLOBAL);
    symbol_index_fill(index, list);
    index->build_id = g_bytes_new("id", 2);
    index->debuglink = g_strdup("a.debug");
    g_array_append_vals(index->segments, &(ImageSegment){0, 0x1000, 0x80}, 1);
    g_array_append_vals(index->landmarks, &(uint64_t){0x100}, 1);
    require(store_index_save(fuzz_folder_fd, &image, index, NULL));

    auto_fd int fd = store_image_file(fuzz_folder_fd, &image, "index");
    struct stat status;
    require(fstat(fd, &status) == 0);
    g_autoptr(GString) seed = g_string_new(NULL);
    for (Extent rest = {fd, 0, status.st_size}; rest.at < rest.end;) {
        g_autoptr(GString) payload =
            block_read(&rest, rest.at ? BLOCK_SYMBOLS : BLOCK_INDEX, &image, NULL);
        require(payload);
        put_span(seed, payload->str, payload->len);
    }
    fuzz_seed(seed->str, seed->len);
}

void fuzz_one(const uint8_t *data, size_t size) {
    g_autoptr(GString) file = g_string_new(NULL);
    for (Cursor in = cursor_over(data, size); cursor_left(&in) > 0;) {
        Cursor span = cursor_span(&in);
        block_append(file, file->len ? BLOCK_SYMBOLS : BLOCK_INDEX, &image, span.at,
                     cursor_left(&span));
    }
    fuzz_replace("images/01000000000000000000000000000000/index", file->str, file->len);

    g_autoptr(SymbolIndex) index = store_index_load(fuzz_folder_fd, &image, NULL);
    for (guint i = 0; index && i < index->symbols->len; i++) {
        const Symbol *symbol = &g_array_index(index->symbols, Symbol, i);
        require(symbol->name < index->names->len);
        require(symbol->size == 0 || symbol_index_find(index, symbol->address) == symbol);
        symbol_index_address(index, symbol->address, &(uint64_t){0});
    }
}
