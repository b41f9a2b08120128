#include "tools/annotate/scripts.h"

#include <fcntl.h>

#include "lib/base/files.h"

/* A start is known to a tick of the clock, and no runtime reads a script sooner than this. */
#define START_SLACK_MS 20
#define MOST_DECORATOR_LINES 200

bool script_is_likely(const char *pattern) {
    if (g_regex_match_simple("\\.(py|rb|erb|php|java|kt|scala|[cm]?[jt]sx?)$", pattern, G_REGEX_RAW,
                             0))
        return true;
    auto_fd int fd = file_open_regular(AT_FDCWD, pattern);
    char magic[4];
    return fd >= 0 && fd_read_at(fd, magic, sizeof magic, 0) &&
           memcmp(magic, "\177ELF", sizeof magic) != 0;
}

/* A JVM knows only a file's base name, but its package says in which folders it lies. */
static char *source_path(const Function *function) {
    const char *name = function->linker_name, *file = function->file;
    if (g_str_has_prefix(file, "file:///"))
        return g_filename_from_uri(file, NULL, NULL) ?: g_strdup(file);
    const char *method = function->language == LANGUAGE_JAVA ? strrchr(name, '.') : NULL;
    const char *class = method ? memrchr(name, '.', (size_t)(method - name)) : NULL;
    if (!class || strchr(file, '/'))
        return g_strdup(file);
    g_autofree char *folder = g_strdelimit(g_strndup(name, (size_t)(class - name)), ".", '/');
    return g_build_filename(folder, file, NULL);
}

/* A runtime may have been given a relative path. */
static bool is_wanted(const Function *function, Filter *filter, const char *const *patterns) {
    if (!function || !function->language || (patterns && !function->file))
        return false;
    g_autofree char *path = patterns ? source_path(function) : NULL;
    g_autofree char *tail = g_strconcat("/", path, NULL);
    for (const char *const *pattern = patterns; pattern && *pattern; pattern++)
        if (g_str_has_suffix(*pattern, tail))
            return true;
    return !patterns || (filter && filter_would_keep(filter, path));
}

static void routine_free(void *routine) {
    g_ptr_array_unref(((Routine *)routine)->rows);
    g_free(routine);
}

static int compare_routines(const void *a, const void *b, void *n_events) {
    const Routine *x = *(Routine *const *)a, *y = *(Routine *const *)b;
    return amounts_compare(x->amounts, y->amounts, GPOINTER_TO_UINT(n_events))
               ?: strcmp(function_label(x->function), function_label(y->function));
}

GPtrArray *script_routines_find(const Profile *profile, const char *const *patterns) {
    guint n_events = profile->events->len;
    g_autoptr(Filter) filter = patterns ? filter_new(SELECT_IMAGE, patterns, NULL) : NULL;
    g_autoptr(GHashTable) by_function = g_hash_table_new(NULL, NULL);
    GPtrArray *routines = g_ptr_array_new_with_free_func(routine_free);
    for (guint i = 0; i < profile->rows->len; i++) {
        Row *row = profile->rows->pdata[i];
        Function *function = row->place.source_function;
        Routine *routine = g_hash_table_lookup(by_function, function);
        if (!routine && !is_wanted(function, filter, patterns))
            continue;
        if (!routine) {
            routine = g_malloc0(sizeof(Routine) + n_events * sizeof(Amount));
            *routine = (Routine){.function = function, .rows = g_ptr_array_new()};
            g_hash_table_insert(by_function, function, routine);
            g_ptr_array_add(routines, routine);
        }
        g_ptr_array_add(routine->rows, row);
        amounts_add(routine->amounts, row->amounts, n_events);
    }
    g_ptr_array_sort_with_data(routines, compare_routines, GUINT_TO_POINTER(n_events));
    return routines;
}

/* Python's first line is that of the definition, or of its first decorator. */
static bool is_defined_at(const SourceFile *file, const Function *function) {
    const char *name = strrchr(function->linker_name, '.');
    name = name ? name + 1 : function->linker_name;
    if (function->language != LANGUAGE_PYTHON || !function->first_line ||
        !g_ascii_isalpha(name[strspn(name, "_")]))
        return true;
    const char *first = source_line(file, function->first_line);
    uint32_t n_lines = first[strspn(first, " \t")] == '@' ? MOST_DECORATOR_LINES : 1;
    for (uint32_t i = 0; i < n_lines; i++)
        if (strstr(source_line(file, function->first_line + i), name))
            return true;
    return false;
}

