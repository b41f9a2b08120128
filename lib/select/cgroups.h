/* What a cgroup's path says about its tasks. Each takes NULL for a path, and each result is the
 * caller's. */
#pragma once

#include <stdbool.h>

/* The systemd units that hold the cgroup, slices included, outermost first. NULL-terminated. A unit
 * inside a container belongs to another systemd, and is named as in "101/nginx.service". */
char **cgroup_units(const char *path);
/* The innermost of those that is not a slice, or NULL. */
char *cgroup_unit(const char *path);
/* The innermost container, or NULL. Docker, Podman, containerd and CRI-O give an id; LXC, Proxmox
 * and systemd-nspawn a name. Any other systemd inside a service is named after that. */
char *cgroup_container(const char *path);
/* The path as that container's systemd sees it; NULL unless it is in a unit of one. */
char *cgroup_inside_container(const char *path);
/* The first 12 digits of an id, or the whole of a name. */
char *container_short_name(const char *container);
bool container_is_id(const char *container);
