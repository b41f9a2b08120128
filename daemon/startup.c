#include "daemon/startup.h"

#include <errno.h>
#include <fcntl.h>
#include <grp.h>
#include <pwd.h>
#include <sys/fsuid.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

#include "daemon/control/control.h"
#include "daemon/log/log.h"
#include "daemon/workers/jobs.h"
#include "lib/base/files.h"
#include "lib/control/paths.h"
#include "lib/format/layout.h"

static bool choose_account(const Config *config, Account *account, GError **error) {
    *account = (Account){geteuid(), getegid()};
    if (account->uid != 0)
        return true;
    bool for_record = config->mode == RUN_FOR_RECORD;
    const struct passwd *user = for_record ? getpwuid(config->uid) : getpwnam(SYSTEM_USER);
    if (for_record)
        *account = (Account){config->uid, config->gid};
    else if (user)
        *account = (Account){user->pw_uid, user->pw_gid};
    if (account->uid == 0 && !for_record)
        log_line(LOG_NOTICE, "there is no user " SYSTEM_USER ", so the daemon stays root, without "
                             "capabilities; `make install` and systemd-sysusers add the user");
    if (account->uid == 0)
        return true;
    return (user ? initgroups(user->pw_name, account->gid) : setgroups(0, NULL)) == 0 ||
           FAIL_ERRNO(error, "cannot take the groups of user %u", account->uid);
}

/* Makes and checks files as that account. Capabilities that are not about files stay. */
static void act_as(const Account *account) {
    setfsgid(account->gid);
    setfsuid(account->uid);
}

static int open_store_folder(const char *path, GError **error) {
    g_autofree char *whole = g_canonicalize_filename(path, NULL);
    g_autofree char *parent = g_path_get_dirname(whole);
    int fd = folder_open(AT_FDCWD, path);
    if (fd < 0 && errno == ENOENT) {
        mode_t mask = umask(022);
        g_mkdir_with_parents(parent, 0755);
        umask(mask);
        fd = mkdir(path, STORE_FOLDER_MODE) == 0 ? folder_open(AT_FDCWD, path) : -1;
    }
    if (fd < 0 && errno == ENOTDIR)
        return layout_open(path, error); /* says what it is instead */
    if (fd < 0 && errno == EACCES)
        error_set(error, ERROR_DENIED,
                  "no permission to write the store %s; run with sudo, or name a folder of your "
                  "own with --store",
                  path);
    else if (fd < 0)
        error_set_errno(error, "cannot make the store %s", path);
    return fd;
}

/* Root gives a new store to the account. One that has another owner is not ours to take. */
static bool claim_store(int fd, const char *path, const Account *account, GError **error) {
    struct stat status;
    if (fstat(fd, &status) < 0)
        return FAIL_ERRNO(error, "cannot open the store %s", path);
    if (geteuid() != 0 || status.st_uid == account->uid)
        return true;
    if (layout_is_blank(fd))
        return (fchown(fd, account->uid, account->gid) == 0 &&
                fchmod(fd, STORE_FOLDER_MODE) == 0) ||
               FAIL_ERRNO(error, "cannot give the store %s to user %u", path, account->uid);
    return layout_check(fd, path, error) &&
           FAIL(error, ERROR_DENIED,
                "the store %s belongs to user %u, and the daemon runs as user %u; name another "
                "store, or run `chown -R %u:%u %s`",
                path, status.st_uid, account->uid, account->uid, account->gid, path);
}

/* A recording's path is its user's choice, so root's rights are not used on it. */
static bool open_store(Startup *startup, const Config *config, const Account *account,
                       GError **error) {
    const Account own = {geteuid(), getegid()};
    bool for_record = config->mode == RUN_FOR_RECORD;
    if (for_record)
        act_as(account);
    int fd = startup->store_fd = open_store_folder(config->store, error);
    bool opened = fd >= 0 && (for_record || claim_store(fd, config->store, account, error));
    act_as(account);
    bool is_new = opened && layout_is_blank(fd);
    startup->writer = opened ? store_writer_open(fd, config->store, error) : NULL;
    opened = startup->writer && (!is_new || !for_record || layout_mark_recording(fd, error));
    act_as(&own);
    return opened;
}

/* Each CPU takes a descriptor for each event. */
static void raise_limit(int resource) {
    struct rlimit limit;
    if (getrlimit(resource, &limit) == 0)
        setrlimit(resource, &(struct rlimit){limit.rlim_max, limit.rlim_max});
}

bool startup_open(Startup *startup, const Config *config, GError **error) {
    *startup = (Startup){.store_fd = -1, .listen_fd = -1, .broker.fd = -1};
    WorkerRecipe recipe = {.run = worker_run};
    if (!choose_account(config, &recipe.account, error))
        return false;
    const struct group *readers = config->mode == RUN_AS_SERVICE ? getgrnam(SYSTEM_GROUP) : NULL;
    startup->readers = readers ? readers->gr_gid : (gid_t)-1;
    umask(027);
    raise_limit(RLIMIT_NOFILE);
    raise_limit(RLIMIT_MEMLOCK);

    if (!open_store(startup, config, &recipe.account, error))
        return false;
    if (config->mode == RUN_AS_SERVICE) {
        startup->listen_fd =
            control_listen(config->socket, recipe.account.uid, startup->readers, error);
        if (startup->listen_fd < 0)
            return false;
    }
    recipe.runtimes = config->runtimes;
    recipe.kept_fd = startup->store_fd;
    return broker_start(&startup->broker, &recipe, error) && privilege_drop(&recipe.account, error);
}

void startup_close(Startup *startup) {
    g_clear_pointer(&startup->writer, store_writer_free);
    broker_stop(&startup->broker);
    fd_clear(&startup->listen_fd);
    fd_clear(&startup->store_fd);
}
