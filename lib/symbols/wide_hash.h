/* xxhash.h for hashing whole sections. Where the library can choose the CPU's widest vectors, its
 * XXH3 functions then do. The hashes are the same either way. */
#pragma once

#include <xxhash.h>

#if defined(__x86_64__) && __has_include(<xxh_x86dispatch.h>)
#include <xxh_x86dispatch.h>
#endif
