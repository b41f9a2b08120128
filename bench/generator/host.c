#include "bench/generator/host.h"

#include <math.h>

#include "lib/store/image_quota.h"
#include "lib/store/images.h"

#define CPUS 64
#define RATE_HZ 49
#define PROGRAMS 100
#define LIBRARIES 200
#define THREADS 64          /* of a program */
#define SHORT_LIVED_EVERY 8 /* such a program's processes last one slice */
#define FUNCTION_BYTES 512
#define INSTRUCTIONS 128
#define CALL_SITES 4
#define HOT_CONTEXTS 60.0F /* about where the tail starts */
#define TAIL 0.45F         /* the share of samples past rank r falls as r to the minus this */
#define TRUNK_CONTEXTS 256 /* have long chains of callers, and the others branch off them */
#define CONTEXT_BITS 24
#define MEMO_BITS 17

/* Images are the kernel, then the programs, then the libraries. */
typedef struct {
    uint32_t image;
    uint64_t start;
} Function;

typedef struct {
    uint64_t context; /* with the slice's number */
    uint32_t frame;
} Memo;

struct BusyHost {
    unsigned percent;
    uint32_t n_programs, n_libraries;
    uint64_t draws, n_slices;

    /* Of the slice that is being made. Numbers are from 1, and 0 until they are added. */
    JournalRecord *record;
    uint32_t images[1 + PROGRAMS + LIBRARIES], tasks[PROGRAMS][THREADS];
    Memo memos[1 << MEMO_BITS];
};

BusyHost *host_new(unsigned percent) {
    BusyHost *host = g_new0(BusyHost, 1);
    host->percent = percent;
    host->n_programs = MAX(PROGRAMS * percent / 100, 1);
    host->n_libraries = MAX(LIBRARIES * percent / 100, 1);
    return host;
}

void host_free(BusyHost *host) {
    g_free(host);
}

uint64_t host_slice_samples(unsigned percent) {
    return SLICE_NS / NS_PER_SECOND * CPUS * RATE_HZ * percent / 100;
}

static uint64_t mix(uint64_t bits) {
    bits = (bits + 1) * UINT64_C(0x9e3779b97f4a7c15);
    bits = (bits ^ bits >> 32) * UINT64_C(0xd6e8feb86659fd93);
    return bits ^ bits >> 32;
}

/* In (0, 1), from the low 20 bits. */
static float fraction(uint64_t bits) {
    return ((float)(bits & 0xfffff) + 0.5F) / 0x100000;
}

/* Below `n`, by Zipf's law. */
static uint32_t zipf(uint64_t bits, uint32_t n) {
    return MIN((uint32_t)powf((float)n + 1, fraction(bits)), n) - 1;
}

/* Likewise, with a heavier head and a lighter tail. */
static uint32_t steep(uint64_t bits, uint32_t n) {
    return MIN((uint32_t)powf((float)n + 1, 1 - sqrtf(fraction(bits))), n) - 1;
}

static uint32_t count_functions(const BusyHost *host, uint32_t image) {
    return image == 0 ? 32768 : image <= host->n_programs ? 16384 : 2048;
}

static void describe_image(const BusyHost *host, uint32_t image, ImageId *id, char path[32]) {
    *id = image_id_derive(IMAGE_FILE, &image, sizeof image);
    if (image == 0)
        g_strlcpy(path, "[kernel]", 32);
    else if (image <= host->n_programs)
        g_snprintf(path, 32, "/usr/bin/program%u", image - 1);
    else
        g_snprintf(path, 32, "/usr/lib/library%u.so", image - 1 - host->n_programs);
}

static uint32_t add_image(BusyHost *host, uint32_t image) {
    if (!host->images[image]) {
        ImageId id;
        char path[32];
        describe_image(host, image, &id, path);
        host->images[image] = 1 + manifest_add_image(host->record->manifest, &id,
                                                     image ? IMAGE_FILE : IMAGE_KERNEL, path);
    }
    return host->images[image] - 1;
}

static uint32_t add_task(BusyHost *host, uint32_t program, uint32_t thread) {
    if (!host->tasks[program][thread]) {
        char app[32], cgroup[64];
        describe_image(host, 1 + program, &(ImageId){0}, app);
        g_snprintf(cgroup, sizeof cgroup, "%sunit%u.service",
                   program % 4 == 1 ? CONTAINERS : "/system.slice/", program);
        bool is_short = program % SHORT_LIVED_EVERY == 2;
        uint64_t life = is_short ? host->n_slices : 0;
        int32_t tid = (int32_t)(((life * PROGRAMS + program) * THREADS + thread) % 4000000 + 2);
        Task task = {is_short ? tid : tid - (int32_t)thread,
                     tid,
                     (int64_t)(life * SLICE_NS / NS_PER_MS),
                     app + strlen("/usr/bin/"),
                     .app = app,
                     .cgroup = cgroup};
        task.thread_comm = task.comm;
        host->tasks[program][thread] = 1 + manifest_add_task(host->record->manifest, &task);
    }
    return host->tasks[program][thread] - 1;
}

