/* Weeks of a generated host, by a clock that the test passes in. */
#include <sys/syscall.h>
#include <unistd.h>

#include "lib/query/named_stacks.h"
#include "lib/store/check.h"
#include "tests/lib/retention/busy_host.h"

#define MONTH                                    \
    (RetentionLimits) {                          \
        3 * NS_PER_DAY, 30 * NS_PER_DAY, 2 * GIB \
    }

static const BusyHost *watched;
static uint64_t peak_bytes;

/* A store is at its fullest just before a file is published. */
static void watch(void) {
    if (watched)
        peak_bytes = MAX(peak_bytes, tree_allocated_bytes(watched->fd, "."));
}

int renameat(int oldfd, const char *old, int newfd, const char *new) {
    if (g_str_has_prefix(old, TEMPORARY_PREFIX))
        watch();
    return (int)syscall(SYS_renameat2, oldfd, old, newfd, new, 0);
}

/* Nothing here outlives a crash, and a month has tens of thousands. */
int fsync(G_GNUC_UNUSED int fd) {
    return 0;
}

int sync_file_range(G_GNUC_UNUSED int fd, G_GNUC_UNUSED off64_t offset, G_GNUC_UNUSED off64_t count,
                    G_GNUC_UNUSED unsigned flags) {
    return 0;
}

static guint count_parts(const BusyHost *host, FoldLevel folding) {
    g_autoptr(Store) store = store_open(host->path, NULL);
    guint n = 0;
    for (guint i = 0; i < store->parts->len; i++)
        n += part_folding(store->parts->pdata[i]) == folding;
    return n;
}

static uint64_t count_dropped(const BusyHost *host) {
    g_autoptr(Store) store = store_open(host->path, NULL);
    uint64_t dropped = 0;
    for (guint i = 0; i < store->parts->len; i++)
        dropped += part_summary(store->parts->pdata[i])->dropped;
    return dropped;
}

static Amount stacks_total(const Stacks *stacks) {
    Amount total = {0};
    for (guint i = 0; i < stacks->counts->len; i++)
        amount_add(&total, stacks_count(stacks, i)->amount);
    return total;
}

/* In the totals, the samples and their stacks. */
static void assert_day_is_whole(const BusyHost *host, int day) {
    int64_t start_ns = FIRST_DAY_NS + day * (int64_t)NS_PER_DAY;
    Query query = {.selection.range = {start_ns, start_ns + (int64_t)NS_PER_DAY},
                   .keys = {{KEY_APP}, 1}};
    g_autoptr(Profile) by_program = busy_query(host, query, NULL);
    query.keys = (Keys){{KEY_SYMBOL}, 1};
    query.stacks = FRAMES_REAL;
    g_autoptr(Profile) by_stack = busy_query(host, query, NULL);
    Amount totals[] = {profile_total(by_program), profile_total(by_stack),
                       stacks_total(by_stack->stacks)};
    for (size_t i = 0; i < G_N_ELEMENTS(totals); i++) {
        assert_int_equal(totals[i].samples, host->given[day].samples);
        assert_int_equal(totals[i].count, host->given[day].count);
    }
    assert_int_equal(by_stack->coverage.samples, host->given[day].samples);
    assert_int_equal(by_stack->coverage.lost, NS_PER_DAY / host->slice_ns);
    assert_int_equal(by_stack->coverage.gaps->len + by_stack->warnings->len + by_stack->unnamed, 0);
}

static void assert_sound(const BusyHost *host) {
    g_auto(CheckResult) result = {0};
    assert_true(store_check(host->path, &result, NULL));
    assert_int_equal(result.damage->len + result.unnamed->len, 0);
}

static void run_under_cap(BusyHost *host, uint64_t ns) {
    watched = host;
    peak_bytes = 0;
    busy_run(host, ns);
    watch();
    watched = NULL;
    assert_in_range(peak_bytes, host->limits.max_bytes / 4, host->limits.max_bytes);
}

