#include "lib/format/manifest_codec.h"

#include "lib/base/read_memory.h"
#include "lib/format/function_tasks.h"
#include "lib/format/path_links.h"
#include "lib/format/section.h"
#include "lib/format/task_kinds.h"

/* Bounds on what is decoded, so that no sum or difference of two values overflows. */
#define TIME_LIMIT_NS (UINT64_C(1) << 62)
#define SIZE_LIMIT (UINT64_C(1) << 48)

/* In memory, with what a question keeps of each. */
#define STRING_BYTES 48
#define IMAGE_BYTES 1024

typedef struct {
    GString *tables, *strings;
    GHashTable *numbers; /* an interned string's number, from 1 */
    GString *announced;  /* the sections of the summary */
} Encoder;

static void put_string(Encoder *encoder, const char *text) {
    put_string_number(encoder->tables, encoder->strings, encoder->numbers, text, G_MAXINT32);
}

static void put_hosts(Encoder *encoder, const Manifest *manifest) {
    put_varint(encoder->tables, manifest->hosts->len);
    for (uint32_t i = 0; i < manifest->hosts->len; i++) {
        const Host *host = manifest_host(manifest, i);
        put_string(encoder, host->name);
        put_string(encoder, host->cpu);
        put_string(encoder, host->kernel);
        put_string(encoder, host->machine);
    }
}

static void put_meter(Encoder *encoder, const Meter *meter) {
    GString *out = encoder->tables;
    put_string(encoder, meter->event);
    put_varint(out, meter->period);
    put_varint(out, meter->enabled_ns);
    put_varint(out, meter->enabled_ns - meter->running_ns);
    put_varint(out, meter->samples);
    put_varint(out, meter->idle);
    put_varint(out, meter->throttled);
}

static void put_programs(Encoder *encoder, const Manifest *manifest, const Slice *slice) {
    put_varint(encoder->tables, slice->n_programs);
    for (uint32_t i = 0; i < slice->n_programs; i++) {
        const ProgramTotal *total = manifest_program(manifest, slice, i);
        put_string(encoder, total->app);
        put_varint(encoder->tables, total->meter);
        put_varint(encoder->tables, total->samples);
    }
}

static void put_slices(Encoder *encoder, const Manifest *manifest) {
    GString *out = encoder->tables;
    put_varint(out, manifest->slices->len);
    uint64_t sequence = 0;
    int64_t end_ns = 0;
    for (uint32_t i = 0; i < manifest->slices->len; i++) {
        const Slice *slice = manifest_slice(manifest, i);
        put_bytes(out, slice->run, sizeof slice->run);
        put_varint(out, slice->sequence - sequence);
        put_signed(out, slice->start_ns - end_ns);
        put_varint(out, slice->duration_ns);
        put_varint(out, slice->host);
        put_varint(out, slice->flags);
        if (slice_is_bucket(slice)) {
            put_varint(out, slice->more_slices);
            put_varint(out, slice->last_start_after_ns);
        }
        put_varint(out, slice->busy_ns);
        put_varint(out, slice->capacity_ns);
        put_varint(out, slice->gap_ns);
        put_varint(out, slice->lost);
        put_varint(out, slice->lost_records);
        put_varint(out, slice->n_meters);
        for (uint32_t m = 0; m < slice->n_meters; m++)
            put_meter(encoder, manifest_meter(manifest, slice, m));
        put_programs(encoder, manifest, slice);
        sequence = slice->sequence;
        end_ns = slice->start_ns + (int64_t)slice->duration_ns;
    }
}

static void put_tasks(Encoder *encoder, const Manifest *manifest) {
    GString *out = encoder->tables;
    put_varint(out, manifest->tasks->len);
    const Task *previous = &(Task){0};
    for (uint32_t i = 0; i < manifest->tasks->len; i++) {
        const Task *task = manifest_task(manifest, i);
        put_signed(out, (int64_t)task->pid - previous->pid);
        put_signed(out, (int64_t)task->tid - task->pid);
        put_signed(out, (int64_t)((uint64_t)task->born_ms - (uint64_t)previous->born_ms));
        put_string(encoder, task->comm);
        put_string(encoder, task->thread_comm);
        put_string(encoder, task->app);
        put_string(encoder, task->cgroup);
        put_string(encoder, task->job);
        put_string(encoder, task->rank);
        previous = task;
    }
}

