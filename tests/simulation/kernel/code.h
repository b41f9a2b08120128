/* The places in a real ELF file where a sample can fall, and stacks made of them. A stack is laid
 * out as the file's own call-frame information says, so only a true unwinding reaches its root. */
#pragma once

#include "tests/simulation/kernel/rings.h"

typedef struct {
    uint32_t offset;
    uint16_t frame_bytes;
    int16_t return_at; /* from the top of the frame */
} Site;

typedef struct {
    uint32_t n_sites;
    Site sites[]; /* by offset */
} Code;

/* Lasts for good. Files of one size are taken for copies of one another. */
const Code *code_of(const char *path);

/* Makes `stack` that of a thread which is at the first of `n` sites, called from the rest. Each
 * site's file is mapped at its place in `bases`. The bytes last until the next call. */
void code_lay_out_stack(const Site *const *sites, const uint64_t *bases, size_t n, Stack *stack);
