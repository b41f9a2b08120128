/* The broker runs on a fake machine, where a perf event is a file that holds its attribute. */
#include <errno.h>
#include <linux/perf_event.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include "kernel-interface/broker/broker_protocol.h"
#include "kernel-interface/broker/channel.h"
#include "tests/kernel-interface/fake_machine.h"

#define NOBODY 65534
#define ELF_TEXT "\177ELF and so on"

static Broker broker, opener;
static int worker_channel;

uint64_t kernel_monotonic_ns(void) {
    return (uint64_t)g_get_monotonic_time() * 1000;
}

int64_t kernel_wall_ns(void) {
    return g_get_real_time() * 1000;
}

int kernel_perf_open(const struct perf_event_attr *attr, G_GNUC_UNUSED pid_t pid,
                     G_GNUC_UNUSED int cpu, G_GNUC_UNUSED int leader) {
    int fd = memfd_create("event", MFD_CLOEXEC);
    fd_write_all(fd, attr, sizeof *attr);
    return fd;
}

int kernel_perf_ioctl(G_GNUC_UNUSED int fd, G_GNUC_UNUSED unsigned long request,
                      G_GNUC_UNUSED unsigned long argument) {
    errno = EBADF;
    return -1;
}

void *kernel_perf_map(G_GNUC_UNUSED int fd, G_GNUC_UNUSED size_t size) {
    errno = EPERM;
    return NULL;
}

/* Lends the test its connection, and says who it is. */
static void lend_connection(int channel, const Broker *own, G_GNUC_UNUSED int kept_fd) {
    uid_t uid = geteuid();
    channel_send(channel, &uid, sizeof uid, own->fd);
    channel_receive(channel, &uid, sizeof uid, NULL);
}

static int start(void **state) {
    WorkerRecipe recipe = {{NOBODY, NOBODY}, STDERR_FILENO, lend_connection, RUNTIMES_ALL};
    if (machine_create(state) < 0 || !broker_start(&broker, &recipe, NULL))
        return -1;
    pid_t pids[2];
    uid_t uid = 0;
    worker_channel = broker_start_worker(&broker, pids);
    channel_receive(worker_channel, &uid, sizeof uid, &opener.fd);
    return uid != 0 ? 0 : -1;
}

static int stop(void **state) {
    fd_clear(&opener.fd);
    fd_clear(&worker_channel);
    broker_stop(&broker);
    return machine_destroy(state);
}

#define broker_test(test) cmocka_unit_test_setup_teardown(test, start, stop)

static void assert_refused(int fd, int number) {
    int reason = errno;
    assert_int_equal(fd, -1);
    assert_int_equal(reason, number);
}

static void assert_holds(int fd, const char *expected) {
    g_autofree char *text = fd_read_all(fd, 100, NULL);
    assert_non_null(text);
    assert_string_equal(text, expected);
    fd_clear(&fd);
}

static struct perf_event_attr attribute_for(PerfRequest request) {
    auto_fd int fd = broker_open_perf(&broker, &request);
    struct perf_event_attr attr;
    assert_true(fd_read_at(fd, &attr, sizeof attr, 0));
    return attr;
}

static void each_connection_gets_only_its_own_requests(G_GNUC_UNUSED void **state) {
    machine_write("/proc/kallsyms", "symbols");
    ProcessFacts facts;
    pid_t pids[2];
    assert_refused(broker_open_kallsyms(&broker), EOPNOTSUPP);
    assert_refused(broker_open_modules(&broker), EOPNOTSUPP);
    assert_refused(broker_open_maps(&broker, 1, &facts), EOPNOTSUPP);
    assert_refused(broker_open_mapped_file(&broker, &(MappedFile){0}, &(FileOrigin){0}),
                   EOPNOTSUPP);
    assert_refused(broker_open_perf(&opener, &(PerfRequest){0}), EOPNOTSUPP);
    assert_refused(broker_start_worker(&opener, pids), EOPNOTSUPP);
    HelperRefusal refusal;
    assert_refused(broker_open_helper(&opener, HELPER_SAMPLE_SETTINGS, &refusal), EOPNOTSUPP);
    assert_refused(broker_open_helper(&broker, HELPER_SAMPLE_PROGRAM, &refusal), EINVAL);
    assert_refused(broker_open_helper(&broker, N_HELPER_FILES, &refusal), EINVAL);
    assert_holds(broker_open_kallsyms(&opener), "symbols");
}

static void assert_unanswered(const Broker *connection, uint32_t ask, size_t size) {
    BrokerReply reply;
    int fd;
    assert_true(channel_send(connection->fd, &(BrokerRequest){.ask = ask}, size, -1));
    assert_int_equal(channel_receive(connection->fd, &reply, sizeof reply, &fd), sizeof reply);
    errno = reply.error;
    assert_refused(fd, EOPNOTSUPP);
}

static void unknown_and_short_requests_are_refused(G_GNUC_UNUSED void **state) {
    for (int i = 0; i < 2; i++) {
        const Broker *connection = i ? &opener : &broker;
        assert_unanswered(connection, 0, sizeof(BrokerRequest));
        assert_unanswered(connection, UINT32_MAX, sizeof(BrokerRequest));
        assert_unanswered(connection, i ? ASK_KALLSYMS : ASK_PERF, sizeof(BrokerRequest) - 1);
    }
    assert_int_equal(attribute_for((PerfRequest){0}).config, PERF_COUNT_SW_DUMMY);
}

static void assert_invalid(PerfRequest request) {
    assert_refused(broker_open_perf(&broker, &request), EINVAL);
}