static void put_images(Encoder *encoder, const Manifest *manifest) {
    GString *out = encoder->tables;
    put_varint(out, manifest->images->len);
    for (uint32_t i = 0; i < manifest->images->len; i++) {
        const ImageEntry *image = manifest_image(manifest, i);
        put_bytes(out, image->id.bytes, sizeof image->id.bytes);
        put_varint(out, image->kind);
        put_varint(out, image->samples);
        put_varint(out, image->size);
        put_varint(out, image->paths->len);
        for (guint p = 0; p < image->paths->len; p++)
            put_string(encoder, image->paths->pdata[p]);
    }
    put_varint(out, manifest->n_frames);
    put_varint(out, manifest->stacks_size);
}

/* The summary gets an empty section of the same kind, so that it tells all that the part has. */
static void add_section(Encoder *encoder, SectionKind kind, SectionNeed need,
                        const GString *content) {
    put_section(encoder->tables, kind, need, content->str, content->len);
    put_section(encoder->announced, kind, need, "", 0);
}

static void put_users(Encoder *encoder, const Manifest *manifest) {
    g_autoptr(GString) out = g_string_new(NULL);
    bool any = false;
    for (uint32_t i = 0; i < manifest->tasks->len; i++) {
        User user = manifest_task(manifest, i)->user;
        put_varint(out, (uint64_t)user.uid << 2 | user.scope);
        any |= user.scope != USER_UNKNOWN;
    }
    if (any)
        add_section(encoder, SECTION_USERS, SECTION_OPTIONAL, out);
}

/* A start less a birth is nearly the same for all tasks: the time of the boot. */
static void put_starts(Encoder *encoder, const Manifest *manifest) {
    g_autoptr(GString) out = g_string_new(NULL);
    bool any = false;
    uint64_t previous = 0;
    for (uint32_t i = 0; i < manifest->tasks->len; i++) {
        const Task *task = manifest_task(manifest, i);
        uint64_t difference = (uint64_t)task->started_ms - (uint64_t)task->born_ms;
        put_signed(out, (int64_t)(difference - previous));
        previous = difference;
        any |= task->started_ms != 0;
    }
    if (any)
        add_section(encoder, SECTION_STARTS, SECTION_OPTIONAL, out);
}

static void put_commands(Encoder *encoder, const Manifest *manifest) {
    g_autoptr(GString) out = g_string_new(NULL);
    bool any = false;
    for (uint32_t i = 0; i < manifest->tasks->len; i++) {
        const Task *task = manifest_task(manifest, i);
        const char *const texts[] = {task->command, task->ancestors, task->user_name,
                                     task->container_name, task->pod};
        for (size_t t = 0; t < G_N_ELEMENTS(texts); t++) {
            put_string_number(out, encoder->strings, encoder->numbers, texts[t], G_MAXINT32);
            any |= texts[t] != NULL;
        }
    }
    if (any)
        add_section(encoder, SECTION_COMMANDS, SECTION_OPTIONAL, out);
}

static void put_tasks_of_kinds(Encoder *encoder, const TaskKinds *kinds, const Manifest *manifest) {
    g_autoptr(GString) out = g_string_new(NULL);
    task_kinds_encode(kinds, manifest, encoder->strings, encoder->numbers, out);
    add_section(encoder, SECTION_TASKS, SECTION_REQUIRED, out);
}

/* Spans are rounded inward, so that each stays within the slices of its samples. */
static void put_sampled_spans(Encoder *encoder, const Manifest *manifest) {
    g_autoptr(GString) out = g_string_new(NULL);
    const int64_t ms = NS_PER_MS, base_ms = manifest_slice(manifest, 0)->start_ns / ms;
    for (uint32_t i = 0; i < manifest->images->len; i++) {
        Span span = manifest_image(manifest, i)->sampled;
        int64_t from_ms = span.from_ns / ms + (span.from_ns % ms > 0), to_ms = span.to_ns / ms;
        put_varint(out, from_ms <= to_ms ? (uint64_t)(to_ms - from_ms) + 1 : 0);
        if (from_ms <= to_ms)
            put_signed(out, from_ms - base_ms);
    }
    if (out->len > manifest->images->len)
        add_section(encoder, SECTION_SAMPLED_SPANS, SECTION_OPTIONAL, out);
}

