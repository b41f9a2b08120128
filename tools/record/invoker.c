#include "tools/record/invoker.h"

#include <grp.h>
#include <pwd.h>
#include <stdint.h>
#include <stdlib.h>
#include <unistd.h>

static bool read_id(const char *variable, unsigned *id, GError **error) {
    const char *text = getenv(variable);
    guint64 number;
    if (!text || !g_ascii_string_to_unsigned(text, 10, 0, UINT32_MAX - 1, &number, NULL))
        return FAIL(error, ERROR_FAILED,
                    "%s is not a number; unset SUDO_UID to run the command as root", variable);
    *id = (unsigned)number;
    return true;
}

static bool read_sudo_ids(Invoker *invoker, GError **error) {
    if (!read_id("SUDO_UID", &invoker->uid, error))
        return false;
    const struct passwd *account = getpwuid(invoker->uid);
    if (getenv("SUDO_GID") || !account)
        return read_id("SUDO_GID", &invoker->gid, error);
    invoker->gid = account->pw_gid;
    return true;
}

bool invoker_assume(Invoker *invoker, GError **error) {
    *invoker = (Invoker){.uid = geteuid(), .gid = getegid()};
    if (invoker->uid != 0 || !getenv("SUDO_UID"))
        return true;
    if (!read_sudo_ids(invoker, error))
        return false;
    invoker->through_sudo = true;
    const struct passwd *account = getpwuid(invoker->uid);
    return ((account ? initgroups(account->pw_name, invoker->gid) : setgroups(0, NULL)) == 0 &&
            setegid(invoker->gid) == 0 && seteuid(invoker->uid) == 0) ||
           FAIL_ERRNO(error, "cannot act as user %u, who ran sudo", invoker->uid);
}

bool invoker_leave(const Invoker *invoker) {
    return !invoker->through_sudo || (seteuid(0) == 0 && setegid(getgid()) == 0);
}

bool invoker_become(const Invoker *invoker) {
    if (!invoker->through_sudo)
        return true;
    const struct passwd *account = getpwuid(invoker->uid);
    if (account &&
        (setenv("HOME", account->pw_dir, 1) < 0 || setenv("USER", account->pw_name, 1) < 0 ||
         setenv("LOGNAME", account->pw_name, 1) < 0))
        return false;
    return setresgid(invoker->gid, invoker->gid, invoker->gid) == 0 &&
           setresuid(invoker->uid, invoker->uid, invoker->uid) == 0;
}
