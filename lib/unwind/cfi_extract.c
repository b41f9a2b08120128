#include <sys/stat.h>

#include "lib/base/files.h"
#include "lib/symbols/elf_sections.h"
#include "lib/symbols/ranges.h"
#include "lib/unwind/cfi.h"
#include "lib/unwind/cfi_bare_extract.h"
#include "lib/unwind/cfi_check.h"
#include "lib/unwind/cfi_debug_frame.h"
#include "lib/unwind/cfi_go.h"
#include "lib/unwind/cfi_sections.h"

#define SEGMENTS_MAX 64
#define ENTRY_CODE_MAX_BYTES 256
#define PCREL_SDATA4 0x1b

typedef struct {
    int fd;
    uint64_t file_size;
    CfiWriter *writer;
    GArray *code; /* FilePart */
    FilePart header, frames;
} Extract;

static void add_code(Extract *extract, FilePart part) {
    if (part.offset <= extract->file_size && part.size <= extract->file_size - part.offset &&
        part.address < CFI_OFFSET_LIMIT)
        g_array_append_val(extract->code, part);
}

static void read_sections(Extract *extract, Elf *elf) {
    for (Section section = {0}; section_next(elf, &section);) {
        const char *name = section.name;
        if (section.header.sh_type == SHT_NOBITS)
            continue;
        FilePart part = {section.header.sh_offset, section.header.sh_addr, section.header.sh_size};
        if (g_str_equal(name, CFI_SECTION_FRAMES))
            extract->frames = part;
        else if (g_str_equal(name, ".plt"))
            cfi_writer_add_mark(extract->writer, CFI_SECTION_LAZY_PLT, part.address, part.size);
        else if (g_str_has_prefix(name, ".plt.") || g_str_equal(name, ".iplt"))
            cfi_writer_add_mark(extract->writer, CFI_SECTION_STUBS, part.address, part.size);
        else if (section_is_code(&section))
            add_code(extract, part);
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
            (FilePart){segment->p_offset + skipped, address, segment->p_filesz - skipped};
}

static void read_segments(Extract *extract, Elf *elf) {
    GElf_Phdr segment;
    for (int i = 0; i < SEGMENTS_MAX && gelf_getphdr(elf, i, &segment); i++)
        if (segment.p_type == PT_GNU_EH_FRAME)
            extract->header = (FilePart){segment.p_offset, segment.p_vaddr, segment.p_filesz};
    bool has_code_sections = extract->code->len > 0;
    for (int i = 0; i < SEGMENTS_MAX && gelf_getphdr(elf, i, &segment); i++) {
        if (segment.p_type != PT_LOAD)
            continue;
        if (extract->frames.size == 0 && extract->header.size > 0)
            find_frames(extract, &segment);
        if (segment.p_flags & PF_X)
            g_array_append_val(extract->writer->segments, segment);
        if ((segment.p_flags & PF_X) && !has_code_sections)
            add_code(extract, (FilePart){segment.p_offset, segment.p_vaddr, segment.p_filesz});
    }
}

/* The image may change at any moment, so it is the copy that is checked. libdw wants .eh_frame_hdr
 * before .eh_frame. */
static void copy_frames(const Extract *extract, GArray *described) {
    CfiWriter *writer = extract->writer;
    FilePart header = extract->header, frames = extract->frames;
    if (frames.size == 0 || header.size > CFI_MAX_BYTES || frames.size > CFI_MAX_BYTES)
        return;
    uint64_t header_at =
        header.size > 0 ? cfi_writer_open_section(writer, CFI_SECTION_HEADER, header.address) : 0;
    cfi_writer_append_part(writer, extract->fd, header);
    uint64_t frames_at = cfi_writer_open_section(writer, CFI_SECTION_FRAMES, frames.address);
    cfi_writer_append_part(writer, extract->fd, frames);
    if (writer->error)
        return;
    g_autoptr(GMappedFile) copy = g_mapped_file_new_from_fd(writer->fd, FALSE, NULL);
    if (!copy) {
        error_set(&writer->error, ERROR_FAILED, "its unwind data does not fit in memory");
        return;
    }
    const uint8_t *bytes = (const uint8_t *)g_mapped_file_get_contents(copy);
    if (!cfi_check((CfiBytes){bytes + header_at, header.size, header.address},
                   (CfiBytes){bytes + frames_at, frames.size, frames.address}, described)) {
        cfi_writer_drop_sections(writer, header.size > 0 ? 2 : 1);
        g_array_set_size(described, 0);
    }
}

bool cfi_extract(int fd, int out_fd, GError **error) {
    struct stat status;
    if (fstat(fd, &status) < 0)
        return FAIL_ERRNO(error, "cannot read its unwind data");
    g_auto(CfiWriter) writer = cfi_writer_begin(out_fd, 0);
    g_autoptr(GArray) code = g_array_new(FALSE, FALSE, sizeof(FilePart));
    g_autoptr(GArray) described = g_array_new(FALSE, FALSE, sizeof(Range));
    Extract extract = {
        .fd = fd, .file_size = (uint64_t)status.st_size, .writer = &writer, .code = code};

    /* A file for another machine gives data that says nothing. */
    g_autoptr(Elf) elf = elf_open(fd, ELF_C_READ, NULL);
    GElf_Ehdr header;
    if (gelf_getehdr(elf, &header) && header.e_machine == CFI_MACHINE &&
        gelf_getclass(elf) == ELFCLASS64) {
        if (header.e_entry)
            cfi_writer_add_mark(&writer, CFI_SECTION_ENTRY, header.e_entry, ENTRY_CODE_MAX_BYTES);
        read_sections(&extract, elf);
        read_segments(&extract, elf);
        copy_frames(&extract, described);
        /* Go's .debug_frame says less than its table. */
        if (!cfi_go_extract(elf, &writer, described))
            cfi_debug_frame_extract(elf, &writer, described);
        cfi_bare_extract(elf, fd, code, described, &writer);
    }
    return cfi_writer_finish(&writer, error);
}

bool cfi_is_current(int fd) {
    Elf64_Ehdr header;
    return fd_read_at(fd, &header, sizeof header, 0) &&
           memcmp(header.e_ident, ELFMAG, SELFMAG) == 0 &&
           header.e_ident[EI_ABIVERSION] == CFI_VERSION;
}
