/* Generates the slices of a busy host, the same for each seed, and keeps count of what it gave.
 *
 * Programs, images, functions and calls are each drawn with a long tail. The first event has a
 * fixed period; the second is retuned and multiplexed, so that its weight differs from slice to
 * slice. The first image is rebuilt every day. */
#pragma once

#include <fcntl.h>
#include <math.h>
#include <setjmp.h>
#include <stdarg.h>

#include <cmocka.h>

#include "lib/query/query.h"
#include "lib/retention/retention.h"
#include "lib/store/images.h"

#define FIRST_DAY_NS (INT64_C(20000) * (int64_t)NS_PER_DAY)
#define N_IMAGES 12
#define N_PROGRAMS 6
#define N_FUNCTIONS 400
#define FUNCTION_BYTES 256
#define N_DAYS 40

typedef struct {
    char *path;
    int fd;
    StoreWriter *writer;
    Retention *retention;
    RetentionLimits limits;
    GRand *random;
    int64_t now_ns;
    uint64_t slice_ns, rotate_ns;
    unsigned samples_per_slice;
    Amount given[N_DAYS];
} BusyHost;

static inline uint32_t long_tailed(BusyHost *host, uint32_t n) {
    return (uint32_t)pow(n + 1, pow(g_rand_double(host->random), 2)) - 1;
}

static inline ImageId busy_image_id(uint32_t image, int64_t day) {
    uint64_t key[] = {image, image == 0 ? (uint64_t)day : 0};
    return image_id_derive(IMAGE_FILE, key, sizeof key);
}

static inline uint32_t busy_image(const BusyHost *host, JournalRecord *record, uint32_t image) {
    ImageId id = busy_image_id(image, (host->now_ns - FIRST_DAY_NS) / (int64_t)NS_PER_DAY);
    char path[32];
    g_snprintf(path, sizeof path, "/lib/%u.so", image);
    return manifest_add_image(record->manifest, &id, IMAGE_FILE, path);
}

static inline bool busy_save_index(const BusyHost *host, const ImageId *id, GError **error) {
    g_autoptr(SymbolList) list = symbol_list_new();
    for (uint64_t f = 0; f < N_FUNCTIONS; f++) {
        g_autofree char *name = g_strdup_printf("f%u", (unsigned)f);
        symbol_list_add(list, name, f * FUNCTION_BYTES, FUNCTION_BYTES, UINT32_MAX, BINDING_GLOBAL);
    }
    g_autoptr(SymbolIndex) index = symbol_index_new();
    index->coverage = SYMBOLS_FULL;
    symbol_index_fill(index, list);
    return store_index_save(host->fd, id, index, error);
}

/* What a function calls follows from the function, and from a draw among a few. */
static inline RecordCount busy_sample(BusyHost *host, JournalRecord *record,
                                      const uint32_t *images) {
    uint32_t program = long_tailed(host, N_PROGRAMS), function = program, caller = 0;
    for (uint32_t depth = 2 + long_tailed(host, 8); depth > 0; depth--) {
        uint32_t call = long_tailed(host, 4);
        Frame frame = {(uint64_t)(function % N_FUNCTIONS) * FUNCTION_BYTES + 5 + 8 * (uint64_t)call,
                       images[function % 13 % N_IMAGES], caller};
        caller = stack_tree_add(record->stacks, &frame);
        function = (function * 31 + call + 7) % 5003;
    }
    return (RecordCount){.offset = (uint64_t)(function % N_FUNCTIONS) * FUNCTION_BYTES +
                                   4 * (uint64_t)long_tailed(host, 16),
                         .samples = 1 + long_tailed(host, 3),
                         .image = images[function % 13 % N_IMAGES],
                         .task = program,
                         .caller = caller,
                         .cpu = CPU_ANY,
                         .meter = g_rand_int_range(host->random, 0, 8) == 0};
}

