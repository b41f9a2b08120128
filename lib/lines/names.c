#include "lib/lines/names.h"

#include "lib/base/files.h"
#include "lib/base/wording.h"
#include "lib/lines/debug_paths.h"
#include "lib/lines/dwarf_lines.h"
#include "lib/lines/line_set.h"
#include "lib/symbols/kernel_layout.h"

struct ImageNames {
    SymbolIndex *index;
    DebugSearch search;
    char *names_notice, *lines_notice;

    bool own_lines;
    bool lines_sought, has_dwarf;
    DebugFile *debug_file; /* the one that gave names, until lines are asked for */
    DwarfFile *dwarf;
    DwarfLines *lines;
    KernelLayout *layout;

    bool is_partial, has_archived_binary;
    ArchivedImage archived;
    LineSet *table; /* the archives' lines, unless this machine has the image's DWARF */
    char *doubt;
};

static char *describe_missing(const ImageNames *names, const char *what, const char *remedy) {
    const char *refusal = names->search.refusal;
    return g_strdup_printf("%s%s%s%s; %s, or give %sdebug-dir or DEBUGINFOD_URLS", what,
                           refusal ? " (" : "", refusal ? refusal : "", refusal ? ")" : "", remedy,
                           OPTION_DASHES);
}

static void improve_names(ImageNames *names, bool completes) {
    /* To complete an index, a file need only have as many symbols as it was made from. */
    SymbolCoverage coverage = names->index->coverage;
    names->index->coverage -= completes && coverage > SYMBOLS_NONE;
    g_autoptr(DebugFile) file = debug_file_find(&names->search, WANT_SYMBOLS);
    names->index->coverage = coverage;
    if ((!file || file->index->coverage == coverage) && coverage < SYMBOLS_FULL) {
        if (names->search.kind == IMAGE_FILE)
            names->names_notice =
                describe_missing(names, "it " STRIPPED_NOTICE, "install its debug package");
    }
    if (!file)
        return;
    names->is_partial = false;
    if (file->index->coverage < SYMBOLS_FULL)
        g_array_append_vals(file->index->unnamed, names->index->unnamed->data,
                            names->index->unnamed->len);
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
        .n_hidden_paths = source->n_hidden_paths,
        .users = source->users.n ? source->users : (UserSet){{USER_ANYONE}, 1},
        .paths = source->paths ? g_strdupv((char **)source->paths) : g_new0(char *, 1),
        .dirs = g_strv_builder_end(dirs),
        .index = names->index,
        .binary_fd = source->binary_fd,
        .namesakes = source->namesakes,
        .missing = options ? options->missing : NULL,
    };
    names->is_partial = source->is_partial;
    names->own_lines = options && options->own_lines;
    names->archived = source->archived;
    bool completes = source->is_partial && source->wants_all_symbols;
    if (names->index->coverage < SYMBOLS_FULL || completes)
        improve_names(names, completes);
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
    line_set_free(names->table);
    g_free(names->doubt);
    g_free(names);
}

const SymbolIndex *image_names_index(const ImageNames *names) {
    return names->index;
}

bool image_names_are_all(const ImageNames *names) {
    return !names->is_partial;
}

const UserSet *image_names_users(const ImageNames *names) {
    return &names->search.users;
}

static void add_doubt(ImageNames *names, const char *what, const GError *error) {
    if (error && !names->doubt)
        names->doubt = g_strdup_printf("%s: %s", what, error->message);
}

/* Returns whether the kept copy is an archive's. */
static bool load_archived_binary(ImageNames *names) {
    if (names->archived.load_binary && names->search.binary_fd < 0) {
        g_autoptr(GError) error = NULL;
        names->search.binary_fd = names->archived.load_binary(names->archived.data, &error);
        names->archived.load_binary = NULL;
        names->has_archived_binary = names->search.binary_fd >= 0;
        add_doubt(names, "its binary is not used", error);
    }
    return names->has_archived_binary;
}

/* An image's id does not cover its DWARF, so an archive's binary has the last word on no line. */
static DebugFile *find_lines(ImageNames *names) {
    int archived_fd = names->has_archived_binary ? g_steal_fd(&names->search.binary_fd) : -1;
    DebugFile *file = names->debug_file ? g_steal_pointer(&names->debug_file)
                                        : debug_file_find(&names->search, WANT_LINES);
    if (archived_fd >= 0)
        names->search.binary_fd = archived_fd;
    if (file || !names->archived.load_lines)
        return file;
    g_autoptr(GError) error = NULL;
    names->table = names->archived.load_lines(names->archived.data, &error);
    add_doubt(names, "some of its lines are left out", error);
    bool has_binary = load_archived_binary(names);
    if (has_binary || names->table) /* an archive may come from anyone */
        user_set_add(&names->search.users, USER_ANYONE);
    return has_binary ? debug_file_find(&names->search, WANT_LINES) : NULL;
}

static bool open_dwarf(ImageNames *names, DebugFile *file, GError **error) {
    user_set_add(&names->search.users, file->owner);
    names->dwarf = dwarf_file_open(file, &names->search, error);
    if (!names->dwarf)
        return false;
    if (names->search.kind == IMAGE_KERNEL || names->search.kind == IMAGE_MODULE) {
        names->layout = kernel_layout_new(names->dwarf->elf, names->index, error);
        if (!names->layout)
            return false;
    }
    names->lines = dwarf_lines_new(names->dwarf, names->layout ? NULL : names->index);
    return true;
}

static char *describe_missing_lines(const ImageNames *names) {
    const uint64_t *digests = names->index->digests.of;
    if (names->search.kind != IMAGE_FILE)
        return describe_missing(names, "it has no line numbers",
                                "install the kernel's debug package");
    if (digests[DIGEST_DWARF] || digests[DIGEST_PACKED_DWARF])
        return describe_missing(names, "its line numbers are in a file that was not kept",
                                "put that build back");
    return describe_missing(names, "it has no line numbers",
                            "build it with -g, install its debug package");
}