static bool fits(const SourceFile *file, const Routine *routine) {
    for (guint i = 0; i < routine->rows->len; i++)
        if (((const Row *)routine->rows->pdata[i])->place.line > file->lines->len)
            return false;
    return is_defined_at(file, routine->function);
}

/* Why the file's text cannot stand beside the routine's counts, or NULL. */
static const char *find_doubt(const SourceFile *file, const Routine *routine) {
    const FunctionUse *use = routine->function->use;
    if (!fits(file, routine))
        return "is not the text that ran";
    if (file->is_in_named_folder)
        return NULL;
    if (use->ran_elsewhere)
        return "ran in a container or on another machine, where it may be another file";
    return file->changed_ns / (int64_t)NS_PER_MS - START_SLACK_MS > use->started_ms
               ? "has changed since its program started"
               : NULL;
}

/* NULL, with a warning, if it cannot be shown. Judges the file by all the routines in it. */
static const SourceFile *find_text(const Listing *listing, const GPtrArray *routines,
                                   const Function *function, const char *path) {
    const SourceFile *file = sources_find(listing->sources, path, &function->use->users);
    const char *doubt = NULL;
    for (guint i = 0; !file->problem && !doubt && i < routines->len; i++) {
        const Routine *routine = routines->pdata[i];
        g_autofree char *other =
            routine->function->file == function->file ? source_path(routine->function) : NULL;
        doubt = g_strcmp0(other, path) == 0 ? find_doubt(file, routine) : NULL;
    }
    if (file->problem)
        listing_warn(listing, "%s", file->problem);
    else if (doubt)
        listing_warn(
            listing,
            "%s %s, so its lines have no text; give --source-dir with the sources that ran",
            file->path, doubt);
    else if (file->is_in_named_folder && file->modified_ns > function->use->first_ns)
        listing_warn(listing,
                     "%s is newer than the samples, so counts may stand beside the wrong lines",
                     file->path);
    return file->problem || doubt ? NULL : file;
}

static void write_rows(const Listing *listing, const GPtrArray *routines, const Function *function,
                       const GPtrArray *rows) {
    g_autofree char *path = function->file ? source_path(function) : NULL;
    const SourceFile *file = path ? find_text(listing, routines, function, path) : NULL;
    if (path && !file)
        listing_remark(listing, NULL, "%s (not shown)", path);
    listing_write_lines(listing, file, rows);
}

static char *title_of(const Function *function) {
    g_autofree char *path = function->file ? source_path(function) : NULL;
    return g_strdup_printf("%s in %s", function->linker_name, path ?: UNKNOWN_NAME);
}

static void write_whole_files(const Listing *listing, const GPtrArray *routines, guint n) {
    guint n_events = listing->profile->events->len;
    g_autoptr(GPtrArray) paths = g_ptr_array_new_with_free_func(g_free);
    for (guint i = 0; i < n; i++) {
        const Function *function = ((const Routine *)routines->pdata[i])->function;
        g_ptr_array_add(paths, function->file ? source_path(function) : g_strdup(UNKNOWN_NAME));
    }
    for (guint first = 0; first < n; first++) {
        g_autofree char *path = g_strdup(paths->pdata[first]);
        g_autoptr(GPtrArray) rows = g_ptr_array_new();
        g_autofree Amount *amounts = g_new0(Amount, n_events);
        for (guint i = first; path && i < n; i++) {
            const Routine *routine = routines->pdata[i];
            if (g_strcmp0(paths->pdata[i], path) != 0)
                continue;
            g_clear_pointer(&paths->pdata[i], g_free);
            g_ptr_array_extend(rows, routine->rows, NULL, NULL);
            amounts_add(amounts, routine->amounts, n_events);
        }
        if (!path)
            continue;
        listing_title(listing, path, amounts);
        write_rows(listing, routines, ((const Routine *)routines->pdata[first])->function, rows);
    }
}

void script_routines_write(const Listing *listing, const GPtrArray *routines, guint n) {
    if (listing->context == LISTING_WHOLE) {
        write_whole_files(listing, routines, n);
        return;
    }
    for (guint i = 0; i < n; i++) {
        const Routine *routine = routines->pdata[i];
        g_autofree char *title = title_of(routine->function);
        listing_title(listing, title, routine->amounts);
        write_rows(listing, routines, routine->function, routine->rows);
    }
}
