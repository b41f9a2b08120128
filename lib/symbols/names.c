#include "lib/symbols/names.h"

#include "lib/base/files.h"
#include "lib/symbols/debug_paths.h"
#include "lib/symbols/dwarf_lines.h"
#include "lib/symbols/kernel_layout.h"

struct ImageNames {
    SymbolIndex *index;
    DebugSearch search;
    char *names_notice, *lines_notice;

    bool lines_sought;
    DebugFile *debug_file; /* the one that gave names, until lines are asked for */
    DwarfFile *dwarf;
    DwarfLines *lines;
    KernelLayout *layout;
};

static char *describe_missing(const ImageNames *names, const char *what, const char *remedy) {
    const char *refusal = names->search.refusal;
    return g_strdup_printf("%s%s%s%s; %s, or give --debug-dir or DEBUGINFOD_URLS", what,
                           refusal ? " (" : "", refusal ? refusal : "", refusal ? ")" : "", remedy);
}

static void improve_names(ImageNames *names) {
    g_autoptr(DebugFile) file = debug_file_find(&names->search, WANT_SYMBOLS);
    if (!file) {
        if (names->search.kind == IMAGE_FILE)
            names->names_notice =
                describe_missing(names, "it is stripped, so some functions have no name",
                                 "install its debug package");
        return;
    }
    symbol_index_free(names->index);
    names->search.index = names->index = g_steal_pointer(&file->index);
    if (elf_image_has_dwarf(file->image))
        names->debug_file = g_steal_pointer(&file);
}

ImageNames *image_names_new(const ImageSource *source, const NameOptions *options) {
    g_autoptr(GStrvBuilder) dirs = g_strv_builder_new();
    if (options && options->debug_dirs)
        g_strv_builder_addv(dirs, (const char **)options->debug_dirs);
    g_strv_builder_add(dirs, SYSTEM_DEBUG_DIR);

    ImageNames *names = g_new0(ImageNames, 1);
    names->index = source->index ? source->index : symbol_index_new();
    names->search = (DebugSearch){
        .id = source->id,
        .kind = source->index ? source->kind : IMAGE_UNVERIFIED,
        .paths = source->paths ? g_strdupv((char **)source->paths) : g_new0(char *, 1),
        .dirs = g_strv_builder_end(dirs),
        .index = names->index,
        .binary_fd = source->binary_fd,
    };
    if (names->index->coverage < SYMBOLS_FULL)
        improve_names(names);
    return names;
}

void image_names_free(ImageNames *names) {
    if (!names)
        return;
    kernel_layout_free(names->layout);
    dwarf_lines_free(names->lines);
    dwarf_file_free(names->dwarf);
    debug_file_free(names->debug_file);
    g_strfreev(names->search.paths);
    g_strfreev(names->search.dirs);
    g_free(names->search.refusal);
    fd_clear(&names->search.binary_fd);
    symbol_index_free(names->index);
    g_free(names->names_notice);
    g_free(names->lines_notice);
    g_free(names);
}

const SymbolIndex *image_names_index(const ImageNames *names) {
    return names->index;
}

static bool open_dwarf(ImageNames *names, DebugFile *file, GError **error) {
    names->dwarf = dwarf_file_open(file, &names->search, error);
    if (!names->dwarf)
        return false;
    if (names->search.kind == IMAGE_KERNEL || names->search.kind == IMAGE_MODULE) {
        names->layout = kernel_layout_new(names->dwarf->elf, names->index, error);
        if (!names->layout)
            return false;
    }
    names->lines = dwarf_lines_new(names->dwarf);
    return true;
}

static void seek_lines(ImageNames *names) {
    names->lines_sought = true;
    ImageKind kind = names->search.kind;
    if (!image_kind_has_index(kind) || kind == IMAGE_JIT)
        return;
    DebugFile *file = names->debug_file ? g_steal_pointer(&names->debug_file)
                                        : debug_file_find(&names->search, WANT_LINES);
    if (!file) {
        names->lines_notice =
            describe_missing(names, "it has no line numbers",
                             kind == IMAGE_FILE ? "build it with -g, install its debug package"
                                                : "install the kernel's debug package");
        return;
    }
    g_autofree char *path = g_strdup(file->path);
    g_autoptr(GError) error = NULL;
    if (!open_dwarf(names, file, &error))
        names->lines_notice = g_strdup_printf(
            "its line numbers cannot be read from %s: %s; replace that file", path, error->message);
}

/* Turns `address` into the one that DWARF uses. False if there are no lines for it. */
static bool locate(ImageNames *names, uint64_t *address) {
    if (!names->lines_sought)
        seek_lines(names);
    return names->lines &&
           (!names->layout || kernel_layout_address(names->layout, *address, address));
}

SourceLine image_names_line(ImageNames *names, uint64_t address) {
    return locate(names, &address) ? dwarf_lines_find(names->lines, address) : (SourceLine){0};
}

size_t image_names_inlined(ImageNames *names, uint64_t address, SourceLine *frames, size_t max) {
    return locate(names, &address) ? dwarf_lines_inlined(names->lines, address, frames, max) : 0;
}

int image_names_open_binary(ImageNames *names) {
    g_autoptr(DebugFile) file = debug_file_find(&names->search, WANT_CODE);
    return file ? g_steal_fd(&file->fd) : -1;
}

const char *image_names_notice(const ImageNames *names) {
    if (names->lines)
        return dwarf_lines_notice(names->lines);
    return names->lines_notice ? names->lines_notice : names->names_notice;
}