static void seek_lines(ImageNames *names) {
    names->lines_sought = true;
    ImageKind kind = names->search.kind;
    if (!image_kind_has_index(kind) || kind == IMAGE_JIT)
        return;
    DebugFile *file = find_lines(names);
    if (!file && names->table)
        return;
    if (!file) {
        names->lines_notice = describe_missing_lines(names);
        return;
    }
    names->has_dwarf = true;
    g_autofree char *path = g_strdup(file->path);
    g_autoptr(GError) error = NULL;
    if (!open_dwarf(names, file, &error))
        names->lines_notice = g_strdup_printf(
            "its line numbers cannot be read from %s: %s; replace that file", path, error->message);
}

/* Turns `address` into the one that DWARF uses. False if there are no lines for it. */
static bool locate(ImageNames *names, uint64_t *address) {
    return names->lines &&
           (!names->layout || kernel_layout_address(names->layout, *address, address));
}

static const AddressLines *find_archived(ImageNames *names, uint64_t address) {
    if (!names->lines_sought)
        seek_lines(names);
    return names->table ? line_set_find(names->table, address) : NULL;
}

/* So that equal files are equal pointers, whether they come from the table or from DWARF. */
static SourceLine unify(ImageNames *names, SourceLine line) {
    line.file = names->table ? line_set_intern(names->table, line.file) : line.file;
    return line;
}

/* Where compilers and package managers keep the sources that they inline into programs. */
static bool is_library_source(const char *file) {
    static const char *const folders[] = {
        "/usr/include/",     "/usr/local/include/", "/include/c++/",
        "/lib/gcc/",         "/lib/clang/",         "/rustc/",
        "/rustlib/src/",     "/usr/src/rustc-",     "/rust/deps/",
        "/.cargo/registry/", "/usr/share/cargo/",   "/usr/lib/go",
        "/usr/share/go",     "/usr/local/go/",      "/go/pkg/mod/"};
    for (size_t i = 0; i < G_N_ELEMENTS(folders); i++)
        if (strstr(file, folders[i]))
            return true;
    return false;
}

SourceLine image_names_line(ImageNames *names, uint64_t address) {
    if (names->own_lines) {
        SourceLine frames[LINE_MAX_FRAMES];
        size_t n = image_names_inlined(names, address, frames, LINE_MAX_FRAMES);
        for (size_t i = 0; i < n && frames[i].file; i++)
            if (!is_library_source(frames[i].file))
                return (SourceLine){.file = frames[i].file, .line = frames[i].line};
    }
    const AddressLines *entry = find_archived(names, address);
    if (entry && entry->n_frames)
        return (SourceLine){.file = entry->frames[0].file, .line = entry->frames[0].line};
    return !entry && locate(names, &address) ? unify(names, dwarf_lines_find(names->lines, address))
                                             : (SourceLine){0};
}

size_t image_names_inlined(ImageNames *names, uint64_t address, SourceLine *frames, size_t max) {
    const AddressLines *entry = find_archived(names, address);
    size_t n = 0;
    if (entry && (entry->n_frames > 1 || (entry->n_frames && entry->frames[0].function)))
        memcpy(frames, entry->frames, (n = MIN(entry->n_frames, max)) * sizeof *frames);
    if (entry || !locate(names, &address))
        return n;
    n = dwarf_lines_inlined(names->lines, address, frames, max);
    for (size_t i = 0; i < n; i++)
        frames[i] = unify(names, frames[i]);
    return n;
}

size_t image_names_expand_frame(ImageNames *names, const Symbol *symbol, uint64_t address,
                                SourceLine frames[LINE_MAX_FRAMES]) {
    return symbol && address != symbol->address
               ? image_names_inlined(names, address, frames, LINE_MAX_FRAMES)
               : 0;
}

bool image_names_declares_noreturn(ImageNames *names, uint64_t address, const char *function) {
    if (!names->lines_sought)
        seek_lines(names);
    return locate(names, &address) &&
           dwarf_lines_declares_noreturn(names->lines, address, function);
}

SourceMatch image_names_match_source(const ImageNames *names, const char *file,
                                     const uint8_t md5[16]) {
    return names->lines ? dwarf_lines_match_source(names->lines, file, md5) : SOURCE_UNPROVEN;
}

int image_names_open_binary(ImageNames *names) {
    load_archived_binary(names);
    g_autoptr(DebugFile) file = debug_file_find(&names->search, WANT_CODE);
    return file ? g_steal_fd(&file->fd) : -1;
}

int image_names_open_symbol_table(ImageNames *names) {
    load_archived_binary(names);
    SymbolCoverage coverage = names->index->coverage;
    names->index->coverage = SYMBOLS_FULL - 1;
    g_autoptr(DebugFile) file = debug_file_find(&names->search, WANT_SYMBOLS);
    names->index->coverage = coverage;
    return file ? g_steal_fd(&file->fd) : -1;
}

const char *image_names_doubt(const ImageNames *names) {
    if (!names->doubt && names->search.trusted_build_id)
        return "only a build ID that was set by hand ties it to its debug file, so its names and "
               "lines may be another build's; add a debug link with `objcopy --add-gnu-debuglink`";
    return names->doubt;
}

const char *image_names_fault(const ImageNames *names) {
    return names->has_dwarf ? image_names_notice(names) : NULL;
}

const char *image_names_notice(const ImageNames *names) {
    if (names->lines)
        return dwarf_lines_notice(names->lines);
    return names->lines_notice ? names->lines_notice : names->names_notice;
}
