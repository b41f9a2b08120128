#include "lib/unwind/cfi_debug_frame.h"

#include <zstd.h>

#include "lib/symbols/dwarf_input.h"
#include "lib/symbols/elf_sections.h"
#include "lib/symbols/ranges.h"
#include "lib/unwind/cfi.h"
#include "lib/unwind/cfi_check.h"
#include "lib/unwind/cfi_sections.h"

#define COMPRESSED_BY_ZSTD 2 /* ELFCOMPRESS_ZSTD, which older systems lack */
#define DEBUG_FRAME_MAX_BYTES (CFI_MAX_BYTES / 4)

static GByteArray *read_plain(Elf *elf) {
    Section section;
    GElf_Chdr packing = {0};
    if (!section_named(elf, ".debug_frame", &section) ||
        section.header.sh_size > DEBUG_FRAME_MAX_BYTES ||
        ((section.header.sh_flags & SHF_COMPRESSED) && !gelf_getchdr(section.handle, &packing)) ||
        packing.ch_size > DEBUG_FRAME_MAX_BYTES ||
        (packing.ch_type != 0 && packing.ch_type != COMPRESSED_BY_ZSTD &&
         elf_compress(section.handle, 0, 0) < 0))
        return NULL;
    const Elf_Data *data = section_read(&section, NULL);
    if (!data)
        return NULL;
    g_autoptr(GByteArray) plain = g_byte_array_new();
    if (packing.ch_type != COMPRESSED_BY_ZSTD)
        return g_byte_array_append(g_steal_pointer(&plain), data->d_buf, data->d_size);
    g_byte_array_set_size(plain, packing.ch_size);
    size_t size = ZSTD_decompress(plain->data, plain->len, (char *)data->d_buf + sizeof packing,
                                  data->d_size - sizeof packing);
    return size == plain->len ? g_steal_pointer(&plain) : NULL;
}

/* The two differ in how an entry tells that it is a CIE, or where its CIE is. */
static void rewrite_entries(GByteArray *frames) {
    Input in = {frames->data, frames->data + frames->len, false};
    for (;;) {
        uint8_t id_size;
        uint64_t length = take_length(&in, &id_size), offset = (uint64_t)(in.at - frames->data);
        Input body = in;
        if (!take(&in, length) || in.failed || length < id_size)
            return;
        uint64_t id = take_fixed(&body, id_size);
        uint64_t distance = id == UINT64_MAX >> (64 - 8 * id_size) ? 0 : offset - id;
        memcpy(frames->data + offset, &distance, id_size);
    }
}

/* Both sections get this address, so that the table's distances are small. */
static GArray *make_search_table(const GArray *functions, uint64_t address) {
    const uint8_t form[] = {1, DW_EH_PE_pcrel | DW_EH_PE_sdata4, DW_EH_PE_udata4,
                            DW_EH_PE_datarel | DW_EH_PE_sdata4};
    int32_t start[] = {0, -(int32_t)sizeof form, (int32_t)functions->len};
    memcpy(start, form, sizeof form);
    GArray *table = g_array_new(FALSE, FALSE, sizeof(int32_t));
    g_array_append_vals(table, start, G_N_ELEMENTS(start));
    for (guint i = 0; i < functions->len; i++) {
        const Range *function = &g_array_index(functions, Range, i);
        int32_t pair[] = {(int32_t)(function->start - address), (int32_t)function->number};
        g_array_append_vals(table, pair, G_N_ELEMENTS(pair));
    }
    return table;
}

/* A function that the linker has discarded keeps its entry, with an address of 0 or so. */
static GArray *keep_loaded(const GArray *functions, const GArray *segments) {
    GArray *kept = g_array_new(FALSE, FALSE, sizeof(Range));
    for (guint i = 0; i < functions->len; i++) {
        Range function = g_array_index(functions, Range, i);
        for (guint j = 0; j < segments->len && function.start < function.end; j++) {
            const Elf64_Phdr *segment = &g_array_index(segments, Elf64_Phdr, j);
            if (function.start >= sizeof(Elf64_Ehdr) &&
                function.start - segment->p_vaddr < segment->p_filesz) {
                g_array_append_val(kept, function);
                break;
            }
        }
    }
    ranges_sort(kept);
    return kept;
}

void cfi_debug_frame_extract(Elf *elf, CfiWriter *writer, GArray *described) {
    g_autoptr(GByteArray) frames = read_plain(elf);
    if (!frames || frames->len == 0)
        return;
    rewrite_entries(frames);
    g_autoptr(GArray) all = g_array_new(FALSE, FALSE, sizeof(Range));
    if (!cfi_check((CfiBytes){frames->data, 0, 0}, (CfiBytes){frames->data, frames->len, 0}, all))
        return;
    g_autoptr(GArray) functions = keep_loaded(all, writer->segments);
    if (functions->len == 0)
        return;
    uint64_t address = g_array_index(functions, Range, 0).start;
    g_autoptr(GArray) table = make_search_table(functions, address);

    uint64_t origin = cfi_writer_open_section(writer, CFI_SECTION_DEBUG_FRAMES, 0);
    g_auto(CfiWriter) inner = cfi_writer_begin(writer->fd, origin);
    cfi_writer_add_array(&inner, CFI_SECTION_HEADER, address, table);
    cfi_writer_open_section(&inner, CFI_SECTION_FRAMES, address);
    cfi_writer_append(&inner, frames->data, frames->len);
    cfi_writer_finish(&inner, writer->error ? NULL : &writer->error);
    cfi_writer_skip(writer, inner.size);
    g_array_append_vals(described, functions->data, functions->len);
}
