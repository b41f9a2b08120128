#include "lib/findings/owners.h"

#include "lib/base/hash.h"

static const char *const schedulers[] = {"cron", "crond", "CRON", "CROND", "anacron", "atd", NULL};

/* These start unrelated things. A shell that has a script is not among them. */
static const char *const launchers[] = {
    "systemd", "init",     "(sd-pam)",  "kthreadd", "[kernel]", "sshd",         "sshd-session",
    "login",   "sudo",     "su",        "runuser",  "doas",     "sh",           "bash",
    "dash",    "ash",      "zsh",       "ksh",      "fish",     "tcsh",         "tmux",
    "screen",  "SCREEN",   "run-parts", "env",      "nice",     "ionice",       "timeout",
    "flock",   "time",     "xargs",     "setsid",   "nohup",    "tini",         "dumb-init",
    "runsv",   "runsvdir", "s6-svscan", "conmon",   "runc",     "s6-supervise", "containerd",
    "dockerd", NULL};

/* A title may end in a colon, and a login shell's name starts with a dash. */
static const char *find_word(const char *const *words, const char *command) {
    command += *command == '-';
    size_t length = strcspn(command, ":");
    for (; *words; words++)
        if (strlen(*words) == length && strncmp(*words, command, length) == 0)
            return *words;
    return NULL;
}

static bool is_launcher(const char *command) {
    return !*command || find_word(launchers, command) || find_word(schedulers, command) ||
           g_str_has_prefix(command, "containerd-shim") || g_str_has_suffix(command, "supervisord");
}

static char **split_ancestors(const SeriesKey *series) {
    return g_strsplit(series->ancestors ?: "", (char[]){COMMAND_SEPARATOR, '\0'}, -1);
}

const char *series_scheduler(const SeriesKey *series) {
    g_auto(GStrv) ancestors = split_ancestors(series);
    const char *found = NULL;
    for (char **ancestor = ancestors; *ancestor && !found; ancestor++)
        found = find_word(schedulers, *ancestor);
    return found && g_ascii_isupper(*found) ? "cron" : found;
}

const char *const *owners_lineage(Owners *owners, const SeriesKey *series) {
    const char **lineage = g_hash_table_lookup(owners->lineages, series->ancestors);
    if (lineage)
        return lineage;
    g_auto(GStrv) ancestors = split_ancestors(series);
    lineage = g_new0(const char *, g_strv_length(ancestors) + 1);
    size_t n = 0;
    for (char **ancestor = ancestors; *ancestor; ancestor++)
        if (!is_launcher(*ancestor) && !g_strv_contains(lineage, *ancestor))
            lineage[n++] = text_set_intern(owners->strings, *ancestor);
    g_hash_table_insert(owners->lineages, (char *)series->ancestors, lineage);
    return lineage;
}

/* A scope's name is new each time that it is started. */
OwnerKey owner_key(const SeriesKey *series, OwnerKind kind, const char *name) {
    bool is_lasting = series->unit && !g_str_has_suffix(series->unit, ".scope");
    const char *place = series->container ?: is_lasting ? series->unit : NULL;
    return (OwnerKey){
        series->host->name,     place, name, kind == OWNER_COMMAND ? series->user : NULL, kind,
        (uint32_t)series->state};
}

static guint key_hash(const void *key) {
    return hash_bytes(key, sizeof(OwnerKey));
}

static gboolean key_equal(const void *a, const void *b) {
    return memcmp(a, b, sizeof(OwnerKey)) == 0;
}

const Owner *owners_find(const Owners *owners, const OwnerKey *key) {
    return g_hash_table_lookup(owners->by_key, key);
}

static void join(Owners *owners, Series *series, OwnerKind kind, const char *name) {
    OwnerKey key = owner_key(&series->key, kind, name);
    if (!key.place && !name)
        return;
    Owner *owner = g_hash_table_lookup(owners->by_key, &key);
    if (!owner) {
        owner = g_memdup2(&(Owner){key, .members = g_ptr_array_new()}, sizeof(Owner));
        g_ptr_array_add(owners->all, owner);
        g_hash_table_add(owners->by_key, owner);
    }
    const Series *last =
        owner->members->len ? owner->members->pdata[owner->members->len - 1] : NULL;
    owner->n_commands += !last || last->key.command != series->key.command;
    if (last != series)
        g_ptr_array_add(owner->members, series);
}

static int compare_commands(const void *a, const void *b) {
    return g_strcmp0((*(Series *const *)a)->key.command, (*(Series *const *)b)->key.command);
}

static void owner_free(void *owner) {
    g_ptr_array_unref(((Owner *)owner)->members);
    g_free(owner);
}

Owners *owners_new(const Activity *activity, GHashTable *strings) {
    Owners *owners = g_new(Owners, 1);
    *owners =
        (Owners){g_ptr_array_new_with_free_func(owner_free), g_hash_table_new(key_hash, key_equal),
                 strings, g_hash_table_new_full(NULL, NULL, NULL, g_free)};
    g_autoptr(GPtrArray) sorted = g_ptr_array_copy(activity->series, NULL, NULL);
    g_ptr_array_sort(sorted, compare_commands);
    for (guint i = 0; i < sorted->len; i++) {
        Series *series = sorted->pdata[i];
        if (!series->key.command || series->presence.samples <= 0)
            continue;
        join(owners, series, OWNER_COMMAND, series->key.command);
        if (series->key.state != WAIT_NONE)
            continue;
        join(owners, series, OWNER_PLACE, NULL);
        if (!is_launcher(series->key.command))
            join(owners, series, OWNER_FAMILY, series->key.command);
        for (const char *const *name = owners_lineage(owners, &series->key); *name; name++)
            join(owners, series, OWNER_FAMILY, *name);
    }
    return owners;
}

void owners_free(Owners *owners) {
    if (!owners)
        return;
    g_hash_table_unref(owners->by_key);
    g_hash_table_unref(owners->lineages);
    g_ptr_array_unref(owners->all);
    g_free(owners);
}

GArray *owner_episodes(const Owner *owner, const Activity *activity, double least_rise) {
    g_autofree Load *loads = g_new0(Load, activity->n_steps);
    for (guint i = 0; i < owner->members->len; i++)
        series_add_to(owner->members->pdata[i], loads);
    const double *watched = host_watched(owner_host(owner), owner->key.state);
    bool is_ever_high = false;
    for (uint32_t step = 0; step < activity->n_steps && !is_ever_high; step++)
        is_ever_high = loads[step].seconds > least_rise * watched[step];
    const HostActivity *host = owner_host(owner);
    return episodes_find(
        &(Curve){loads, watched, is_ever_high ? activity->n_steps : 0, activity->step_ns,
                 least_rise, owner->key.state == WAIT_NONE ? host->cpu_missed : host->wait_missed});
}

static double mean_load(const Series *series, uint32_t from, uint32_t to) {
    double seconds = series_seconds(series, from, to);
    return seconds > 0 ? seconds / host_seconds(series->key.host, series->key.state, from, to) : 0;
}

double series_added(const Series *series, const Episode *episode) {
    return mean_load(series, episode->from, episode_measured_to(episode)) -
           mean_load(series, episode->base_from, episode->base_to);
}
