#include "kernel-interface/processes/procfs.h"

#include <fcntl.h>
#include <sys/sysmacros.h>
#include <unistd.h>

#include "kernel-interface/host/sysfs.h"
#include "kernel-interface/kernel.h"
#include "lib/base/files.h"
#include "lib/base/units.h"

#define PF_EXITING 0x00000004
#define PF_KTHREAD 0x00200000

static GArray *list_numbers(const char *path) {
    GArray *numbers = g_array_new(FALSE, FALSE, sizeof(pid_t));
    auto_fd int fd = kernel_open(path, O_RDONLY | O_DIRECTORY);
    g_autoptr(GPtrArray) names = folder_list(fd, ".", NULL);
    for (guint i = 0; names && i < names->len; i++) {
        pid_t number = (pid_t)strtol(names->pdata[i], NULL, 10);
        if (number > 0)
            g_array_append_val(numbers, number);
    }
    return numbers;
}

GArray *procfs_list_processes(void) {
    return list_numbers("/proc");
}

GArray *procfs_list_threads(pid_t pid) {
    g_autofree char *path = g_strdup_printf("/proc/%d/task", pid);
    return list_numbers(path);
}

/* Numbered as in proc(5). */
enum {
    STAT_PARENT = 4,
    STAT_FLAGS = 9,
    STAT_CHILDREN_USER_TIME = 16,
    STAT_CHILDREN_SYSTEM_TIME = 17,
    STAT_START_TIME = 22,
    STAT_RESIDENT = 24,
};

typedef struct {
    const char *name;
    char state;
    uint64_t fields[STAT_RESIDENT + 1];
} Stat;

/* The name may hold anything, ") " too, so it ends at the last parenthesis. */
static bool parse_stat(char *text, Stat *stat) {
    char *open = text ? strchr(text, '(') : NULL, *close = text ? strrchr(text, ')') : NULL;
    if (!open || close < open || strlen(close) < 4)
        return false;
    *close = '\0';
    *stat = (Stat){.name = open + 1, .state = close[2]};
    char *at = close + 3;
    for (int field = STAT_PARENT; field <= STAT_RESIDENT; field++)
        stat->fields[field] = g_ascii_strtoull(at, &at, 10);
    return true;
}

static uint64_t ticks_to_ns(uint64_t ticks) {
    return ticks * (NS_PER_SECOND / (uint64_t)sysconf(_SC_CLK_TCK));
}

bool procfs_read_thread(pid_t pid, pid_t tid, ThreadFacts *facts) {
    g_autofree char *text = sysfs_read("/proc/%d/task/%d/stat", pid, tid);
    Stat stat;
    if (!parse_stat(text, &stat))
        return false;
    *facts = (ThreadFacts){
        .parent = (pid_t)stat.fields[STAT_PARENT],
        .exited = stat.state == 'Z' || (stat.fields[STAT_FLAGS] & PF_EXITING),
        .kernel_thread = stat.fields[STAT_FLAGS] & PF_KTHREAD,
        .born_ns = ticks_to_ns(stat.fields[STAT_START_TIME]),
    };
    g_strlcpy(facts->name, stat.name, sizeof facts->name);
    return true;
}

uint64_t procfs_read_cpu_time_ns(pid_t pid, pid_t tid) {
    g_autofree char *text = sysfs_read("/proc/%d/task/%d/schedstat", pid, tid);
    return text ? g_ascii_strtoull(text, NULL, 10) : 0;
}

ProcessCost procfs_read_cost(pid_t pid) {
    g_autofree char *text = sysfs_read("/proc/%d/stat", pid);
    Stat stat;
    if (!parse_stat(text, &stat))
        return (ProcessCost){0};
    return (ProcessCost){
        ticks_to_ns(stat.fields[STAT_CHILDREN_USER_TIME] + stat.fields[STAT_CHILDREN_SYSTEM_TIME]),
        stat.fields[STAT_RESIDENT] * (uint64_t)getpagesize(),
    };
}

uint64_t procfs_resident_ring_bytes(void) {
    g_autofree char *text = sysfs_read("/proc/self/smaps");
    uint64_t bytes = 0;
    for (char *at = text; at && (at = strstr(at, "[perf_event]\n")) && (at = strstr(at, "\nRss:"));)
        bytes += g_ascii_strtoull(at + strlen("\nRss:"), &at, 10) * KIB;
    return bytes;
}

void procfs_trim_deleted(char *path) {
    static const char suffix[] = " (deleted)";
    if (g_str_has_suffix(path, suffix))
        path[strlen(path) - strlen(suffix)] = '\0';
}

