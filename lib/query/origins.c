#include "lib/query/origins.h"

#include "lib/base/hash.h"
#include "lib/select/cgroups.h"

#define IDENTITY_SIZE offsetof(Origin, number)

struct Origins {
    Profile *profile;
    bool by[N_KEYS];
    CommandForm form;
    GHashTable *all;   /* a set of Origin */
    GHashTable *units; /* from a cgroup to its unit or NULL, both as the profile has them */
    const Manifest *manifest;
    Origin **latest; /* for each task of the manifest; NULL until it is met */
};

static guint origin_hash(const void *origin) {
    return hash_bytes(origin, IDENTITY_SIZE);
}

static gboolean origin_equal(const void *a, const void *b) {
    return memcmp(a, b, IDENTITY_SIZE) == 0;
}

Origins *origins_new(Profile *profile, const Keys *keys, CommandForm form) {
    Origins *origins = g_new0(Origins, 1);
    origins->profile = profile;
    origins->form = form;
    origins->all = g_hash_table_new(origin_hash, origin_equal);
    origins->units = g_hash_table_new(hash_text, g_str_equal);
    bool *by = origins->by;
    for (size_t i = 0; i < keys->n; i++)
        by[keys->at[i]] = true;
    by[KEY_PROCESS] |= by[KEY_THREAD];
    by[KEY_HOST] |= by[KEY_PROCESS];
    by[KEY_APP] |= by[KEY_PROCESS];
    return origins;
}

void origins_free(Origins *origins) {
    if (!origins)
        return;
    g_hash_table_unref(origins->all);
    g_hash_table_unref(origins->units);
    g_free(origins->latest);
    g_free(origins);
}

void origins_begin_part(Origins *origins, const Manifest *manifest) {
    origins->manifest = manifest;
    g_free(origins->latest);
    origins->latest = g_new0(Origin *, manifest->tasks->len);
}

bool origins_are_one(const Origins *origins) {
    static const Key keys[] = {KEY_APP,  KEY_CPU,    KEY_CGROUP,    KEY_UNIT,    KEY_JOB,
                               KEY_RANK, KEY_TIME,   KEY_CONTAINER, KEY_COMMAND, KEY_STATE,
                               KEY_USER, KEY_PARENT, KEY_POD};
    for (size_t i = 0; i < G_N_ELEMENTS(keys); i++)
        if (origins->by[keys[i]])
            return false;
    return !origins->by[KEY_HOST] || origins->manifest->hosts->len == 1;
}

static int32_t rank_number(const char *rank) {
    guint64 number;
    bool known = rank && g_ascii_string_to_unsigned(rank, 10, 0, G_MAXINT32, &number, NULL);
    return known ? (int32_t)number : -1;
}

/* Takes the text. */
static const char *intern_taken(Profile *profile, char *text) {
    g_autofree char *taken = text;
    return profile_intern(profile, taken && *taken ? taken : NULL);
}

static const char *command_of(const Origins *origins, const Task *task) {
    return intern_taken(origins->profile, task_command(task, origins->form));
}

static const char *unit_of(const Origins *origins, const Task *task) {
    void *unit = NULL;
    if (task->cgroup && !g_hash_table_lookup_extended(origins->units, task->cgroup, NULL, &unit)) {
        unit = (char *)intern_taken(origins->profile, cgroup_unit(task->cgroup));
        g_hash_table_insert(origins->units, (char *)profile_intern(origins->profile, task->cgroup),
                            unit);
    }
    return unit;
}

static const char *parent_of(const Origins *origins, const Task *task) {
    char *ancestors = command_in_form(task->ancestors, origins->form);
    if (ancestors)
        *strchrnul(ancestors, COMMAND_SEPARATOR) = '\0';
    return intern_taken(origins->profile, ancestors);
}

static int64_t uid_of(const Task *task) {
    return task->user.scope == USER_UNKNOWN ? -1 : (int64_t)task->user.uid;
}

