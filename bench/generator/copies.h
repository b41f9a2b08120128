/* Copies a sealed or thinned part to another time. Its counts and stacks are copied byte for byte,
 * and its tables are written anew. */
#pragma once

#include "lib/store/reader.h"

/* `later_ns` is whole slices. All copies are of one run, and their slices are numbered by their
 * times, so parts from several stores fit together. */
bool copy_part(const Store *from, Part *part, int epochs_fd, int64_t later_ns, GError **error);
