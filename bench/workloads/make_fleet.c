/* make_fleet FOLDER HOSTS: writes an archive for each host, and prints the samples of all.
 * bench/README.md describes the model. A host's archive depends only on its number. */
#include <inttypes.h>
#include <math.h>
#include <stdlib.h>

#include "lib/base/files.h"
#include "lib/format/count_order.h"
#include "lib/format/journal_record.h"
#include "lib/lines/line_set.h"
#include "lib/store/archive_writer.h"

enum {
    SLICES = 30,
    CPUS = 8,
    RATE_HZ = 49,
    THREADS = 64,
    LIBRARIES = 40,
    OWN_IMAGES = 3,
    FUNCTION_BYTES = 256,
    PLACES = 32, /* in a function */
};
#define SLICE_NS (10 * NS_PER_SECOND)
#define START_NS (INT64_C(1772359200) * (int64_t)NS_PER_SECOND)
#define SKEW 1.2

enum {
    PROGRAM,
    KERNEL,
    FIRST_LIBRARY,
    FIRST_OWN = FIRST_LIBRARY + LIBRARIES,
    N_IMAGES = FIRST_OWN + OWN_IMAGES
};

typedef struct {
    ImageId id;
    uint32_t n_functions;
    uint32_t *frames; /* by rank: the frame of a call that the function makes; or 0 */
    uint32_t *places; /* by position: a bit for each that has a sample or a call */
} FleetImage;

typedef struct {
    GRand *random;
    ArchiveLayer *layer;
    FleetImage images[N_IMAGES];
} Maker;

/* From 0 to n - 1, the Kth with a chance that falls as K to the power of -SKEW. */
static uint32_t zipf(GRand *random, uint32_t n) {
    double u = g_rand_int(random) / 4294967296.0;
    double rank = pow(1 - u * (1 - pow(n + 1.0, 1 - SKEW)), 1 / (1 - SKEW));
    return MIN((uint32_t)rank - 1, n - 1);
}

/* Hot functions are scattered through the image. Marks the place as used. */
static uint64_t use_place(FleetImage *image, uint32_t rank, uint32_t place) {
    uint32_t position = (uint32_t)((uint64_t)rank * 7919 % image->n_functions);
    place = (place * 13 + rank) % PLACES;
    image->places[position] |= 1U << place;
    return (uint64_t)position * FUNCTION_BYTES + (uint64_t)place * (FUNCTION_BYTES / PLACES);
}

/* Each function is called by one of a third its rank, and an image's hottest by the program. */
static uint32_t caller_of(Maker *maker, uint32_t image, uint32_t rank) {
    if (image == PROGRAM && rank == 0)
        return 0;
    uint32_t outer = rank ? image : PROGRAM, outer_rank = rank ? rank / 3 : image * 11;
    uint32_t *frame = &maker->images[outer].frames[outer_rank];
    if (!*frame) {
        Frame call = {use_place(&maker->images[outer], outer_rank, 5), outer,
                      caller_of(maker, outer, outer_rank)};
        *frame = stack_tree_add(maker->layer->stacks, &call);
    }
    return *frame;
}

static void add_image(Maker *maker, ImageKind kind, const char *path, int build,
                      uint32_t n_functions) {
    g_autofree char *name = g_strdup_printf("%s %d", path, build);
    ImageId id = image_id_derive(kind, name, strlen(name));
    maker->images[manifest_add_image(maker->layer->manifest, &id, kind, path)] =
        (FleetImage){id, n_functions, g_new0(uint32_t, n_functions), g_new0(uint32_t, n_functions)};
}

static void add_tables(Maker *maker, int host) {
    g_autofree char *program = g_strdup_printf("/opt/fleet/service%d", host % 10);
    add_image(maker, IMAGE_FILE, program, host / 10 % 3, 20000);
    add_image(maker, IMAGE_KERNEL, "[kernel]", host % 4, 50000);
    for (int i = 0; i < LIBRARIES + OWN_IMAGES; i++) {
        g_autofree char *path = g_strdup_printf("/opt/fleet/lib%d.so", i);
        add_image(maker, IMAGE_FILE, path, i < LIBRARIES ? host % 2 : host, 2000);
    }
    Manifest *manifest = maker->layer->manifest;
    g_autofree char *name = g_strdup_printf("host%04d", host);
    manifest_add_host(manifest, &(Host){name, "generated", "6.1.0", "x86_64"});
    for (int i = 0; i < THREADS; i++) {
        int pid = 1000 + host + i / 8 * 8;
        manifest_add_task(manifest,
                          &(Task){pid, pid + i % 8, START_NS / (int64_t)NS_PER_MS, "service",
                                  "worker", program, "/system.slice/fleet.service", .job = NULL});
    }
}

static RecordCount draw(Maker *maker) {
    GRand *random = maker->random;
    int percent = g_rand_int_range(random, 0, 100);
    uint32_t image = percent < 50   ? PROGRAM
                     : percent < 70 ? KERNEL
                     : percent < 94 ? FIRST_LIBRARY + zipf(random, LIBRARIES)
                                    : FIRST_OWN + (uint32_t)percent % OWN_IMAGES;
    uint32_t rank = zipf(random, maker->images[image].n_functions);
    RecordCount count = {.samples = 1, .image = image, .cpu = CPU_ANY};
    count.offset = use_place(&maker->images[image], rank, zipf(random, PLACES));
    count.task = zipf(random, THREADS);
    count.caller = caller_of(maker, image, rank);
    return count;
}

