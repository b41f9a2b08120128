/* Tells by inotify that a file has not changed since a worker checked it. Workers add the
 * watches, since that touches the file. The collector only reads the events. */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <sys/stat.h>

#define WATCHES_MAX 1024 /* past it, all are dropped and made anew as files are looked at */

/* These are for a worker, before it looks at the file. */
bool file_is_fresh(const struct stat *status); /* modified within the last minute */
/* False if the file is fresh, or may change unannounced. */
bool watch_would_show_changes(int fd);
int watch_add(int watches_fd, int fd); /* 0 if it cannot be watched */

typedef struct Watches Watches;

Watches *watches_new(void);
void watches_free(Watches *watches);
int watches_fd(const Watches *watches); /* -1 if nothing can be watched */

/* Whether the file is as it was from `since_ns`, before its watch was added, until `until_ns`. */
bool watches_show_unchanged(Watches *watches, int watch, uint64_t since_ns, uint64_t until_ns);

typedef enum {
    WATCH_SILENT,      /* or dropped for the cap */
    WATCH_CHANGED,     /* it ended as the file changed or was unmounted */
    WATCH_WRITER_LEFT, /* it ended as a writer closed the file, who may have changed it earlier */
} WatchState;

WatchState watches_state(Watches *watches, int watch);
/* Ends the watch of a file that was found to have changed unannounced. */
void watches_drop(Watches *watches, int watch);
/* Call it for each watch that a worker has added. */
void watches_note(Watches *watches, int watch);
