/* Notices what has gone from a store under its writer: epochs, indexes and unwind data. It costs a
 * stat for each file of the images in a slice, and reads the store only when something is amiss. */
#pragma once

#include "lib/store/reader.h"

typedef struct {
    ImageId id;
    ImageKind kind;
} MissingNames;

typedef struct MissingFiles MissingFiles;

MissingFiles *missing_files_new(int store_fd, bool wants_unwind_data);
void missing_files_free(MissingFiles *missing_files);

/* The samples of those epochs of `history` that have gone since it was opened; each counts once. */
uint64_t missing_files_count_removed(MissingFiles *missing_files, const Store *history);

/* Appends to `missing` the images of a stored slice whose files should be saved again. One that
 * stays missing is listed again when its samples have doubled, or after ten minutes. Returns
 * whether an index has gone that the image quota did not evict. */
bool missing_files_check_slice(MissingFiles *missing_files, const Manifest *manifest,
                               GArray *missing);
/* Appends every image in the store that has no index and was not dropped, and marks it as lost. */
void missing_files_check_all(MissingFiles *missing_files, GArray *missing);
/* Marks as lost each image of the set that has no index, so that no twin takes its id. */
void missing_files_mark_lost(int store_fd, GHashTable *ids);
/* Makes each missing image be listed again with its next sample. */
void missing_files_forget(MissingFiles *missing_files);
