/* Stands between the store and the calls that change a file system, by the linker's --wrap. It
 * makes the chosen call go wrong, and follows what a power cut would lose. */
#pragma once

#include <stdbool.h>

typedef enum {
    FAULT_NONE,
    FAULT_ONCE,    /* the call fails; a write does so after half its bytes */
    FAULT_LASTING, /* and so does every later one, the clearing up included, until disk_heal() */
    FAULT_KILL,    /* the process is killed before the call, or in the middle of a write */
} Fault;

/* Calls are numbered from 1, starting now. */
void disk_arm(Fault fault, unsigned call, int error_number);
void disk_heal(void);
unsigned disk_calls(void);

/* Whether a file's bytes, or a name that was made, still await their sync. */
bool disk_has_unsynced(void);
/* The first call that a power cut could have turned into damage or loss; or NULL. */
const char *disk_hazard(void);
