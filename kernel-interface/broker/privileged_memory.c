/* The broker's access to the memory of a process: read-only, and only to a JVM's. */
#include <errno.h>
#include <fcntl.h>

#include "kernel-interface/broker/broker_protocol.h"
#include "kernel-interface/kernel.h"
#include "kernel-interface/processes/procfs.h"
#include "lib/base/files.h"

static void note_jvm(const TaskRecord *record, void *is_jvm) {
    *(bool *)is_jvm |= g_str_has_suffix(record->text, "/libjvm.so") ||
                       g_str_has_suffix(record->text, "/libjvm.so (deleted)");
}

int privileged_open_jvm_memory(pid_t tid) {
    char path[32];
    g_snprintf(path, sizeof path, "/proc/%d", tid);
    auto_fd int task_fd = kernel_open(path, O_PATH | O_DIRECTORY);
    /* First, so that an exec in between cannot give us another program's memory. */
    auto_fd int memory_fd = openat(task_fd, "mem", O_RDONLY | O_CLOEXEC);
    if (memory_fd < 0)
        return -1;
    bool is_jvm = false;
    procfs_read_maps(openat(task_fd, "maps", O_RDONLY | O_CLOEXEC), note_jvm, &is_jvm);
    errno = EPERM;
    return is_jvm ? g_steal_fd(&memory_fd) : -1;
}