static void only_events_that_sample_a_cpu_s_work_are_opened(G_GNUC_UNUSED void **state) {
    assert_invalid((PerfRequest){.name = "sched:sched_switch", .period = 1});
    assert_invalid((PerfRequest){.name = "perf::sched:sched_switch", .period = 1});
    assert_invalid((PerfRequest){.name = "uncore_imc/cas_count_read/", .period = 1});
    assert_invalid((PerfRequest){.name = "cycles", .period = 0});
    assert_invalid((PerfRequest){.name = "cycles", .period = 1, .variant = 1});
    assert_invalid((PerfRequest){.name = "cycles", .period = 1, .ring_bytes = 1U << 30});
    PerfRequest unended = {.period = 1};
    memset(unended.name, 'x', sizeof unended.name);
    assert_invalid(unended);
    assert_refused(broker_open_perf(&broker, &(PerfRequest){.ring_bytes = 65536}), ENOMEM);

    struct perf_event_attr attr =
        attribute_for((PerfRequest){.name = "cycles:p", .period = 99, .precise = 3});
    assert_true(attr.type == PERF_TYPE_HARDWARE && attr.config == PERF_COUNT_HW_CPU_CYCLES);
    assert_true(attr.disabled && attr.sample_period == 99 && attr.precise_ip == 1);
}

/* The root of the fake /proc/self is a folder of the fake machine. */
static MappedFile mapping_of(const char *path) {
    g_autofree char *inside = g_strconcat(machine_root, "/proc/self/root", path, NULL);
    struct stat status;
    assert_int_equal(stat(inside, &status), 0);
    MappedFile file = {.device = status.st_dev, .inode = status.st_ino};
    g_strlcpy(file.path, path, sizeof file.path);
    return file;
}

static int open_mapped(MappedFile file) {
    return broker_open_mapped_file(&opener, &file, &(FileOrigin){0});
}

static void only_the_regular_elf_file_of_that_inode_is_opened(G_GNUC_UNUSED void **state) {
    machine_write("/proc/self/root/bin/spin", ELF_TEXT);
    machine_write("/proc/self/root/notes", "no program");
    machine_write("/proc/self/outside", ELF_TEXT);
    auto_fd int root_fd = kernel_open("/proc/self/root", O_RDONLY);
    assert_int_equal(symlinkat("bin/spin", root_fd, "link"), 0);
    assert_int_equal(mkfifoat(root_fd, "fifo", 0600), 0);

    assert_holds(open_mapped(mapping_of("/bin/spin")), ELF_TEXT);
    assert_refused(open_mapped(mapping_of("/notes")), ENOEXEC);
    const char *const paths[] = {"/link", "/fifo", "/bin", "/../outside"};
    for (size_t i = 0; i < G_N_ELEMENTS(paths); i++)
        assert_refused(open_mapped(mapping_of(paths[i])), ENOENT);
    MappedFile file = mapping_of("/bin/spin");
    file.inode++;
    assert_refused(open_mapped(file), ENOENT);
    file = mapping_of("/bin/spin");
    file.device++;
    assert_refused(open_mapped(file), ENOENT);
}

static void only_a_jitdump_file_is_opened_as_one(G_GNUC_UNUSED void **state) {
    machine_write("/proc/self/root/jit-1.dump", "DTiJ and so on");
    machine_write("/proc/self/root/jit-2.dump", ELF_TEXT);
    MappedFile file = mapping_of("/jit-1.dump");
    assert_holds(broker_open_jitdump(&opener, &file), "DTiJ and so on");
    file.inode++;
    assert_refused(broker_open_jitdump(&opener, &file), ENOENT);
    file = mapping_of("/jit-2.dump");
    assert_refused(broker_open_jitdump(&opener, &file), ENOEXEC);
}

static void only_a_runtime_s_memory_is_opened(G_GNUC_UNUSED void **state) {
    machine_write("/proc/7/mem", "objects");
    machine_write("/proc/7/maps", "1000-2000 r-xp 0 08:01 5 /jdk/lib/server/libjvm.so\n");
    machine_write("/proc/8/mem", "secrets");
    machine_write("/proc/8/maps", "1000-2000 r-xp 0 08:01 6 /usr/sbin/sshd\n");
    assert_holds(broker_open_memory(&opener, 7), "objects");
    assert_refused(broker_open_memory(&opener, 8), EPERM);
    machine_write("/proc/8/maps", "1000-2000 r-xp 0 08:01 6 /usr/bin/node_exporter\n");
    assert_refused(broker_open_memory(&opener, 8), EPERM);
    /* Python's names come from the in-kernel helper, so no worker needs its memory. */
    machine_write("/proc/8/maps", "1000-2000 r-xp 0 08:01 6 /usr/bin/python3.11\n");
    assert_refused(broker_open_memory(&opener, 8), EPERM);
}

static void workers_are_capped(G_GNUC_UNUSED void **state) {
    int channels[BROKER_WORKERS_MAX - 1];
    pid_t pids[2];
    for (size_t i = 0; i < G_N_ELEMENTS(channels); i++)
        assert_true((channels[i] = broker_start_worker(&broker, pids)) >= 0);
    assert_refused(broker_start_worker(&broker, pids), EAGAIN);
    for (size_t i = 0; i < G_N_ELEMENTS(channels); i++)
        fd_clear(&channels[i]);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        broker_test(each_connection_gets_only_its_own_requests),
        broker_test(unknown_and_short_requests_are_refused),
        broker_test(only_events_that_sample_a_cpu_s_work_are_opened),
        broker_test(only_the_regular_elf_file_of_that_inode_is_opened),
        broker_test(only_a_jitdump_file_is_opened_as_one),
        broker_test(only_a_runtime_s_memory_is_opened),
        broker_test(workers_are_capped),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