static uint64_t add_slice(Maker *maker, int host, uint32_t number, double busy) {
    Meter meter = {.event = "cpu-clock",
                   .period = NS_PER_SECOND / RATE_HZ,
                   .samples = (uint64_t)(busy * CPUS * RATE_HZ * 10)};
    Slice slice = {.sequence = number + 1,
                   .start_ns = START_NS + (int64_t)(number * SLICE_NS + host * NS_PER_MS),
                   .duration_ns = SLICE_NS,
                   .flags = SLICE_STACKS,
                   .busy_ns = (uint64_t)(busy * CPUS * SLICE_NS),
                   .capacity_ns = CPUS * SLICE_NS,
                   .n_meters = 1};
    memcpy(slice.run, image_id_derive(IMAGE_LABEL, &host, sizeof host).bytes, sizeof slice.run);
    manifest_add_slice(maker->layer->manifest, &slice, &meter);

    g_autoptr(GArray) drawn = g_array_new(FALSE, FALSE, sizeof(RecordCount));
    for (uint64_t i = 0; i < meter.samples; i++)
        g_array_append_vals(drawn, (RecordCount[]){draw(maker)}, 1);
    record_counts_sort(drawn);
    g_autofree Count *counts = g_new(Count, drawn->len);
    const RecordCount *at = (void *)drawn->data, *end = at + drawn->len;
    while (at < end) {
        CountGroup group = {number, at->task, 0, CPU_ANY, 0, counts};
        uint32_t image = at->image;
        for (; at < end && at->image == image && at->task == group.task; at++) {
            if (group.n_counts == 0 || at->offset != at[-1].offset)
                counts[group.n_counts++] = (Count){.offset = at->offset, .caller = at->caller};
            counts[group.n_counts - 1].samples++;
        }
        archive_layer_add(maker->layer, image, &group);
    }
    return meter.samples;
}

static void add_lines(LineSet *lines, uint32_t position, uint32_t places) {
    char file[32];
    g_snprintf(file, sizeof file, "/src/unit%u.cc", position / 40);
    SourceLine line = {.file = line_set_intern(lines, file)};
    for (uint64_t place = 0; place < PLACES; place++) {
        line.line = position % 40 * 20 + (uint32_t)place / 2 + 1;
        if (places >> place & 1)
            line_set_add(lines,
                         (uint64_t)position * FUNCTION_BYTES + place * (FUNCTION_BYTES / PLACES),
                         &line, 1);
    }
}

static bool write_image(ArchiveWriter *writer, const FleetImage *image, bool has_lines) {
    g_autoptr(SymbolIndex) index = symbol_index_new();
    g_autoptr(LineSet) lines = line_set_new();
    index->coverage = SYMBOLS_FULL;
    for (uint32_t position = 0; position < image->n_functions; position++) {
        if (!image->places[position])
            continue;
        Symbol symbol = {(uint64_t)position * FUNCTION_BYTES, FUNCTION_BYTES, index->names->len};
        g_array_append_val(index->symbols, symbol);
        g_string_append_printf(index->names, "_ZN5fleet8unit%04u16handle_%09uEPKcm%c",
                               position / 40, position * 2654435761U % 1000000000, 0);
        if (has_lines)
            add_lines(lines, position, image->places[position]);
    }
    ImagePieces pieces = {.id = image->id, .index = index, .lines = lines, .binary_fd = -1};
    return archive_writer_add_image(writer, &pieces, NULL);
}

static int compare_images(const void *a, const void *b) {
    return memcmp(a, b, sizeof(ImageId));
}

static bool write_host(FILE *out, int host, uint64_t *samples) {
    g_autoptr(GRand) random = g_rand_new_with_seed((guint32)host);
    Maker maker = {.random = random, .layer = archive_layer_new()};
    add_tables(&maker, host);
    double busy = g_rand_double_range(random, 0.3, 0.9);
    for (uint32_t i = 0; i < SLICES; i++)
        *samples += add_slice(&maker, host, i, busy + g_rand_double_range(random, -0.1, 0.1));

    g_autoptr(ArchiveWriter) writer = archive_writer_new(out);
    archive_writer_add_part(writer, &(ArchiveSelection){"", "", ""}, true, FOLDING_NONE,
                            (ArchiveLayer *[N_LAYERS]){[LAYER_ADDRESSES] = maker.layer});
    ImageId program = maker.images[PROGRAM].id;
    qsort(maker.images, N_IMAGES, sizeof *maker.images, compare_images);
    bool written = true;
    for (FleetImage *image = maker.images; image < maker.images + N_IMAGES; image++) {
        written &= write_image(writer, image, image_id_equal(&image->id, &program));
        g_free(image->frames);
        g_free(image->places);
    }
    archive_writer_finish(writer);
    archive_layer_free(maker.layer);
    return written && fflush(out) == 0 && !ferror(out);
}

int main(int argc, char **argv) {
    guint64 n_hosts;
    if (argc != 3 || !g_ascii_string_to_unsigned(argv[2], 10, 1, 9999, &n_hosts, NULL)) {
        fputs("usage: make_fleet FOLDER HOSTS\n", stderr);
        return EXIT_FAILURE;
    }
    uint64_t samples = 0;
    for (int host = 0; host < (int)n_hosts; host++) {
        g_autofree char *path = g_strdup_printf("%s/host%04d.epa", argv[1], host);
        g_autoptr(FILE) out = fopen(path, "we");
        if (!out || !write_host(out, host, &samples)) {
            perror(path);
            return EXIT_FAILURE;
        }
    }
    printf("%" PRIu64 "\n", samples);
    return EXIT_SUCCESS;
}
