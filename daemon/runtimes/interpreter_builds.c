#include "daemon/runtimes/interpreter_builds.h"

#include "kernel-interface/bpf/kernel_bpf.h"
#include "lib/base/files.h"
#include "lib/base/units.h"

#define REFUSAL_KEPT_NS (60 * NS_PER_SECOND)
#define UNUSED_NS (60 * NS_PER_MINUTE)

struct InterpreterBuilds {
    GHashTable *builds; /* a set */
    int builds_fd, places_fd;
    uint32_t last_serial;
};

static guint build_hash(gconstpointer build) {
    return (guint)((const KnownBuild *)build)->inode;
}

static gboolean build_equal(gconstpointer a, gconstpointer b) {
    const KnownBuild *one = a, *other = b;
    return one->inode == other->inode && one->device == other->device && one->kind == other->kind;
}

InterpreterBuilds *interpreter_builds_new(const Broker *broker) {
    HelperRefusal refusal;
    auto_fd int builds_fd = broker_open_helper(broker, HELPER_INTERPRETER_BUILDS, &refusal);
    auto_fd int places_fd = broker_open_helper(broker, HELPER_INTERPRETER_PLACES, &refusal);
    if (builds_fd < 0 || places_fd < 0)
        return NULL;
    InterpreterBuilds *builds = g_new(InterpreterBuilds, 1);
    *builds = (InterpreterBuilds){g_hash_table_new_full(build_hash, build_equal, g_free, NULL),
                                  g_steal_fd(&builds_fd), g_steal_fd(&places_fd), 0};
    return builds;
}

void interpreter_builds_free(InterpreterBuilds *builds) {
    if (!builds)
        return;
    g_hash_table_unref(builds->builds);
    fd_clear(&builds->builds_fd);
    fd_clear(&builds->places_fd);
    g_free(builds);
}

static InterpreterFileKey key_of(const KnownBuild *build) {
    return (InterpreterFileKey){(uint32_t)build->inode, (uint32_t)build->answer.file_size};
}

/* Each container's overlay shows one file under a device of its own. The helper has one entry for
 * all of them, so they must have one serial. */
static KnownBuild *find_twin(const InterpreterBuilds *builds, const KnownBuild *build) {
    InterpreterFileKey own = key_of(build);
    GHashTableIter all;
    g_hash_table_iter_init(&all, builds->builds);
    for (void *key; g_hash_table_iter_next(&all, &key, NULL);) {
        KnownBuild *other = key;
        InterpreterFileKey its = key_of(other);
        if (other != build && other->state == BUILD_USABLE && memcmp(&its, &own, sizeof own) == 0)
            return other;
    }
    return NULL;
}

static void forget(InterpreterBuilds *builds, KnownBuild *build) {
    InterpreterFileKey key = key_of(build);
    if (build->state == BUILD_USABLE && !find_twin(builds, build))
        kernel_bpf_delete(builds->builds_fd, &key);
    build->state = BUILD_UNKNOWN;
}

static void drop_least_used(InterpreterBuilds *builds) {
    KnownBuild *least = NULL;
    GHashTableIter all;
    g_hash_table_iter_init(&all, builds->builds);
    for (void *key; g_hash_table_iter_next(&all, &key, NULL);)
        if (!least || ((KnownBuild *)key)->used_ns < least->used_ns)
            least = key;
    g_assert(least);
    forget(builds, least);
    g_hash_table_remove(builds->builds, least);
}

KnownBuild *interpreter_builds_get(InterpreterBuilds *builds, const MappedCode *code,
                                   uint64_t time_ns) {
    KnownBuild key;
    key.device = code->mapping.device;
    key.inode = code->mapping.inode;
    key.kind = code->runtime;
    KnownBuild *build = g_hash_table_lookup(builds->builds, &key);
    if (!build) {
        if (g_hash_table_size(builds->builds) >= INTERPRETER_BUILDS_MAX)
            drop_least_used(builds);
        build = g_new(KnownBuild, 1);
        *build = (KnownBuild){.device = key.device, .inode = key.inode, .kind = key.kind};
        g_hash_table_add(builds->builds, build);
    }
    bool is_identified = code->kind == IMAGE_FILE && code->check.state == MAPPED_CODE_SETTLED;
    if ((is_identified && build->has_id && !image_id_equal(&build->id, &code->id)) ||
        (build->state == BUILD_REFUSED && time_ns > build->answered_ns + REFUSAL_KEPT_NS)) {
        forget(builds, build);
        build->has_id = false;
    }
    if (is_identified && !build->has_id) {
        build->is_doubted =
            build->state == BUILD_USABLE && code->mapping.time_ns > build->answered_ns;
        build->id = code->id;
        build->has_id = true;
    }
    build->used_ns = MAX(build->used_ns, time_ns);
    return build;
}

static bool is_same_build(const InterpreterAnswer *known, const InterpreterAnswer *answer) {
    InterpreterBuild build = answer->facts.build;
    build.serial = known->facts.build.serial;
    return answer->is_usable && known->file_size == answer->file_size &&
           memcmp(&known->facts.build, &build, sizeof build) == 0;
}

/* Any user can make a file with another's inode number and size. It must not take its entry. */
static void give_to_helper(InterpreterBuilds *builds, KnownBuild *build) {
    KnownBuild *twin;
    while ((twin = find_twin(builds, build)) && !is_same_build(&twin->answer, &build->answer)) {
        if (build->answered_ns < twin->used_ns + UNUSED_NS) {
            g_strlcpy(build->answer.refusal, "another interpreter has its inode number and size",
                      sizeof build->answer.refusal);
            return;
        }
        forget(builds, twin);
    }
    InterpreterBuild *given = &build->answer.facts.build;
    given->serial = twin ? twin->answer.facts.build.serial : ++builds->last_serial;
    InterpreterFileKey key = key_of(build);
    if (kernel_bpf_update(builds->builds_fd, &key, given) == 0)
        build->state = BUILD_USABLE;
    else
        g_snprintf(build->answer.refusal, sizeof build->answer.refusal,
                   "the in-kernel helper did not take its layout: %s", g_strerror(errno));
}

bool interpreter_builds_learn(InterpreterBuilds *builds, KnownBuild *build, GBytes *bytes,
                              uint64_t time_ns) {
    InterpreterAnswer answer;
    build->is_asked = false;
    if (!bytes || g_bytes_get_size(bytes) != sizeof answer)
        return false;
    memcpy(&answer, g_bytes_get_data(bytes, NULL), sizeof answer);
    answer.refusal[sizeof answer.refusal - 1] = '\0';
    answer.facts.n_evaluator = MIN(answer.facts.n_evaluator, EVALUATOR_RANGES_MAX);
    answer.facts.build.kind = build->kind;
    build->answered_ns = time_ns;
    build->is_doubted = false;
    if (build->state == BUILD_USABLE && is_same_build(&build->answer, &answer))
        return true;
    forget(builds, build);
    build->answer = answer;
    build->state = BUILD_REFUSED;
    if (answer.is_usable)
        give_to_helper(builds, build);
    return true;
}

void interpreter_builds_place(InterpreterBuilds *builds, const KnownBuild *build, pid_t pid,
                              uint64_t bias) {
    kernel_bpf_update(builds->places_fd, &pid, &(InterpreterPlace){key_of(build), bias, 0});
}

void interpreter_builds_unplace(InterpreterBuilds *builds, pid_t pid) {
    kernel_bpf_delete(builds->places_fd, &pid);
}
