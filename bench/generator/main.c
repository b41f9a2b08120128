/* Makes the store that a month on a busy host leaves, as bench/README.md describes.
 *
 *     month write HOURS PERCENT          the distinct hours, into the empty folder HOURS
 *     month live HOURS PERCENT STORE     the month, into the empty folder STORE; prints JSON
 *
 * They are two runs so that the second one's peak of memory is that of retention. */
#include <fcntl.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <time.h>

#include "bench/generator/copies.h"
#include "bench/generator/host.h"
#include "lib/format/layout.h"
#include "lib/retention/retention.h"

#define DAY_NS ((int64_t)NS_PER_DAY)
#define ORIGIN_NS (20000 * DAY_NS)
#define DISTINCT_NS (3 * (int64_t)NS_PER_HOUR)
#define DAYS 30

/* The daemon's defaults, with the sizes scaled. */
static RetentionLimits limits_at(unsigned percent) {
    return (RetentionLimits){3 * NS_PER_DAY, DAYS * NS_PER_DAY, 2 * GIB * percent / 100};
}
#define ROTATE_BYTES (32 * MIB)

static GError *error;

static void must(bool done) {
    if (done)
        return;
    g_printerr("month: %s\n", error ? error->message : g_strerror(errno));
    exit(1);
}

static StoreWriter *open_writer(const char *path, int *fd) {
    must((*fd = folder_open(AT_FDCWD, path)) >= 0);
    StoreWriter *writer = store_writer_open(*fd, path, &error);
    must(writer);
    return writer;
}

static void write_hours(const char *path, unsigned percent) {
    auto_fd int fd = -1;
    g_autoptr(StoreWriter) writer = open_writer(path, &fd);
    g_autoptr(BusyHost) host = host_new(percent);
    for (int64_t ns = 0; ns < DISTINCT_NS;) {
        g_autoptr(JournalRecord) record = host_next_slice(host, ORIGIN_NS + ns);
        must(store_writer_append(writer, record, &error));
        ns += (int64_t)SLICE_NS;
        if (ns % (int64_t)NS_PER_HOUR == 0 ||
            store_writer_journal_bytes(writer) >= ROTATE_BYTES * percent / 100)
            must(store_writer_seal(writer, &error));
    }
}

typedef struct {
    const char *path;
    int fd;
    Retention *retention;
    Store *store; /* as retention last left it */
    int64_t now_ns;
    double hours[FOLDING_DAILY + 1]; /* that it holds at each level */
    double cpu_seconds[FOLDING_DAILY + 1], folded_hours[FOLDING_DAILY + 1]; /* of all folds to it */
} Month;

static const PartSummary *summary_at(const Store *store, guint index) {
    return part_summary(store->parts->pdata[index]);
}

static void look(Month *month) {
    store_free(month->store);
    must((month->store = store_open(month->path, &error)));
    memset(month->hours, 0, sizeof month->hours);
    for (guint i = 0; i < month->store->parts->len; i++) {
        const PartSummary *summary = summary_at(month->store, i);
        month->hours[part_folding(month->store->parts->pdata[i])] +=
            (double)(summary->end_ns - summary->first_start_ns) / NS_PER_HOUR;
    }
}

/* A turn that folds in both ways, or in neither, is left out of the costs. */
static void apply(Month *month) {
    look(month);
    Month before = *month;
    clock_t start = clock();
    retention_apply(month->retention, month->now_ns);
    double cpu_seconds = (double)(clock() - start) / CLOCKS_PER_SEC;
    g_autoptr(GPtrArray) warnings = retention_take_warnings(month->retention);
    must(warnings->len == 0 || FAIL(&error, ERROR_FAILED, "%s", (char *)warnings->pdata[0]));
    look(month);
    double hourly = before.hours[FOLDING_NONE] - month->hours[FOLDING_NONE];
    double daily = before.hours[FOLDING_HOURLY] + hourly - month->hours[FOLDING_HOURLY];
    if ((hourly > 0.1) == (daily > 0.1))
        return;
    FoldLevel level = hourly > daily ? FOLDING_HOURLY : FOLDING_DAILY;
    month->cpu_seconds[level] += cpu_seconds;
    month->folded_hours[level] += MAX(hourly, daily);
}

/* Of the parts that start in [since_ns, since_ns + ns). */
static void copy_parts(const Store *from, int64_t since_ns, int64_t ns, const Month *month,
                       int64_t later_ns, unsigned deployment) {
    for (guint i = 0; i < from->parts->len; i++) {
        int64_t after_ns = summary_at(from, i)->first_start_ns - since_ns;
        if (after_ns >= 0 && after_ns < ns)
            must(copy_part(from, from->parts->pdata[i], month->store->epochs_fd, later_ns,
                           deployment, &error));
    }
}

/* Retention folds the hours by their age, and they are repeated to fill that day. */
static void add_hourly_day(Month *month, const Store *hours) {
    int64_t start_ns = ORIGIN_NS + DAYS * DAY_NS;
    copy_parts(hours, ORIGIN_NS, DISTINCT_NS, month, start_ns - ORIGIN_NS, 0);
    month->now_ns = start_ns + 7 * DAY_NS;
    apply(month);
    for (unsigned turn = 1; turn < DAY_NS / DISTINCT_NS; turn++)
        copy_parts(month->store, start_ns, DISTINCT_NS, month, turn * DISTINCT_NS, turn);
    month->now_ns = start_ns + DAY_NS;
    look(month);
}

