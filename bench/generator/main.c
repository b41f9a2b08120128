/* Makes the store that a month leaves on the host `busy` or `quiet`, as bench/README.md describes.
 * Each command adds a store to FOLDER. A STRETCH is `usual` or `spiked`.
 *
 *     month write HOST FOLDER STRETCH    STRETCH: its slices, as epochs
 *     month thin HOST FOLDER STRETCH     STRETCH-thinned: the same, thinned; prints the cost
 *     month live HOST FOLDER             month: copies of both; prints what it holds
 *
 * They are separate runs so that the stretches can be made side by side, and so that the second
 * one's peak of memory is that of thinning. */
#include <fcntl.h>
#include <inttypes.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

#include "bench/generator/copies.h"
#include "bench/generator/host.h"
#include "lib/format/layout.h"
#include "lib/retention/retention.h"
#include "lib/retention/thin.h"

#define DAY_NS ((int64_t)NS_PER_DAY)
#define ORIGIN_NS (20000 * DAY_NS)
#define SPIKED_NS (ORIGIN_NS + DAY_NS)
#define END_NS (ORIGIN_NS + 30 * DAY_NS)

/* The daemon's defaults. */
static const RetentionLimits limits = {3 * NS_PER_DAY, END_NS - ORIGIN_NS, 2 * GIB};
#define ROTATE_BYTES (32 * MIB)

static GError *error;

static void must(bool done) {
    if (done)
        return;
    g_printerr("month: %s\n", error ? error->message : g_strerror(errno));
    exit(1);
}

static StoreWriter *create_store(const char *path, int *fd) {
    must(mkdir(path, STORE_FOLDER_MODE) == 0 && (*fd = folder_open(AT_FDCWD, path)) >= 0);
    StoreWriter *writer = store_writer_open(*fd, path, &error);
    must(writer);
    return writer;
}

static Store *open_store(const char *path) {
    Store *store = store_open(path, &error);
    must(store);
    return store;
}

static int64_t stretch_ns(const HostModel *model) {
    return (int64_t)(model->stretch_minutes * NS_PER_MINUTE);
}

static void save_images(const GeneratedHost *host, int store_fd) {
    must(code_save_images(host_code(host), store_fd, plan_images_share_bytes(&limits) - MIB,
                          &error));
}

static void write_stretch(const HostModel *model, const char *stretch) {
    auto_fd int fd = -1;
    g_autoptr(StoreWriter) writer = create_store(stretch, &fd);
    bool has_spike = g_str_equal(stretch, "spiked");
    g_autoptr(GeneratedHost) host = host_new(model, has_spike);
    save_images(host, fd);
    for (uint64_t i = 0, n = (uint64_t)stretch_ns(model) / SLICE_NS; i < n;) {
        g_autoptr(JournalRecord) record =
            host_make_slice(host, has_spike ? SPIKED_NS : ORIGIN_NS, i++);
        must(store_writer_append(writer, record, &error));
        if (i == n || i * SLICE_NS % NS_PER_HOUR == 0 ||
            store_writer_journal_bytes(writer) >= ROTATE_BYTES)
            must(store_writer_seal(writer, &error));
    }
}

static void copy_stretch(const Store *from, const Store *to, int64_t start_ns) {
    int64_t later_ns = start_ns - part_summary(from->parts->pdata[0])->first_start_ns;
    for (guint i = 0; i < from->parts->len; i++)
        must(copy_part(from, from->parts->pdata[i], to->epochs_fd, later_ns, &error));
}

/* Not getrusage(), whose peak begins at that of the program that started this one. */
static double peak_bytes(void) {
    g_autofree char *status = NULL;
    must(g_file_get_contents("/proc/self/status", &status, NULL, &error));
    const char *peak = strstr(status, "VmHWM:");
    return peak ? g_ascii_strtod(peak + strlen("VmHWM:"), NULL) * KIB : 0;
}

