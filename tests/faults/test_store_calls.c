/* A writer goes through a life's work, once for each call that changes the disk, with that call
 * going wrong. It repeats what fails, as the daemon does. */
#include <errno.h>
#include <sys/mman.h>
#include <sys/wait.h>

#include "lib/store/images.h"
#include "tests/faults/disk.h"
#include "tests/store/history.h"

#define COUNTS 12

/* Append, dump, rotate, save an index, and open anew. */
static const char life[] = "OAADIARAADOARAD";

/* Shared with the process that writes. */
static struct {
    uint32_t appended; /* slices whose append has returned */
    bool has_index;
    unsigned calls, failures;
    char complaint[256];
} * progress;

static const ImageId image = {{9}};

static G_GNUC_NORETURN void complain(const char *text) {
    g_strlcpy(progress->complaint, text, sizeof progress->complaint);
    _exit(1);
}

static bool take_step(char step, StoreWriter **writer, GError **error) {
    g_autoptr(Record) record = seeded_record(progress->appended + 1, COUNTS);
    g_autoptr(SymbolIndex) index = symbol_index_new();
    switch (step) {
    case 'O':
        g_clear_pointer(writer, store_writer_free);
        return (*writer = store_writer_open(store_fd, store_path, error)) != NULL;
    case 'A':
        return store_writer_append(*writer, record, error) && ++progress->appended;
    case 'D':
        return store_writer_sync(*writer, error);
    case 'R':
        return store_writer_seal(*writer, error);
    default:
        return progress->has_index = store_index_save(store_fd, &image, index, error);
    }
}

/* A lasting fault meets two attempts. Once it is over, the step must succeed. */
static void insist(char step, StoreWriter **writer, int error_number) {
    for (int attempt = 1;; attempt++) {
        g_autoptr(GError) error = NULL;
        if (take_step(step, writer, &error))
            break;
        progress->failures++;
        if (!error || !strstr(error->message, g_strerror(error_number)) || attempt == 3)
            complain(error ? error->message : "a failure has no message");
        if (attempt == 2)
            disk_heal();
    }
}

static G_GNUC_NORETURN void live(const char *steps, Fault fault, unsigned call, int error_number) {
    StoreWriter *writer = NULL;
    disk_arm(fault, call, error_number);
    for (const char *step = steps; *step; step++) {
        insist(*step, &writer, error_number);
        if (fault == FAULT_NONE && strchr("DR", *step) && disk_has_unsynced())
            complain("something is acknowledged before it is synced");
        if (fault == FAULT_NONE && disk_hazard())
            complain(disk_hazard());
    }
    progress->calls = disk_calls();
    _exit(0);
}

static void run(const char *steps, Fault fault, unsigned call, int error_number) {
    pid_t pid = fork();
    if (pid == 0)
        live(steps, fault, call, error_number);
    int status;
    assert_int_equal(waitpid(pid, &status, 0), pid);
    if (status != (fault == FAULT_KILL ? SIGKILL : 0))
        fail_msg("with a fault at call %u, status %#x: %s", call, status, progress->complaint);
}

static void start_afresh(void) {
    assert_int_equal(scratch_destroy(NULL), 0);
    assert_int_equal(scratch_create(NULL), 0);
    memset(progress, 0, sizeof *progress);
}

/* Each slice has a large, random number of samples, so the sum tells which are there how often. */
static void assert_each_slice_once(unsigned call) {
    if (progress->appended == 0 && faccessat(store_fd, "format", F_OK, 0) < 0)
        return;
    g_auto(History) history = history_read();
    uint64_t found = 0, expected = 0;
    for (guint i = 0; i < history.slices->len; i++)
        found += history_at(&history, i)->samples;
    for (uint32_t number = 1; number <= progress->appended; number++) {
        g_autoptr(Record) record = seeded_record(number, COUNTS);
        expected += found_in_record(record).samples;
    }
    if (history.problems->len > 0 || found != expected)
        fail_msg("with a fault at call %u, %u slices were appended, and the store has \"%s\": %s",
                 call, progress->appended, history.numbers->str, history.problems->str);
    g_autoptr(SymbolIndex) index = store_index_load(store_fd, &image, NULL);
    assert_true(index || !progress->has_index);
}

static void go_wrong_at_each_call(Fault fault, int error_number) {
    start_afresh();
    run(life, FAULT_NONE, 0, 0);
    unsigned n_calls = progress->calls, n_noticed = 0;
    for (unsigned call = 1; call <= n_calls; call++) {
        start_afresh();
        run(life, fault, call, error_number);
        n_noticed += progress->failures > 0;
        assert_each_slice_once(call);
        run("ORAR", FAULT_NONE, 0, 0);
        assert_each_slice_once(call);
    }
    print_message("# %u calls\n", n_calls);
    assert_true(fault == FAULT_KILL || n_noticed > n_calls / 4);
}

static void nothing_is_published_replaced_or_acknowledged_unsynced(G_GNUC_UNUSED void **state) {
    start_afresh();
    run(life, FAULT_NONE, 0, 0);
    assert_true(progress->calls > 50);
    assert_each_slice_once(0);
}

static void any_one_call_may_fail(G_GNUC_UNUSED void **state) {
    go_wrong_at_each_call(FAULT_ONCE, EIO);
}

static void the_disk_may_fill_at_any_call(G_GNUC_UNUSED void **state) {
    go_wrong_at_each_call(FAULT_LASTING, ENOSPC);
}

static void the_writer_may_be_killed_at_any_call(G_GNUC_UNUSED void **state) {
    go_wrong_at_each_call(FAULT_KILL, 0);
}

int main(void) {
    progress =
        mmap(NULL, sizeof *progress, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    if (access("/dev/shm", W_OK) == 0)
        setenv("TMPDIR", "/dev/shm", true); /* for speed */
    const struct CMUnitTest tests[] = {
        store_test(nothing_is_published_replaced_or_acknowledged_unsynced),
        store_test(any_one_call_may_fail),
        store_test(the_disk_may_fill_at_any_call),
        store_test(the_writer_may_be_killed_at_any_call),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
