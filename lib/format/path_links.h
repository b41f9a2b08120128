/* Which tasks ran an image under which of its paths. Copies of one file are one image, so without
 * this a selection of one task would give away where other tasks keep theirs.
 *
 * Only images of kind IMAGE_FILE have links, and parts of format 1 have none. */
#pragma once

#include "lib/format/bytes.h"
#include "lib/format/manifest.h"

typedef struct {
    uint32_t path; /* index into the image's paths */
    uint32_t task;
} PathLink;

#define TASK_LEFT_OUT UINT32_MAX

/* Does nothing if the image does not have that path, as when it has too many. */
void manifest_link_path(Manifest *manifest, uint32_t image, const char *path, uint32_t task);

/* Adds the links of `from` to the same image of another manifest, which has the paths already.
 * `tasks` gives each task's index there, or TASK_LEFT_OUT. */
void manifest_copy_links(Manifest *manifest, uint32_t image, const ImageEntry *from,
                         const uint32_t *tasks);

/* The content of SECTION_PATH_LINKS. Writing returns false if there are no links at all, and
 * reading returns false if the content is malformed. */
bool path_links_encode(const Manifest *manifest, GString *out);
bool path_links_decode(Manifest *manifest, Cursor in);
