/* The machine's folder and its shared state; see machine.h. Paths start with "/", at the folder. */
#pragma once

#include <glib.h>

#include "tests/simulation/machine.h"

extern Machine *machine;

void folder_create(const char *path);
char *folder_path(const char *format, ...) G_GNUC_PRINTF(1, 2);

/* Each makes the folders on the way. A file is rewritten in place, for those who hold it open. */
void folder_put(const char *text, const char *format, ...) G_GNUC_PRINTF(2, 3);
void folder_put_bytes(const void *bytes, size_t size, const char *format, ...) G_GNUC_PRINTF(3, 4);
void folder_link(const char *target, const char *format, ...) G_GNUC_PRINTF(2, 3);

void folder_remove(const char *format, ...) G_GNUC_PRINTF(1, 2);
uint64_t folder_inode(const char *format, ...) G_GNUC_PRINTF(1, 2); /* 0 if it is missing */
