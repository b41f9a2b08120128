/* Descriptor-relative file operations. The daemon opens its store once, before it gives up its
 * privilege, so everything later is relative to a folder's descriptor. */
#pragma once

#include <stdint.h>
#include <stdio.h>
#include <sys/types.h>

#include "lib/base/error.h"

G_DEFINE_AUTOPTR_CLEANUP_FUNC(FILE, fclose)

/* Closes *fd unless it is negative, and sets it to -1. Keeps errno. */
void fd_clear(int *fd);
#define auto_fd __attribute__((cleanup(fd_clear)))

/* Both return false with errno set; a file that ends early gives ENODATA. */
bool fd_read_at(int fd, void *buffer, size_t size, uint64_t offset);
bool fd_write_all(int fd, const void *buffer, size_t size);

/* Reads to the end and adds a NUL. NULL with errno set; EFBIG past `limit`. `size` may be NULL. */
char *fd_read_all(int fd, size_t limit, size_t *size);

/* Opens a regular file for reading without blocking on a FIFO. -1 with errno set. */
int file_open_regular(int folder_fd, const char *name);

/* False if the path leads nowhere or to another file. Where it may not be followed, whether the
 * file still has any name. */
bool fd_is_at(int fd, int folder_fd, const char *path);

/* A file that appears whole, synced, by rename, or not at all. Until then it has a name that
 * starts with TEMPORARY_PREFIX, in the same folder. Leaving the scope discards it. */
#define TEMPORARY_PREFIX ".tmp-"
typedef struct {
    int folder_fd; /* borrowed */
    int fd;
    char name[32];
} PendingFile;
#define PENDING_FILE_INIT \
    { .folder_fd = -1, .fd = -1 }

bool pending_file_create(PendingFile *file, int folder_fd, mode_t mode, GError **error);
bool pending_file_publish(PendingFile *file, const char *name, GError **error);
void pending_file_discard(PendingFile *file);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(PendingFile, pending_file_discard)

bool file_publish(int folder_fd, const char *name, const void *data, size_t size, mode_t mode,
                  GError **error);

/* Whether some users may run such a file and not read it. */
static inline bool mode_is_execute_only(mode_t mode) {
    return mode & ~(mode >> 2) & 0111;
}

int folder_open(int parent_fd, const char *name); /* -1 with errno set */
/* Opens the folder, after making it and syncing its parent if it is not there. */
int folder_ensure(int parent_fd, const char *name, mode_t mode, GError **error);
/* The names in a folder, sorted, without "." and "..". */
GPtrArray *folder_list(int parent_fd, const char *name, GError **error);
/* STEM and then SUFFIX; with "+2", "+3" and so on between them, if the folder has that name. */
char *folder_unused_name(int folder_fd, const char *stem, const char *suffix);

/* Neither follows symbolic links, and for both a missing name is no error. */
bool tree_remove(int parent_fd, const char *name, GError **error);
uint64_t tree_allocated_bytes(int parent_fd, const char *name);