static void put_wait_states(Encoder *encoder, const Manifest *manifest) {
    g_autoptr(GString) out = g_string_new(NULL);
    for (uint32_t i = 0; i < manifest->tasks->len; i++) {
        TaskWait wait = manifest_task(manifest, i)->wait;
        put_varint(out, wait.doublings << 6 | wait.state << 2 | (wait.is_throttled ? 2 : 0) |
                            (wait.has_run ? 1 : 0));
    }
    add_section(encoder, SECTION_WAIT_STATES, SECTION_REQUIRED, out);
}

static void put_ended_waits(Encoder *encoder, const GArray *ended) {
    g_autoptr(GString) out = g_string_new(NULL);
    const int32_t *tids = (const void *)ended->data;
    for (guint i = 0; i < ended->len; i++)
        put_varint(out, (uint32_t)(tids[i] - (i ? tids[i - 1] : 0)));
    add_section(encoder, SECTION_ENDED_WAITS, SECTION_REQUIRED, out);
}

static void put_waits(Encoder *encoder, const Manifest *manifest) {
    if (manifest_is_of_waits(manifest))
        put_wait_states(encoder, manifest);
    if (manifest->ended_waits)
        put_ended_waits(encoder, manifest->ended_waits);
    g_autoptr(GString) out = g_string_new(NULL);
    bool any = false;
    for (uint32_t i = 0; i < manifest->slices->len; i++) {
        const char *why = manifest_slice(manifest, i)->no_waits;
        put_string_number(out, encoder->strings, encoder->numbers, why, G_MAXINT32);
        any |= why != NULL;
    }
    if (any)
        add_section(encoder, SECTION_NO_WAITS, SECTION_OPTIONAL, out);
    /* This one is in the summary alone, so that waits are found without reading these tables. */
    put_varint(g_string_truncate(out, 0), manifest->waits_size);
    if (manifest->waits_size > 0)
        put_section(encoder->announced, SECTION_WAITS, SECTION_OPTIONAL, out->str, out->len);
}

static void put_exact_counts(Encoder *encoder, const Manifest *manifest) {
    g_autoptr(GString) out = g_string_new(NULL);
    for (uint32_t i = 0; i < manifest->slices->len; i++) {
        Packed exact = manifest_slice(manifest, i)->exact;
        put_span(out, exact.size ? exact.data : (const void *)"", exact.size);
    }
    if (out->len > manifest->slices->len)
        add_section(encoder, SECTION_EXACT_COUNTS, SECTION_OPTIONAL, out);
}

static void put_thinned(Encoder *encoder, const Manifest *manifest) {
    if (!(manifest_slice(manifest, 0)->flags & SLICE_THINNED))
        return;
    g_autoptr(GString) out = g_string_new(NULL);
    uint64_t dropped = 0;
    for (uint32_t i = 0; i < manifest->meters->len; i++) {
        const Meter *meter = &g_array_index(manifest->meters, Meter, i);
        put_varint(out, meter->dropped);
        put_varint(out, meter->looks);
        dropped += meter->dropped;
    }
    put_section(encoder->tables, SECTION_THINNED, SECTION_REQUIRED, out->str, out->len);
    put_varint(g_string_truncate(out, 0), dropped);
    put_varint(out, manifest->is_thinnest);
    put_section(encoder->announced, SECTION_THINNED, SECTION_REQUIRED, out->str, out->len);
}

