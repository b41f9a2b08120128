#include "kernel-interface/host/kallsyms.h"

#include <fcntl.h>
#include <link.h>
#include <sys/auxv.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include "kernel-interface/host/sysfs.h"
#include "kernel-interface/kernel.h"
#include "lib/base/files.h"
#include "lib/base/units.h"

#define READ_BYTES (16 * KIB)

/* ADDRESS TYPE NAME, and for a module's a tab and [MODULE]. */
static bool parse_symbol(char *line, char *end, KernelSymbol *symbol) {
    *end = '\0';
    /* There are 100,000 lines, and strtoull() would take longer than all the rest. */
    char *at = line;
    uint64_t address = 0;
    for (; g_ascii_isxdigit(*at); at++)
        address = address << 4 | (uint64_t)((*at & 0xf) + 9 * (*at >> 6));
    *symbol = (KernelSymbol){.address = address};
    if (!at[0] || !at[1] || !at[2] || !at[3])
        return false;
    symbol->type = at[1];
    symbol->name = at += 3;
    char *tab = end[-1] == ']' ? strchr(at, '\t') : NULL;
    if (tab && tab[1] == '[') {
        symbol->module = tab + 2;
        tab[0] = tab[2 + strcspn(tab + 2, "]")] = '\0';
    }
    return true;
}

void kallsyms_read(int fd, bool (*handle)(const KernelSymbol *symbol, void *data), void *data) {
    auto_fd int taken_fd = fd;
    char buffer[READ_BYTES];
    size_t size = 0;
    for (ssize_t n;
         (n = TEMP_FAILURE_RETRY(read(taken_fd, buffer + size, READ_BYTES - size))) > 0;) {
        char *line = buffer, *end = buffer + size + n;
        for (char *stop; (stop = memchr(line, '\n', (size_t)(end - line))); line = stop + 1) {
            KernelSymbol symbol;
            if (parse_symbol(line, stop, &symbol) && !handle(&symbol, data))
                return;
        }
        size = (size_t)(end - line);
        memmove(buffer, line, size);
    }
}

/* NAME SIZE USES USERS STATE BASE */
GArray *kernel_modules_read(int fd) {
    GArray *modules = g_array_new(FALSE, FALSE, sizeof(KernelModule));
    g_autofree char *text = fd >= 0 ? fd_read_all(fd, 16 * MIB, NULL) : NULL;
    g_auto(GStrv) lines = g_strsplit(text ? text : "", "\n", -1);
    for (char **line = lines; *line; line++) {
        g_auto(GStrv) fields = g_strsplit(*line, " ", -1);
        if (g_strv_length(fields) < 6)
            continue;
        KernelModule module = {.base = g_ascii_strtoull(fields[5], NULL, 16),
                               .size = g_ascii_strtoull(fields[1], NULL, 10)};
        g_strlcpy(module.name, fields[0], sizeof module.name);
        if (module.base != 0)
            g_array_append_val(modules, module);
    }
    return modules;
}

uint64_t kernel_module_instance(const char *module) {
    g_autofree char *path = g_strdup_printf("/sys/module/%s", module);
    auto_fd int fd = kernel_open(path, O_PATH);
    struct stat status;
    return fd >= 0 && fstat(fd, &status) == 0 ? status.st_ino : 0;
}

uint64_t kernel_uevent_count(void) {
    return (uint64_t)sysfs_read_number("/sys/kernel/uevent_seqnum", 0);
}

static size_t note_padded(size_t size) {
    return (size + 3) & ~(size_t)3;
}

GBytes *kernel_build_id(const char *module) {
    g_autofree char *path = module
                                ? g_strdup_printf("/sys/module/%s/notes/.note.gnu.build-id", module)
                                : g_strdup("/sys/kernel/notes");
    auto_fd int fd = kernel_open(path, O_RDONLY);
    size_t size = 0;
    g_autofree char *notes = fd >= 0 ? fd_read_all(fd, MIB, &size) : NULL;
    for (size_t at = 0; notes && at + sizeof(ElfW(Nhdr)) <= size;) {
        ElfW(Nhdr) note;
        memcpy(&note, notes + at, sizeof note);
        size_t name = at + sizeof note, value = name + note_padded(note.n_namesz);
        at = value + note_padded(note.n_descsz);
        if (at <= size && note.n_type == NT_GNU_BUILD_ID && note.n_namesz == sizeof ELF_NOTE_GNU &&
            memcmp(notes + name, ELF_NOTE_GNU, sizeof ELF_NOTE_GNU) == 0)
            return g_bytes_new(notes + value, note.n_descsz);
    }
    return NULL;
}

/* The whole file is mapped, and ends with its section headers. */
int kernel_vdso_open(void) {
    const ElfW(Ehdr) *vdso = (const void *)getauxval(AT_SYSINFO_EHDR);
    auto_fd int fd = vdso ? memfd_create("vdso", MFD_CLOEXEC) : -1;
    if (fd < 0 || !fd_write_all(fd, vdso, vdso->e_shoff + vdso->e_shnum * vdso->e_shentsize))
        return -1;
    return g_steal_fd(&fd);
}
