#include "daemon/tracking/namespace_peer.h"

#include "kernel-interface/kernel.h"

#define ASKED_ANCESTORS_MAX 16
#define YOUNG_NS (5 * NS_PER_SECOND)

typedef struct {
    uint64_t mount_namespace, now_ns;
    const Process *oldest; /* of those seen in the namespace */
} Search;

static pid_t peer_in(const Process *process, uint64_t mount_namespace) {
    return process && process->mount_namespace == mount_namespace ? process_live_thread(process)
                                                                  : 0;
}

/* A young process, such as a container's health check, may have ended since the last record. */
static bool is_steady_peer(const Process *process, void *data) {
    Search *search = data;
    if (!peer_in(process, search->mount_namespace))
        return false;
    if (!search->oldest || process->changed_ns < search->oldest->changed_ns)
        search->oldest = process;
    return process->changed_ns <= search->now_ns - MIN(YOUNG_NS, search->now_ns);
}

pid_t namespace_peer_find(Processes *table, const Process *process, uint64_t mount_namespace) {
    /* An ancestor is likelier than any other to share a chroot. */
    const Process *ancestor = process;
    for (int depth = 0; ancestor && depth < ASKED_ANCESTORS_MAX; depth++) {
        ancestor = processes_find(table, ancestor->parent);
        if (peer_in(ancestor, mount_namespace))
            return peer_in(ancestor, mount_namespace);
    }
    Search search = {mount_namespace, kernel_monotonic_ns(), NULL};
    const Process *steady = is_steady_peer(process, &search)
                                ? process
                                : processes_search(table, is_steady_peer, &search);
    return peer_in(steady ?: search.oldest, mount_namespace);
}
