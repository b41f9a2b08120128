/* Tells that a file has not changed since a worker looked at it, without another look. Workers add
 * the watches, since that touches the file; the collector only reads what inotify has queued. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#define WATCHES_MAX 1024 /* past it, all are dropped and made anew as files are looked at */

/* For a worker, before it looks at the file. Returns the watch; or 0 if the file is new, or may
 * change unannounced, or cannot be watched. */
int watch_add(int watches_fd, int fd);

typedef struct Watches Watches;

Watches *watches_new(void);
void watches_free(Watches *watches);
int watches_fd(const Watches *watches); /* -1 if nothing can be watched */

/* Whether the file is as it was from `since_ns`, before its watch was added, until `until_ns`. */
bool watches_vouch(Watches *watches, int watch, uint64_t since_ns, uint64_t until_ns);
/* Call it for each watch that a worker has added. */
void watches_note(Watches *watches, int watch);
