/* Writes seeded slices into a store in a scratch folder, and tells what a reader finds there.
 * A slice's number is its seed and its start, so what it should hold can always be made again. */
#pragma once

#include <fcntl.h>
#include <inttypes.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <sys/stat.h>
#include <unistd.h>
#include <xxhash.h>

#include <cmocka.h>

#include "lib/base/files.h"
#include "lib/store/reader.h"
#include "lib/store/writer.h"

#define SLICE_NS (10 * NS_PER_SECOND)
#define USUAL_COUNTS 200

static char *store_path;
static int store_fd;

static inline int scratch_create(G_GNUC_UNUSED void **state) {
    store_path = g_dir_make_tmp("everprof-store-XXXXXX", NULL);
    store_fd = store_path ? folder_open(AT_FDCWD, store_path) : -1;
    return store_fd < 0 ? -1 : 0;
}

static inline int scratch_destroy(G_GNUC_UNUSED void **state) {
    g_autofree char *path = g_steal_pointer(&store_path);
    fd_clear(&store_fd);
    return tree_remove(AT_FDCWD, path, NULL) ? 0 : -1;
}

#define store_test(test) cmocka_unit_test_setup_teardown(test, scratch_create, scratch_destroy)

static inline uint64_t random_of_any_size(GRand *random) {
    uint64_t high = g_rand_int(random), bits = high << 32 | g_rand_int(random);
    return bits >> g_rand_int_range(random, 0, 64);
}

/* Slices share some tasks and images, under other indices. */
static inline void fill_tables(Manifest *manifest, GRand *random) {
    static const char *const names[] = {"spin", "", "a\nb", "\xff\x01<&\"", NULL};
    for (int i = 0; i < 6; i++) {
        int n = g_rand_int_range(random, 0, 10);
        manifest_add_task(manifest,
                          &(Task){n - 1, n * 3 - 1, n * INT64_C(1000000007), names[n % 5],
                                  names[(n + 1) % 5], names[n % 3], names[n % 4], names[n / 2],
                                  names[4 - n / 2], names[n % 2], names[(n + 2) % 5],
                                  names[(n + 3) % 5], names[(n + 1) % 3], names[(n + 1) % 4],
                                  .user = {n % 3, n % 3 ? UINT32_MAX >> n : 0}});
        n = g_rand_int_range(random, 0, 10);
        g_autofree char *path = g_strdup_printf("/lib/%d\n.so", n);
        manifest_add_image(manifest, &(ImageId){{n, 7}}, (ImageKind)(n % IMAGE_UNKNOWN), path);
    }
}

static inline JournalRecord *seeded_record(uint32_t number, uint32_t n_counts) {
    g_autoptr(GRand) random = g_rand_new_with_seed(number);
    JournalRecord *record = journal_record_new();
    Manifest *manifest = record->manifest;
    const Meter meters[] = {{"cycles", 1000 + number, 90, 30, .idle = number, .throttled = 2},
                            {"instructions:u", UINT64_C(1) << 40, 90, 90, .idle = 0}};
    Host host = {number % 2 ? "web1" : "web2", "a CPU", "6.1.0", "x86_64"};
    Slice slice = {.start_ns = (int64_t)(number * SLICE_NS),
                   .duration_ns = SLICE_NS - number,
                   .host = manifest_add_host(manifest, &host),
                   .flags = SLICE_PER_CPU | SLICE_STACKS,
                   .busy_ns = random_of_any_size(random),
                   .capacity_ns = random_of_any_size(random),
                   .gap_ns = number * 3,
                   .lost_records = number * 5,
                   .n_meters = G_N_ELEMENTS(meters)};
    manifest_add_slice(manifest, &slice, meters);
    fill_tables(manifest, random);
    for (uint32_t i = 0; i < n_counts; i++) {
        RecordCount count = {.offset = random_of_any_size(random)};
        count.samples = 1 + (random_of_any_size(random) >> 24);
        count.image = g_rand_int(random) % manifest->images->len;
        count.task = g_rand_int(random) % manifest->tasks->len;
        count.cpu = (int16_t)(g_rand_int_range(random, 0, 3) * 128 - 1);
        count.meter = g_rand_boolean(random);
        for (int depth = g_rand_int_range(random, 0, 5); depth > 0; depth--) {
            Frame frame = {.offset = random_of_any_size(random), .caller = count.caller};
            frame.image = g_rand_int(random) % manifest->images->len;
            count.caller = stack_tree_add(record->stacks, &frame);
        }
        g_array_append_val(record->counts, count);
    }
    return record;
}