static PartSummary summarise(const Manifest *manifest) {
    PartSummary summary = {
        .first_sequence = manifest_slice(manifest, 0)->sequence,
        .first_start_ns = INT64_MAX,
        .body_size = manifest->stacks_size + manifest->waits_size,
    };
    for (uint32_t i = 0; i < manifest->slices->len; i++) {
        const Slice *slice = manifest_slice(manifest, i);
        summary.last_sequence = slice_last_sequence(slice);
        summary.first_start_ns = MIN(summary.first_start_ns, slice->start_ns);
        summary.last_start_ns = MAX(summary.last_start_ns, slice_last_start_ns(slice));
        summary.end_ns = MAX(summary.end_ns, slice->start_ns + (int64_t)slice->duration_ns);
        summary.lost += slice->lost;
    }
    for (uint32_t i = 0; i < manifest->images->len; i++) {
        summary.samples += manifest_image(manifest, i)->samples;
        summary.body_size += manifest_image(manifest, i)->size;
    }
    return summary;
}

static void put_summary(GString *out, const PartSummary *summary, const GString *sections) {
    const uint64_t fields[] = {
        STORE_FORMAT,
        summary->first_sequence,
        summary->last_sequence,
        (uint64_t)summary->first_start_ns,
        (uint64_t)summary->last_start_ns,
        (uint64_t)summary->end_ns,
        summary->samples,
        summary->lost,
        summary->tables_size,
        summary->body_size,
    };
    g_autoptr(GString) raw = g_string_new(NULL);
    for (size_t i = 0; i < G_N_ELEMENTS(fields); i++)
        put_varint(raw, fields[i]);
    put_bytes(raw, sections->str, sections->len);
    block_append(out, BLOCK_SUMMARY, NULL, raw->str, raw->len);
}

void manifest_encode(const Manifest *manifest, GString *out) {
    g_autoptr(GString) tables = g_string_new(NULL);
    g_autoptr(GString) strings = g_string_new(NULL);
    g_autoptr(GHashTable) numbers = g_hash_table_new(NULL, NULL);
    g_autoptr(GString) announced = g_string_new(NULL);
    Encoder encoder = {tables, strings, numbers, announced};
    put_hosts(&encoder, manifest);
    put_slices(&encoder, manifest);
    g_autoptr(GString) links = g_string_new(NULL);
    bool has_links = path_links_encode(manifest, links); /* first, since it drops their repeats */
    g_autoptr(TaskKinds) kinds = task_kinds_new(manifest);
    const Manifest *listed = kinds ? &kinds->listed : manifest;
    put_tasks(&encoder, listed);
    put_images(&encoder, manifest);
    put_users(&encoder, listed);
    put_commands(&encoder, listed);
    put_starts(&encoder, listed);
    if (has_links)
        add_section(&encoder, SECTION_PATH_LINKS, SECTION_OPTIONAL, links);
    put_sampled_spans(&encoder, manifest);
    g_autoptr(GString) function_tasks = g_string_new(NULL);
    if (function_tasks_encode(listed, function_tasks))
        add_section(&encoder, SECTION_FUNCTIONS, SECTION_REQUIRED, function_tasks);
    put_waits(&encoder, listed);
    if (kinds)
        put_tasks_of_kinds(&encoder, kinds, manifest);
    put_thinned(&encoder, manifest);
    put_exact_counts(&encoder, manifest);

    g_autoptr(GString) raw = g_string_new(NULL);
    put_span(raw, strings->str, strings->len);
    put_bytes(raw, tables->str, tables->len);
    g_autoptr(GString) block = g_string_new(NULL);
    block_append(block, BLOCK_TABLES, NULL, raw->str, raw->len);

    PartSummary summary = summarise(manifest);
    summary.tables_size = block->len;
    put_summary(out, &summary, announced);
    put_bytes(out, block->str, block->len);
}