/* A newline is the only byte that maps escapes. */
static void unescape_path(char *path) {
    for (char *at = path; (at = strstr(at, "\\012")); at++) {
        *at = '\n';
        memmove(at + 1, at + 4, strlen(at + 4) + 1);
    }
}

/* START-END rwxp OFFSET MAJOR:MINOR INODE PATH */
static bool parse_mapping(char *at, TaskRecord *record) {
    record->map.start = g_ascii_strtoull(at, &at, 16);
    if (*at != '-')
        return false;
    record->map.end = g_ascii_strtoull(at + 1, &at, 16);
    if (strnlen(at, 5) < 5 || at[3] != 'x')
        return false;
    record->map.shared = at[4] == 's';
    record->map.offset = g_ascii_strtoull(at + 5, &at, 16);
    unsigned major = g_ascii_strtoull(at, &at, 16);
    if (*at != ':')
        return false;
    record->map.device = makedev(major, g_ascii_strtoull(at + 1, &at, 16));
    record->map.inode = g_ascii_strtoull(at, &at, 10);
    at += strspn(at, " ");
    at[strcspn(at, "\n")] = '\0';
    unescape_path(at);
    record->text = at;
    return record->map.end > record->map.start;
}

void procfs_read_maps(int fd, void (*handle)(const TaskRecord *record, void *data), void *data) {
    g_autoptr(FILE) file = fdopen(fd, "r");
    if (!file) {
        fd_clear(&fd);
        return;
    }
    g_autofree char *line = NULL;
    for (size_t capacity = 0; getline(&line, &capacity, file) > 0;) {
        TaskRecord record = {.type = TASK_MAP};
        if (parse_mapping(line, &record))
            handle(&record, data);
    }
}

/* status escapes the name, so no line can be forged. */
bool procfs_read_user(pid_t tid, uid_t *uid, GArray *groups) {
    g_autofree char *text = sysfs_read("/proc/%d/status", tid);
    char *user = text ? strstr(text, "\nUid:") : NULL,
         *group = text ? strstr(text, "\nGid:") : NULL;
    char *at = text ? strstr(text, "\nGroups:") : NULL;
    if (!user || !group || !at)
        return false;
    *uid = g_ascii_strtoull(user + strlen("\nUid:"), NULL, 10);
    gid_t gid = g_ascii_strtoull(group + strlen("\nGid:"), NULL, 10);
    g_array_append_val(groups, gid);
    for (at += strlen("\nGroups:"); g_ascii_isdigit(*(at += strspn(at, " \t")));) {
        gid = g_ascii_strtoull(at, &at, 10);
        g_array_append_val(groups, gid);
    }
    return true;
}

/* Of the numbers on the line that starts with `key`, the last. */
static bool last_number(const char *text, const char *key, uint64_t *number) {
    char *at = text ? strstr(text, key) : NULL;
    if (!at)
        return false;
    for (at += strlen(key); g_ascii_isdigit(*(at += strspn(at, " \t")));)
        *number = g_ascii_strtoull(at, &at, 10);
    return true;
}

bool procfs_read_own_view(pid_t tid, uid_t *file_uid, pid_t *pid) {
    g_autofree char *text = sysfs_read("/proc/%d/status", tid);
    uint64_t user = 0, number = 0;
    if (!last_number(text, "\nUid:", &user) || !last_number(text, "\nTgid:", &number))
        return false;
    last_number(text, "\nNStgid:", &number);
    *file_uid = (uid_t)user;
    *pid = (pid_t)number;
    return true;
}

bool procfs_read_runner(pid_t tid, uid_t *uid, bool *is_contained) {
    g_autofree char *text = sysfs_read("/proc/%d/status", tid);
    const char *user = text ? strstr(text, "\nUid:\t") : NULL;
    const char *pids = text ? strstr(text, "\nNStgid:\t") : NULL;
    if (!user)
        return false;
    *uid = (uid_t)g_ascii_strtoull(user + strlen("\nUid:\t"), NULL, 10);
    pids = pids ? pids + strlen("\nNStgid:\t") : "";
    *is_contained = pids[strcspn(pids, "\t\n")] == '\t';
    return true;
}

size_t procfs_read_arguments(pid_t tid, char *bytes, size_t size) {
    char path[32];
    g_snprintf(path, sizeof path, "/proc/%d/cmdline", tid);
    auto_fd int fd = kernel_open(path, O_RDONLY);
    ssize_t n = fd < 0 ? 0 : read(fd, bytes, size);
    return (size_t)MAX(n, 0);
}
