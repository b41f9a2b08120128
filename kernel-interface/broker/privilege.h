/* Giving up privilege, for good. */
#pragma once

#include <stdint.h>
#include <sys/types.h>

#include "lib/base/error.h"

typedef struct {
    uid_t uid;
    gid_t gid;
} Account;

/* This process's effective ones: a bit for each CAP_*. */
uint64_t privilege_capabilities(void);

/* Becomes `account` if this process is root, and then holds no capability, can gain none, and can
 * neither be traced nor dump core. Call it while there is one thread. */
bool privilege_drop(const Account *account, GError **error);