static inline JournalRecord *busy_slice(BusyHost *host) {
    JournalRecord *record = journal_record_new();
    uint64_t running_ns = (uint64_t)g_rand_int_range(host->random, 400, 1000);
    uint64_t period = (uint64_t)g_rand_int_range(host->random, 9000, 11000);
    Meter meters[] = {
        {.event = "cycles", .period = 2000003, .enabled_ns = 1000, .running_ns = 1000},
        {.event = "misses", .period = period, .enabled_ns = 1000, .running_ns = running_ns}};
    manifest_add_host(record->manifest, &(Host){"busy", "CPU", "6.1", "x86_64"});
    Slice slice = {.start_ns = host->now_ns,
                   .duration_ns = host->slice_ns,
                   .flags = SLICE_STACKS,
                   .lost = 1,
                   .n_meters = 2};
    manifest_add_slice(record->manifest, &slice, meters);
    for (int p = 0; p < N_PROGRAMS; p++) {
        g_autofree char *app = g_strdup_printf("/bin/%d", p);
        int32_t pid = g_rand_int_range(host->random, 1, 30000);
        manifest_add_task(record->manifest, &(Task){pid, pid, .app = app, .cgroup = app + 4});
    }
    uint32_t images[N_IMAGES];
    for (uint32_t i = 0; i < N_IMAGES; i++)
        images[i] = busy_image(host, record, i);
    Amount *given = &host->given[(host->now_ns - FIRST_DAY_NS) / (int64_t)NS_PER_DAY];
    for (unsigned i = 0; i < host->samples_per_slice; i++) {
        RecordCount count = busy_sample(host, record, images);
        g_array_append_val(record->counts, count);
        amount_add(given, (Amount){.samples = count.samples,
                                   .count = count.samples * meter_weight(&meters[count.meter])});
    }
    return record;
}

/* Appends a slice, and seals by the clock, as the daemon does. */
static inline void busy_step(BusyHost *host) {
    g_autoptr(JournalRecord) record = busy_slice(host);
    for (uint32_t i = 0; host->now_ns % (int64_t)NS_PER_DAY == 0 && i < N_IMAGES; i++)
        assert_true(busy_save_index(host, &manifest_image(record->manifest, i)->id, NULL));
    host->now_ns += (int64_t)host->slice_ns;
    assert_true(retention_append(host->retention, record, host->now_ns, NULL));
    if (host->now_ns % (int64_t)host->rotate_ns == 0)
        assert_true(retention_seal(host->retention, host->now_ns, NULL));
    g_autoptr(GPtrArray) warnings = retention_take_warnings(host->retention);
    if (warnings->len > 0)
        fail_msg("%s", (char *)warnings->pdata[0]);
}

static inline void busy_run(BusyHost *host, uint64_t ns) {
    for (int64_t end_ns = host->now_ns + (int64_t)ns; host->now_ns < end_ns;)
        busy_step(host);
}

static inline BusyHost *busy_host_new(RetentionLimits limits, uint64_t slice_ns, unsigned samples) {
    g_random_set_seed(1); /* for thinning */
    BusyHost *host = g_new(BusyHost, 1);
    *host = (BusyHost){.path = g_dir_make_tmp("everprof-XXXXXX", NULL),
                       .limits = limits,
                       .random = g_rand_new_with_seed(1),
                       .now_ns = FIRST_DAY_NS,
                       .slice_ns = slice_ns,
                       .rotate_ns = NS_PER_HOUR,
                       .samples_per_slice = samples};
    host->fd = folder_open(AT_FDCWD, host->path);
    host->writer = store_writer_open(host->fd, host->path, NULL);
    host->retention = retention_new(host->fd, host->path, host->writer, &limits, NULL, NULL);
    return host;
}

static inline void busy_host_free(BusyHost *host) {
    retention_free(host->retention);
    store_writer_free(host->writer);
    fd_clear(&host->fd);
    tree_remove(AT_FDCWD, host->path, NULL);
    g_rand_free(host->random);
    g_free(host->path);
    g_free(host);
}
G_DEFINE_AUTOPTR_CLEANUP_FUNC(BusyHost, busy_host_free)

static inline Profile *busy_query(const BusyHost *host, Query query, GError **error) {
    query.selection.stores = (const char *[]){host->path, NULL};
    if (query.selection.range.until_ns == 0)
        query.selection.range = (TimeRange){TIME_EARLIEST, TIME_LATEST};
    return query_run(&query, error);
}

static inline Amount profile_total(const Profile *profile) {
    Amount total = {0};
    for (guint e = 0; e < profile->events->len; e++)
        amount_add(&total, profile_event(profile, e)->selected);
    return total;
}