bool summary_read(Extent *extent, PartSummary *summary, GError **error) {
    g_autoptr(GString) raw = block_read(extent, BLOCK_SUMMARY, NULL, error);
    if (!raw)
        return false;
    Cursor in = cursor_over(raw->str, raw->len);
    uint64_t format = cursor_varint(&in);
    if (format > STORE_FORMAT)
        return fail_newer(error, "format", format);
    summary->first_sequence = cursor_below(&in, INT64_MAX);
    summary->last_sequence = cursor_below(&in, INT64_MAX);
    summary->first_start_ns = (int64_t)cursor_below(&in, TIME_LIMIT_NS);
    summary->last_start_ns = (int64_t)cursor_below(&in, TIME_LIMIT_NS);
    summary->end_ns = (int64_t)cursor_below(&in, INT64_MAX);
    summary->samples = cursor_varint(&in);
    summary->lost = cursor_varint(&in);
    summary->tables_size = cursor_below(&in, SIZE_LIMIT);
    summary->body_size = cursor_below(&in, SIZE_LIMIT);
    Sections sections;
    if (!sections_read(&in, &sections, error))
        return false;
    summary->has_unknown = sections.has_unknown;
    summary->is_of_waits = sections.of[SECTION_WAIT_STATES].at != NULL;
    Cursor waits = sections.of[SECTION_WAITS];
    summary->waits_size = waits.at ? cursor_below(&waits, summary->body_size + 1) : 0;
    Cursor thinned = sections.of[SECTION_THINNED];
    summary->dropped = thinned.at ? cursor_varint(&thinned) : 0;
    summary->is_thinnest = thinned.at && cursor_below(&thinned, 2);
    return (!in.failed && !waits.failed && !thinned.failed &&
            summary->first_sequence <= summary->last_sequence) ||
           FAIL(error, ERROR_DAMAGED, "has a malformed summary");
}

typedef struct {
    Cursor in;
    Manifest *manifest;
    GPtrArray *strings;
    GError *refusal;
    uint64_t disk_bytes, memory_bytes;
} Decoder;

static void charge(Decoder *decoder, uint64_t bytes) {
    decoder->memory_bytes += bytes;
    if (!decoder->refusal && !read_memory_check(READ_MEMORY_BYTES, decoder->memory_bytes,
                                                decoder->disk_bytes, &decoder->refusal))
        cursor_fail(&decoder->in);
}

/* The length of a list whose items each take that much memory. */
static size_t get_length(Decoder *decoder, size_t item_bytes) {
    size_t n = cursor_count(&decoder->in);
    charge(decoder, n * item_bytes);
    return decoder->in.failed ? 0 : n;
}

/* Nothing after an unknown value can be trusted to parse, so the cursor ends here. */
static void refuse(Decoder *decoder, const char *what, uint64_t number) {
    if (!decoder->refusal)
        fail_newer(&decoder->refusal, what, number);
    cursor_fail(&decoder->in);
}

static void get_strings(Decoder *decoder) {
    Cursor all = cursor_span(&decoder->in);
    g_ptr_array_add(decoder->strings, NULL);
    if (cursor_left(&all) > 0 && all.end[-1] != '\0') {
        cursor_fail(&decoder->in);
        return;
    }
    uint64_t n = 0;
    for (const uint8_t *at = all.at; at < all.end; at++)
        n += *at == '\0';
    charge(decoder, n * STRING_BYTES + cursor_left(&all));
    for (const char *at = (const char *)all.at; at < (const char *)all.end && !decoder->in.failed;
         at += strlen(at) + 1)
        g_ptr_array_add(decoder->strings, (void *)manifest_intern(decoder->manifest, at));
}

static const char *get_string(Decoder *decoder) {
    return decoder->strings->pdata[cursor_below(&decoder->in, decoder->strings->len)];
}

static const char *get_required_string(Decoder *decoder) {
    const char *text = get_string(decoder);
    if (!text)
        cursor_fail(&decoder->in);
    return text;
}

static void get_hosts(Decoder *decoder) {
    for (size_t n = get_length(decoder, sizeof(Host)); n > 0 && !decoder->in.failed; n--) {
        Host host;
        host.name = get_string(decoder);
        host.cpu = get_string(decoder);
        host.kernel = get_string(decoder);
        host.machine = get_string(decoder);
        g_array_append_val(decoder->manifest->hosts, host);
    }
}

static void get_meter(Decoder *decoder) {
    Cursor *in = &decoder->in;
    Meter meter = {0};
    meter.event = get_required_string(decoder);
    meter.period = cursor_varint(in);
    meter.enabled_ns = cursor_varint(in);
    meter.running_ns = meter.enabled_ns - cursor_varint(in);
    meter.samples = cursor_varint(in);
    meter.idle = cursor_varint(in);
    meter.throttled = cursor_varint(in);
    g_array_append_val(decoder->manifest->meters, meter);
}

