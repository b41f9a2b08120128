/* What thinning keeps, over many seeds. The truth is what the test put in. */
#include <math.h>
#include <setjmp.h>
#include <stdarg.h>
#include <unistd.h>

#include <cmocka.h>

#include "lib/retention/strata.h"
#include "tests/lib/retention/busy_host.h"

#define N_PLACES 40
#define N_SEEDS 4000

int fsync(G_GNUC_UNUSED int fd) {
    return 0;
}

/* The mean of some values, and how far it may stray by chance. */
typedef struct {
    double n, sum, squares;
} Mean;

static void mean_add(Mean *mean, double value) {
    mean->n++;
    mean->sum += value;
    mean->squares += value * value;
}

static void assert_mean(const Mean *mean, double truth) {
    double value = mean->sum / mean->n;
    double sigma = sqrt(MAX(mean->squares / mean->n - value * value, 0) / mean->n);
    if (fabs(value - truth) > 5 * sigma + 1e-6 * truth)
        fail_msg("the mean is %f, give or take %f, and not %f", value, sigma, truth);
}

/* Places differ in their samples, and in the events that one stands for. */
static CountRow place(uint64_t number) {
    uint64_t samples = 1 + number * number % 23;
    return (CountRow){.offset = number,
                      .samples = samples,
                      .events = samples * (1000 + 700 * (number % 3)),
                      .kept = samples};
}

static GArray *draw_from(const GArray *rows, uint64_t zones, uint64_t seed) {
    Pool pool = {.zones = zones};
    for (guint i = 0; i < rows->len; i++)
        pool.offered += g_array_index(rows, CountRow, i).kept;
    Draw draw = {g_array_new(FALSE, FALSE, sizeof(CountRow)), seed, 0};
    for (guint i = 0; i < rows->len; i++)
        draw_offer(&draw, &pool, g_array_index(rows, CountRow, i));
    return draw.rows;
}

static CountRow sum_of(const GArray *rows, uint64_t offset) {
    CountRow sum = {0};
    for (guint i = 0; i < rows->len; i++) {
        const CountRow *row = &g_array_index(rows, CountRow, i);
        if (offset != UINT64_MAX && row->offset != offset)
            continue;
        sum.samples += row->samples;
        sum.events += row->events;
        sum.kept += row->kept;
    }
    return sum;
}

static void draws_are_unbiased_and_add_up_even_when_repeated(G_GNUC_UNUSED void **state) {
    g_autoptr(GArray) all = g_array_new(FALSE, FALSE, sizeof(CountRow));
    for (uint64_t i = 0; i < N_PLACES; i++)
        g_array_append_vals(all, (CountRow[]){place(i)}, 1);
    static const uint64_t zones[] = {31, 19, 1};
    Mean means[G_N_ELEMENTS(zones)][N_PLACES] = {0};
    for (uint64_t seed = 0; seed < N_SEEDS; seed++) {
        g_autoptr(GArray) rows = g_array_ref(all);
        for (size_t turn = 0; turn < G_N_ELEMENTS(zones); turn++) {
            g_autoptr(GArray) before = rows;
            rows = draw_from(before, zones[turn], 3 * seed + turn);
            CountRow sum = sum_of(rows, UINT64_MAX), truth = sum_of(all, UINT64_MAX);
            assert_true(sum.samples == truth.samples && sum.events == truth.events);
            assert_int_equal(sum.kept, zones[turn]);
            for (uint64_t i = 0; i < N_PLACES; i++) {
                mean_add(&means[turn][i], (double)sum_of(rows, i).events);
                assert_true(sum_of(rows, i).kept <= place(i).kept);
            }
        }
    }
    for (size_t turn = 0; turn < G_N_ELEMENTS(zones); turn++)
        for (uint64_t i = 0; i < N_PLACES; i++)
            assert_mean(&means[turn][i], (double)place(i).events);
}

/* One minute. Each command has `n_images` strata of its number of samples. Returns what each keeps.
 */
static uint64_t *allot(const uint64_t *samples, uint32_t n, uint32_t n_images, double per_minute) {
    g_autoptr(Manifest) tables = manifest_new();
    manifest_add_slice(tables, &(Slice){.duration_ns = NS_PER_MINUTE}, NULL);
    Strata *strata = strata_new(tables, tables);
    for (uint32_t owner = 0; owner < n; owner++) {
        manifest_add_task(tables, &(Task){.user = {USER_OF_HOST, owner}});
        for (uint32_t image = 0; image < n_images; image++) {
            Stratum *stratum = strata_at(strata, strata_find(strata, 0, 0, owner, image));
            stratum->kept = stratum->weighted.samples = samples[owner];
        }
    }
    g_autoptr(GArray) pools = strata_allot(strata, per_minute);
    uint64_t *kept = g_new0(uint64_t, n);
    for (uint32_t i = 0; i < strata_size(strata); i++) {
        Pool *pool = &g_array_index(pools, Pool, strata_at(strata, i)->pool);
        kept[strata_at(strata, i)->owner] += pool->zones;
        pool->zones = 0;
    }
    strata_free(strata);
    return kept;
}

static void the_busiest_are_thinned_first(G_GNUC_UNUSED void **state) {
    const uint64_t samples[] = {100000, 20000, 50, 1};
    g_autofree uint64_t *kept = allot(samples, 4, 2, 1000);
    assert_true(kept[0] > kept[1] && kept[1] > 100);
    assert_true(kept[2] == 100 && kept[3] == 2);
    assert_in_range(kept[0] + kept[1] + kept[2] + kept[3], 990, 1000);

    g_autofree uint64_t *all = allot(samples, 4, 2, 240102);
    assert_true(all[0] == 200000 && all[1] == 40000);
}

