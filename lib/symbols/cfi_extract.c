#include <unistd.h>

#include "lib/base/files.h"
#include "lib/symbols/cfi.h"
#include "lib/symbols/cfi_check.h"
#include "lib/symbols/cfi_sections.h"
#include "lib/symbols/elf_sections.h"

#define SEGMENTS_MAX 64
#define ENTRY_CODE_BYTES 64
#define VDSO_MAX_BYTES 65536
#define PCREL_SDATA4 0x1b

typedef struct {
    uint64_t offset, address, size;
} Piece;

typedef struct {
    int fd;
    GArray *segments, *sections; /* Elf64_Phdr and Elf64_Shdr, to be written */
    GString *names;
    Piece header, frames;
} Extract;

static void add_section(Extract *extract, const char *name, uint32_t type, Piece piece) {
    Elf64_Shdr section = {
        .sh_name = extract->names->len,
        .sh_type = type,
        .sh_addr = piece.address,
        .sh_offset = piece.offset,
        .sh_size = piece.size,
        .sh_addralign = 1,
    };
    g_string_append_len(extract->names, name, (gssize)strlen(name) + 1);
    g_array_append_val(extract->sections, section);
}

static void add_mark(Extract *extract, const char *name, uint64_t address, uint64_t size) {
    if (extract->sections->len < CFI_MARKS_MAX)
        add_section(extract, name, SHT_NOBITS, (Piece){0, address, size});
}

static void read_sections(Extract *extract, Elf *elf) {
    for (Section section = {0}; section_next(elf, &section);) {
        const char *name = section.name;
        if (section.header.sh_type == SHT_NOBITS)
            continue;
        Piece piece = {section.header.sh_offset, section.header.sh_addr, section.header.sh_size};
        if (g_str_equal(name, CFI_SECTION_FRAMES))
            extract->frames = piece;
        else if (g_str_equal(name, ".plt"))
            add_mark(extract, CFI_SECTION_LAZY_PLT, piece.address, piece.size);
        else if (g_str_has_prefix(name, ".plt.") || g_str_equal(name, ".iplt"))
            add_mark(extract, CFI_SECTION_STUBS, piece.address, piece.size);
    }
}

/* With no section headers, .eh_frame_hdr tells where .eh_frame starts, and its segment bounds it.
 */
static void find_frames(Extract *extract, const GElf_Phdr *segment) {
    struct {
        uint8_t version, encodings[3];
        int32_t distance;
    } header;
    if (!fd_read_at(extract->fd, &header, sizeof header, extract->header.offset) ||
        header.encodings[0] != PCREL_SDATA4)
        return;
    uint64_t address = extract->header.address + 4 + (uint64_t)header.distance;
    uint64_t skipped = address - segment->p_vaddr;
    if (skipped < segment->p_filesz)
        extract->frames =
            (Piece){segment->p_offset + skipped, address, segment->p_filesz - skipped};
}

/* arm64's vDSO leaves its signal trampoline without call-frame information, on purpose. */
static void find_sigreturn(Extract *extract, const GElf_Phdr *segment) {
    static const uint32_t trampoline[] = {0xd2801168, 0xd4000001}; /* mov x8, #139; svc #0 */
    if (CFI_MACHINE != EM_AARCH64 || segment->p_filesz > VDSO_MAX_BYTES)
        return;
    g_autofree char *code = g_malloc(segment->p_filesz + 1);
    const char *found = fd_read_at(extract->fd, code, segment->p_filesz, segment->p_offset)
                            ? memmem(code, segment->p_filesz, trampoline, sizeof trampoline)
                            : NULL;
    if (found)
        add_mark(extract, CFI_SECTION_SIGRETURN, segment->p_vaddr + (uint64_t)(found - code) - 4,
                 sizeof trampoline + 4);
}

static void read_segments(Extract *extract, Elf *elf) {
    GElf_Phdr segment;
    for (int i = 0; i < SEGMENTS_MAX && gelf_getphdr(elf, i, &segment); i++)
        if (segment.p_type == PT_GNU_EH_FRAME)
            extract->header = (Piece){segment.p_offset, segment.p_vaddr, segment.p_filesz};
    for (int i = 0; i < SEGMENTS_MAX && gelf_getphdr(elf, i, &segment); i++) {
        if (segment.p_type != PT_LOAD)
            continue;
        if (extract->frames.size == 0 && extract->header.size > 0)
            find_frames(extract, &segment);
        if (segment.p_flags & PF_X) {
            g_array_append_val(extract->segments, segment);
            find_sigreturn(extract, &segment);
        }
    }
}

static bool copy_piece(int fd, Piece piece, int out_fd, GError **error) {
    char buffer[65536];
    for (uint64_t done = 0; done < piece.size; done += sizeof buffer) {
        size_t size = MIN(sizeof buffer, piece.size - done);
        if (!fd_read_at(fd, buffer, size, piece.offset + done))
            return FAIL(error, ERROR_CHANGED, "its unwind data is cut short");
        if (!fd_write_all(out_fd, buffer, size))
            return FAIL_ERRNO(error, "cannot write its unwind data");
    }
    return true;
}

