/* Finds the functions of an image that block only to get a lock, from its index in the store. */
#include "daemon/workers/worker.h"
#include "lib/store/images.h"

/* Globs for names as in the file, without leading underscores. A name that any program might use
 * counts only in an image that has the second name too. */
static const struct {
    const char *name, *beside;
} lock_functions[] = {
    {"pthread_mutex_*lock*", NULL},
    {"pthread_rwlock_*lock*", NULL},
    {"lll_lock_wait*", NULL},

    /* PostgreSQL waits for a row or a table in epoll, and for its own locks on a semaphore. */
    {"ProcSleep", "LWLockAcquire"},
    {"LWLockAcquire", "ProcSleep"},
    {"LWLockAcquireOrWait", "ProcSleep"},
    {"LWLockWaitForVar", "ProcSleep"},
    {"LockBufferForCleanup", "ProcSleep"},
    {"s_lock", "ProcSleep"},

    {"take_gil", "PyEval_RestoreThread"},

    {"ZN13ObjectMonitor5enterE*", NULL},
    {"ZN13ObjectMonitor6EnterIE*", NULL},
    {"ZN13ObjectMonitor14enter_internalE*", NULL},

    {"ZN3std3sys*5Mutex14lock_contended*", NULL},
    {"ZN3std3sys*6RwLock*_contended*", NULL},
    {"ZN11parking_lot9raw_mutex8RawMutex9lock_slow*", NULL},
};

static const char *bare_name(const SymbolIndex *index, guint number) {
    const char *name = symbol_index_name(index, &g_array_index(index->symbols, Symbol, number));
    return name + strspn(name, "_");
}

static bool has_function(const SymbolIndex *index, const char *name) {
    for (guint i = 0; i < index->symbols->len; i++)
        if (g_str_equal(bare_name(index, i), name))
            return true;
    return false;
}

static bool takes_lock(const SymbolIndex *index, const char *name) {
    for (size_t i = 0; i < G_N_ELEMENTS(lock_functions); i++) {
        const char *glob = lock_functions[i].name, *beside = lock_functions[i].beside;
        if (name[0] == glob[0] && strncmp(name, glob, strcspn(glob, "*")) == 0 &&
            g_pattern_match_simple(glob, name))
            return beside ? has_function(index, beside) : !strstr(name, "unlock");
    }
    return false;
}

static void add_range(GString *bytes, const SymbolIndex *index, const Symbol *symbol) {
    for (guint i = 0; i < index->segments->len; i++) {
        const ImageSegment *segment = &g_array_index(index->segments, ImageSegment, i);
        uint64_t at = symbol->address - segment->address;
        AddressRange range = {segment->offset + at, segment->offset + at + symbol->size};
        if (at < segment->size && bytes->len < LOCK_FUNCTIONS_MAX * sizeof range)
            g_string_append_len(bytes, (const char *)&range, sizeof range);
    }
}

void work_locks(Work *work) {
    g_autoptr(SymbolIndex) index = store_index_load(work->store_fd, &work->job->image, NULL);
    if (!index)
        return;
    work->bytes = g_string_new(NULL);
    for (guint i = 0;
         i < index->symbols->len && work->bytes->len < LOCK_FUNCTIONS_MAX * sizeof(AddressRange);
         i++)
        if (takes_lock(index, bare_name(index, i)))
            add_range(work->bytes, index, &g_array_index(index->symbols, Symbol, i));
    work->result.outcome = JOB_DONE;
}