static void a_command_in_too_many_images_keeps_one_sample_for_all(G_GNUC_UNUSED void **state) {
    const uint64_t samples[] = {10000, 1};
    g_autofree uint64_t *kept = allot(samples, 2, 60, 100);
    assert_true(kept[0] == 60 && kept[1] == 1);
}

/* Each sample is under its program, its process and its innermost caller. */
enum {
    BY_PROGRAM,
    BY_IMAGE,
    BY_PID,
    BY_CALLER,
    N_WAYS
};
#define N_CLASSES 4

typedef struct {
    const Manifest *manifest;
    const StackTree *stacks;
    uint32_t image;
    double events[N_WAYS][N_CLASSES];
    uint64_t kept;
} Tally;

static void tally_group(CountGroup *group, void *data) {
    Tally *tally = data;
    const Manifest *manifest = tally->manifest;
    const Task *task = manifest_task(manifest, group->task);
    const Meter *meter =
        manifest_meter(manifest, manifest_slice(manifest, group->slice), group->meter);
    for (const Count *count = group->counts; count < group->counts + group->n_counts; count++) {
        const uint64_t classes[] = {
            [BY_PROGRAM] = (uint64_t)*task->cgroup,
            [BY_IMAGE] = manifest_image(manifest, tally->image)->id.bytes[0],
            [BY_PID] = (uint64_t)task->pid,
            [BY_CALLER] = stack_tree_frame(tally->stacks, count->caller)->offset / 8};
        for (int way = 0; way < N_WAYS; way++)
            tally->events[way][classes[way] % N_CLASSES] +=
                (double)(count->samples * meter_weight(meter) + count->excess);
        tally->kept += count_kept(count);
    }
}

static Tally tally_store(const BusyHost *host) {
    g_autoptr(Store) store = store_open(host->path, NULL);
    Tally tally = {0};
    uint64_t kept = 0;
    for (guint i = 0; i < store->parts->len; i++) {
        Part *part = store->parts->pdata[i];
        g_autoptr(Manifest) manifest = part_read_manifest(part, NULL);
        g_autoptr(StackTree) stacks = part_read_stacks(part, manifest, NULL);
        tally.manifest = manifest;
        tally.stacks = stacks;
        for (tally.image = 0; tally.image < manifest->images->len; tally.image++)
            assert_true(part_read_counts(part, manifest, tally.image, tally_group, &tally, NULL));
        kept += part_summary(part)->samples - part_summary(part)->dropped;
    }
    assert_int_equal(tally.kept, kept);
    return tally;
}

/* The inputs stay where they are. Returns the new file's name. */
static char *thin_store(const BusyHost *host, uint64_t bytes, uint64_t seed) {
    g_autoptr(Store) store = store_open(host->path, NULL);
    ThinOptions options = {.bytes = bytes, .room_bytes = GIB, .seed = seed};
    assert_true(thin_parts(store, 0, store->parts->len, &options, store->warnings, NULL));
    g_autoptr(Store) after = store_open(host->path, NULL);
    assert_int_equal(after->parts->len, 1);
    const Part *part = after->parts->pdata[0];
    assert_true(part_summary(part)->is_thinnest ? part_disk_bytes(part) > bytes * 9 / 10
                                                : part_disk_bytes(part) <= bytes);
    return g_build_filename("epochs", part_epoch_name(part), NULL);
}

static void thinning_a_store_is_unbiased_and_so_is_thinning_it_again(G_GNUC_UNUSED void **state) {
    g_autoptr(BusyHost) host =
        busy_host_new((RetentionLimits){NS_PER_DAY, NS_PER_DAY, GIB}, 20 * NS_PER_SECOND, 300);
    host->rotate_ns = 40 * NS_PER_SECOND; /* so minutes lie across epochs */
    busy_run(host, 2 * NS_PER_MINUTE);
    Tally truth = tally_store(host);
    static const uint64_t bytes[] = {11000, 1};
    Mean means[2][N_WAYS][N_CLASSES] = {0};
    for (uint64_t seed = 0; seed < 60; seed++) {
        g_auto(GStrv) names = g_new0(char *, 3);
        uint64_t kept = truth.kept;
        for (int turn = 0; turn < 2; turn++) {
            names[turn] = thin_store(host, bytes[turn], 2 * seed + (uint64_t)turn);
            Tally tally = tally_store(host);
            assert_in_range(tally.kept, THIN_LEAST_PER_MINUTE, kept - 1);
            kept = tally.kept;
            assert_memory_equal(tally.events[BY_PROGRAM], truth.events[BY_PROGRAM],
                                sizeof truth.events[BY_PROGRAM]);
            for (int i = 0; i < N_WAYS * N_CLASSES; i++)
                mean_add(&means[turn][i / N_CLASSES][i % N_CLASSES],
                         tally.events[i / N_CLASSES][i % N_CLASSES]);
        }
        assert_true(tree_remove(host->fd, names[0], NULL) && tree_remove(host->fd, names[1], NULL));
    }
    for (int turn = 0; turn < 2; turn++)
        for (int way = 0; way < N_WAYS; way++)
            for (int i = 0; i < N_CLASSES; i++)
                assert_mean(&means[turn][way][i], truth.events[way][i]);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(draws_are_unbiased_and_add_up_even_when_repeated),
        cmocka_unit_test(the_busiest_are_thinned_first),
        cmocka_unit_test(a_command_in_too_many_images_keeps_one_sample_for_all),
        cmocka_unit_test(thinning_a_store_is_unbiased_and_so_is_thinning_it_again),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
