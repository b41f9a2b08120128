/* Looks up the names of users and containers. A container's come from the files of its runtime,
 * which may also hold its secrets, so nothing else of them is passed on. */
#include <dirent.h>
#include <json.h>
#include <pwd.h>

#include "daemon/workers/worker.h"
#include "lib/base/files.h"

#define STATE_BYTES_MAX (16 * MIB)

G_DEFINE_AUTOPTR_CLEANUP_FUNC(json_object, json_object_put)

static bool give_name(Work *work, const char *name) {
    if (!name || !*name)
        return false;
    g_strlcpy(work->result.names.name, name, sizeof work->result.names.name);
    work->result.outcome = JOB_DONE;
    return true;
}

void work_name_user(Work *work) {
    const struct passwd *account = getpwuid(work->job->names.uid);
    give_name(work, account ? account->pw_name : NULL);
}

/* The kubelet links each container's log as POD_NAMESPACE_CONTAINER-ID.log. None of the three names
 * can have an underscore. */
static bool read_kubernetes(Work *work, int fd) {
    DIR *folder = fd < 0 ? NULL : fdopendir(fd);
    if (!folder) {
        fd_clear(&fd);
        return false;
    }
    g_autofree char *suffix = g_strdup_printf("-%s.log", work->job->names.container);
    bool is_found = false;
    for (const struct dirent *entry; !is_found && (entry = readdir(folder));) {
        if (!g_str_has_suffix(entry->d_name, suffix))
            continue;
        g_autofree char *stem = g_strndup(entry->d_name, strlen(entry->d_name) - strlen(suffix));
        g_auto(GStrv) parts = g_strsplit(stem, "_", -1);
        is_found = g_strv_length(parts) == 3 && give_name(work, parts[2]);
        if (is_found)
            g_snprintf(work->result.names.pod, sizeof work->result.names.pod, "%s/%s", parts[1],
                       parts[0]);
    }
    closedir(folder);
    return is_found;
}

static json_object *read_json(int fd) {
    g_autofree char *text = fd < 0 ? NULL : fd_read_all(fd, STATE_BYTES_MAX, NULL);
    fd_clear(&fd);
    return text ? json_tokener_parse(text) : NULL;
}

static const char *text_of(json_object *value) {
    return json_object_is_type(value, json_type_string) ? json_object_get_string(value) : NULL;
}

static size_t length_of(json_object *value) {
    return json_object_is_type(value, json_type_array) ? json_object_array_length(value) : 0;
}

static bool read_docker(Work *work, int fd) {
    g_autoptr(json_object) state = read_json(fd);
    const char *name = text_of(json_object_object_get(state, "Name"));
    return name && give_name(work, name + (name[0] == '/'));
}

static bool read_podman(Work *work, int fd) {
    g_autoptr(json_object) containers = read_json(fd);
    for (size_t i = 0; i < length_of(containers); i++) {
        json_object *container = json_object_array_get_idx(containers, i);
        json_object *names = json_object_object_get(container, "names");
        const char *id = text_of(json_object_object_get(container, "id"));
        if (g_strcmp0(id, work->job->names.container) == 0 && length_of(names) > 0)
            return give_name(work, text_of(json_object_array_get_idx(names, 0)));
    }
    return false;
}

void work_name_container(Work *work) {
    static bool (*const readers[N_CONTAINER_FILES])(Work * work, int fd) = {
        [CONTAINER_LOG_FOLDER] = read_kubernetes,
        [CONTAINER_DOCKER_STATE] = read_docker,
        [CONTAINER_PODMAN_LIST] = read_podman,
        [CONTAINER_PODMAN_VOLATILE_LIST] = read_podman,
    };
    ContainerRequest request = {.owner = work->job->names.uid};
    memcpy(request.id, work->job->names.container, sizeof request.id);
    const struct passwd *owner = request.owner ? getpwuid(request.owner) : NULL;
    g_strlcpy(request.home, owner ? owner->pw_dir : "", sizeof request.home);
    /* A user can give a cgroup of their own any name, even the id of another's container. */
    request.file = request.owner ? CONTAINER_PODMAN_LIST : CONTAINER_LOG_FOLDER;
    while (request.file < N_CONTAINER_FILES &&
           !readers[request.file](work, broker_open_container_file(work->broker, &request)))
        request.file++;
}
