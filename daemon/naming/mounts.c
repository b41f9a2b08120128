#include "daemon/naming/mounts.h"

#include <fcntl.h>
#include <poll.h>
#include <systemd/sd-event.h>

#include "kernel-interface/kernel.h"
#include "lib/base/files.h"
#include "lib/base/hash.h"

#define OWN_TABLE "/proc/self/mountinfo"

/* A watch ends when its file system is unmounted, and does not keep it busy. */
typedef struct {
    uint64_t device, id; /* the key */
    int watch;
    uint64_t watched_ns, since_ns;
} KnownMount;

struct Mounts {
    Watches *watches;
    GHashTable *known;
    /* A descriptor reports each change once, so the loop's only wakes us to ask the other. */
    int table_fd, wake_fd;
    sd_event_source *wake;
    uint64_t table_changed_ns;
};

static gboolean key_equal(gconstpointer a, gconstpointer b) {
    return memcmp(a, b, offsetof(KnownMount, watch)) == 0;
}

static uint64_t table_unchanged_since_ns(Mounts *mounts) {
    if (mounts->table_fd < 0 || poll(&(struct pollfd){mounts->table_fd, POLLPRI, 0}, 1, 0) != 0)
        mounts->table_changed_ns = kernel_monotonic_ns();
    return mounts->table_changed_ns;
}

static int on_table_changed(sd_event_source *event_source, int fd, uint32_t events, void *mounts) {
    (void)event_source, (void)fd, (void)events;
    table_unchanged_since_ns(mounts);
    return 0;
}

Mounts *mounts_new(Watches *watches) {
    Mounts *mounts = g_new(Mounts, 1);
    *mounts = (Mounts){
        .watches = watches,
        .known = g_hash_table_new_full(hash_id, key_equal, g_free, NULL),
        .table_fd = kernel_open(OWN_TABLE, O_RDONLY),
        .wake_fd = kernel_open(OWN_TABLE, O_RDONLY),
    };
    mounts->table_changed_ns = kernel_monotonic_ns();
    __attribute__((cleanup(sd_event_unrefp))) sd_event *loop = NULL;
    if (sd_event_default(&loop) >= 0)
        sd_event_add_io(loop, &mounts->wake, mounts->wake_fd, EPOLLPRI, on_table_changed, mounts);
    return mounts;
}

void mounts_free(Mounts *mounts) {
    if (!mounts)
        return;
    sd_event_source_disable_unref(mounts->wake);
    fd_clear(&mounts->table_fd);
    fd_clear(&mounts->wake_fd);
    g_hash_table_unref(mounts->known);
    g_free(mounts);
}

/* NULL unless it has stayed mounted until now. */
static KnownMount *find(Mounts *mounts, const MountFacts *facts) {
    KnownMount key = {.device = facts->device, .id = facts->id};
    KnownMount *known = g_hash_table_lookup(mounts->known, &key);
    return known && watches_show_unchanged(mounts->watches, known->watch, known->watched_ns,
                                           UINT64_MAX)
               ? known
               : NULL;
}

bool mounts_is_watched(Mounts *mounts, const MountFacts *facts) {
    return facts->since_ns == 0 || find(mounts, facts);
}

uint64_t mounts_note(Mounts *mounts, const MountFacts *facts, int watch, uint64_t seen_ns) {
    uint64_t since_ns = MIN(facts->since_ns, seen_ns);
    if (facts->in_own_table)
        since_ns = MIN(since_ns, table_unchanged_since_ns(mounts));
    /* Subvolumes come and go while their file system stays, so only an id tells their mounts apart.
     */
    if (since_ns == 0 || (facts->has_subvolumes && !facts->id))
        return since_ns;
    KnownMount *known = find(mounts, facts);
    if (known && known->watched_ns <= seen_ns)
        return known->since_ns = MIN(known->since_ns, since_ns);
    if (g_hash_table_size(mounts->known) >= KNOWN_MOUNTS_MAX)
        g_hash_table_remove_all(mounts->known);
    KnownMount fresh = {facts->device, facts->id, watch, seen_ns, since_ns};
    if (watch && !known)
        g_hash_table_add(mounts->known, g_memdup2(&fresh, sizeof fresh));
    return since_ns;
}
