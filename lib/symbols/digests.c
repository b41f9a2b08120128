#include "lib/symbols/digests.h"

#include "lib/base/files.h"
#include "lib/base/units.h"
#include "lib/symbols/elf_sections.h"
#include "lib/symbols/go_symbols.h"
#include "lib/symbols/wide_hash.h"

#define PIECE_BYTES (64 * KIB)

/* Never 0 or DIGEST_DISPUTED. */
static void add_bytes(uint64_t *digest, const void *bytes, size_t size, uint64_t number) {
    *digest = XXH3_64bits_withSeed(bytes, size, *digest * 31 + number) | UINT64_C(1) << 63;
}

static void add_section(uint64_t *digest, int fd, const Section *section, uint64_t max_bytes) {
    uint8_t piece[PIECE_BYTES];
    uint64_t size = section->header.sh_size;
    uint64_t step = MAX(PIECE_BYTES, size / (max_bytes / PIECE_BYTES));
    for (uint64_t at = 0; at < size; at += MIN(step, size - at)) {
        size_t n = MIN(sizeof piece, size - at);
        if (!fd_read_at(fd, piece, n, section->header.sh_offset + at))
            return;
        add_bytes(digest, piece, n, size);
    }
}

static void add_named(uint64_t *digest, Elf *elf, int fd, const char *name, uint64_t max_bytes) {
    Section section;
    if (section_named(elf, name, &section))
        add_section(digest, fd, &section, max_bytes);
}

/* Not the table's bytes, which patchelf rewrites. */
static uint64_t read_dynamic(Elf *elf, int fd) {
    uint64_t digest = 0;
    SymbolTable table;
    if (!symbol_table_read(elf, SHT_DYNSYM, &table, NULL))
        return 0;
    for (size_t i = 0; i < table.count; i++) {
        GElf_Sym symbol;
        const char *name = symbol_table_get(&table, i, &symbol);
        if (name && (GELF_ST_TYPE(symbol.st_info) == STT_FUNC || symbol.st_shndx == SHN_UNDEF))
            add_bytes(&digest, name, strnlen(name, 4 * KIB), symbol.st_value);
    }
    if (digest)
        add_named(&digest, elf, fd, ".rela.plt", DIGEST_MAX_BYTES);
    return digest;
}

static bool has_packed_dwarf(Elf *elf) {
    Section section;
    return (section_named(elf, ".debug_info", &section) &&
            (section.header.sh_flags & SHF_COMPRESSED)) ||
           section_named(elf, ".zdebug_info", &section) ||
           section_named(elf, ".gnu_debugaltlink", &section) ||
           section_named(elf, ".debug_sup", &section);
}

static uint64_t read_dwarf(Elf *elf, int fd) {
    static const char *const parts[] = {"line", "line_str", "info", "str"};
    uint64_t digest = 0;
    for (size_t i = 0; i < G_N_ELEMENTS(parts) && (i == 0 || digest); i++) {
        g_autofree char *plain = g_strconcat(".debug_", parts[i], NULL);
        g_autofree char *packed = g_strconcat(".zdebug_", parts[i], NULL);
        uint64_t max_bytes = i == 0 ? DIGEST_MAX_LINE_BYTES : DIGEST_MAX_BYTES;
        add_named(&digest, elf, fd, plain, max_bytes);
        add_named(&digest, elf, fd, packed, max_bytes);
    }
    if (digest) {
        add_named(&digest, elf, fd, ".gnu_debugaltlink", DIGEST_MAX_BYTES);
        add_named(&digest, elf, fd, ".debug_sup", DIGEST_MAX_BYTES);
    }
    return digest;
}

/* The link's checksum alone, which is its last word: the debug file may go by any name. */
static uint64_t read_debug_link(Elf *elf, int fd) {
    Section section;
    uint32_t crc;
    uint64_t digest = 0;
    if (section_named(elf, ".gnu_debuglink", &section) && section.header.sh_size > sizeof crc &&
        fd_read_at(fd, &crc, sizeof crc,
                   section.header.sh_offset + section.header.sh_size - sizeof crc))
        add_bytes(&digest, &crc, sizeof crc, 0);
    return digest;
}

void digests_read_tables(Elf *elf, int fd, Digests *digests) {
    digests->of[DIGEST_DYNAMIC] = read_dynamic(elf, fd);
    add_named(&digests->of[DIGEST_MINI_DEBUG], elf, fd, ".gnu_debugdata", DIGEST_MAX_BYTES);
    Section table;
    if (go_table_find(elf, &table))
        add_section(&digests->of[DIGEST_GO_TABLE], fd, &table, DIGEST_MAX_LINE_BYTES);
    digests->of[DIGEST_DEBUG_LINK] = read_debug_link(elf, fd);
}

void digests_read_dwarf(Elf *elf, int fd, Digests *digests) {
    digests->of[has_packed_dwarf(elf) ? DIGEST_PACKED_DWARF : DIGEST_DWARF] = read_dwarf(elf, fd);
}

bool digests_are_empty(const Digests *digests) {
    return memcmp(digests, &(Digests){0}, sizeof *digests) == 0;
}

bool digests_conflict(const Digests *a, const Digests *b) {
    for (int kind = 0; kind < N_DIGESTS; kind++)
        if (a->of[kind] && b->of[kind] && a->of[kind] != b->of[kind])
            return true;
    return false;
}

bool digests_merge(Digests *into, const Digests *from) {
    Digests before = *into;
    for (int kind = 0; kind < N_DIGESTS; kind++)
        if (from->of[kind] && into->of[kind] != from->of[kind])
            into->of[kind] = into->of[kind] ? DIGEST_DISPUTED : from->of[kind];
    return memcmp(&before, into, sizeof before) != 0;
}