static void get_programs(Decoder *decoder, Slice *slice) {
    slice->first_program = decoder->manifest->programs->len;
    slice->n_programs = get_length(decoder, sizeof(ProgramTotal));
    for (uint32_t i = 0; i < slice->n_programs && !decoder->in.failed; i++) {
        ProgramTotal total;
        total.app = get_string(decoder);
        total.meter = cursor_below(&decoder->in, slice->n_meters);
        total.samples = cursor_varint(&decoder->in);
        g_array_append_val(decoder->manifest->programs, total);
    }
}

static void get_slices(Decoder *decoder) {
    Cursor *in = &decoder->in;
    Manifest *manifest = decoder->manifest;
    Slice slice = {0};
    for (size_t n = get_length(decoder, sizeof(Slice)); n > 0 && !in->failed; n--) {
        cursor_copy(in, slice.run, sizeof slice.run);
        slice.sequence += cursor_varint(in);
        uint64_t start_ns =
            (uint64_t)slice.start_ns + slice.duration_ns + (uint64_t)cursor_signed(in);
        slice.start_ns = (int64_t)(start_ns < TIME_LIMIT_NS ? start_ns : cursor_fail(in));
        slice.duration_ns = cursor_below(in, TIME_LIMIT_NS);
        slice.host = cursor_below(in, manifest->hosts->len);
        uint64_t flags = cursor_varint(in);
        if (flags & ~(uint64_t)SLICE_KNOWN_FLAGS)
            refuse(decoder, "slice flags", flags);
        slice.flags = (uint32_t)flags;
        bool is_bucket = slice_is_bucket(&slice);
        slice.more_slices = is_bucket ? cursor_below(in, UINT32_MAX) : 0;
        slice.last_start_after_ns = is_bucket ? cursor_below(in, TIME_LIMIT_NS) : 0;
        slice.busy_ns = cursor_varint(in);
        slice.capacity_ns = cursor_varint(in);
        slice.gap_ns = cursor_varint(in);
        slice.lost = cursor_varint(in);
        slice.lost_records = cursor_varint(in);
        slice.first_meter = manifest->meters->len;
        slice.n_meters = get_length(decoder, sizeof(Meter));
        for (uint32_t m = 0; m < slice.n_meters && !in->failed; m++)
            get_meter(decoder);
        get_programs(decoder, &slice);
        g_array_append_val(manifest->slices, slice);
    }
}

static void get_tasks(Decoder *decoder) {
    Cursor *in = &decoder->in;
    Task task = {0};
    for (size_t n = get_length(decoder, sizeof(Task)); n > 0 && !in->failed; n--) {
        task.pid = (int32_t)((uint32_t)task.pid + (uint32_t)cursor_signed(in));
        task.tid = (int32_t)((uint32_t)task.pid + (uint32_t)cursor_signed(in));
        task.born_ms = (int64_t)((uint64_t)task.born_ms + (uint64_t)cursor_signed(in));
        task.comm = get_string(decoder);
        task.thread_comm = get_string(decoder);
        task.app = get_string(decoder);
        task.cgroup = get_string(decoder);
        task.job = get_string(decoder);
        task.rank = get_string(decoder);
        g_array_append_val(decoder->manifest->tasks, task);
    }
}

/* Returns the size of the body that the images and stacks make up. */
static uint64_t get_images(Decoder *decoder) {
    Cursor *in = &decoder->in;
    Manifest *manifest = decoder->manifest;
    uint64_t position = 0;
    for (size_t i = 0, n = get_length(decoder, IMAGE_BYTES); i < n && !in->failed; i++) {
        ImageId id;
        cursor_copy(in, id.bytes, sizeof id.bytes);
        uint64_t kind = cursor_varint(in);
        if (kind > IMAGE_UNKNOWN)
            refuse(decoder, "image kind", kind);
        if (in->failed || manifest_add_image(manifest, &id, (ImageKind)kind, NULL) != i)
            return cursor_fail(in);
        ImageEntry *image = manifest_image(manifest, i);
        image->samples = cursor_varint(in);
        image->size = cursor_below(in, SIZE_LIMIT - position);
        image->position = position;
        position += image->size;
        for (size_t p = cursor_below(in, IMAGE_PATHS_MAX + 1); p > 0 && !in->failed; p--) {
            const char *path = get_required_string(decoder);
            g_ptr_array_add(image->paths, (void *)path);
            charge(decoder, STRING_BYTES + strlen(path ?: ""));
        }
    }
    manifest->n_frames = cursor_below(in, UINT32_MAX);
    manifest->stacks_size = cursor_below(in, SIZE_LIMIT);
    return position + manifest->stacks_size;
}