/* That day is repeated on the day before, folded as retention would, and repeated further back. */
static void add_daily_days(Month *month, RetentionLimits limits) {
    guint n = month->store->parts->len;
    copy_parts(month->store, month->now_ns - DAY_NS, DAY_NS, month, -DAY_NS, 0);
    look(month);
    Survey survey = {limits, month->now_ns, month->store, .images = usage_of_images(month->fd)};
    usage_measure(&survey.usage, month->store);
    FoldOptions options = {
        .folding = FOLDING_DAILY,
        .room_bytes = plan_reserve_bytes(&limits),
        .stacks_bytes = plan_stacks_bytes(&survey, (Step){STEP_FOLD, FOLDING_DAILY, 0, n}),
    };
    usage_clear(&survey.usage);
    must(fold_parts(month->store, 0, n, &options, month->store->warnings, &error));
    apply(month);
    for (int day = 1; day <= DAYS - 2; day++)
        copy_parts(month->store, month->now_ns - 2 * DAY_NS, DAY_NS, month, -day * DAY_NS, 0);
}

/* Days by the hour follow, and the oldest expire, until retention has had to fold one. The hours
 * then follow unfolded. */
static void add_last_days(Month *month, const Store *hours) {
    for (int day = 0; day < DAYS && month->folded_hours[FOLDING_DAILY] == 0; day++) {
        copy_parts(month->store, month->now_ns - DAY_NS, DAY_NS, month, DAY_NS, 0);
        month->now_ns += DAY_NS;
        apply(month);
    }
    copy_parts(hours, ORIGIN_NS, DISTINCT_NS, month, month->now_ns - ORIGIN_NS, 0);
    month->now_ns += DISTINCT_NS;
    apply(month);
}

/* Not getrusage(), whose peak begins at that of the program that started this one. */
static double peak_bytes(void) {
    g_autofree char *status = NULL;
    must(g_file_get_contents("/proc/self/status", &status, NULL, &error));
    const char *peak = strstr(status, "VmHWM:");
    return peak ? g_ascii_strtod(peak + strlen("VmHWM:"), NULL) * KIB : 0;
}

static void print_figures(const Month *month, unsigned percent) {
    uint64_t samples = 0;
    for (guint i = 0; i < month->store->parts->len; i++)
        samples += summary_at(month->store, i)->samples;
    RetentionStatus status = retention_status(month->retention);
    uint64_t slices = (uint64_t)(status.to_ns - status.from_ns) / SLICE_NS;
    must(samples == slices * host_slice_samples(percent) ||
         FAIL(&error, ERROR_FAILED, "the store does not hold each sample once"));
    double fold_seconds = 0;
    for (FoldLevel level = FOLDING_HOURLY; level <= FOLDING_DAILY; level++)
        fold_seconds += month->cpu_seconds[level] / MAX(month->folded_hours[level], 1);
    g_print("{\"end\": %.0f, \"days\": %f, \"bytes\": %.0f, \"hourly_days\": %f, "
            "\"detail_hours\": %f, \"fold_cpu_seconds\": %f, \"fold_bytes\": %.0f}\n",
            (double)status.to_ns / NS_PER_SECOND, (double)(slices * SLICE_NS) / NS_PER_DAY,
            (double)tree_allocated_bytes(month->fd, "."), month->hours[FOLDING_HOURLY] / 24,
            (double)status.forecast.detail_ns / NS_PER_HOUR, fold_seconds, peak_bytes());
}

static void live_month(const char *hours_path, unsigned percent, const char *path) {
    g_autoptr(Store) hours = store_open(hours_path, &error);
    must(hours);
    Month month = {.path = path};
    g_autoptr(StoreWriter) writer = open_writer(path, &month.fd);
    RetentionLimits limits = limits_at(percent);
    g_autoptr(BusyHost) host = host_new(percent);
    must(host_save_images(host, month.fd, plan_images_share_bytes(&limits) - MIB, &error));
    month.retention = retention_new(month.fd, path, writer, &limits, NULL, NULL);
    look(&month);
    add_hourly_day(&month, hours);
    add_daily_days(&month, limits);
    add_last_days(&month, hours);
    print_figures(&month, percent);
    store_free(month.store);
    retention_free(month.retention);
}

int main(int argc, char **argv) {
    bool writes = argc == 4 && g_str_equal(argv[1], "write");
    bool lives = argc == 5 && g_str_equal(argv[1], "live");
    must(writes || lives ||
         FAIL(&error, ERROR_USAGE, "usage: month write HOURS PERCENT | live HOURS PERCENT STORE"));
    guint64 percent;
    must(g_ascii_string_to_unsigned(argv[3], 10, 1, 100, &percent, &error));
    if (writes)
        write_hours(argv[2], (unsigned)percent);
    else
        live_month(argv[2], (unsigned)percent, argv[4]);
    return 0;
}
