/* What the libFuzzer targets share. A target, fuzz_NAME.c, defines the two functions below.
 *
 * In this build every block's checksum is 0, so that changed bytes reach the decoders behind it. */
#pragma once

#include "lib/base/files.h"
#include "lib/format/block.h"

/* Runs once: sets up what the target needs, and makes its seeds. */
void fuzz_prepare(void);
void fuzz_one(const uint8_t *data, size_t size);

void fuzz_seed(const void *data, size_t size);

/* An empty folder of the run's own. */
extern const char *fuzz_folder;
extern int fuzz_folder_fd;
/* Unless a target sets it, blocks are stored as they are, so that seeds show their structure. */
extern bool fuzz_compresses;

/* A file in memory with those bytes. The caller closes it. */
int fuzz_file(const void *data, size_t size);
/* Overwrites a file under the run's folder. */
void fuzz_replace(const char *name, const void *data, size_t size);
/* Reads every byte, for the sanitizer to check. */
void fuzz_touch(const void *data, size_t size);

static inline void fuzz_touch_text(const char *text) {
    if (text)
        fuzz_touch(text, strlen(text));
}

#define require(condition) ((condition) ? (void)0 : fuzz_fail(G_STRLOC ": " #condition))
G_GNUC_NORETURN void fuzz_fail(const char *what);