static void a_month_stays_under_the_cap_with_its_totals_unchanged(G_GNUC_UNUSED void **state) {
    RetentionLimits limits = MONTH;
    limits.max_bytes = 8 * MIB;
    g_autoptr(BusyHost) host = busy_host_new(limits, 20 * NS_PER_MINUTE, 200);
    host->rotate_ns = 3 * NS_PER_HOUR;
    run_under_cap(host, 33 * NS_PER_DAY);

    RetentionStatus status = retention_status(host->retention);
    assert_int_equal(status.from_ns, FIRST_DAY_NS + 66 * (int64_t)NS_PER_HOUR);
    assert_int_equal(status.lost, 0);
    assert_in_range(status.bytes, tree_allocated_bytes(host->fd, "."), limits.max_bytes);
    assert_in_range(status.forecast.span_ns, 27 * NS_PER_DAY, limits.max_age_ns);
    assert_true(count_parts(host, FOLDING_NONE) > 0 && count_parts(host, FOLDING_THINNED) > 0);
    for (int day = 3; day < 33; day++)
        assert_day_is_whole(host, day);
    assert_sound(host);
}

static void a_small_cap_seals_early_and_gives_up_the_oldest(G_GNUC_UNUSED void **state) {
    RetentionLimits limits = MONTH;
    limits.max_bytes = 2 * MIB;
    g_autoptr(BusyHost) host = busy_host_new(limits, 5 * NS_PER_MINUTE, 1500);
    run_under_cap(host, 2 * NS_PER_DAY);

    RetentionStatus status = retention_status(host->retention);
    assert_true(status.from_ns > FIRST_DAY_NS);
    assert_int_equal(status.to_ns, host->now_ns);
    assert_int_equal(status.lost, 0);
    uint64_t span_ns = (uint64_t)(status.to_ns - status.from_ns);
    assert_in_range(status.forecast.span_ns, span_ns / 2, span_ns * 2);
    assert_sound(host);
}

static void with_room_epochs_are_merged_by_age_and_keep_every_sample(G_GNUC_UNUSED void **state) {
    g_autoptr(BusyHost) host = busy_host_new(MONTH, NS_PER_HOUR, 100);
    busy_run(host, 3 * NS_PER_DAY);
    assert_int_equal(count_parts(host, FOLDING_THINNED), 0);
    busy_run(host, 5 * NS_PER_DAY / 2);
    assert_int_equal(count_dropped(host), 0);
    assert_in_range(count_parts(host, FOLDING_THINNED), 9, 14);
    assert_in_range(count_parts(host, FOLDING_NONE), 72, 82);
    for (int day = 0; day < 5; day++)
        assert_day_is_whole(host, day);
}

static void lowering_the_cap_thins_before_it_removes(G_GNUC_UNUSED void **state) {
    g_autoptr(BusyHost) host = busy_host_new(MONTH, 20 * NS_PER_MINUTE, 500);
    busy_run(host, 2 * NS_PER_DAY);
    host->limits.max_bytes = tree_allocated_bytes(host->fd, ".") * 3 / 4;
    retention_set_limits(host->retention, &host->limits, host->now_ns);
    assert_true(tree_allocated_bytes(host->fd, ".") <= host->limits.max_bytes);
    assert_day_is_whole(host, 0);
    assert_day_is_whole(host, 1);
}

static void what_killed_thinning_left_costs_no_history(G_GNUC_UNUSED void **state) {
    g_autoptr(BusyHost) host =
        busy_host_new((RetentionLimits){NS_PER_DAY, NS_PER_DAY, 4 * MIB}, NS_PER_HOUR, 100);
    busy_run(host, 3 * NS_PER_HOUR);
    auto_fd int fd =
        openat(host->fd, "epochs/" TEMPORARY_PREFIX "thinned", O_WRONLY | O_CREAT, 0600);
    assert_int_equal(posix_fallocate(fd, 0, 3 * MIB), 0);
    retention_apply(host->retention, host->now_ns);
    assert_int_equal(count_parts(host, FOLDING_NONE), 3);
    assert_true(tree_allocated_bytes(host->fd, ".") < MIB);
}

