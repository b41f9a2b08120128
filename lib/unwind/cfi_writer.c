#include "lib/unwind/cfi_writer.h"

#include <unistd.h>

#include "lib/base/files.h"
#include "lib/unwind/cfi_sections.h"

#define ALIGNMENT 8

static Elf64_Shdr named(CfiWriter *writer, const char *name, Elf64_Shdr section) {
    section.sh_name = writer->names->len;
    section.sh_addralign = 1;
    g_string_append_len(writer->names, name, (gssize)strlen(name) + 1);
    return section;
}

CfiWriter cfi_writer_begin(int fd, uint64_t origin) {
    CfiWriter writer = {
        .fd = fd,
        .origin = origin,
        .size = sizeof(Elf64_Ehdr),
        .segments = g_array_new(FALSE, FALSE, sizeof(Elf64_Phdr)),
        .sections = g_array_new(FALSE, TRUE, sizeof(Elf64_Shdr)),
        .names = g_string_new_len("", 1),
    };
    g_array_set_size(writer.sections, 1);
    return writer;
}

void cfi_writer_clear(CfiWriter *writer) {
    g_array_unref(writer->segments);
    g_array_unref(writer->sections);
    g_string_free(writer->names, TRUE);
    g_clear_error(&writer->error);
}

static void write_at(CfiWriter *writer, uint64_t offset, const void *bytes, size_t size) {
    if (!writer->error && (lseek(writer->fd, (off_t)(writer->origin + offset), SEEK_SET) < 0 ||
                           !fd_write_all(writer->fd, bytes, size)))
        (void)FAIL_ERRNO(&writer->error, "cannot write its unwind data");
}

static Elf64_Shdr *last_section(const CfiWriter *writer) {
    return &g_array_index(writer->sections, Elf64_Shdr, writer->sections->len - 1);
}

static uint64_t align(CfiWriter *writer) {
    return writer->size = (writer->size + ALIGNMENT - 1) / ALIGNMENT * ALIGNMENT;
}

uint64_t cfi_writer_open_section(CfiWriter *writer, const char *name, uint64_t address) {
    Elf64_Shdr section = named(
        writer, name,
        (Elf64_Shdr){.sh_type = SHT_PROGBITS, .sh_addr = address, .sh_offset = align(writer)});
    g_array_append_val(writer->sections, section);
    return section.sh_offset;
}

void cfi_writer_skip(CfiWriter *writer, uint64_t size) {
    last_section(writer)->sh_size += size;
    writer->size += size;
}

void cfi_writer_append(CfiWriter *writer, const void *bytes, size_t size) {
    write_at(writer, writer->size, bytes, size);
    cfi_writer_skip(writer, size);
}

void cfi_writer_append_part(CfiWriter *writer, int fd, FilePart part) {
    char buffer[65536];
    for (uint64_t done = 0; done < part.size && !writer->error; done += sizeof buffer) {
        size_t size = MIN(sizeof buffer, part.size - done);
        if (fd_read_at(fd, buffer, size, part.offset + done))
            cfi_writer_append(writer, buffer, size);
        else
            error_set(&writer->error, ERROR_CHANGED, "its unwind data is cut short");
    }
}

void cfi_writer_add_array(CfiWriter *writer, const char *name, uint64_t address, GArray *array) {
    if (array->len == 0)
        return;
    cfi_writer_open_section(writer, name, address);
    cfi_writer_append(writer, array->data, (size_t)array->len * g_array_get_element_size(array));
}

void cfi_writer_drop_sections(CfiWriter *writer, guint n) {
    for (; n > 0; n--) {
        writer->size = last_section(writer)->sh_offset;
        g_array_set_size(writer->sections, writer->sections->len - 1);
    }
}

void cfi_writer_add_mark(CfiWriter *writer, const char *name, uint64_t address, uint64_t size) {
    guint place = 1;
    while (place < writer->sections->len &&
           g_array_index(writer->sections, Elf64_Shdr, place).sh_type == SHT_NOBITS)
        place++;
    if (place > CFI_MARKS_MAX)
        return;
    Elf64_Shdr mark = named(
        writer, name, (Elf64_Shdr){.sh_type = SHT_NOBITS, .sh_addr = address, .sh_size = size});
    g_array_insert_val(writer->sections, place, mark);
}

bool cfi_writer_finish(CfiWriter *writer, GError **error) {
    cfi_writer_open_section(writer, ".shstrtab", 0);
    last_section(writer)->sh_type = SHT_STRTAB;
    cfi_writer_append(writer, writer->names->str, writer->names->len);
    uint64_t segments_at = align(writer),
             segments_size = writer->segments->len * sizeof(Elf64_Phdr);
    Elf64_Ehdr header = {
        .e_ident = {ELFMAG0, ELFMAG1, ELFMAG2, ELFMAG3, ELFCLASS64, ELFDATA2LSB,
                    EV_CURRENT, [EI_ABIVERSION] = CFI_VERSION},
        .e_type = ET_DYN,
        .e_machine = CFI_MACHINE,
        .e_version = EV_CURRENT,
        .e_ehsize = sizeof header,
        .e_phoff = segments_size ? segments_at : 0,
        .e_phentsize = sizeof(Elf64_Phdr),
        .e_phnum = writer->segments->len,
        .e_shoff = segments_at + segments_size,
        .e_shentsize = sizeof(Elf64_Shdr),
        .e_shnum = writer->sections->len,
        .e_shstrndx = writer->sections->len - 1,
    };
    writer->size = header.e_shoff + header.e_shnum * sizeof(Elf64_Shdr);
    write_at(writer, segments_at, writer->segments->data, segments_size);
    write_at(writer, header.e_shoff, writer->sections->data, writer->size - header.e_shoff);
    write_at(writer, 0, &header, sizeof header);
    if (!writer->error && ftruncate(writer->fd, (off_t)(writer->origin + writer->size)) < 0)
        return FAIL_ERRNO(error, "cannot write its unwind data");
    if (!writer->error)
        return true;
    g_propagate_error(error, g_steal_pointer(&writer->error));
    return false;
}