static void thin_stretch(const HostModel *model, const char *stretch) {
    g_autofree char *path = g_strconcat(stretch, "-thinned", NULL);
    auto_fd int fd = -1;
    auto_fd int epochs_store_fd = folder_open(AT_FDCWD, stretch);
    store_writer_free(create_store(path, &fd));
    g_autoptr(Store) epochs = open_store(stretch);
    g_autoptr(Store) empty = open_store(path);
    copy_stretch(epochs, empty, ORIGIN_NS);

    g_autoptr(Store) store = open_store(path);
    Survey survey = {limits, END_NS, store, .images = usage_of_images(epochs_store_fd)};
    usage_measure(&survey.usage, store);
    Step step = {model->has_room ? STEP_MERGE : STEP_THIN, 0, store->parts->len};
    ThinOptions options = {.bytes = plan_thinned_bytes(&survey, step),
                           .room_bytes = plan_reserve_bytes(&limits),
                           .seed = g_str_hash(stretch)};
    usage_clear(&survey.usage);
    clock_t start = clock();
    must(thin_parts(store, step.first, step.n, &options, store->warnings, &error));
    double seconds = (double)(clock() - start) / CLOCKS_PER_SEC;
    g_print("{\"thin_cpu_seconds\": %f, \"thin_bytes\": %.0f}\n",
            seconds * 60 / model->stretch_minutes, peak_bytes());
}

static int64_t seconds_of(int64_t ns) {
    return ns / (int64_t)NS_PER_SECOND;
}

static void print_facts(const HostModel *model, const GeneratedHost *host, int fd) {
    g_autoptr(Store) store = open_store("month");
    uint64_t samples = 0, dropped = 0, ns = 0, unthinned_ns = 0;
    for (guint i = 0; i < store->parts->len; i++) {
        const PartSummary *summary = part_summary(store->parts->pdata[i]);
        uint64_t length_ns = (uint64_t)(summary->end_ns - summary->first_start_ns);
        samples += summary->samples;
        dropped += summary->dropped;
        ns += length_ns;
        unthinned_ns += summary->dropped ? 0 : length_ns;
    }
    must(samples == ns / SLICE_NS * host_slice_samples(model) ||
         FAIL(&error, ERROR_FAILED, "the store does not hold each sample once"));
    uint64_t due = limits.max_age_ns / SLICE_NS * host_slice_samples(model);
    g_autofree char *command = host_spike_command(), *stack = host_spike_stack(host);
    g_print("{\"days\": %f, \"bytes\": %" PRIu64 ", \"unthinned_hours\": %f, \"kept_percent\": %f, "
            "\"end\": %" PRId64 ", \"spiked_from\": %" PRId64 ", \"spiked_to\": %" PRId64
            ", \"spike_command\": \"%s\", \"spike_stack\": \"%s\"}\n",
            (double)ns / NS_PER_DAY, tree_allocated_bytes(fd, "."),
            (double)unthinned_ns / NS_PER_HOUR, 100.0 * (double)(samples - dropped) / (double)due,
            seconds_of(END_NS), seconds_of(SPIKED_NS), seconds_of(SPIKED_NS + stretch_ns(model)),
            command, stack);
}

/* Retention has the last word: it thins or removes whatever does not fit. */
static void live_month(const HostModel *model) {
    auto_fd int fd = -1;
    g_autoptr(StoreWriter) writer = create_store("month", &fd);
    g_autoptr(GeneratedHost) host = host_new(model, true);
    save_images(host, fd);
    g_autoptr(Store) month = open_store("month");
    g_autoptr(Store) epochs = open_store("usual");
    g_autoptr(Store) usual = open_store("usual-thinned");
    g_autoptr(Store) spiked = open_store("spiked-thinned");
    int64_t recent_ns = END_NS - model->n_recent_stretches * stretch_ns(model);
    for (int64_t ns = ORIGIN_NS; ns < END_NS; ns += stretch_ns(model))
        copy_stretch(ns >= recent_ns ? epochs : ns == SPIKED_NS ? spiked : usual, month, ns);

    Retention *retention = retention_new(fd, "month", writer, &limits, NULL, NULL);
    retention_apply(retention, END_NS);
    g_autoptr(GPtrArray) warnings = retention_take_warnings(retention);
    must(warnings->len == 0 || FAIL(&error, ERROR_FAILED, "%s", (char *)warnings->pdata[0]));
    retention_free(retention);
    print_facts(model, host, fd);
}

int main(int argc, char **argv) {
    const HostModel *model = argc >= 4 ? host_model(argv[2]) : NULL;
    bool has_stretch =
        argc == 5 && g_strv_contains((const char *[]){"usual", "spiked", NULL}, argv[4]);
    if (model)
        must(chdir(argv[3]) == 0);
    if (model && has_stretch && g_str_equal(argv[1], "write"))
        write_stretch(model, argv[4]);
    else if (model && has_stretch && g_str_equal(argv[1], "thin"))
        thin_stretch(model, argv[4]);
    else if (model && argc == 4 && g_str_equal(argv[1], "live"))
        live_month(model);
    else
        must(FAIL(&error, ERROR_USAGE,
                  "usage: month write|thin|live busy|quiet FOLDER [usual|spiked]"));
    return 0;
}
