/* The functions of runtimes that a profile has met. A query treats a frame of one as an offset in
 * the image of its language, such as "[python]". That offset is the frame's own, but for the
 * function's number, which is the profile's. */
#pragma once

#include "lib/query/query.h"

/* `frame` is a function's, of `stacks`. Sets `*offset`, and returns the language's image. */
Image *runtime_functions_locate(Profile *profile, const StackTree *stacks, const Frame *frame,
                                uint64_t *offset);

/* What such an offset stands for: its image, its function as both of the place's, and if
 * `with_line` its file and line. */
Place runtime_functions_place(Profile *profile, uint64_t offset, bool with_line);

/* Adds to the `use` of the function at that offset. */
void runtime_functions_note_use(Profile *profile, uint64_t offset, const Task *task,
                                const Slice *slice, bool is_archived);

/* Gives a label to each of the functions whose name another has too: the name, with as much of the
 * file's path as tells them apart, and the first line. `functions` is an array of Function *. */
void runtime_functions_label(Profile *profile, const GPtrArray *functions);

/* What a cell has in place of an origin if more than its own image and offset names it. The cell
 * holds the number of this, plus CONTEXT_FLAG. */
typedef struct {
    uint64_t function; /* its innermost, as such an offset */
    uint32_t origin;
    uint32_t is_direct; /* the sample is in generated code, whose caller is that function */
} Context;

#define CONTEXT_FLAG (UINT32_C(1) << 31)

/* Changes the place that a sample's own offset gave it, and returns whether it then has a name. */
bool context_apply(const Context *context, const Query *query, Profile *profile, bool has_symbol,
                   Place *place);
