/* A profile as OProfile sees one: applications, the images that they ran in, and symbols, with a
 * count of samples for each class. A class is an event, perhaps on one CPU or in one thread.
 *
 * It is one sorted array of cells, so that each application, thread, image and symbol is a run of
 * it, and memory does not grow with the number of classes. The query's keys decide what is told
 * apart: KEY_ADDRESS gives details, KEY_LINE debug information, and stacks the call graph. */
#pragma once

#include <stdio.h>

#include "lib/query/named_stacks.h"
#include "lib/query/query.h"

/* The least that the query must have for symbols. */
#define OPREPORT_KEYS KEYS(KEY_APP, KEY_IMAGE, KEY_EACH_SYMBOL)

typedef struct {
    uint32_t event;
    int32_t cpu, pid, tid; /* negative for all */
} OpClass;

/* One function, or all of an image that is in no function. */
typedef struct {
    const Image *image;
    Function *function; /* or NULL */
    const char *file;   /* of its first instruction, with KEY_LINE; or NULL */
    uint32_t line;
    uint32_t number; /* in OpProfile.symbols */
} OpSymbol;

typedef enum {
    OP_CALLER, /* the samples of an arc, which are no part of any total */
    OP_CALLEE,
    OP_OWN,
} OpRole;

typedef struct {
    const char *app;    /* never NULL: code that ran in no program is its own application */
    const Origin *task; /* NULL unless threads are a level */
    const OpSymbol *symbol;
    const OpSymbol *peer; /* the arc's other end; for OP_OWN, the symbol */
    const Place *place;   /* for OP_OWN */
    uint64_t samples;
    uint32_t class;
    OpRole role;
    bool is_dependent; /* the image is not the application's executable */
} OpCell;

typedef struct {
    const OpCell *first, *end;
} OpRun;

/* In the order in which cells are sorted. */
typedef enum {
    OP_BY_APP,
    OP_BY_THREAD,
    OP_BY_IMAGE, /* the executable comes first */
    OP_BY_SYMBOL,
    OP_BY_ROLE,
    OP_BY_ITEM, /* an address, or an arc */
} OpLevel;

typedef bool OpFilter(const char *app, const OpSymbol *symbol, void *data);

typedef struct {
    bool merges_apps; /* every image is its own application */
    bool excludes_dependent;
    bool has_task_classes; /* processes or threads are classes, and no level */
    double threshold;      /* leaves out the symbols that are below this percentage in each class */
    OpFilter *keeps;       /* or NULL */
    void *data;
} OpOptions;

typedef struct OpProfile {
    const Query *query;
    const Profile *profile;
    GArray *classes;    /* OpClass, those that have samples, in order */
    uint64_t *totals;   /* for each class, before the threshold */
    GPtrArray *symbols; /* OpSymbol *; some may be in no cell */
    OpRun all;

    /* Private. */
    GArray *cells;
    GStringChunk *files;
} OpProfile;

/* Borrows the query and the profile. */
OpProfile *op_profile_new(const Query *query, const Profile *profile, const OpOptions *options);
void op_profile_free(OpProfile *op);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(OpProfile, op_profile_free)

static inline bool op_has(const OpProfile *op, Key key) {
    return keys_have(&op->query->keys, key);
}

static inline const OpClass *op_class(const OpProfile *op, size_t index) {
    return &g_array_index(op->classes, OpClass, index);
}

static inline const Event *op_event(const OpProfile *op, size_t class) {
    return profile_event(op->profile, op_class(op, class)->event);
}

static inline const char *op_image_name(const Image *image) {
    return image->path ?: UNKNOWN_NAME;
}

static inline const char *op_symbol_name(const OpSymbol *symbol) {
    return function_name(symbol->function) ?: op_image_name(symbol->image);
}

static inline uint64_t op_symbol_address(const OpSymbol *symbol) {
    return symbol->function ? symbol->function->address : 0;
}

/* Steps `part`, which starts as zero, through the runs of `whole` that agree down to `level`. */
bool op_next(OpRun whole, OpLevel level, OpRun *part);
/* Those of one symbol's cells that have the role. */
OpRun op_with_role(OpRun symbol, OpRole role);
/* A new array, with the samples in that role for each class. */
uint64_t *op_sum(const OpProfile *op, OpRun run, OpRole role);
/* Whether some class has at least that percentage of its total in `sums`. */
bool op_reaches(const OpProfile *op, const uint64_t *sums, double percent);

/* What the XML says of how it was asked for. All but the title may be NULL. */
typedef struct OpRequest {
    const char *title, *session, *included, *excluded, *merged;
    bool excludes_dependent;
} OpRequest;

/* As `opreport -X`, schema 3.1. Failed writes are left in the stream's error flag. */
void opreport_write_xml(const OpProfile *op, const OpRequest *request, FILE *out);
