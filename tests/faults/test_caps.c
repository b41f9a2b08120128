/* What happens past the caps of docs/limits.md that no module's own tests reach. */

#include "daemon/naming/jit.h"
#include "daemon/stacks/rule_cache.h"
#include "daemon/storing/store_thread.h"
#include "tests/lib/store/history.h"

#define auto_loop __attribute__((cleanup(sd_event_unrefp)))

static Config *config_with(const char *flag, unsigned times, GError **error) {
    g_autoptr(GPtrArray) argv = g_ptr_array_new();
    g_ptr_array_add(argv, (char *)"everprofd");
    g_ptr_array_add(argv, (char *)"--config=/dev/null");
    while (times-- > 0)
        g_ptr_array_add(argv, (char *)flag);
    g_ptr_array_add(argv, NULL);
    return config_load((char **)argv->pdata, error);
}

static void too_many_patterns_are_refused(G_GNUC_UNUSED void **state) {
    g_autoptr(Config) config = config_with("--app=a", 256, NULL);
    assert_int_equal(config->apps->len, 256);
    g_autoptr(GError) error = NULL;
    assert_null(config_with("--app=a", 257, &error));
    assert_contains(error->message, "more than 256 patterns");
}

static void an_image_keeps_its_first_paths_and_all_its_samples(G_GNUC_UNUSED void **state) {
    g_autoptr(JournalRecord) record = seeded_record(1, USUAL_COUNTS);
    const ImageEntry image = *manifest_image(record->manifest, 0);
    for (int i = 0; i <= IMAGE_PATHS_MAX; i++) {
        g_autofree char *path = g_strdup_printf("/%d", i);
        assert_int_equal(manifest_add_image(record->manifest, &image.id, image.kind, path), 0);
    }
    assert_int_equal(image.paths->len, IMAGE_PATHS_MAX);
    g_autoptr(StoreWriter) writer = writer_open();
    assert_true(store_writer_append(writer, record, NULL) && store_writer_seal(writer, NULL));
    g_auto(History) history = history_read();
    assert_int_equal(history_at(&history, 0)->digest, found_in_record(record).digest);
}

static void a_slice_is_full_at_its_cap(G_GNUC_UNUSED void **state) {
    OpenSlice *slice = open_slice_new(1, 0, SLICE_NS);
    uint64_t n = 0;
    while (!open_slice_is_full(slice) && n < 2 * OPEN_SLICE_COUNTS_MAX)
        open_slice_count(slice, &(RecordCount){.offset = n++, .samples = 1});
    assert_int_equal(n, OPEN_SLICE_COUNTS_MAX);
    open_slice_free(slice);
}

/* Adds a rule a page, each distinct or all the same, and returns how many fit. */
static uint32_t rules_that_fit(bool distinct) {
    const ImageId image = {{1}};
    RuleCache *rules = rule_cache_new();
    uint32_t n = 0;
    for (; (n == 0 || rule_cache_find(rules, &image, 0)) && n < RULE_SLOTS_MAX; n++) {
        CfiRule rule = {CFI_CALL, false, 1, {{.offset = distinct ? (int32_t)n : 8}}};
        rule_cache_make_room(rules, 1);
        rule_cache_add(rules, &image, n * UINT64_C(4096), n * UINT64_C(4096) + 1, &rule);
        assert_int_equal(rule_cache_find(rules, &image, n * UINT64_C(4096))->steps[0].offset,
                         rule.steps[0].offset);
    }
    rule_cache_free(rules);
    return n - 1;
}

static void remembered_rules_start_again(G_GNUC_UNUSED void **state) {
    assert_int_equal(rules_that_fit(true), DISTINCT_RULES_MAX);
    assert_int_equal(rules_that_fit(false), RULE_SLOTS_MAX / 2);
}

static void generated_code_of_too_many_processes_gets_no_address(G_GNUC_UNUSED void **state) {
    MappedCode *vdso = mapped_code_new(IMAGE_VDSO, PATH_VDSO);
    Processes *processes = processes_new(vdso);
    JitNamer *namer = jit_namer_new(NULL, NULL, processes, NULL);
    OpenSlice *slice = open_slice_new(1, 0, SLICE_NS);
    for (int i = 0; i <= JIT_PROCESSES_MAX; i++) {
        MappedCode *code = mapped_code_new(IMAGE_LABEL, LABEL_ANONYMOUS);
        assert_int_equal(jit_namer_mark(namer, slice, code, 0x1000, 0, JIT_LEAF),
                         i < JIT_PROCESSES_MAX ? 0x1000 : 0);
        mapped_code_unref(code);
    }
    open_slice_free(slice);
    jit_namer_free(namer);
    processes_free(processes);
    mapped_code_unref(vdso);
}

/* Takes jobs and answers none, until its channel closes. */
static void dawdle(int channel, G_GNUC_UNUSED const Broker *broker, G_GNUC_UNUSED int fd) {
    while (read(channel, &(char){0}, 1) > 0)
        continue;
}

static void count_failure(const JobResult *result, G_GNUC_UNUSED GBytes *bytes, void *n) {
    *(unsigned *)n += result->outcome == JOB_FAILED;
}

