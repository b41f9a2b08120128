/* Says why images lack names or lines, in one line for each reason. A machine runs many stripped
 * programs, so only those that matter to a profile are news. */
#pragma once

#include "lib/select/catalog.h"

typedef struct ImageNotes ImageNotes;

ImageNotes *image_notes_new(void);
void image_notes_free(ImageNotes *notes);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(ImageNotes, image_notes_free)

/* `text` reads on from the image's path and a colon. `samples` are those that it affects. */
void image_notes_add(ImageNotes *notes, const Image *image, uint64_t samples, const char *text);
/* Adds the lines to `notices`, as char *, for a profile with that many selected samples. */
void image_notes_tell(ImageNotes *notes, uint64_t selected, GPtrArray *notices);
