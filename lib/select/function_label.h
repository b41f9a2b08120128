/* The labels that text gives to functions whose name alone does not say which is meant, taken apart
 * again so that they can be pasted into a selector:
 *
 *     postgres+0x3a41c0               the function that starts at this address of that image
 *     postgres+0x3a41c0 (ee58d507)    the same, in one build
 *     handle (shop/views.py:12)       a runtime's, with the end of its path and its first line
 *     parse (inlined)                 `parse`, also where it is inlined into others */
#pragma once

#include "lib/base/image.h"
#include "lib/format/runtime_function.h"

#define INLINED_SUFFIX " (inlined)"

/* All that a selector may know a function by. */
typedef struct {
    const char *name;               /* not demangled; NULL if it has none */
    const RuntimeFunction *runtime; /* or NULL */
    bool is_inlined;

    /* Of machine code whose start is known; otherwise `id` is NULL. */
    const ImageId *id;
    const GPtrArray *paths; /* char *, of its image */
    uint64_t start;
} FunctionFacts;

typedef struct {
    char *image; /* its base name, if the label is an address; else NULL */
    uint64_t start;
    char *name;      /* what comes before `qualifier` */
    char *qualifier; /* what it has in parentheses at its end; or NULL */
} FunctionLabel;

/* `text` has no INLINED_SUFFIX. Text that is no label gives one that matches nothing. */
FunctionLabel function_label_parse(const char *text);
void function_label_clear(FunctionLabel *label);
bool function_label_matches(const FunctionLabel *label, const FunctionFacts *function);

/* `build` is NULL unless builds must be told apart. */
char *function_label_of_address(const char *path, uint64_t start, const ImageId *build);
