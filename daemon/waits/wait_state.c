#include "daemon/waits/wait_state.h"

#include <fcntl.h>
#include <linux/futex.h>
#include <sched.h>
#include <sys/stat.h>
#include <sys/syscall.h>

/* Calls that are newer than some systems' headers have one number on all machines. */
enum {
    NUMBER_EPOLL_PWAIT2 = 441,
    NUMBER_FUTEX_WAITV = 449,
    NUMBER_FUTEX_WAIT = 455,
    OPERATION_LOCK_PI2 = 13,
    PID_LIMIT = 1 << 22,
};

typedef enum {
    CALL_UNKNOWN,
    CALL_ON_FD,   /* its first argument is a descriptor */
    CALL_ON_PATH, /* or otherwise on a file system */
    CALL_EVENT,   /* on a socket, a pipe or a queue */
    CALL_EPOLL,
    CALL_POLL,   /* its second argument counts descriptors */
    CALL_SELECT, /* its first does */
    CALL_LOCK,
    CALL_MAPPINGS, /* takes the lock on its process's mappings */
    CALL_CHILD,
    CALL_CLONE,
    CALL_SLEEP,
    CALL_FCNTL,
    CALL_FUTEX,
} CallKind;

/* clang-format off */
static const uint8_t call_kinds[] = {
#if defined(__x86_64__)
    [SYS_open] = CALL_ON_PATH, [SYS_creat] = CALL_ON_PATH, [SYS_stat] = CALL_ON_PATH,
    [SYS_lstat] = CALL_ON_PATH, [SYS_access] = CALL_ON_PATH, [SYS_rename] = CALL_ON_PATH,
    [SYS_mkdir] = CALL_ON_PATH, [SYS_rmdir] = CALL_ON_PATH, [SYS_link] = CALL_ON_PATH,
    [SYS_unlink] = CALL_ON_PATH, [SYS_symlink] = CALL_ON_PATH, [SYS_readlink] = CALL_ON_PATH,
    [SYS_chmod] = CALL_ON_PATH, [SYS_chown] = CALL_ON_PATH, [SYS_getdents] = CALL_ON_FD,
    [SYS_poll] = CALL_POLL, [SYS_select] = CALL_SELECT, [SYS_epoll_wait] = CALL_EPOLL,
    [SYS_pause] = CALL_SLEEP, [SYS_vfork] = CALL_CLONE,
#endif
    [SYS_read] = CALL_ON_FD, [SYS_write] = CALL_ON_FD, [SYS_readv] = CALL_ON_FD,
    [SYS_writev] = CALL_ON_FD, [SYS_pread64] = CALL_ON_FD, [SYS_pwrite64] = CALL_ON_FD,
    [SYS_preadv] = CALL_ON_FD, [SYS_pwritev] = CALL_ON_FD, [SYS_preadv2] = CALL_ON_FD,
    [SYS_pwritev2] = CALL_ON_FD, [SYS_fsync] = CALL_ON_FD, [SYS_fdatasync] = CALL_ON_FD,
    [SYS_sync_file_range] = CALL_ON_FD, [SYS_syncfs] = CALL_ON_FD, [SYS_ftruncate] = CALL_ON_FD,
    [SYS_fallocate] = CALL_ON_FD, [SYS_fstat] = CALL_ON_FD, [SYS_getdents64] = CALL_ON_FD,
    [SYS_fchmod] = CALL_ON_FD, [SYS_fchown] = CALL_ON_FD, [SYS_lseek] = CALL_ON_FD,
    [SYS_readahead] = CALL_ON_FD, [SYS_copy_file_range] = CALL_ON_FD, [SYS_tee] = CALL_ON_FD,
    [SYS_vmsplice] = CALL_ON_FD, [SYS_sendfile] = CALL_ON_FD,

    [SYS_openat] = CALL_ON_PATH, [SYS_openat2] = CALL_ON_PATH, [SYS_newfstatat] = CALL_ON_PATH,
    [SYS_statx] = CALL_ON_PATH, [SYS_statfs] = CALL_ON_PATH, [SYS_faccessat] = CALL_ON_PATH,
    [SYS_faccessat2] = CALL_ON_PATH, [SYS_renameat] = CALL_ON_PATH, [SYS_renameat2] = CALL_ON_PATH,
    [SYS_mkdirat] = CALL_ON_PATH, [SYS_linkat] = CALL_ON_PATH, [SYS_unlinkat] = CALL_ON_PATH,
    [SYS_symlinkat] = CALL_ON_PATH, [SYS_readlinkat] = CALL_ON_PATH, [SYS_fchmodat] = CALL_ON_PATH,
    [SYS_fchownat] = CALL_ON_PATH, [SYS_utimensat] = CALL_ON_PATH, [SYS_truncate] = CALL_ON_PATH,
    [SYS_sync] = CALL_ON_PATH, [SYS_msync] = CALL_ON_PATH,

    [SYS_accept] = CALL_EVENT, [SYS_accept4] = CALL_EVENT, [SYS_connect] = CALL_EVENT,
    [SYS_recvfrom] = CALL_EVENT, [SYS_recvmsg] = CALL_EVENT,
    [SYS_recvmmsg] = CALL_EVENT, [SYS_sendto] = CALL_EVENT, [SYS_sendmsg] = CALL_EVENT,
    [SYS_sendmmsg] = CALL_EVENT, [SYS_epoll_pwait] = CALL_EPOLL,
    [NUMBER_EPOLL_PWAIT2] = CALL_EPOLL, [SYS_io_uring_enter] = CALL_EVENT,
    [SYS_msgrcv] = CALL_EVENT, [SYS_msgsnd] = CALL_EVENT, [SYS_splice] = CALL_EVENT,
    [SYS_mq_timedreceive] = CALL_EVENT, [SYS_mq_timedsend] = CALL_EVENT,
    [SYS_ppoll] = CALL_POLL, [SYS_pselect6] = CALL_SELECT,

    [SYS_flock] = CALL_LOCK, [SYS_semop] = CALL_LOCK, [SYS_semtimedop] = CALL_LOCK,
    [SYS_mmap] = CALL_MAPPINGS, [SYS_munmap] = CALL_MAPPINGS, [SYS_mprotect] = CALL_MAPPINGS,
    [SYS_mremap] = CALL_MAPPINGS, [SYS_brk] = CALL_MAPPINGS,
    [SYS_fcntl] = CALL_FCNTL, [SYS_futex] = CALL_FUTEX,

    [SYS_wait4] = CALL_CHILD, [SYS_waitid] = CALL_CHILD,
    [SYS_clone] = CALL_CLONE,

    [SYS_nanosleep] = CALL_SLEEP, [SYS_clock_nanosleep] = CALL_SLEEP,
    [SYS_rt_sigsuspend] = CALL_SLEEP, [SYS_rt_sigtimedwait] = CALL_SLEEP,
    [NUMBER_FUTEX_WAITV] = CALL_SLEEP, [NUMBER_FUTEX_WAIT] = CALL_SLEEP,

    [SYS_io_getevents] = CALL_EVENT, [SYS_io_pgetevents] = CALL_EVENT,
};
/* clang-format on */

