/* Finds the program or library that a user names, as the kernel would report its path. */
#pragma once

/* The file's absolute path without symbolic links, or NULL if there is no such program or library.
 * A name without a slash is sought in PATH, the system's folders and the current one. */
char *named_file_find(const char *name);
