/* What a cgroup's path says about its tasks. Each takes NULL, and each result is the caller's. */
#pragma once

/* The systemd units that hold the cgroup, slices included, outermost first. Units inside a
 * container belong to another systemd, and are left out. NULL-terminated. */
char **cgroup_units(const char *path);
/* The innermost of those that is not a slice, or NULL. */
char *cgroup_unit(const char *path);
/* The id of the innermost container, as Docker, Podman, containerd and CRI-O write it with either
 * cgroup driver; for LXC its name. NULL outside containers. */
char *cgroup_container(const char *path);