static void slow_jobs_get_few_workers_and_a_short_queue(G_GNUC_UNUSED void **state) {
    auto_loop sd_event *loop = NULL;
    Broker broker;
    assert_true(sd_event_new(&loop) >= 0);
    assert_true(
        broker_start(&broker, &(WorkerRecipe){{geteuid(), getegid()}, store_fd, dawdle, 0}, NULL));
    Workers *workers = workers_new(loop, &broker, NULL, NULL);
    g_autofree Job *job = g_new0(Job, 1);
    unsigned n_failed = 0;
    for (job->pid = 1; job->pid <= WORKERS_URGENT_JOBS_MAX + 5; job->pid++)
        workers_submit(workers, job, URGENT, count_failure, &n_failed);
    while (sd_event_run(loop, G_USEC_PER_SEC) > 0)
        continue;

    g_autoptr(GArray) pids = g_array_new(FALSE, FALSE, sizeof(pid_t));
    workers_list_processes(workers, pids);
    assert_int_equal(pids->len, 2 * WORKERS_MAX);
    assert_int_equal(n_failed, 5);
    workers_free(workers);
    assert_int_equal(n_failed, WORKERS_URGENT_JOBS_MAX + 5);
    broker_stop(&broker);
}

static void note_done(const GError *error, void *outcome) {
    *(int *)outcome = error ? -1 : 1;
}

static bool sync_keeper(StoreThread *store_thread, sd_event *loop) {
    int outcome = 0;
    store_thread_request(store_thread, (StoreThreadRequest){.action = STORE_THREAD_SYNC}, note_done,
                         &outcome);
    while (outcome == 0)
        assert_true(sd_event_run(loop, UINT64_MAX) >= 0);
    return outcome > 0;
}

static JournalRecord *bulky_record(uint32_t number, uint64_t n_counts) {
    JournalRecord *record = seeded_record(number, 0);
    manifest_slice(record->manifest, 0)->start_ns = g_get_real_time() * (int64_t)NS_PER_US;
    for (uint64_t i = 0; i < n_counts; i++)
        g_array_append_vals(record->counts, &(RecordCount){.offset = i % 2, .samples = 1}, 1);
    return record;
}

static void slices_that_wait_too_long_for_the_disk_count_as_lost(G_GNUC_UNUSED void **state) {
    const uint64_t n_counts = STORE_THREAD_BACKLOG_MAX_BYTES / 4 / sizeof(RecordCount),
                   n_slices = 6; /* 3 fit */
    auto_loop sd_event *loop = NULL;
    assert_true(sd_event_new(&loop) >= 0);
    g_autoptr(Config) config = config_with(NULL, 0, NULL);
    g_autoptr(HeldImages) held_images = held_images_new();
    StoreThread *store_thread =
        store_thread_new(loop, config, store_fd, writer_open(), held_images);
    assert_true(sync_keeper(store_thread, loop));

    /* The journal's folder cannot be made while its name is taken. */
    assert_int_equal(unlinkat(store_fd, "journal", AT_REMOVEDIR), 0);
    assert_int_equal(symlinkat("nowhere", store_fd, "journal"), 0);
    for (uint32_t number = 1; number <= n_slices; number++) {
        store_thread_append(store_thread, bulky_record(number, n_counts));
        assert_false(sync_keeper(store_thread, loop));
    }
    assert_int_equal(unlinkat(store_fd, "journal", 0), 0);
    assert_true(sync_keeper(store_thread, loop));
    StoreThreadStatus status = store_thread_status(store_thread);
    store_thread_free(store_thread);
    assert_null(status.problem);
    assert_int_equal(status.lost, 3 * n_counts);

    g_auto(History) history = history_read();
    assert_int_equal(history.slices->len, 3);
    assert_int_equal(history_at(&history, 0)->lost, status.lost);
    assert_int_equal(history_at(&history, 2)->samples, n_counts);
}

static void one_saved_range_too_many_is_refused(G_GNUC_UNUSED void **state) {
    g_autoptr(StoreWriter) writer = writer_open();
    g_autoptr(Store) store = store_open(store_path, NULL);
    auto_fd int saved_fd = folder_ensure(store_fd, "saved", 0700, NULL);
    for (int i = 1; i < SAVED_MAX; i++) {
        g_autofree char *name = g_strdup_printf("range%d", i);
        assert_int_equal(mkdirat(saved_fd, name, 0700), 0);
    }
    g_autoptr(GError) error = NULL;
    assert_true(saved_create(store, "last", (SavedRange){0, 1}, NULL));
    assert_false(saved_create(store, "more", (SavedRange){0, 1}, &error));
    assert_contains(error->message, G_STRINGIFY(SAVED_MAX));
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(too_many_patterns_are_refused),
        store_test(an_image_keeps_its_first_paths_and_all_its_samples),
        cmocka_unit_test(a_slice_is_full_at_its_cap),
        cmocka_unit_test(remembered_rules_start_again),
        cmocka_unit_test(generated_code_of_too_many_processes_gets_no_address),
        store_test(slow_jobs_get_few_workers_and_a_short_queue),
        store_test(slices_that_wait_too_long_for_the_disk_count_as_lost),
        store_test(one_saved_range_too_many_is_refused),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
