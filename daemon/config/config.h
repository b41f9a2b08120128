/* The daemon's settings: defaults, then the file, then the environment, then flags. */
#pragma once

#include <stdint.h>
#include <sys/types.h>

#include "daemon/commands/command_line.h"
#include "kernel-interface/records/records.h"
#include "lib/base/error.h"
#include "lib/base/runtime_kind.h"

#define AUTO_STACK_BYTES (32 << 10) /* of a stack whose end is not known */

typedef struct NameFilter NameFilter; /* see filter.h */

typedef enum {
    RUN_AS_SERVICE,
    /* The private collector of `everprof record`, chosen by --control-fd. It has no socket, reads
     * neither file nor environment, and ends when the peer on that descriptor does. */
    RUN_FOR_RECORD,
} RunMode;

typedef struct {
    RunMode mode;
    char *store, *socket;
    GArray *events;    /* EventRequest; empty for the default */
    GArray *counts;    /* EventRequest */
    bool names_counts; /* the key was given, if only as none, so there are no default counts */
    uint32_t rate_hz;
    uint32_t waits_hz; /* 0 for none */
    StackMode stacks;
    uint64_t stack_bytes; /* 0 for auto */
    uint64_t ring_memory_bytes;
    RuntimeSet runtimes;
    KeptArguments arguments;
    bool per_cpu, paused;
    GPtrArray *images, *apps, *cgroups;                    /* as typed; empty for all */
    NameFilter *image_filter, *app_filter, *cgroup_filter; /* made of those */
    uint64_t slice_ns, rotate_ns, rotate_bytes;
    uint64_t fold_age_ns, max_age_ns, max_bytes;

    /* Flags only. */
    char **argv; /* borrowed */
    bool check;
    char *file; /* the configuration file that was read; or NULL */
    /* Flags that `everprof record` passes. */
    int control_fd;
    pid_t follow; /* sample this process and its descendants from its next exec; or 0 */
    uid_t uid;    /* --owner=UID:GID, who owns the store and runs the collector */
    gid_t gid;
} Config;

/* May be called again with the same arguments, to reload. Prints and exits for --help and
 * --version. A bad flag is ERROR_USAGE; a bad file is another code, and names file and line. */
Config *config_load(char **argv, GError **error);
/* Whether this CPU has events of those names. Whether it can count them shows only on starting. */
bool config_check_events(const Config *config, GError **error);
void config_free(Config *config);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Config, config_free)
