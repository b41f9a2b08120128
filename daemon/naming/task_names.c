#include "daemon/naming/task_names.h"

#include "kernel-interface/kernel.h"
#include "lib/select/cgroups.h"

/* Users and containers can be renamed, and a container's name is written a moment after it starts.
 */
#define RENEW_NS (10 * NS_PER_MINUTE)
#define FIRST_RETRY_NS NS_PER_SECOND

/* In a GRcBox, which its job holds too. */
typedef struct {
    char *name, *pod;
    char id[CONTAINER_ID_LENGTH + 1]; /* empty for a cgroup of no container that has one */
    uint64_t due_ns;
    unsigned n_misses;
    bool is_asking;
} Entry;

struct TaskNames {
    Workers *workers;
    GHashTable *users, *cgroups;
};

static void entry_clear(void *data) {
    Entry *entry = data;
    g_free(entry->name);
    g_free(entry->pod);
}

static void entry_unref(void *entry) {
    g_rc_box_release_full(entry, entry_clear);
}

TaskNames *task_names_new(Workers *workers) {
    TaskNames *names = g_new(TaskNames, 1);
    *names = (TaskNames){workers, g_hash_table_new_full(NULL, NULL, NULL, entry_unref),
                         g_hash_table_new_full(g_str_hash, g_str_equal, g_free, entry_unref)};
    return names;
}

void task_names_free(TaskNames *names) {
    g_hash_table_unref(names->users);
    g_hash_table_unref(names->cgroups);
    g_free(names);
}

static void on_answer(const JobResult *result, G_GNUC_UNUSED GBytes *bytes, void *data) {
    Entry *entry = data;
    uint64_t pause_ns = RENEW_NS;
    if (result->outcome == JOB_DONE) {
        entry_clear(entry);
        entry->name = g_strndup(result->names.name, sizeof result->names.name);
        entry->pod =
            result->names.pod[0] ? g_strndup(result->names.pod, sizeof result->names.pod) : NULL;
    } else {
        pause_ns = MIN(FIRST_RETRY_NS << MIN(entry->n_misses, 10), RENEW_NS);
        entry->n_misses++;
    }
    entry->due_ns = kernel_monotonic_ns() + pause_ns;
    entry->is_asking = false;
    entry_unref(entry);
}

static Entry *add_entry(GHashTable *table, void *key) {
    if (g_hash_table_size(table) >= TASK_NAMES_MAX)
        g_hash_table_remove_all(table);
    Entry *entry = g_rc_box_new0(Entry);
    g_hash_table_insert(table, key, entry);
    return entry;
}

static bool is_due(const Entry *entry) {
    return !entry->is_asking && kernel_monotonic_ns() >= entry->due_ns;
}

static void ask(const TaskNames *names, Entry *entry, JobType type, uid_t uid) {
    g_autofree Job *job = g_malloc0(job_size(&(Job){.type = type}));
    job->type = type;
    job->names.uid = uid;
    memcpy(job->names.container, entry->id, sizeof entry->id);
    entry->is_asking = true;
    workers_submit(names->workers, job, BACKGROUND, on_answer, g_rc_box_acquire(entry));
}

/* The host's name for a number says nothing of a container's user, but for root. */
static bool has_host_name(User user) {
    return user.scope == USER_OF_HOST || (user.scope == USER_IN_CONTAINER && user.uid == 0);
}

static Entry *user_entry(const TaskNames *names, User user) {
    return has_host_name(user) ? g_hash_table_lookup(names->users, GUINT_TO_POINTER(user.uid))
                               : NULL;
}

static Entry *cgroup_entry(const TaskNames *names, const char *cgroup) {
    return cgroup ? g_hash_table_lookup(names->cgroups, cgroup) : NULL;
}

void task_names_want_user(TaskNames *names, User user) {
    if (!has_host_name(user))
        return;
    Entry *entry = user_entry(names, user) ?: add_entry(names->users, GUINT_TO_POINTER(user.uid));
    if (is_due(entry))
        ask(names, entry, JOB_NAME_USER, user.uid);
}

/* Podman keeps the state of a user's own containers in that user's home. */
static uid_t owner_of(const char *cgroup) {
    static const char prefix[] = "/user.slice/user-";
    return g_str_has_prefix(cgroup, prefix)
               ? (uid_t)g_ascii_strtoull(cgroup + strlen(prefix), NULL, 10)
               : 0;
}

void task_names_want_container(TaskNames *names, const char *cgroup) {
    if (!cgroup || strlen(cgroup) < CONTAINER_ID_LENGTH)
        return;
    Entry *entry = cgroup_entry(names, cgroup);
    if (!entry) {
        entry = add_entry(names->cgroups, g_strdup(cgroup));
        g_autofree char *container = cgroup_container(cgroup);
        if (container && container_is_id(container))
            memcpy(entry->id, container, CONTAINER_ID_LENGTH);
    }
    if (entry->id[0] && is_due(entry))
        ask(names, entry, JOB_NAME_CONTAINER, owner_of(cgroup));
}

bool task_names_are_pending(const TaskNames *names, User user, const char *cgroup) {
    const Entry *of_user = user_entry(names, user), *of_cgroup = cgroup_entry(names, cgroup);
    return (of_user && of_user->is_asking && of_user->due_ns == 0) ||
           (of_cgroup && of_cgroup->is_asking && !of_cgroup->name);
}

void task_names_fill(const TaskNames *names, Task *task) {
    const Entry *user = user_entry(names, task->user), *cgroup = cgroup_entry(names, task->cgroup);
    task->user_name = user ? user->name : NULL;
    task->container_name = cgroup ? cgroup->name : NULL;
    task->pod = cgroup ? cgroup->pod : NULL;
}
