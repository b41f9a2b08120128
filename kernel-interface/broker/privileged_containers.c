/* Opens the files in which container runtimes keep the names of their containers. */
#include <errno.h>
#include <fcntl.h>
#include <json.h>
#include <sys/stat.h>

#include "kernel-interface/broker/broker_protocol.h"
#include "kernel-interface/kernel.h"
#include "lib/base/files.h"

#define OPEN_FLAGS (O_RDONLY | O_CLOEXEC | O_NONBLOCK | O_NOCTTY)

static int open_docker_state(const char *id) {
    json_object *settings = json_object_from_file("/etc/docker/daemon.json");
    const char *roots[] = {json_object_get_string(json_object_object_get(settings, "data-root")),
                           "/var/lib/docker", "/var/snap/docker/common/var-lib-docker"};
    int fd = -1;
    for (size_t i = !roots[0]; fd < 0 && i < G_N_ELEMENTS(roots); i++) {
        g_autofree char *path =
            g_build_filename(roots[i], "containers", id, "config.v2.json", NULL);
        fd = open(path, OPEN_FLAGS);
    }
    json_object_put(settings);
    errno = ENOENT;
    return fd;
}

/* The user decides what is at that path, so it must be a plain file of their own. */
static int open_in_home(const char *path, uid_t owner) {
    auto_fd int own_fd = kernel_open("/proc/self", O_PATH | O_DIRECTORY);
    auto_fd int found_fd = privileged_find_in_root(own_fd, path);
    struct stat status;
    if (fstat(found_fd, &status) < 0 || !S_ISREG(status.st_mode) || status.st_uid != owner) {
        errno = ENOENT;
        return -1;
    }
    g_autofree char *link = g_strdup_printf("fd/%d", found_fd);
    return openat(own_fd, link, OPEN_FLAGS);
}

static int open_podman_list(const ContainerRequest *request, const char *name) {
    g_autofree char *path = g_build_filename(request->owner ? request->home : "/var",
                                             request->owner ? ".local/share" : "lib",
                                             "containers/storage/overlay-containers", name, NULL);
    return request->owner ? open_in_home(path, request->owner) : open(path, OPEN_FLAGS);
}

int privileged_open_container_file(ContainerRequest *request) {
    request->id[CONTAINER_ID_LENGTH] = request->home[sizeof request->home - 1] = '\0';
    errno = EINVAL;
    if (strspn(request->id, "0123456789abcdef") != CONTAINER_ID_LENGTH)
        return -1;
    switch (request->file) {
    case CONTAINER_LOG_FOLDER:
        return open("/var/log/containers", OPEN_FLAGS | O_DIRECTORY);
    case CONTAINER_DOCKER_STATE:
        return open_docker_state(request->id);
    case CONTAINER_PODMAN_LIST:
        return open_podman_list(request, "containers.json");
    case CONTAINER_PODMAN_VOLATILE_LIST:
        return open_podman_list(request, "volatile-containers.json");
    default:
        return -1;
    }
}
