/* Names the offsets of one image for a reader: addresses, symbols and source lines.
 *
 * Starts from the saved index, and adds what can be proven to belong to the same image: the kept
 * binary, a file still at one of its paths, or a debug file. DWARF is opened at the first request
 * for a line, and only the compilation units that are asked about are decoded. */
#pragma once

#include "lib/base/error.h"
#include "lib/base/image.h"
#include "lib/base/user_files.h"
#include "lib/symbols/demangle.h"
#include "lib/symbols/index.h"

/* A debug file that debuginfod might have. */
typedef struct {
    ImageId image;
    GBytes *build_id;
} MissingFile;

typedef struct {
    const char *const *debug_dirs; /* searched before /usr/lib/debug; NULL-terminated, or NULL */
    GArray *missing; /* if not NULL, no server is asked, and a MissingFile is added instead */
    /* The line of code that was inlined from a library's sources is that of the program's call. */
    int own_lines;
} NameOptions;

#define STRIPPED_NOTICE "is stripped, so some functions have no name"

typedef struct LineSet LineSet;

/* Fetches what archives carry of an image, when it is first needed. Each gives NULL or -1 with no
 * error if they have none; lines may come with an error too. */
typedef struct {
    const void *data;
    LineSet *(*load_lines)(const void *data, GError **error);
    int (*load_binary)(const void *data, GError **error);
} ArchivedImage;

/* Tells whether another image that was recorded beside this one has that build ID. */
typedef struct {
    const void *data;
    bool (*exist)(const void *data, GBytes *build_id);
} Namesakes;

typedef struct {
    ImageId id;
    ImageKind kind;
    const char *const *paths; /* NULL-terminated; copied */
    SymbolIndex *index;       /* taken */
    int binary_fd;            /* the kept copy, or -1; taken */
    bool is_partial;          /* the index has only some of its functions, as an archive's does */
    bool wants_all_symbols;   /* so look for a file that has the others */
    ArchivedImage archived;   /* or zeros */
    Namesakes namesakes;      /* or zeros */
    size_t n_hidden_paths;    /* the last so many of `paths` are searched, but never shown */
    UserSet users;            /* who ran the image, or could have supplied its kept copy */
} ImageSource;

typedef struct {
    const char *file; /* absolute where DWARF allows; NULL if unknown */
    uint32_t line;    /* 0 if unknown */

    /* Only from image_names_inlined(). */
    uint32_t start_line;  /* where the function is declared; 0 if unknown */
    const char *function; /* not demangled */
    uint32_t
        discriminator; /* which block of the line, as LLVM encodes it; 0 from other compilers */
    bool
        is_declared; /* if not, `start_line` is only the line of the function's first instruction */
} SourceLine;

typedef struct ImageNames ImageNames;

ImageNames *image_names_new(const ImageSource *source, const NameOptions *options);
void image_names_free(ImageNames *names);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(ImageNames, image_names_free)

/* The saved index, or a better one where a debug file was found. */
const SymbolIndex *image_names_index(const ImageNames *names);
bool image_names_are_all(const ImageNames *names); /* false while the index is partial */

/* Addresses are link-time. Strings last as long as `names`, and equal files are equal pointers.
 * Fastest in rising order of address. */
SourceLine image_names_line(ImageNames *names, uint64_t address);

/* The users who could have chosen the source paths in the lines that have been returned. */
const UserSet *image_names_users(const ImageNames *names);

#define LINE_MAX_FRAMES 1024

/* The functions at an address, from the innermost inlined one out to the real one, each with its
 * line there. Returns how many of `max` were filled; 0 without DWARF. */
size_t image_names_inlined(ImageNames *names, uint64_t address, SourceLine *frames, size_t max);
/* The same for a frame of a stack, which lies in `symbol` or in none. Gives 0 at a function's first
 * byte, since that stands for all of it in stacks that were folded. */
size_t image_names_expand_frame(ImageNames *names, const Symbol *symbol, uint64_t address,
                                SourceLine frames[LINE_MAX_FRAMES]);

/* Whether the source of the code at an address declares that a function never returns. */
bool image_names_declares_noreturn(ImageNames *names, uint64_t address, const char *function);

typedef enum {
    SOURCE_SAME,
    SOURCE_UNPROVEN, /* the compiler recorded no checksum */
    SOURCE_DIFFERS,
} SourceMatch;

/* Whether the text with this MD5 is what was compiled for the lines of `file` found so far. */
SourceMatch image_names_match_source(const ImageNames *names, const char *file,
                                     const uint8_t md5[16]);

/* Opens a file that is proven to hold the image's code, for disassembly; -1 if there is none. */
int image_names_open_binary(ImageNames *names);
/* The same for a file that has the image's whole symbol table, which may be a debug file. */
int image_names_open_symbol_table(ImageNames *names);

/* Why lines or names that were asked for are missing, with the remedy; NULL if nothing is. It
 * follows the image's path and a colon, and may hold paths that are not printable. */
const char *image_names_notice(const ImageNames *names);
/* The same, but only if the image has DWARF, of which some could not be read. */
const char *image_names_fault(const ImageNames *names);
/* In the same form, what was damaged or contradictory in archives; NULL if nothing was. */
const char *image_names_doubt(const ImageNames *names);