static uint64_t argument(const WaitRecord *wait, unsigned n) {
    return SAVED_ARGUMENT(&wait->saved, n);
}

/* After a stop or a freeze, three kinds of call go on under another number, with their arguments
 * still in place. What the kernel keeps of a futex or a poll begins with the first of those. */
static CallKind restarted_kind(const WaitRecord *wait) {
    uint64_t kept = (uint64_t)wait->restart[1] << 32 | wait->restart[0];
    if (kept != argument(wait, 0) || kept < 4096)
        return CALL_SLEEP;
    bool is_futex = wait->restart[2] == (uint32_t)argument(wait, 2);
    bool is_poll = wait->restart[2] == (uint32_t)argument(wait, 1);
    return is_futex == is_poll ? CALL_UNKNOWN : is_futex ? CALL_FUTEX : CALL_POLL;
}

static CallKind call_kind(const WaitRecord *wait) {
    int32_t call = SAVED_CALL(&wait->saved);
    if (!(wait->flags & WAIT_HAS_REGISTERS) || !SAVED_IS_64_BIT(&wait->saved) || call < 0)
        return CALL_UNKNOWN;
    if (call == SYS_restart_syscall)
        return restarted_kind(wait);
    return (size_t)call < sizeof call_kinds ? call_kinds[call] : CALL_UNKNOWN;
}