/* A context is a node of a program's call tree: the program's number, then the node's rank. */
static Function function_of(const BusyHost *host, uint64_t context) {
    uint64_t bits = mix(context << 1);
    uint32_t image = bits >> 62 == 0   ? 0
                     : bits >> 62 == 1 ? 1 + host->n_programs + zipf(bits >> 20, host->n_libraries)
                                       : 1 + (uint32_t)(context >> CONTEXT_BITS);
    uint32_t n = count_functions(host, image);
    return (Function){image, (uint64_t)(steep(bits, n) * 2654435761U % n) * FUNCTION_BYTES};
}

/* The frame that calls a context. Its parent's rank is a fixed, random part of its own. */
static uint32_t add_callers(BusyHost *host, uint64_t context) {
    uint32_t rank = context % (1U << CONTEXT_BITS);
    if (rank == 0)
        return 0;
    uint64_t bits = mix(context << 1 | 1), key = host->n_slices << 32 | context;
    Memo *memo = &host->memos[bits >> (64 - MEMO_BITS)];
    if (memo->context != key) {
        float part = rank < TRUNK_CONTEXTS ? 1 - fraction(bits) / 4 : fraction(bits) / 2;
        uint64_t parent = context - rank + (uint32_t)((float)(rank - 1) * part);
        Function function = function_of(host, parent);
        uint64_t site = mix(function.start + (bits >> 20) % CALL_SITES) % FUNCTION_BYTES;
        Frame frame = {function.start + site, add_image(host, function.image), 0};
        frame.caller = add_callers(host, parent);
        *memo = (Memo){key, stack_tree_add(host->record->stacks, &frame)};
    }
    return memo->frame;
}

static RecordCount draw_sample(BusyHost *host) {
    uint64_t bits = mix(~host->draws++);
    uint32_t program = zipf(bits, host->n_programs);
    double past = (double)((mix(bits) >> 11) + 1) / 0x1p53;
    uint64_t rank = (uint64_t)fmin(HOT_CONTEXTS * pow(past, -1 / TAIL), 0x1p62);
    uint64_t context = (uint64_t)program << CONTEXT_BITS | rank % (1U << CONTEXT_BITS);
    Function function = function_of(host, context);
    uint64_t instruction =
        (zipf(bits >> 20, INSTRUCTIONS) * 37 + mix(function.start)) % INSTRUCTIONS;
    RecordCount count = {.samples = 1, .cpu = CPU_ANY};
    count.offset = function.start + instruction * (FUNCTION_BYTES / INSTRUCTIONS);
    count.image = add_image(host, function.image);
    count.task = add_task(host, program, zipf(bits >> 40, THREADS));
    count.caller = add_callers(host, context);
    return count;
}

JournalRecord *host_next_slice(BusyHost *host, int64_t start_ns) {
    JournalRecord *record = host->record = journal_record_new();
    host->n_slices++;
    memset(host->images, 0, sizeof host->images);
    memset(host->tasks, 0, sizeof host->tasks);
    uint64_t cpu_ns = SLICE_NS * CPUS * host->percent / 100;
    Slice slice = {.start_ns = start_ns,
                   .duration_ns = SLICE_NS,
                   .flags = SLICE_STACKS,
                   .busy_ns = cpu_ns,
                   .capacity_ns = cpu_ns,
                   .n_meters = 1};
    manifest_add_host(record->manifest, &(Host){"busy", "generated", "6.1", "x86_64"});
    manifest_add_slice(
        record->manifest, &slice,
        &(Meter){"cpu-clock", NS_PER_SECOND / RATE_HZ, .enabled_ns = cpu_ns, .running_ns = cpu_ns});
    g_array_set_size(record->counts, (guint)host_slice_samples(host->percent));
    for (guint i = 0; i < record->counts->len; i++)
        g_array_index(record->counts, RecordCount, i) = draw_sample(host);
    return record;
}

static bool save_index(int store_fd, const ImageId *id, uint32_t n_functions, GError **error) {
    g_autoptr(SymbolIndex) index = symbol_index_new();
    index->coverage = SYMBOLS_FULL;
    for (uint32_t f = 0; f < n_functions; f++) {
        Symbol symbol = {(uint64_t)f * FUNCTION_BYTES, FUNCTION_BYTES, (uint32_t)index->names->len};
        g_array_append_val(index->symbols, symbol);
        g_string_append_printf(index->names, "module%u_function_%" G_GINT64_MODIFIER "x%c", f / 64,
                               mix(f + id->bytes[0] * n_functions) >> 24, 0);
    }
    return store_index_save(store_fd, id, index, error);
}

static bool create_binary(ImageFile *file, int store_fd, const ImageId *id, uint64_t bytes,
                          GError **error) {
    g_auto(ImageQuota) room = IMAGE_QUOTA_INIT;
    return image_quota_lock(&room, store_fd, false, error) &&
           image_file_create(file, &room, id, bytes, true, error);
}

bool host_save_images(const BusyHost *host, int store_fd, uint64_t binaries_bytes, GError **error) {
    ImageId id;
    for (uint32_t image = 0; image <= host->n_programs + host->n_libraries; image++) {
        describe_image(host, image, &id, (char[32]){0});
        if (!save_index(store_fd, &id, count_functions(host, image), error))
            return false;
    }
    g_auto(ImageFile) file = IMAGE_FILE_INIT;
    return create_binary(&file, store_fd, &id, binaries_bytes, error) &&
           image_file_publish(&file, IMAGE_BINARY_FILE, error);
}