/* Headers and names first, then the two pieces. libdw wants .eh_frame_hdr before .eh_frame. */
static bool write_file(Extract *extract, int out_fd, GError **error) {
    guint first = extract->sections->len;
    add_section(extract, ".shstrtab", SHT_STRTAB, (Piece){0});
    if (extract->header.size > 0)
        add_section(extract, CFI_SECTION_HEADER, SHT_PROGBITS, extract->header);
    if (extract->frames.size > 0)
        add_section(extract, CFI_SECTION_FRAMES, SHT_PROGBITS, extract->frames);

    Elf64_Ehdr header = {
        .e_ident = {ELFMAG0, ELFMAG1, ELFMAG2, ELFMAG3, ELFCLASS64, ELFDATA2LSB, EV_CURRENT},
        .e_type = ET_DYN,
        .e_machine = CFI_MACHINE,
        .e_version = EV_CURRENT,
        .e_ehsize = sizeof header,
        .e_phoff = sizeof header,
        .e_phentsize = sizeof(Elf64_Phdr),
        .e_phnum = extract->segments->len,
        .e_shoff = sizeof header + extract->segments->len * sizeof(Elf64_Phdr),
        .e_shentsize = sizeof(Elf64_Shdr),
        .e_shnum = extract->sections->len,
        .e_shstrndx = first,
    };
    Elf64_Shdr *sections = (void *)extract->sections->data;
    while (extract->names->len % 8 != 0)
        g_string_append_c(extract->names, '\0');
    sections[first].sh_size = extract->names->len;
    uint64_t offset = header.e_shoff + header.e_shnum * sizeof *sections;
    for (guint i = first; i < header.e_shnum; offset += sections[i++].sh_size)
        sections[i].sh_offset = offset;

    if (!fd_write_all(out_fd, &header, sizeof header) ||
        !fd_write_all(out_fd, extract->segments->data, header.e_phnum * sizeof(Elf64_Phdr)) ||
        !fd_write_all(out_fd, sections, header.e_shnum * sizeof *sections) ||
        !fd_write_all(out_fd, extract->names->str, extract->names->len))
        return FAIL_ERRNO(error, "cannot write its unwind data");
    return copy_piece(extract->fd, extract->header, out_fd, error) &&
           copy_piece(extract->fd, extract->frames, out_fd, error);
}

/* The image may change at any moment, so it is the copy that is checked. That ends with
 * .eh_frame_hdr and then .eh_frame. */
static bool write_checked(Extract *extract, int out_fd, GError **error) {
    guint n_marks = extract->sections->len;
    size_t names_size = extract->names->len;
    if (!write_file(extract, out_fd, error))
        return false;
    g_autoptr(GMappedFile) copy = g_mapped_file_new_from_fd(out_fd, FALSE, NULL);
    if (!copy)
        return FAIL(error, ERROR_FAILED, "its unwind data does not fit in memory");
    const uint8_t *frames = (const uint8_t *)g_mapped_file_get_contents(copy) +
                            g_mapped_file_get_length(copy) - extract->frames.size;
    if (cfi_check((CfiBytes){frames - extract->header.size, extract->header.size,
                             extract->header.address},
                  (CfiBytes){frames, extract->frames.size, extract->frames.address}))
        return true;

    extract->header = extract->frames = (Piece){0};
    g_array_set_size(extract->sections, n_marks);
    g_string_truncate(extract->names, names_size);
    if (ftruncate(out_fd, 0) < 0 || lseek(out_fd, 0, SEEK_SET) < 0)
        return FAIL_ERRNO(error, "cannot write its unwind data");
    return write_file(extract, out_fd, error);
}

bool cfi_extract(int fd, int out_fd, GError **error) {
    g_autoptr(GArray) segments = g_array_new(FALSE, FALSE, sizeof(Elf64_Phdr));
    g_autoptr(GArray) sections = g_array_new(FALSE, FALSE, sizeof(Elf64_Shdr));
    g_autoptr(GString) names = g_string_new(NULL);
    Extract extract = {.fd = fd, .segments = segments, .sections = sections, .names = names};
    add_section(&extract, "", SHT_NULL, (Piece){0});

    /* A file for another machine gives data that says nothing. */
    Elf *elf = elf_open(fd, ELF_C_READ, NULL);
    GElf_Ehdr header;
    if (gelf_getehdr(elf, &header) && header.e_machine == CFI_MACHINE &&
        gelf_getclass(elf) == ELFCLASS64) {
        read_sections(&extract, elf);
        read_segments(&extract, elf);
        if (header.e_entry)
            add_mark(&extract, CFI_SECTION_ENTRY, header.e_entry, ENTRY_CODE_BYTES);
    }
    elf_end(elf);
    if (extract.header.size > CFI_MAX_BYTES || extract.frames.size > CFI_MAX_BYTES)
        extract.header = extract.frames = (Piece){0};
    return write_checked(&extract, out_fd, error);
}