/* The digest is a sum over samples of a hash of all that describes them. It does not depend on
 * their order, on how they are grouped, or on any index. */
typedef struct {
    uint32_t number;
    uint64_t sequence, samples, lost, digest;
} Found;

static inline uint64_t mix(uint64_t hash, uint64_t value) {
    return XXH3_64bits_withSeed(&value, sizeof value, hash);
}

static inline uint64_t mix_texts(uint64_t hash, const char *const *texts, size_t n) {
    for (size_t i = 0; i < n; i++)
        hash = texts[i] ? XXH3_64bits_withSeed(texts[i], strlen(texts[i]), hash) : mix(hash, 0);
    return hash;
}

static inline uint64_t mix_place(uint64_t hash, const ImageEntry *image, uint64_t offset) {
    hash = mix_texts(hash, (const char *const *)image->paths->pdata, image->paths->len);
    return mix(mix(XXH3_64bits_withSeed(&image->id, sizeof image->id, hash), image->kind), offset);
}

static inline void found_add(Found *found, const Manifest *manifest, const Slice *slice,
                             const StackTree *stacks, const RecordCount *count) {
    const Task *task = manifest_task(manifest, count->task);
    const Meter *meter = manifest_meter(manifest, slice, count->meter);
    const Host *host = manifest_host(manifest, slice->host);
    const uint64_t numbers[] = {task->pid,          task->tid,           task->born_ms,
                                meter->period,      meter->enabled_ns,   meter->running_ns,
                                meter->idle,        meter->throttled,    slice->duration_ns,
                                slice->flags,       slice->busy_ns,      slice->gap_ns,
                                slice->capacity_ns, slice->lost_records, count->cpu,
                                task->user.scope,   task->user.uid};
    const char *const texts[] = {task->comm, task->thread_comm, task->app,    task->cgroup,
                                 task->job,  task->rank,        meter->event, host->name,
                                 host->cpu,  host->kernel,      host->machine};
    uint64_t hash = mix_texts(XXH3_64bits(numbers, sizeof numbers), texts, G_N_ELEMENTS(texts));
    hash = mix_place(hash, manifest_image(manifest, count->image), count->offset);
    for (uint32_t number = count->caller; stacks && number != 0;) {
        const Frame *frame = stack_tree_frame(stacks, number);
        hash = mix_place(hash, manifest_image(manifest, frame->image), frame->offset);
        number = frame->caller;
    }
    found->samples += count->samples;
    found->digest += count->samples * (hash | 1);
}

static inline Found found_in_record(const JournalRecord *record) {
    const Slice *slice = manifest_slice(record->manifest, 0);
    Found found = {.number = slice->start_ns / SLICE_NS};
    for (guint i = 0; i < record->counts->len; i++)
        found_add(&found, record->manifest, slice, record->stacks,
                  &g_array_index(record->counts, RecordCount, i));
    return found;
}

static inline Found expected_in(uint32_t number) {
    g_autoptr(JournalRecord) record = seeded_record(number, USUAL_COUNTS);
    return found_in_record(record);
}

typedef struct {
    GArray *slices;    /* Found */
    GString *numbers;  /* of the slices, as "1 2 3" */
    GString *problems; /* warnings and errors, one a line */
    unsigned n_epochs;
} History;

static inline void history_clear(History *history) {
    g_array_unref(history->slices);
    g_string_free(history->numbers, TRUE);
    g_string_free(history->problems, TRUE);
}
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(History, history_clear)

static inline Found *history_at(const History *history, guint index) {
    return &g_array_index(history->slices, Found, index);
}

static inline void history_note(History *history, GError **error) {
    if (*error)
        g_string_append_printf(history->problems, "%s\n", (*error)->message);
    g_clear_error(error);
}

typedef struct {
    Found *slices;
    const Manifest *manifest;
    const StackTree *stacks;
    uint32_t image;
} Visit;

static inline void visit_group(CountGroup *group, void *data) {
    const Visit *visit = data;
    for (const Count *count = group->counts; count < group->counts + group->n_counts; count++)
        found_add(&visit->slices[group->slice], visit->manifest,
                  manifest_slice(visit->manifest, group->slice), visit->stacks,
                  &(RecordCount){count->offset, count->samples, visit->image, group->task,
                                 count->caller, (int16_t)group->cpu, (uint16_t)group->meter});
}

