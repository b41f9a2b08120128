#include "lib/select/image_notes.h"

#include "lib/base/order.h"

#define LEAST_PERCENT 5
#define MOST_LISTED 3U

typedef struct {
    const Image *image;
    uint64_t samples;
    char *text;
    bool is_told;
} Note;

struct ImageNotes {
    GArray *all; /* Note */
};

static void note_clear(void *note) {
    g_free(((Note *)note)->text);
}

ImageNotes *image_notes_new(void) {
    ImageNotes *notes = g_new(ImageNotes, 1);
    notes->all = g_array_new(FALSE, FALSE, sizeof(Note));
    g_array_set_clear_func(notes->all, note_clear);
    return notes;
}

void image_notes_free(ImageNotes *notes) {
    g_array_unref(notes->all);
    g_free(notes);
}

void image_notes_add(ImageNotes *notes, const Image *image, uint64_t samples, const char *text) {
    g_array_append_vals(notes->all, &(Note){image, samples, g_strdup(text), false}, 1);
}

static int compare_notes(const void *a, const void *b) {
    return ORDER(((const Note *)b)->samples, ((const Note *)a)->samples);
}

/* Of the first note, and of the others with its text if that can be said of each. */
static char *describe(Note *notes, guint n_notes) {
    n_notes = g_str_has_prefix(notes->text, "it ") ? n_notes : 1;
    GString *line = g_string_new(NULL);
    guint n = 0;
    for (Note *note = notes; note < notes + n_notes; note++) {
        if (!g_str_equal(note->text, notes->text))
            continue;
        note->is_told = true;
        if (n++ < MOST_LISTED)
            g_string_append_printf(line, "%s%s", n > 1 ? ", " : "",
                                   note->image->path ?: UNKNOWN_NAME);
    }
    if (n > MOST_LISTED)
        g_string_append_printf(line, " and %u more", n - MOST_LISTED);
    g_string_append_printf(line, n > 1 ? ": each %s" : ": %s",
                           notes->text + (n > 1 ? strlen("it ") : 0));
    return g_string_free(line, FALSE);
}

void image_notes_tell(ImageNotes *notes, uint64_t selected, GPtrArray *notices) {
    g_array_sort(notes->all, compare_notes);
    Note *all = (void *)notes->all->data;
    guint n = 0;
    while (n < notes->all->len && selected > 0 &&
           100 * (double)all[n].samples >= LEAST_PERCENT * (double)selected)
        n++;
    for (guint i = 0; i < n; i++)
        if (!all[i].is_told)
            g_ptr_array_add(notices, describe(all + i, n - i));
}