static void a_stray_file_among_saved_ranges_does_not_stop_ageing(G_GNUC_UNUSED void **state) {
    g_autoptr(BusyHost) host = busy_host_new(MONTH, NS_PER_HOUR, 100);
    busy_run(host, 3 * NS_PER_HOUR);
    auto_fd int fd = folder_ensure(host->fd, "saved", 0700, NULL);
    assert_true(file_publish(fd, "notes.txt", "", 0, 0600, NULL));
    retention_apply(host->retention, host->now_ns + 31 * (int64_t)NS_PER_DAY);
    assert_int_equal(count_parts(host, FOLDING_NONE), 0);
    g_autoptr(GPtrArray) warnings = retention_take_warnings(host->retention);
    assert_true(warnings->len > 0);
    assert_non_null(strstr(warnings->pdata[0], "notes.txt"));
}

static void a_saved_range_is_never_thinned_and_counts_toward_the_cap(G_GNUC_UNUSED void **state) {
    RetentionLimits limits = {NS_PER_HOUR, NS_PER_DAY, 2 * MIB};
    g_autoptr(BusyHost) host = busy_host_new(limits, 20 * NS_PER_MINUTE, 500);
    busy_run(host, NS_PER_HOUR);
    Amount first_hour = host->given[0];
    SavedRange all = {INT64_MIN, INT64_MAX};
    assert_true(retention_save(host->retention, "first", all, host->now_ns, NULL));

    g_autoptr(GError) error = NULL;
    watched = host;
    peak_bytes = 0;
    for (int hour = 0; !error && hour < 24; hour++) {
        busy_run(host, NS_PER_HOUR);
        g_autofree char *name = g_strdup_printf("hour%d", hour);
        SavedRange latest = {host->now_ns - (int64_t)NS_PER_HOUR, INT64_MAX};
        retention_save(host->retention, name, latest, host->now_ns, &error);
    }
    assert_true(error_is(error, ERROR_OVER_QUOTA));
    assert_true(peak_bytes <= limits.max_bytes);
    run_under_cap(host, 30 * NS_PER_HOUR);

    Query query = {.selection.saved = "first", .keys = {{KEY_PROCESS, KEY_SYMBOL}, 2}};
    g_autoptr(Profile) profile = busy_query(host, query, NULL);
    assert_int_equal(profile_total(profile).count, first_hour.count);
    assert_false(profile->coverage.flags & SLICE_THINNED);
    assert_int_equal(profile->unnamed + profile->warnings->len, 0);
}

static void a_slice_larger_than_the_room_is_stored_as_lost(G_GNUC_UNUSED void **state) {
    g_autoptr(BusyHost) host =
        busy_host_new((RetentionLimits){NS_PER_DAY, NS_PER_DAY, MIB}, NS_PER_MINUTE, 100000);
    busy_step(host);
    g_autoptr(Profile) profile = busy_query(host, (Query){0}, NULL);
    assert_int_equal(profile->coverage.lost, host->given[0].samples + 1);
    assert_int_equal(retention_status(host->retention).lost, host->given[0].samples);
}

