#include "lib/unwind/cfi_bounds.h"

#include "lib/base/order.h"
#include "lib/symbols/elf_sections.h"
#include "lib/symbols/ranges.h"
#include "lib/unwind/cfi.h"
#include "lib/unwind/cfi_check.h"
#include "lib/unwind/cfi_sections.h"

static CfiBytes read_bytes(Elf *elf, const char *name) {
    Section section;
    Elf_Data *data = section_named(elf, name, &section) && section.header.sh_size <= CFI_MAX_BYTES
                         ? section_read(&section, NULL)
                         : NULL;
    return data && data->d_buf ? (CfiBytes){data->d_buf, data->d_size, section.header.sh_addr}
                               : (CfiBytes){.bytes = (const uint8_t *)""};
}

static bool is_unnamed_code(const SymbolIndex *index, const Range *range) {
    if (range->end <= range->start || range->end - range->start > UINT32_MAX)
        return false;
    const Symbol *symbols = (const void *)index->symbols->data;
    size_t n = COUNT_AT_MOST(symbols, index->symbols->len, address, range->end - 1);
    if (n > 0 && symbols[n - 1].address + symbols[n - 1].size > range->start)
        return false;
    for (guint i = 0; i < index->segments->len; i++) {
        const ImageSegment *segment = &g_array_index(index->segments, ImageSegment, i);
        if (range->start >= segment->address && range->end - segment->address <= segment->size)
            return true;
    }
    return false;
}

bool cfi_add_unnamed_functions(const ElfImage *image, SymbolIndex *index) {
    if (index->coverage == SYMBOLS_FULL || index->unnamed->len > 0)
        return false;
    g_autoptr(Elf) elf = elf_open(elf_image_fd(image), ELF_C_READ, NULL);
    g_autoptr(GArray) ranges = g_array_new(FALSE, FALSE, sizeof(Range));
    if (!elf || elf_getident(elf, NULL)[EI_DATA] != ELFDATA2LSB ||
        !cfi_check(read_bytes(elf, CFI_SECTION_HEADER), read_bytes(elf, CFI_SECTION_FRAMES),
                   ranges) ||
        !elf_image_unchanged(image, NULL))
        return false;
    ranges_sort(ranges);
    const Range *all = (const void *)ranges->data;
    for (guint i = 0; i < ranges->len; i++) {
        bool overlaps = (i > 0 && all[i - 1].reach > all[i].start) ||
                        (i + 1 < ranges->len && all[i + 1].start < all[i].end);
        if (!overlaps && is_unnamed_code(index, &all[i]))
            g_array_append_vals(index->unnamed,
                                &(Symbol){all[i].start, all[i].end - all[i].start, 0}, 1);
    }
    return index->unnamed->len > 0;
}