static Origin origin_of_task(const Origins *origins, const Task *task) {
    const bool *by = origins->by;
    Profile *profile = origins->profile;
    g_autofree char *container = by[KEY_CONTAINER] ? cgroup_container(task->cgroup) : NULL;
    return (Origin){
        .app = profile_intern(profile, by[KEY_APP] ? task->app : NULL),
        .cgroup = profile_intern(profile, by[KEY_CGROUP] ? task->cgroup : NULL),
        .unit = by[KEY_UNIT] ? unit_of(origins, task) : NULL,
        .container = profile_intern(profile, container),
        .job = profile_intern(profile, by[KEY_JOB] ? task->job : NULL),
        .command = by[KEY_COMMAND] ? command_of(origins, task) : NULL,
        .parent = by[KEY_PARENT] ? parent_of(origins, task) : NULL,
        .pod = profile_intern(profile, by[KEY_POD] ? task->pod : NULL),
        .user = profile_intern(profile, by[KEY_USER] ? task->user_name : NULL),
        .uid = by[KEY_USER] ? uid_of(task) : -1,
        .process.uid = -1,
        .state = by[KEY_STATE] ? wait_state_name(task->wait.state) : NULL,
        .rank = rank_number(by[KEY_RANK] ? task->rank : NULL),
        .born_ms = by[KEY_PROCESS] ? task->born_ms : 0,
        .pid = by[KEY_PROCESS] ? task->pid : PID_UNKNOWN,
        .tid = by[KEY_THREAD] ? task->tid : PID_UNKNOWN,
        .comm = profile_intern(profile, by[KEY_PROCESS] ? task->comm : NULL),
        .thread_comm = profile_intern(profile, by[KEY_THREAD] ? task->thread_comm : NULL),
    };
}

uint32_t origins_find(Origins *origins, uint32_t task, const Host *host, int64_t time_ns,
                      int32_t cpu) {
    host = origins->by[KEY_HOST] ? host : NULL;
    cpu = origins->by[KEY_CPU] ? cpu : CPU_ANY;
    Origin *origin = origins->latest[task];
    if (origin && origin->host == host && origin->time_ns == time_ns && origin->cpu == cpu)
        return origin->number;

    Origin key = origin ? *origin : origin_of_task(origins, manifest_task(origins->manifest, task));
    key.host = host;
    key.time_ns = time_ns;
    key.cpu = cpu;
    origin = g_hash_table_lookup(origins->all, &key);
    if (!origin) {
        key.number = origins->profile->origins->len;
        origin = g_memdup2(&key, sizeof key);
        g_ptr_array_add(origins->profile->origins, origin);
        g_hash_table_add(origins->all, origin);
    }
    origins->latest[task] = origin;
    return origin->number;
}

static void update_process(const Origins *origins, Origin *origin, const Task *task) {
    Profile *profile = origins->profile;
    if (task->comm)
        origin->comm = profile_intern(profile, task->comm);
    if (task->thread_comm && origins->by[KEY_THREAD])
        origin->thread_comm = profile_intern(profile, task->thread_comm);
    if (task->command || !origin->process.command)
        origin->process.command = command_of(origins, task);
    if (task->ancestors)
        origin->process.ancestors =
            intern_taken(profile, command_in_form(task->ancestors, origins->form));
    if (uid_of(task) >= 0) {
        origin->process.uid = uid_of(task);
        origin->process.user = profile_intern(profile, task->user_name);
    }
}

/* A manifest lists tasks in the order in which they were first sampled. */
void origins_end_part(Origins *origins) {
    for (uint32_t i = 0; i < origins->manifest->tasks->len; i++) {
        const Task *task = manifest_task(origins->manifest, i);
        Origin *origin = origins->latest[i];
        if (origin && origins->by[KEY_PROCESS])
            update_process(origins, origin, task);
        if (origin && origin->container && task->container_name)
            origin->container_name = profile_intern(origins->profile, task->container_name);
    }
}