static bool get_users(Manifest *manifest, Cursor in) {
    for (uint32_t i = 0; in.at && i < manifest->tasks->len; i++) {
        uint64_t value = cursor_below(&in, UINT64_C(1) << 34);
        UserScope scope = value & 3;
        if (scope == USER_OF_HOST || scope == USER_IN_CONTAINER)
            manifest_task(manifest, i)->user = (User){scope, (uint32_t)(value >> 2)};
    }
    return !in.failed;
}

static bool get_starts(Manifest *manifest, Cursor in) {
    uint64_t difference = 0;
    for (uint32_t i = 0; in.at && i < manifest->tasks->len; i++) {
        Task *task = manifest_task(manifest, i);
        difference += (uint64_t)cursor_signed(&in);
        task->started_ms = (int64_t)((uint64_t)task->born_ms + difference);
    }
    return !in.failed;
}

static bool get_commands(Manifest *manifest, const GPtrArray *strings, Cursor in) {
    for (uint32_t i = 0; in.at && !in.failed && i < manifest->tasks->len; i++) {
        Task *task = manifest_task(manifest, i);
        const char **texts[] = {&task->command, &task->ancestors, &task->user_name,
                                &task->container_name, &task->pod};
        for (size_t t = 0; t < G_N_ELEMENTS(texts); t++)
            *texts[t] = strings->pdata[cursor_below(&in, strings->len)];
    }
    return !in.failed;
}

static bool get_sampled_spans(Manifest *manifest, Cursor in) {
    uint64_t base_ms = (uint64_t)(manifest_slice(manifest, 0)->start_ns / (int64_t)NS_PER_MS);
    for (uint32_t i = 0; in.at && i < manifest->images->len; i++) {
        uint64_t length = cursor_varint(&in);
        if (length == 0)
            continue;
        uint64_t from_ms = base_ms + (uint64_t)cursor_signed(&in);
        manifest_image(manifest, i)->sampled =
            (Span){(int64_t)(from_ms * NS_PER_MS), (int64_t)((from_ms + length - 1) * NS_PER_MS)};
    }
    return !in.failed;
}

static bool get_wait_states(Manifest *manifest, Cursor in) {
    for (uint32_t i = 0; in.at && i < manifest->tasks->len; i++) {
        uint64_t value = cursor_below(&in, 16 << 6), state = value >> 2 & 15;
        if (state >= N_WAIT_STATES)
            return false;
        manifest_task(manifest, i)->wait = (TaskWait){state, value >> 1 & 1, value & 1, value >> 6};
    }
    for (uint32_t i = 0; i < manifest->slices->len; i++)
        if (!(manifest_slice(manifest, i)->flags & SLICE_WAITS) != !in.at)
            return false;
    return !in.failed;
}

static bool get_ended_waits(Manifest *manifest, Cursor in) {
    if (in.at)
        manifest->ended_waits = g_array_new(FALSE, FALSE, sizeof(int32_t));
    for (int32_t tid = 0; cursor_left(&in) > 0;) {
        tid += (int32_t)cursor_below(&in, (uint64_t)(INT32_MAX - tid) + 1);
        g_array_append_val(manifest->ended_waits, tid);
    }
    return !in.failed;
}

static bool get_no_waits(Manifest *manifest, const GPtrArray *strings, Cursor in) {
    for (uint32_t i = 0; in.at && i < manifest->slices->len; i++)
        manifest_slice(manifest, i)->no_waits = strings->pdata[cursor_below(&in, strings->len)];
    return !in.failed;
}

