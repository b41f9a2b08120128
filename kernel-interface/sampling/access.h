/* What the kernel lets this process do, found by trying where it can be tried. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

typedef struct {
    /* 0, or the errno with which sampling was refused. No sample is taken. */
    int own_refusal;     /* of this process, in user mode */
    int machine_refusal; /* of a whole CPU, kernel included */

    int paranoid; /* kernel.perf_event_paranoid */
    int kptr_restrict;
    uint64_t capabilities; /* the effective ones, a bit for each CAP_ number */
    bool has_kallsyms;
    bool sees_kernel_addresses;
    uint64_t lockable_bytes; /* for all rings together; UINT64_MAX if there is no limit */
    uint64_t descriptors;    /* the hard limit */
    unsigned cpus;           /* online */
} Access;

Access access_probe(void);

static inline bool access_has(const Access *access, int capability) {
    return access->capabilities >> capability & 1;
}
