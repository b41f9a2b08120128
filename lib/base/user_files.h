/* Opens a path that other users chose, such as a source file that a binary names, only if those
 * users could read it themselves. Otherwise they could make a reader with more rights show it.
 *
 * The path is walked by descriptor, one name at a time, so what is checked is what is opened. The
 * check follows modes and POSIX ACLs, with each user's groups as the user database has them now. */
#pragma once

#include <sys/types.h>

#include "lib/base/error.h"

#define USER_ANYONE ((uid_t)-1) /* stands for a user who is not known */
#define USER_SET_MAX 8          /* past this, a set has only USER_ANYONE */

/* An empty set counts as USER_ANYONE. */
typedef struct {
    uid_t uids[USER_SET_MAX];
    unsigned n;
} UserSet;

void user_set_add(UserSet *users, uid_t uid);

/* Opens a regular file for reading, if the caller and every one of the users may. Otherwise returns
 * -1, and errno is EPERM if it is the users who may not. */
int file_open_for_users(const char *path, const UserSet *users);

/* The same, but the users need no permission for a file that lies below `folder` once links are
 * resolved. */
int file_open_below(const char *folder, const char *path, const UserSet *users);
