/* The broker runs this, so it reads the headers itself and uses no libelf. */
#include "lib/base/elf_member.h"

#include <elf.h>
#include <errno.h>
#include <sys/mman.h>
#include <sys/sendfile.h>
#include <sys/stat.h>
#include <unistd.h>

#include "lib/base/files.h"

#define ALIGNMENT 4096 /* the smallest page */
#define SEGMENTS_MAX 256
/* In one search. A search that took too long would get the whole file system left alone. */
#define SEARCHED_SEGMENTS_MAX 65536

typedef struct {
    uint64_t segments_at, sections_end;
    unsigned n_segments;
    bool is_64_bit;
} Header;

static bool read_header(int fd, uint64_t offset, Header *header) {
    union {
        Elf32_Ehdr narrow;
        Elf64_Ehdr wide;
    } raw;
    if (!fd_read_at(fd, &raw, sizeof raw, offset) || memcmp(raw.wide.e_ident, ELFMAG, SELFMAG) != 0)
        return false;
    if (raw.wide.e_ident[EI_CLASS] == ELFCLASS64)
        *header =
            (Header){raw.wide.e_phoff, raw.wide.e_shoff + raw.wide.e_shnum * sizeof(Elf64_Shdr),
                     raw.wide.e_phnum, true};
    else
        *header = (Header){raw.narrow.e_phoff,
                           raw.narrow.e_shoff + raw.narrow.e_shnum * sizeof(Elf32_Shdr),
                           raw.narrow.e_phnum, false};
    return header->n_segments <= SEGMENTS_MAX && header->segments_at < ELF_MEMBER_MAX_BYTES;
}

static bool read_segment(int fd, uint64_t at, const Header *header, unsigned i, Elf64_Phdr *wide) {
    at += header->segments_at;
    if (header->is_64_bit)
        return fd_read_at(fd, wide, sizeof *wide, at + i * sizeof *wide);
    Elf32_Phdr narrow;
    if (!fd_read_at(fd, &narrow, sizeof narrow, at + i * sizeof narrow))
        return false;
    *wide =
        (Elf64_Phdr){narrow.p_type, narrow.p_flags, narrow.p_offset, .p_filesz = narrow.p_filesz};
    return true;
}

/* Where the section headers are not last, as after patchelf, segments or names follow them. */
static uint64_t sections_end(int fd, uint64_t offset, const Header *header) {
    uint64_t end = header->sections_end;
    Elf64_Ehdr file;
    Elf64_Shdr section;
    if (!header->is_64_bit || end > ELF_MEMBER_MAX_BYTES ||
        !fd_read_at(fd, &file, sizeof file, offset))
        return end;
    for (unsigned i = 0; i < file.e_shnum; i++)
        if (fd_read_at(fd, &section, sizeof section, offset + file.e_shoff + i * sizeof section) &&
            section.sh_type != SHT_NOBITS)
            end = MAX(end, section.sh_offset + section.sh_size);
    return end;
}

static bool read_segments(int fd, uint64_t offset, const Header *header, ElfMember *member) {
    *member = (ElfMember){offset, 0, UINT64_MAX, 0};
    for (unsigned i = 0; i < header->n_segments; i++) {
        Elf64_Phdr segment;
        uint64_t end;
        if (!read_segment(fd, offset, header, i, &segment) ||
            __builtin_add_overflow(segment.p_offset, segment.p_filesz, &end))
            return false;
        member->size = MAX(member->size, end);
        if (segment.p_type == PT_LOAD && (segment.p_flags & PF_X) && segment.p_filesz > 0) {
            member->code_start = MIN(member->code_start, segment.p_offset);
            member->code_end = MAX(member->code_end, end);
        }
    }
    return member->code_end > 0;
}

static bool add_sections(int fd, const Header *header, ElfMember *member) {
    uint64_t end = sections_end(fd, member->offset, header);
    member->size = MAX(member->size, end);
    return member->size <= ELF_MEMBER_MAX_BYTES;
}

bool elf_member_mapped_at(int fd, uint64_t offset, uint64_t size, ElfMember *member) {
    unsigned n_segments = 0;
    for (uint64_t back = 0; back < MIN(offset, ELF_MEMBER_MAX_BYTES); back += ALIGNMENT) {
        Header header;
        if (!read_header(fd, offset - back, &header))
            continue;
        if ((n_segments += header.n_segments) > SEARCHED_SEGMENTS_MAX)
            return false;
        if (read_segments(fd, offset - back, &header, member) && back < member->code_end &&
            back + size > member->code_start)
            return add_sections(fd, &header, member);
    }
    return false;
}

bool elf_member_next(int fd, ElfMember *member) {
    struct stat status;
    Header header;
    if (fstat(fd, &status) < 0)
        return false;
    for (uint64_t at = member->offset + ALIGNMENT; at < (uint64_t)status.st_size; at += ALIGNMENT)
        if (read_header(fd, at, &header) && read_segments(fd, at, &header, member) &&
            add_sections(fd, &header, member))
            return true;
    return false;
}

int elf_member_copy(int fd, const ElfMember *member) {
    auto_fd int copy_fd = memfd_create("member", MFD_CLOEXEC);
    off_t at = (off_t)member->offset, end = at + (off_t)member->size;
    while (copy_fd >= 0 && at < end)
        if (TEMP_FAILURE_RETRY(sendfile(copy_fd, fd, &at, (size_t)(end - at))) <= 0)
            return -1;
    return g_steal_fd(&copy_fd);
}