static bool get_exact_counts(Manifest *manifest, Cursor section) {
    Packed all =
        manifest_keep(manifest, (Packed){section.at, section.at ? cursor_left(&section) : 0});
    Cursor in = cursor_over(all.data, all.size);
    for (uint32_t i = 0; section.at && i < manifest->slices->len; i++) {
        Cursor own = cursor_span(&in);
        manifest_slice(manifest, i)->exact = (Packed){own.at, cursor_left(&own)};
    }
    return !in.failed;
}

static bool get_thinned(Manifest *manifest, Cursor in) {
    for (uint32_t i = 0; in.at && i < manifest->meters->len; i++) {
        Meter *meter = &g_array_index(manifest->meters, Meter, i);
        meter->dropped = cursor_varint(&in);
        meter->looks = cursor_varint(&in);
        if (meter->dropped > meter->samples)
            return false;
    }
    for (uint32_t i = 0; i < manifest->slices->len; i++)
        if (!(manifest_slice(manifest, i)->flags & SLICE_THINNED) != !in.at)
            return false;
    return !in.failed;
}

/* Parts are chosen and ordered by their summaries alone. */
static bool has_span_of(const Manifest *manifest, const PartSummary *summary) {
    if (manifest->slices->len == 0)
        return false;
    PartSummary own = summarise(manifest);
    return own.first_sequence == summary->first_sequence &&
           own.last_sequence == summary->last_sequence &&
           own.first_start_ns == summary->first_start_ns &&
           own.last_start_ns == summary->last_start_ns;
}

Manifest *manifest_read(Extent *extent, const PartSummary *summary, TaskDetail detail,
                        GError **error) {
    uint64_t start = extent->at;
    g_autoptr(GString) raw = block_read(extent, BLOCK_TABLES, NULL, error);
    if (!raw)
        return NULL;
    g_autoptr(Manifest) manifest = manifest_new();
    g_autoptr(GPtrArray) strings = g_ptr_array_new();
    Decoder decoder = {cursor_over(raw->str, raw->len), manifest, strings,
                       .disk_bytes = extent->at - start, .memory_bytes = raw->len};
    get_strings(&decoder);
    get_hosts(&decoder);
    get_slices(&decoder);
    get_tasks(&decoder);
    uint64_t body_size = get_images(&decoder) + (manifest->waits_size = summary->waits_size);
    Sections sections = {0};
    if (!decoder.refusal && sections_read(&decoder.in, &sections, &decoder.refusal))
        charge(&decoder, cursor_left(&sections.of[SECTION_PATH_LINKS]) * sizeof(PathLink) +
                             task_kinds_count_tasks(sections.of[SECTION_TASKS]) * sizeof(Task));
    if (decoder.refusal) {
        g_propagate_error(error, decoder.refusal);
        return NULL;
    }
    /* An unknown section may describe pieces that follow the stacks. */
    bool fills_body =
        summary->has_unknown ? body_size <= summary->body_size : body_size == summary->body_size;
    if (decoder.in.failed || !fills_body || !has_span_of(manifest, summary) ||
        summary->is_of_waits != manifest_is_of_waits(manifest) ||
        !get_wait_states(manifest, sections.of[SECTION_WAIT_STATES]) ||
        !get_thinned(manifest, sections.of[SECTION_THINNED]) ||
        !get_ended_waits(manifest, sections.of[SECTION_ENDED_WAITS]) ||
        !get_no_waits(manifest, strings, sections.of[SECTION_NO_WAITS]) ||
        !function_tasks_decode(manifest, sections.of[SECTION_FUNCTIONS]) ||
        !get_commands(manifest, strings, sections.of[SECTION_COMMANDS]) ||
        !get_exact_counts(manifest, sections.of[SECTION_EXACT_COUNTS]) ||
        !get_starts(manifest, sections.of[SECTION_STARTS]) ||
        !get_users(manifest, sections.of[SECTION_USERS]) ||
        !get_sampled_spans(manifest, sections.of[SECTION_SAMPLED_SPANS]) ||
        !task_kinds_decode(manifest, detail, strings, sections.of[SECTION_TASKS]) ||
        !path_links_decode(manifest, sections.of[SECTION_PATH_LINKS])) {
        error_set(error, ERROR_DAMAGED, "has malformed tables");
        return NULL;
    }
    return g_steal_pointer(&manifest);
}
