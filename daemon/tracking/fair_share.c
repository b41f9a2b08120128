#include "daemon/tracking/fair_share.h"

/* In sixteenths of a cap. The gap keeps the sorting of all processes rare. */
#define FULL 15
#define RELIEVED 13
#define USER_UNKNOWN ((uid_t)-1)

static const size_t caps[N_HOLDINGS] = {
    [HOLDING_MAPPINGS] = MAPPINGS_MAX,
    [HOLDING_PATH_BYTES] = PATH_BYTES_MAX,
    [HOLDING_THREADS] = THREADS_MAX,
};

typedef struct {
    Process *process;
    size_t amount;
    size_t *user_total;
} Holder;

/* One that has exited is taken to be its parent's user's. */
static uid_t user_of(const Processes *table, Process *process) {
    if (!process_live_thread(process))
        process = processes_find(table, process->parent);
    if (process && !process->has_user && process_live_thread(process)) {
        g_autoptr(GArray) groups = g_array_new(FALSE, FALSE, sizeof(gid_t));
        if (!procfs_read_user(process_live_thread(process), &process->user, groups))
            process->user = USER_UNKNOWN;
        process->has_user = true;
    }
    return process && process->has_user ? process->user : USER_UNKNOWN;
}

/* The largest first; among equals, those that have exited. */
static int compare_holders(const void *left, const void *right) {
    const Holder *a = left, *b = right;
    if (a->amount != b->amount)
        return a->amount < b->amount ? 1 : -1;
    return (process_live_thread(a->process) != 0) - (process_live_thread(b->process) != 0);
}

/* `totals` gains a size_t for each user. */
static GArray *list_holders(const Processes *table, Holding holding, GHashTable *totals) {
    GArray *holders = g_array_new(FALSE, FALSE, sizeof(Holder));
    g_autoptr(GArray) pids = processes_list(table);
    for (guint i = 0; i < pids->len; i++) {
        Process *process = processes_find(table, g_array_index(pids, pid_t, i));
        Holder holder = {process, process_holding(process, holding), NULL};
        if (holder.amount == 0)
            continue;
        void *user = GUINT_TO_POINTER(user_of(table, process));
        holder.user_total = g_hash_table_lookup(totals, user);
        if (!holder.user_total)
            g_hash_table_insert(totals, user, holder.user_total = g_new0(size_t, 1));
        *holder.user_total += holder.amount;
        g_array_append_val(holders, holder);
    }
    g_array_sort(holders, compare_holders);
    return holders;
}

static size_t amount_above(GHashTable *totals, size_t share) {
    size_t sum = 0;
    GHashTableIter iterator;
    g_hash_table_iter_init(&iterator, totals);
    for (void *total; g_hash_table_iter_next(&iterator, NULL, &total);)
        sum += *(size_t *)total - MIN(share, *(size_t *)total);
    return sum;
}

/* The most that each user can keep, if `excess` is to be freed. */
static size_t find_share(GHashTable *totals, size_t excess) {
    size_t low = 0, high = amount_above(totals, 0);
    while (low < high) {
        size_t middle = high - (high - low) / 2;
        if (amount_above(totals, middle) >= excess)
            low = middle;
        else
            high = middle - 1;
    }
    return low;
}

static void relieve(Processes *table, Holding holding, size_t excess) {
    g_autoptr(GHashTable) totals = g_hash_table_new_full(NULL, NULL, NULL, g_free);
    g_autoptr(GArray) holders = list_holders(table, holding, totals);
    size_t share = find_share(totals, excess);
    for (guint i = 0; i < holders->len; i++) {
        const Holder *holder = &g_array_index(holders, Holder, i);
        if (*holder->user_total <= share)
            continue;
        size_t amount = MIN(holder->amount, *holder->user_total - share);
        if (holding == HOLDING_THREADS)
            processes_drop_threads(table, holder->process, amount);
        else
            processes_drop_mappings(table, holder->process);
        *holder->user_total -= amount;
    }
}

static bool is_full(const Processes *table, Holding holding) {
    return processes_holding(table, holding) >= FULL * (caps[holding] / 16);
}

bool fair_share_is_due(const Processes *table) {
    for (Holding holding = 0; holding < N_HOLDINGS; holding++)
        if (is_full(table, holding))
            return true;
    return false;
}

bool fair_share_enforce(Processes *table) {
    bool changed = false;
    for (Holding holding = 0; holding < N_HOLDINGS; holding++) {
        if (is_full(table, holding)) {
            relieve(table, holding,
                    processes_holding(table, holding) - RELIEVED * (caps[holding] / 16));
            changed = true;
        }
    }
    return changed;
}
