/* Counts beside source lines. */
#include "tools/annotate/listing.h"

/* The samples of one file. */
typedef struct {
    const char *path; /* NULL for those with no line */
    GTree *lines;     /* line -> Amount for each event */
    Amount amounts[];
} FileCounts;

static void file_counts_free(void *counts) {
    g_tree_unref(((FileCounts *)counts)->lines);
    g_free(counts);
}

static int compare_lines(const void *a, const void *b, G_GNUC_UNUSED void *data) {
    return ORDER(GPOINTER_TO_UINT(a), GPOINTER_TO_UINT(b));
}

static int compare_files(const void *a, const void *b, void *n_events) {
    const FileCounts *x = *(FileCounts *const *)a, *y = *(FileCounts *const *)b;
    return ORDER(!x->path, !y->path)
               ?: amounts_compare(x->amounts, y->amounts, GPOINTER_TO_UINT(n_events));
}

/* FileCounts *, hottest first. With no `subject`, the rows have their own lines. */
static GPtrArray *count_files(const Subject *subject, const GPtrArray *rows, guint n_events) {
    GPtrArray *files = g_ptr_array_new_with_free_func(file_counts_free);
    g_autoptr(GHashTable) by_path = g_hash_table_new(NULL, NULL);
    for (guint i = 0; i < rows->len; i++) {
        const Row *row = rows->pdata[i];
        SourceLine line = subject ? subject_row_line(subject, row)
                                  : (SourceLine){.file = row->place.file, .line = row->place.line};
        FileCounts *file = g_hash_table_lookup(by_path, line.file);
        if (!file) {
            file = g_malloc0(sizeof(FileCounts) + n_events * sizeof(Amount));
            *file = (FileCounts){line.file, g_tree_new_full(compare_lines, NULL, NULL, g_free)};
            g_hash_table_insert(by_path, (char *)line.file, file);
            g_ptr_array_add(files, file);
        }
        Amount *sums = g_tree_lookup(file->lines, GUINT_TO_POINTER(line.line));
        if (!sums) {
            sums = g_new0(Amount, n_events);
            g_tree_insert(file->lines, GUINT_TO_POINTER(line.line), sums);
        }
        amounts_add(sums, row->amounts, n_events);
        amounts_add(file->amounts, row->amounts, n_events);
    }
    g_ptr_array_sort_with_data(files, compare_files, GUINT_TO_POINTER(n_events));
    return files;
}

static uint32_t line_of(GTreeNode *node) {
    return GPOINTER_TO_UINT(g_tree_node_key(node));
}

/* A file being written, from the top down. */
typedef struct {
    const Listing *listing;
    const SourceFile *file;
    const GPtrArray *loops; /* const Loop *, of this file */
    uint32_t deepest;
    uint64_t written; /* the latest line; 0 before the first */
} Page;

/* Copies of one loop, as a compiler makes them, cover the same lines and count once. */
static uint32_t depth_at(const Page *page, uint32_t line) {
    uint32_t depth = 0;
    for (guint i = 0; i < page->loops->len; i++) {
        const Loop *loop = page->loops->pdata[i];
        if (loop->first_line <= line && line <= loop->last_line)
            depth = MAX(depth, loop->depth);
    }
    return depth;
}

static void write_line(Page *page, uint32_t line, const Amount *amounts) {
    if (page->written && line > page->written + 1)
        listing_remark(page->listing, NULL, "%6s", "...");
    g_autofree char *text = listing_expand(source_line(page->file, line));
    g_autofree char *bars = listing_bars(depth_at(page, line), page->deepest);
    listing_line(page->listing, amounts, "%6u  %s%s", line, bars, text);
    page->written = line;
}

static void write_cold_lines(Page *page, int64_t first, int64_t last) {
    for (int64_t line = MAX(first, (int64_t)page->written + 1);
         line <= MIN(last, (int64_t)page->file->lines->len); line++)
        write_line(page, line, NULL);
}

static void write_lines(Page *page, GTree *lines) {
    int64_t context = page->listing->context;
    for (GTreeNode *node = g_tree_node_first(lines), *next; node; node = next) {
        int64_t line = line_of(node);
        next = g_tree_node_next(node);
        write_cold_lines(page, line - context, line - 1);
        write_line(page, line, g_tree_node_value(node));
        write_cold_lines(page, line + 1,
                         next ? MIN(line + context, line_of(next) - 1) : line + context);
    }
}

static void write_files(const Listing *listing, const Subject *subject, const GPtrArray *rows,
                        bool with_titles) {
    g_autoptr(GPtrArray) files = count_files(subject, rows, listing->profile->events->len);
    for (guint i = 0; i < files->len; i++) {
        const FileCounts *counts = files->pdata[i];
        if (!counts->path) {
            if (with_titles)
                listing_title(listing, subject->image->path ?: UNKNOWN_NAME, counts->amounts);
            listing_remark(listing, counts->amounts, "(no line is known)");
            continue;
        }
        SourceLine last = {.file = counts->path, .line = line_of(g_tree_node_last(counts->lines))};
        Page page = {.listing = listing, .file = listing_source(listing, subject, last)};
        g_autofree char *name =
            g_strconcat(page.file->path, page.file->problem ? " (not read)" : "", NULL);
        if (with_titles)
            listing_title(listing, name, counts->amounts);
        else
            listing_remark(listing, NULL, "%s", name);
        g_autoptr(GPtrArray) loops = listing_write_loops(listing, subject, rows, counts->path);
        page.loops = loops;
        for (guint k = 0; k < loops->len; k++)
            page.deepest = MAX(page.deepest, ((const Loop *)loops->pdata[k])->depth);
        write_lines(&page, counts->lines);
    }
}

void listing_write_lines(const Listing *listing, const SourceFile *file, const GPtrArray *rows) {
    g_autoptr(GPtrArray) files = count_files(NULL, rows, listing->profile->events->len);
    g_autoptr(GPtrArray) none = g_ptr_array_new();
    const SourceFile blank = {.lines = none};
    for (guint i = 0; i < files->len; i++) {
        const FileCounts *counts = files->pdata[i];
        if (counts->path)
            write_lines(&(Page){listing, file ?: &blank, .loops = none}, counts->lines);
        else
            listing_remark(listing, counts->amounts, "(no line is known)");
    }
}

void listing_write_source(const Listing *listing, const Subject *subject, const Routine *routine) {
    write_files(listing, subject, routine->rows, false);
}

void listing_write_files(const Listing *listing, const Subject *subject, const GPtrArray *rows) {
    write_files(listing, subject, rows, true);
}
