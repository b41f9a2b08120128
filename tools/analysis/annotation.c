#include "tools/analysis/annotation.h"

#include "tools/analysis/instructions.h"

int amounts_compare(const Amount *a, const Amount *b, size_t n_events) {
    for (size_t e = 0; e < n_events; e++)
        if (a[e].count != b[e].count)
            return ORDER(b[e].count, a[e].count);
    return 0;
}

void amounts_add(Amount *sums, const Amount *amounts, size_t n_events) {
    for (size_t e = 0; e < n_events; e++)
        amount_add(&sums[e], amounts[e]);
}

static void routine_free(void *routine) {
    g_ptr_array_unref(((Routine *)routine)->rows);
    g_free(routine);
}

static void subject_free(void *data) {
    Subject *subject = data;
    loop_map_free(subject->loops);
    code_free(subject->code);
    image_names_free(subject->names);
    g_clear_error(&subject->no_text);
    g_free(subject);
}

static int compare_routines(const void *a, const void *b, void *profile) {
    return amounts_compare((*(Routine *const *)a)->amounts, (*(Routine *const *)b)->amounts,
                           ((const Profile *)profile)->events->len);
}

Annotation *annotation_new(const Profile *profile, const NameOptions *options) {
    g_autoptr(GPtrArray) rows = rows_sorted(profile->rows, &ANNOTATION_KEYS);
    GPtrArray *routines = g_ptr_array_new_with_free_func(routine_free);
    Routine *routine = NULL;
    for (guint i = 0; i < rows->len; i++) {
        Row *row = rows->pdata[i];
        if (!routine || routine->image != row->place.image ||
            routine->function != row->place.function) {
            routine = g_malloc0(sizeof(Routine) + profile->events->len * sizeof(Amount));
            *routine = (Routine){row->place.image, row->place.function, g_ptr_array_new()};
            g_ptr_array_add(routines, routine);
        }
        g_ptr_array_add(routine->rows, row);
        amounts_add(routine->amounts, row->amounts, profile->events->len);
    }
    g_ptr_array_sort_with_data(routines, compare_routines, (void *)profile);

    Annotation *annotation = g_new(Annotation, 1);
    *annotation = (Annotation){profile, routines, options,
                               g_hash_table_new_full(NULL, NULL, NULL, subject_free)};
    return annotation;
}

void annotation_free(Annotation *annotation) {
    if (!annotation)
        return;
    g_ptr_array_unref(annotation->routines);
    g_hash_table_unref(annotation->subjects);
    g_free(annotation);
}

const Subject *annotation_subject(Annotation *annotation, const Image *image) {
    Subject *subject = g_hash_table_lookup(annotation->subjects, image);
    if (subject)
        return subject;
    subject = g_new0(Subject, 1);
    g_hash_table_insert(annotation->subjects, (Image *)image, subject);
    subject->image = image;
    /* The query has warned of a failure already. */
    subject->names = image_open_names(image, annotation->options, NULL);
    subject->code = code_open(image, subject->names, &subject->no_text);
    if (subject->code) {
        instructions_have_text(subject->code, &subject->no_text);
        subject->loops = loop_map_new(subject->code, subject->names, NULL);
    }
    return subject;
}

const UserSet *subject_users(const Subject *subject) {
    static const UserSet anyone = {0};
    return subject->names ? image_names_users(subject->names) : &anyone;
}

SourceLine subject_line(const Subject *subject, uint64_t address) {
    SourceLine line = subject->names ? image_names_line(subject->names, address) : (SourceLine){0};
    return line.file && line.line ? line : (SourceLine){0};
}

const Loop *subject_loop(const Subject *subject, uint64_t address) {
    const Loop *loop = subject->loops ? loop_map_find(subject->loops, address) : NULL;
    return loop && loop->depth ? loop : NULL;
}

SourceLine subject_row_line(const Subject *subject, const Row *row) {
    return row->place.has_address ? subject_line(subject, row->place.address) : (SourceLine){0};
}