/* A glibc mutex is the words lock, count, owner and users; a robust one has its owner in the first.
 */
static bool is_owned_mutex(const WaitRecord *wait) {
    const uint32_t *words = wait->futex;
    uint32_t expected = (uint32_t)argument(wait, 2), owner = words[2];
    return (wait->flags & WAIT_HAS_MEMORY) && words[0] == expected && owner > 0 &&
           owner < PID_LIMIT && words[3] > 0 && words[3] < PID_LIMIT &&
           ((expected == 2 && (argument(wait, 1) & FUTEX_CMD_MASK) == FUTEX_WAIT) ||
            expected == (FUTEX_WAITERS | owner));
}

static WaitState futex_state(const WaitRecord *wait) {
    uint32_t operation = (uint32_t)argument(wait, 1) & (uint32_t)FUTEX_CMD_MASK;
    return operation == FUTEX_LOCK_PI || operation == OPERATION_LOCK_PI2 || is_owned_mutex(wait)
               ? WAIT_LOCK
               : WAIT_SLEEP;
}

/* Files such as /proc/kmsg wait for an event, and interruptibly. Disks do not. */
static WaitState descriptor_state(const WaitRecord *wait, bool is_interruptible) {
    mode_t mode = wait->file_mode;
    bool is_stored = S_ISREG(mode) || S_ISDIR(mode) || S_ISBLK(mode);
    return is_stored && !is_interruptible ? WAIT_DISK : WAIT_IO;
}

static WaitState call_state(const WaitRecord *wait, CallKind kind, bool is_interruptible) {
    switch (kind) {
    case CALL_ON_FD:
        return descriptor_state(wait, is_interruptible);
    case CALL_ON_PATH: /* such as the opening of a FIFO */
        return is_interruptible ? WAIT_IO : WAIT_DISK;
    case CALL_MAPPINGS:
        return is_interruptible ? WAIT_OTHER : WAIT_LOCK;
    case CALL_CLONE:
        return SAVED_CALL(&wait->saved) != SYS_clone || (argument(wait, 0) & CLONE_VFORK)
                   ? WAIT_CHILD
                   : WAIT_OTHER;
    default:
        break;
    }
    /* The other calls wait interruptibly for what they are asked to wait for. */
    switch (is_interruptible ? kind : CALL_UNKNOWN) {
    case CALL_POLL:
    case CALL_SELECT:
        return (uint32_t)argument(wait, kind == CALL_POLL) == 0 ? WAIT_SLEEP : WAIT_IO;
    case CALL_EVENT:
    case CALL_EPOLL:
        return WAIT_IO;
    case CALL_LOCK:
        return WAIT_LOCK;
    case CALL_FCNTL:
        return (uint32_t)argument(wait, 1) == F_SETLKW ||
                       (uint32_t)argument(wait, 1) == F_OFD_SETLKW
                   ? WAIT_LOCK
                   : WAIT_OTHER;
    case CALL_FUTEX:
        return futex_state(wait);
    case CALL_CHILD:
        return WAIT_CHILD;
    case CALL_SLEEP:
        return WAIT_SLEEP;
    default:
        return WAIT_OTHER;
    }
}

bool wait_may_be_lock(const WaitRecord *wait) {
    CallKind kind = call_kind(wait);
    return wait->state == SCHEDULED_INTERRUPTIBLE &&
           (kind == CALL_FUTEX || kind == CALL_SLEEP || kind == CALL_POLL || kind == CALL_SELECT ||
            kind == CALL_EPOLL);
}

WaitState wait_state_of(const WaitRecord *wait) {
    switch ((SchedulerState)wait->state) {
    case SCHEDULED_RUNNABLE:
    case SCHEDULED_THROTTLED:
        return WAIT_RUNNABLE;
    case SCHEDULED_STOPPED:
        return WAIT_STOPPED;
    case SCHEDULED_BLOCK_IO: /* io_uring counts any wait for a completion as that */
        return call_kind(wait) == CALL_EVENT && SAVED_CALL(&wait->saved) == SYS_io_uring_enter
                   ? WAIT_IO
                   : WAIT_DISK;
    default:
        return call_state(wait, call_kind(wait), wait->state == SCHEDULED_INTERRUPTIBLE);
    }
}
