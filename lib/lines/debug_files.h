/* Finds a file that is proven to belong to an image. docs/names.md gives the places and proofs.
 * A candidate is hashed only after its headers have matched and it has what is wanted. */
#pragma once

#include "lib/base/image.h"
#include "lib/base/user_files.h"
#include "lib/lines/names.h"
#include "lib/symbols/elf_image.h"

#define DEBUG_MAX_PATHS 16 /* of the paths that an image was seen at, those that are searched */

typedef struct {
    ImageId id;
    ImageKind kind;
    char **paths;
    size_t n_hidden_paths; /* the last so many are outside the selection; no message names them */
    UserSet users;         /* a path that the image or its DWARF chose is opened as they could */
    char **dirs;           /* the system's last */
    const SymbolIndex *index;
    int binary_fd;          /* the kept copy, or -1 */
    GArray *missing;        /* as in NameOptions */
    char *refusal;          /* why a likely file was not used, until a search succeeds */
    bool is_at_hidden_path; /* private */
    Namesakes namesakes;
    bool trusted_build_id; /* a file was used on the word of one that is plainly no hash */
} DebugSearch;

typedef enum {
    WANT_SYMBOLS, /* more than the index has */
    WANT_LINES,
    WANT_CODE,
} DebugWant;

typedef struct {
    char *path; /* for messages */
    int fd;
    bool may_map; /* it lies where files are replaced, never rewritten */
    uid_t owner;  /* who may have written it; 0 for a kept copy and in a folder of debug files */
    ElfImage *image;
    SymbolIndex *index; /* the better one, for WANT_SYMBOLS */
} DebugFile;

void debug_file_free(DebugFile *file);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(DebugFile, debug_file_free)

DebugFile *debug_file_find(DebugSearch *search, DebugWant want); /* NULL if there is none */
/* The file of shared DWARF that dwz split off from `owner`, which calls it `path`. DWARF 5 gives it
 * a checksum, which serves as its build ID. */
DebugFile *debug_file_find_shared(DebugSearch *search, const DebugFile *owner, const char *path,
                                  GBytes *build_id);

/* Where the file really lies, links resolved. */
char *debug_file_folder(const DebugFile *file);
