/* A writer goes through a life's work, once for each call that changes the disk, with that call
 * going wrong. It repeats what fails, as the daemon does. */
#include <errno.h>
#include <sys/mman.h>
#include <sys/wait.h>

#include "lib/format/layout.h"
#include "lib/retention/retention.h"
#include "lib/store/check.h"
#include "lib/store/images.h"
#include "tests/faults/disk.h"
#include "tests/lib/store/history.h"

#define COUNTS 12
/* Under ASan a fork is slow, so there the three kinds of fault share the calls among them. */
#ifdef __SANITIZE_ADDRESS__
#define STRIDE 3
#else
#define STRIDE 1
#endif

/* Open, append, dump, save an index, rotate, save a range, and thin days later. */
static const char life[] = "OAADIARASAFADOAFAD";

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

typedef struct {
    StoreWriter *writer;
    Retention *retention;
} Keeping;

static void hold_image(GHashTable *ids, G_GNUC_UNUSED void *data) {
    g_hash_table_add(ids, g_memdup2(&image, sizeof image));
}

static bool open_anew(Keeping *keeping, GError **error) {
    g_clear_pointer(&keeping->retention, retention_free);
    g_clear_pointer(&keeping->writer, store_writer_free);
    keeping->writer = store_writer_open(store_fd, store_path, error);
    if (keeping->writer)
        keeping->retention =
            retention_new(store_fd, store_path, keeping->writer,
                          &(RetentionLimits){NS_PER_DAY, 30 * NS_PER_DAY, GIB}, hold_image, NULL);
    return keeping->writer != NULL;
}

static bool take_step(char step, Keeping *keeping, GError **error) {
    g_autoptr(JournalRecord) record = seeded_record(progress->appended + 1, COUNTS);
    g_autoptr(SymbolIndex) index = symbol_index_new();
    g_autofree char *name = g_strdup_printf("attempt%u", progress->failures);
    Retention *retention = keeping->retention;
    const int64_t now_ns = NS_PER_HOUR;
    switch (step) {
    case 'O':
        return open_anew(keeping, error);
    case 'A':
        return retention_append(retention, record, now_ns, error) && ++progress->appended;
    case 'D':
        return store_writer_sync(keeping->writer, error);
    case 'R':
        return retention_seal(retention, now_ns, error);
    case 'F':
        return retention_seal(retention, now_ns + 3 * NS_PER_DAY, error);
    case 'S':
        return retention_save(retention, name, (SavedRange){0, INT64_MAX}, now_ns, error);
    default:
        return progress->has_index = store_index_save(store_fd, &image, index, error);
    }
}

/* A lasting fault meets two attempts. Once it is over, the step must succeed. */
static void insist(char step, Keeping *keeping, int error_number) {
    for (int attempt = 1;; attempt++) {
        g_autoptr(GError) error = NULL;
        if (take_step(step, keeping, &error))
            break;
        progress->failures++;
        if (!error || !strstr(error->message, g_strerror(error_number)) || attempt == 3)
            complain(error ? error->message : "a failure has no message");
        if (attempt == 2)
            disk_heal();
    }
}

static G_GNUC_NORETURN void live(const char *steps, Fault fault, unsigned call, int error_number) {
    Keeping keeping = {0};
    disk_arm(fault, call, error_number);
    for (const char *step = steps; *step; step++) {
        insist(*step, &keeping, error_number);
        if (fault == FAULT_NONE && strchr("DRFS", *step) && disk_has_unsynced())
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
        g_autoptr(JournalRecord) record = seeded_record(number, COUNTS);
        expected += found_in_record(record).samples;
    }
    if (history.problems->len > 0 || found != expected)
        fail_msg("with a fault at call %u, %u slices were appended, and the store has \"%s\": %s",
                 call, progress->appended, history.numbers->str, history.problems->str);
    g_autoptr(SymbolIndex) index = store_index_load(store_fd, &image, NULL);
    assert_true(index || !progress->has_index);
    g_auto(CheckResult) result = {0};
    assert_true(store_check(store_path, &result, NULL));
    if (result.damage->len > 0)
        fail_msg("with a fault at call %u: %s", call, (char *)result.damage->pdata[0]);
}

/* Nothing unfinished or replaced is left to take room. */
static void assert_one_thinned_file(unsigned call) {
    g_autoptr(GPtrArray) names = folder_list(store_fd, "epochs", NULL);
    for (guint i = 0; i < names->len; i++)
        if (i > 0 || !g_str_has_suffix(names->pdata[i], THINNED_SUFFIX))
            fail_msg("with a fault at call %u, %s is left", call, (char *)names->pdata[i]);
}

static void go_wrong_at_each_call(Fault fault, int error_number) {
    start_afresh();
    run(life, FAULT_NONE, 0, 0);
    unsigned n_calls = progress->calls, n_noticed = 0;
    for (unsigned call = 1 + fault % STRIDE; call <= n_calls; call += STRIDE) {
        start_afresh();
        run(life, fault, call, error_number);
        n_noticed += progress->failures > 0;
        assert_each_slice_once(call);
        run("ORAF", FAULT_NONE, 0, 0);
        assert_each_slice_once(call);
        assert_one_thinned_file(call);
    }
    print_message("# %u calls\n", n_calls);
    assert_true(fault == FAULT_KILL || n_noticed > n_calls / STRIDE / 4);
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
