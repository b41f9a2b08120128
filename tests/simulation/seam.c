/* kernel-interface/kernel.h on the scripted machine; linked in place of linux.c. The broker closes
 * the descriptors that it inherits, so all but the mapped state is reached by path. */
#include "kernel-interface/kernel.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

#include "kernel-interface/bpf/kernel_bpf.h"
#include "kernel-interface/bpf/wait_records.h"
#include "lib/base/files.h"
#include "tests/simulation/machine.h"

static const char *folder;
static Machine *machine;

static __attribute__((constructor)) void attach(void) {
    folder = getenv(MACHINE_VARIABLE);
    g_autofree char *path = g_build_filename(folder ? folder : "", "state", NULL);
    auto_fd int fd = folder ? open(path, O_RDWR | O_CLOEXEC) : -1;
    machine = mmap(NULL, sizeof *machine, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
    if (machine == MAP_FAILED)
        g_error("this daemon runs only under `simulate`");
}

static int refuse(int number) {
    errno = number;
    return -1;
}

uint64_t kernel_monotonic_ns(void) {
    return machine->monotonic_ns;
}

int64_t kernel_wall_ns(void) {
    return (int64_t)machine->monotonic_ns + machine->wall_offset_ns;
}

uint64_t kernel_suspended_ns(void) {
    return machine->suspended_ns;
}

int64_t kernel_timer_us(void) {
    return g_get_monotonic_time();
}

/* The daemon's own processes are real ones. */
uint64_t kernel_cpu_time_ns(pid_t pid) {
    clockid_t clock;
    struct timespec time = {0};
    if (clock_getcpuclockid(pid, &clock) == 0)
        clock_gettime(clock, &time);
    return (uint64_t)time.tv_sec * 1000000000 + (uint64_t)time.tv_nsec;
}

int kernel_open(const char *path, int flags) {
    g_autofree char *listed = g_strconcat(folder, path, NULL);
    g_autofree char *unlisted = g_strconcat(folder, "/unlisted", path, NULL);
    int fd = open(listed, flags | O_CLOEXEC);
    return fd < 0 && errno == ENOENT ? open(unlisted, flags | O_CLOEXEC) : fd;
}

static char *path_of(const char *kind, uint32_t id) {
    return g_strdup_printf("%s/%s/%u", folder, kind, id);
}

static uint32_t *slot_of(uint64_t inode) {
    for (uint64_t i = inode;; i++) {
        uint32_t *slot = &machine->ids_by_inode[i % G_N_ELEMENTS(machine->ids_by_inode)];
        if (*slot == 0 || machine->events[*slot].inode == inode)
            return slot;
    }
}

/* 0 if the descriptor is no event's. */
static uint32_t id_of(int fd) {
    struct stat status;
    return fstat(fd, &status) == 0 && S_ISFIFO(status.st_mode) ? *slot_of(status.st_ino) : 0;
}

/* A generic event that names no PMU goes to the one with the raw type, as on x86. */
static uint32_t pmu_of(const struct perf_event_attr *attr) {
    if (attr->type != PERF_TYPE_HARDWARE && attr->type != PERF_TYPE_HW_CACHE)
        return attr->type;
    uint32_t named = attr->config >> PERF_PMU_TYPE_SHIFT;
    return named ? named : PERF_TYPE_RAW;
}

static int refusal_of(const struct perf_event_attr *attr, pid_t pid, int cpu) {
    const Rule *rule = machine_rule(machine, attr->type, attr->config);
    if (machine->denies_machine && pid == -1)
        return EACCES;
    bool is_inherited = machine->denies_machine && (attr->sample_period || attr->task);
    if ((pid != -1 && !is_inherited) || cpu < 0 || cpu >= MACHINE_CPUS_MAX ||
        (attr->sample_type & ~MACHINE_SAMPLE_TYPES) || !attr->use_clockid ||
        attr->clockid != CLOCK_MONOTONIC ||
        ((attr->read_format & PERF_FORMAT_LOST) && !machine->counts_lost))
        return EINVAL;
    if (!machine->cpus[cpu].online)
        return ENODEV;
    if (attr->type != PERF_TYPE_SOFTWARE && pmu_of(attr) != machine->cpus[cpu].pmu)
        return ENOENT;
    if (attr->precise_ip > rule->precise || (rule->host_only && !attr->exclude_guest))
        return EOPNOTSUPP;
    if (rule->ibs && attr->precise_ip && !attr->freq && attr->sample_period % 16 != 0)
        return EINVAL;
    return machine->last_id + 1 < MACHINE_EVENTS_MAX ? rule->refusal : ENOSPC;
}

/* Members that are disabled are not reckoned with, and such a group would never run. */
static bool group_is_full(uint32_t leader) {
    const Cpu *cpu = &machine->cpus[machine->events[leader].cpu];
    uint32_t n = 1;
    for (uint32_t id = cpu->first_event; id != 0; id = machine->events[id].next)
        n += machine->events[id].leader == leader && machine->events[id].enabled;
    return cpu->n_counters && n >= cpu->n_counters;
}

int kernel_perf_open(const struct perf_event_attr *attr, pid_t pid, int cpu, int leader_fd) {
    uint32_t leader = id_of(leader_fd);
    if (leader_fd >= 0 && (!leader || machine->events[leader].cpu != cpu ||
                           (attr->type != PERF_TYPE_SOFTWARE && group_is_full(leader))))
        return refuse(EINVAL);
    if (refusal_of(attr, pid, cpu) != 0)
        return refuse(refusal_of(attr, pid, cpu));
    uint32_t id = ++machine->last_id;
    g_autofree char *path = path_of("events", id);
    int fd = mkfifo(path, 0600) == 0 ? open(path, O_RDWR | O_NONBLOCK | O_CLOEXEC) : -1;
    struct stat status;
    if (fd < 0 || fstat(fd, &status) < 0)
        return -1;
    machine->events[id] = (Event){.attr = *attr,
                                  .cpu = cpu,
                                  .next = machine->cpus[cpu].first_event,
                                  .leader = leader,
                                  .rate_hz = attr->freq ? attr->sample_freq : 0,
                                  .inode = status.st_ino,
                                  .enabled = !attr->disabled || (attr->enable_on_exec && pid > 0)};
    machine->cpus[cpu].first_event = *slot_of(status.st_ino) = id;
    return fd;
}

static bool is_helper_file(int fd, HelperFile file) {
    struct stat status;
    return fstat(fd, &status) == 0 && status.st_ino == machine->helper.inodes[file];
}

static int redirect(Event *event, uint32_t id) {
    const Event *target = &machine->events[id];
    if (target->cpu != event->cpu || target->ring_bytes == 0 || event->ring_bytes != 0)
        return refuse(EINVAL);
    event->output = id;
    return 0;
}

int kernel_perf_ioctl(int fd, unsigned long request, unsigned long argument) {
    uint32_t id = id_of(fd);
    Event *event = &machine->events[id];
    switch (id ? request : 0) {
    case PERF_EVENT_IOC_ENABLE:
    case PERF_EVENT_IOC_DISABLE:
        event->enabled = request == PERF_EVENT_IOC_ENABLE;
        return 0;
    case PERF_EVENT_IOC_ID:
        *(uint64_t *)argument = id;
        return 0;
    case PERF_EVENT_IOC_PERIOD:
        if (*(const uint64_t *)argument <
            machine_rule(machine, event->attr.type, event->attr.config)->least_period)
            return refuse(EINVAL);
        if (event->attr.inherit) /* the children keep theirs */
            return 0;
        event->attr.sample_period = *(const uint64_t *)argument;
        event->since_sample = 0;
        return 0;
    case PERF_EVENT_IOC_SET_BPF:
        event->has_helper = is_helper_file((int)argument, HELPER_SAMPLE_PROGRAM);
        return event->has_helper ? 0 : refuse(EBADF);
    case PERF_EVENT_IOC_SET_OUTPUT:
        return redirect(event, id_of((int)argument));
    default:
        return refuse(ENOTTY);
    }
}

ssize_t kernel_perf_read(int fd, void *buffer, size_t size) {
    uint32_t id = id_of(fd);
    if (id == 0)
        return refuse(EBADF);
    Event *event = &machine->events[id];
    /* The clock stands still in the daemon's turn, but it tells a live CPU by this time's rising.
     */
    if (event->attr.sample_period == 0 && event->enabled && !event->dead) {
        event->enabled_ns++;
        event->running_percent_ns += machine_share(machine, event) == 100 ? 100 : 0;
    }

    uint64_t values[5] = {event->count / EVENT_SCALE}, format = event->attr.read_format;
    size_t n = 1;
    if (format & PERF_FORMAT_TOTAL_TIME_ENABLED)
        values[n++] = event->enabled_ns;
    if (format & PERF_FORMAT_TOTAL_TIME_RUNNING)
        values[n++] = event->running_percent_ns / 100;
    if (format & PERF_FORMAT_ID)
        values[n++] = id;
    if (format & PERF_FORMAT_LOST)
        values[n++] = event->lost;
    if (size < n * sizeof *values)
        return refuse(ENOSPC);
    memcpy(buffer, values, n * sizeof *values);
    return (ssize_t)(n * sizeof *values);
}

/* A FIFO that nobody holds cannot be opened for writing, which shows that an event was closed. */
static uint64_t locked_bytes(void) {
    uint64_t bytes = 0;
    for (uint32_t id = 1; id <= machine->last_id; id++) {
        g_autofree char *path = machine->events[id].ring_bytes ? path_of("events", id) : NULL;
        auto_fd int fd = path ? open(path, O_WRONLY | O_NONBLOCK | O_CLOEXEC) : -1;
        bytes += fd >= 0 ? machine->events[id].ring_bytes + (uint64_t)getpagesize() : 0;
    }
    return bytes;
}

static int ring_open(uint32_t id, size_t size) {
    Event *event = &machine->events[id];
    uint64_t data_bytes = size - (size_t)getpagesize();
    g_autofree char *path = path_of("rings", id);
    if (id == 0 || (data_bytes & (data_bytes - 1)) ||
        (event->output && event->ring_bytes != data_bytes))
        return refuse(EINVAL);
    if (event->ring_bytes)
        return open(path, O_RDWR | O_CLOEXEC);
    if (machine->lockable_bytes != UINT64_MAX && locked_bytes() + size > machine->lockable_bytes)
        return refuse(EPERM);

    auto_fd int fd = open(path, O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    /* The collector maps it after the broker, and may be another user. */
    if (fd < 0 || fchmod(fd, 0666) < 0 || ftruncate(fd, (off_t)size) < 0)
        return -1;
    event->ring_bytes = data_bytes;
    event->output = id;
    return g_steal_fd(&fd);
}

void *kernel_perf_map(int fd, size_t size) {
    auto_fd int ring_fd = ring_open(id_of(fd), size);
    void *ring =
        ring_fd < 0 ? MAP_FAILED : mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED, ring_fd, 0);
    return ring == MAP_FAILED ? NULL : ring;
}

int kernel_bpf_load(HelperFile file, int fds[N_HELPER_FILES], HelperRefusal *refusal) {
#define OBJECT_NAME(constant, object, name) #object,
    static const char *const objects[] = {HELPER_FILES(OBJECT_NAME)};
    int number = machine->helper.refusal;
    if (number != 0) {
        g_snprintf(refusal->text, sizeof refusal->text, "the kernel refused it (%s)",
                   g_strerror(number));
        return refuse(number);
    }
    for (uint32_t i = 0; i < N_HELPER_FILES; i++) {
        g_autofree char *path = path_of("helper", i);
        struct stat status;
        /* The waits program's are mapped, and its ring is the larger. */
        if (g_str_equal(objects[i], objects[file]) &&
            (fds[i] = open(path, O_RDWR | O_CREAT | O_TRUNC | O_CLOEXEC, 0600)) >= 0 &&
            ftruncate(fds[i], 2 * ((off_t)getpagesize() + WAIT_RING_BYTES)) == 0 &&
            fstat(fds[i], &status) == 0)
            machine->helper.inodes[i] = status.st_ino;
    }
    return 0;
}

/* The script takes the looks. */
int kernel_bpf_iterate(G_GNUC_UNUSED int program, G_GNUC_UNUSED pid_t pid) {
    return open("/dev/null", O_RDONLY | O_CLOEXEC);
}

int kernel_bpf_update(int map, const void *key, const void *value) {
    if (is_helper_file(map, HELPER_SAMPLE_SETTINGS))
        machine->helper.settings = *(const HelperSettings *)value;
    if (is_helper_file(map, HELPER_SAMPLE_OUTPUTS))
        machine->cpus[*(const int *)key].helper_output = id_of(*(const int *)value);
    return 0;
}

int kernel_bpf_lookup(G_GNUC_UNUSED int map, G_GNUC_UNUSED const void *key,
                      G_GNUC_UNUSED void *value) {
    return refuse(ENOENT);
}

int kernel_bpf_delete(int map, const void *key) {
    if (is_helper_file(map, HELPER_SAMPLE_OUTPUTS))
        machine->cpus[*(const int *)key].helper_output = 0;
    return 0;
}

/* The scripted kernel loads no object that has a tracepoint or a ring buffer. */

int kernel_bpf_attach(G_GNUC_UNUSED int program) {
    return refuse(EOPNOTSUPP);
}

KernelBpfRing *kernel_bpf_ring_open(G_GNUC_UNUSED int map,
                                    G_GNUC_UNUSED KernelBpfRingHandler *handle,
                                    G_GNUC_UNUSED void *data) {
    errno = EOPNOTSUPP;
    return NULL;
}

void kernel_bpf_ring_consume(G_GNUC_UNUSED KernelBpfRing *ring) {
}

void kernel_bpf_ring_close(G_GNUC_UNUSED KernelBpfRing *ring) {
}
