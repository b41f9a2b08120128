/* The broker's access to the memory of a process: read-only, and only if it maps a runtime
 * whose names must be read there. */
#include <errno.h>
#include <fcntl.h>

#include "kernel-interface/broker/broker_protocol.h"
#include "kernel-interface/kernel.h"
#include "kernel-interface/processes/procfs.h"
#include "lib/base/files.h"

static void note_runtime(const TaskRecord *record, void *mapped) {
    RuntimeKind kind = runtime_kind_of_path(record->text);
    if (runtime_kind_needs_memory(kind))
        *(RuntimeSet *)mapped |= 1U << kind;
}

int privileged_open_memory(pid_t tid, RuntimeSet allowed) {
    char path[32];
    g_snprintf(path, sizeof path, "/proc/%d", tid);
    auto_fd int task_fd = kernel_open(path, O_PATH | O_DIRECTORY);
    /* First, so that an exec in between cannot give us another program's memory. */
    auto_fd int memory_fd = openat(task_fd, "mem", O_RDONLY | O_CLOEXEC);
    if (memory_fd < 0)
        return -1;
    RuntimeSet mapped = 0;
    procfs_read_maps(openat(task_fd, "maps", O_RDONLY | O_CLOEXEC), note_runtime, &mapped);
    errno = EPERM;
    return mapped & allowed ? g_steal_fd(&memory_fd) : -1;
}
