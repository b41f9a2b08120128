/* What the page may ask for: the paths, and the parameters of each.
 *
 *     /           the page, with no samples
 *     /extent     the time that the stores now cover
 *     /data       the page's data for a range          since until waits
 *     /findings   those of `summary`                   since until
 *     /source     a function's annotated source        since until waits symbol image
 *     /diff       the comparison of two ranges         since until waits base_since base_until
 *                 or its self-contained page           the same, and save view
 *     /save       the self-contained page              since until waits view
 *
 * Times are milliseconds since 1970. tools/html/assets/data.d.ts describes the answers. */
#pragma once

#include "lib/base/image.h"
#include "lib/base/times.h"

typedef enum {
    ASK_PAGE,
    ASK_EXTENT,
    ASK_DATA,
    ASK_FINDINGS,
    ASK_SOURCE,
    ASK_DIFF,
    ASK_SAVE,
    N_ASKS,
} Ask;

typedef struct {
    Ask ask;
    TimeRange range, base; /* an end that was not given is open */
    int waits;             /* 0, 1, or -1 for what the command line says */
    bool saves;            /* the answer is a file to download */
    const char *symbol, *view;
    ImageId image;
} Request;

/* `parameters` maps names to values, which the request borrows. Fails with ERROR_NOT_FOUND for
 * another path, and with ERROR_USAGE for a parameter that is unknown, missing or malformed. */
bool request_parse(const char *path, GHashTable *parameters, Request *request, GError **error);