/* Only some of the samples fit. */
static void a_busy_host_is_thinned_to_fit_all_of_max_age(G_GNUC_UNUSED void **state) {
    RetentionLimits limits = {NS_PER_DAY, 12 * NS_PER_HOUR, 3 * MIB};
    g_autoptr(BusyHost) host = busy_host_new(limits, NS_PER_MINUTE, 1000);
    busy_run(host, NS_PER_HOUR);
    assert_int_equal(count_parts(host, FOLDING_THINNED), 0);
    run_under_cap(host, 10 * NS_PER_HOUR);
    assert_true(count_dropped(host) > host->given[0].samples / 4);
    RetentionStatus status = retention_status(host->retention);
    assert_int_equal(status.from_ns, FIRST_DAY_NS);
    assert_int_equal(status.forecast.span_ns, limits.max_age_ns);
    g_autoptr(Profile) profile = busy_query(host, (Query){.keys = {{KEY_SYMBOL}, 1}}, NULL);
    assert_int_equal(profile_total(profile).count, host->given[0].count);

    /* What was thinned is thinned again before any of it is removed. */
    uint64_t dropped = count_dropped(host);
    host->limits.max_age_ns = 14 * NS_PER_HOUR;
    host->limits.max_bytes = 2700 * KIB;
    retention_set_limits(host->retention, &host->limits, host->now_ns);
    assert_true(count_dropped(host) > dropped);
    assert_true(tree_allocated_bytes(host->fd, ".") <= host->limits.max_bytes);
    g_autoptr(Profile) again = busy_query(host, (Query){.keys = {{KEY_APP}, 1}}, NULL);
    assert_int_equal(profile_total(again).count, host->given[0].count);
    assert_sound(host);
}

typedef struct {
    const BusyHost *host;
    Amount first_day;
    gint stop, reads, wrong;
} Race;

static void *read_first_day(void *data) {
    Race *race = data;
    for (int n = 0; !g_atomic_int_get(&race->stop); n++) {
        Query query = {.selection.range = {FIRST_DAY_NS, FIRST_DAY_NS + (int64_t)NS_PER_DAY},
                       .keys = {{n % 2 ? KEY_SYMBOL : KEY_APP}, 1}};
        g_autoptr(Profile) profile = busy_query(race->host, query, NULL);
        Amount total = profile ? profile_total(profile) : (Amount){0};
        if (!profile || total.count != race->first_day.count || profile->warnings->len > 0)
            g_atomic_int_inc(&race->wrong);
        g_atomic_int_inc(&race->reads);
    }
    return NULL;
}

static void readers_that_race_thinning_count_everything_once(G_GNUC_UNUSED void **state) {
    RetentionLimits limits = {NS_PER_SECOND, 30 * NS_PER_DAY, 2 * GIB};
    for (int round = 0; round < 2; round++) {
        g_autoptr(BusyHost) host = busy_host_new(MONTH, NS_PER_HOUR, 50);
        busy_run(host, NS_PER_DAY);
        retention_set_limits(host->retention, &limits, FIRST_DAY_NS);
        Race race = {host, host->given[0], 0, 0, 0};
        GThread *readers[] = {g_thread_new(NULL, read_first_day, &race),
                              g_thread_new(NULL, read_first_day, &race)};
        for (int hour = 1; hour <= 25; hour++) {
            int reads = g_atomic_int_get(&race.reads);
            retention_apply(host->retention, FIRST_DAY_NS + hour * (int64_t)NS_PER_HOUR);
            while (g_atomic_int_get(&race.reads) < reads + 2)
                g_usleep(200);
        }
        g_atomic_int_set(&race.stop, 1);
        g_thread_join(readers[0]);
        g_thread_join(readers[1]);
        assert_int_equal(race.wrong, 0);
        assert_int_equal(count_parts(host, FOLDING_NONE), 0);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_month_stays_under_the_cap_with_its_totals_unchanged),
        cmocka_unit_test(a_small_cap_seals_early_and_gives_up_the_oldest),
        cmocka_unit_test(with_room_epochs_are_merged_by_age_and_keep_every_sample),
        cmocka_unit_test(lowering_the_cap_thins_before_it_removes),
        cmocka_unit_test(what_killed_thinning_left_costs_no_history),
        cmocka_unit_test(a_stray_file_among_saved_ranges_does_not_stop_ageing),
        cmocka_unit_test(a_saved_range_is_never_thinned_and_counts_toward_the_cap),
        cmocka_unit_test(a_slice_larger_than_the_room_is_stored_as_lost),
        cmocka_unit_test(a_busy_host_is_thinned_to_fit_all_of_max_age),
        cmocka_unit_test(readers_that_race_thinning_count_everything_once),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