static inline void history_add_part(History *history, Part *part) {
    GError *error = NULL;
    g_autoptr(Manifest) manifest = part_read_manifest(part, &error);
    g_autoptr(StackTree) stacks = manifest ? part_read_stacks(part, manifest, &error) : NULL;
    history_note(history, &error);
    history->n_epochs += part_epoch_name(part) != NULL;
    if (!manifest)
        return;
    guint first = history->slices->len;
    for (guint i = 0; i < manifest->slices->len; i++) {
        const Slice *slice = manifest_slice(manifest, i);
        Found found = {slice->start_ns / SLICE_NS, slice->sequence, .lost = slice->lost};
        g_array_append_val(history->slices, found);
        g_string_append_printf(history->numbers, "%s%" PRIu32, first + i ? " " : "", found.number);
    }
    for (uint32_t i = 0; i < manifest->images->len; i++) {
        Visit visit = {history_at(history, first), manifest, stacks, i};
        part_read_counts(part, manifest, i, visit_group, &visit, &error);
        history_note(history, &error);
    }
}

static inline History history_read(void) {
    History history = {g_array_new(FALSE, FALSE, sizeof(Found)), g_string_new(NULL),
                       g_string_new(NULL), 0};
    GError *error = NULL;
    g_autoptr(Store) store = store_open(store_path, &error);
    history_note(&history, &error);
    for (guint i = 0; store && i < store->warnings->len; i++)
        g_string_append_printf(history.problems, "%s\n", (char *)store->warnings->pdata[i]);
    for (guint i = 0; store && i < store->parts->len; i++)
        history_add_part(&history, store->parts->pdata[i]);
    return history;
}

static inline void assert_contains(const char *text, const char *part) {
    if (!strstr(text, part))
        fail_msg("no \"%s\" in \"%s\"", part, text);
}

/* The store has just those slices, whole. `problem` is part of what is reported, or NULL. */
static inline void assert_history(const char *numbers, unsigned n_epochs, const char *problem) {
    g_auto(History) history = history_read();
    if (problem)
        assert_contains(history.problems->str, problem);
    else
        assert_string_equal(history.problems->str, "");
    assert_string_equal(history.numbers->str, numbers);
    assert_int_equal(history.n_epochs, n_epochs);
    for (guint i = 0; i < history.slices->len; i++) {
        const Found *found = history_at(&history, i), expected = expected_in(found->number);
        assert_int_equal(found->samples, expected.samples);
        assert_int_equal(found->digest, expected.digest);
        assert_int_equal(found->lost, 0);
        assert_true(i == 0 || found->sequence > found[-1].sequence);
    }
}

static inline StoreWriter *writer_open(void) {
    StoreWriter *writer = store_writer_open(store_fd, store_path, NULL);
    assert_non_null(writer);
    return writer;
}

/* Asserts nothing, and so may run in any thread or process. */
static inline bool append_slices(StoreWriter *writer, uint32_t first, uint32_t last) {
    for (uint32_t number = first; number <= last; number++) {
        g_autoptr(JournalRecord) record = seeded_record(number, USUAL_COUNTS);
        if (!store_writer_append(writer, record, NULL))
            return false;
    }
    return true;
}

static inline GString *file_get(const char *name) {
    auto_fd int fd = file_open_regular(store_fd, name);
    size_t size = 0;
    g_autofree char *bytes = fd_read_all(fd, GIB, &size);
    assert_non_null(bytes);
    return g_string_new_len(bytes, (gssize)size);
}

static inline void file_put(const char *name, const void *bytes, size_t size) {
    auto_fd int fd = openat(store_fd, name, O_WRONLY | O_CREAT, 0600);
    assert_true(fd_write_all(fd, bytes, size));
    assert_int_equal(ftruncate(fd, (off_t)size), 0);
}

/* The path, within the store, of the first name in `folder` that has that ending. */
static inline char *first_in(const char *folder, const char *ending) {
    g_autoptr(GPtrArray) names = folder_list(store_fd, folder, NULL);
    for (guint i = 0; i < names->len; i++)
        if (g_str_has_suffix(names->pdata[i], ending))
            return g_build_filename(folder, names->pdata[i], NULL);
    fail_msg("nothing in %s ends with \"%s\"", folder, ending);
    abort();
}
