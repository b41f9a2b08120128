#include "lib/symbols/elf_tables.h"

#include <errno.h>
#include <sys/mman.h>
#include <sys/sendfile.h>
#include <sys/stat.h>
#include <unistd.h>

#include "lib/base/files.h"

#define SMALL_BYTES (64 * KIB)

static bool is_table(const Section *section) {
    static const char *const words[] = {"plt", ".got", "gopclntab", ".eh_frame_hdr", "debugdata"};
    for (size_t i = 0; i < G_N_ELEMENTS(words); i++)
        if (strstr(section->name, words[i]))
            return true;
    uint32_t type = section->header.sh_type;
    return type == SHT_SYMTAB || type == SHT_DYNSYM || type == SHT_STRTAB || type == SHT_RELA ||
           type == SHT_REL || section->header.sh_size <= SMALL_BYTES;
}

static bool copy_range(int fd, int copy_fd, uint64_t offset, uint64_t size, uint64_t *room) {
    if (__builtin_sub_overflow(*room, size, room) || offset > INT64_MAX - size ||
        lseek(copy_fd, (off_t)offset, SEEK_SET) < 0)
        return false;
    for (off_t at = (off_t)offset, end = at + (off_t)size; at < end;)
        if (TEMP_FAILURE_RETRY(sendfile(copy_fd, fd, &at, (size_t)(end - at))) <= 0)
            return false;
    return true;
}

static bool is_wanted(const Section *section, bool with_code, bool is_stripped) {
    if (section->header.sh_type == SHT_NOBITS ||
        (with_code && section->header.sh_flags & SHF_ALLOC))
        return false;
    return is_table(section) || (is_stripped && g_str_equal(section->name, ".eh_frame")) ||
           (with_code && g_str_has_suffix(section->name, "debug_frame"));
}

/* The mode decides whether the code may go into the store. */
static bool copy_size_and_mode(int fd, int copy_fd) {
    struct stat status;
    return fstat(fd, &status) == 0 && ftruncate(copy_fd, status.st_size) == 0 &&
           (!mode_is_execute_only(status.st_mode) || fchmod(copy_fd, status.st_mode & 0777) == 0);
}

int elf_tables_copy(Elf *elf, int fd, bool with_code) {
    auto_fd int copy_fd = memfd_create("tables", MFD_CLOEXEC);
    uint64_t room = ELF_TABLES_MAX_BYTES;
    GElf_Ehdr file;
    if (copy_fd < 0 || !gelf_getehdr(elf, &file) || !copy_size_and_mode(fd, copy_fd) ||
        !copy_range(fd, copy_fd, 0, sizeof file, &room) ||
        !copy_range(fd, copy_fd, file.e_phoff, (uint64_t)file.e_phnum * file.e_phentsize, &room) ||
        !copy_range(fd, copy_fd, file.e_shoff, (uint64_t)file.e_shnum * file.e_shentsize, &room))
        return -1;
    bool is_stripped = !section_of_type(elf, SHT_SYMTAB, &(Section){0});
    for (Section section = {0}; section_next(elf, &section);)
        if (is_wanted(&section, with_code, is_stripped) &&
            !copy_range(fd, copy_fd, section.header.sh_offset, section.header.sh_size, &room))
            return -1;
    GElf_Phdr segment;
    for (int i = 0; with_code && gelf_getphdr(elf, i, &segment); i++)
        if (segment.p_type == PT_LOAD &&
            !copy_range(fd, copy_fd, segment.p_offset, segment.p_filesz, &room))
            return -1;
    return g_steal_fd(&copy_fd);
}
