#include "kernel-interface/broker/privilege.h"

#include <linux/capability.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <unistd.h>

uint64_t privilege_capabilities(void) {
    struct __user_cap_header_struct header = {.version = _LINUX_CAPABILITY_VERSION_3};
    struct __user_cap_data_struct sets[_LINUX_CAPABILITY_U32S_3] = {0};
    syscall(SYS_capget, &header, sets);
    return (uint64_t)sets[1].effective << 32 | sets[0].effective;
}

bool privilege_drop(const Account *account, GError **error) {
    uid_t uid = account->uid;
    gid_t gid = account->gid;
    if (geteuid() == 0 && uid != 0 &&
        (setresgid(gid, gid, gid) < 0 || setresuid(uid, uid, uid) < 0))
        return FAIL_ERRNO(error, "cannot become user %u", uid);

    /* Emptying the permitted set empties the ambient one too. */
    struct __user_cap_header_struct header = {.version = _LINUX_CAPABILITY_VERSION_3};
    struct __user_cap_data_struct none[_LINUX_CAPABILITY_U32S_3] = {0};
    if (syscall(SYS_capset, &header, none) < 0 || prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) < 0 ||
        prctl(PR_SET_DUMPABLE, 0, 0, 0, 0) < 0 || setrlimit(RLIMIT_CORE, &(struct rlimit){0}) < 0)
        return FAIL_ERRNO(error, "cannot give up privilege");
    return true;
}
