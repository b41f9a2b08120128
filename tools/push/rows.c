#include "tools/push/rows.h"

#include <inttypes.h>
#include <stdlib.h>
#define XXH_INLINE_ALL
#include <xxhash.h>

#include "lib/base/text.h"
#include "lib/select/cgroups.h"
#include "tools/formats/json.h"
#include "tools/push/stretches.h"

/* Some columns of a row: as JSON members, each with a comma after it, and their part in its id. */
typedef struct {
    const char *json;
    uint64_t hash;
} Columns;

typedef struct {
    const PushEpoch *epoch;
    ClickHouse *server;
    uint64_t batch_bytes, samples;
    bool is_of_waits;
    GString *batch;
    bool has_functions; /* the batch has fields that older tables have no columns for */
    GError *failure;

    GStringChunk *strings;
    uint32_t *minutes; /* for each slice: the first of its minute */
    uint32_t *origins; /* for each task: the first that has the same columns */
    uint32_t *events;  /* for each meter: the first of its event */
    Columns *of_task, *of_meter;
    uint64_t *frame_hashes;   /* of the stack from its root to each frame */
    const char **frame_names; /* for each NamedFrame: a JSON string */
    const char **functions;   /* for each NamedFrame of a runtime: its columns, as in Columns */
    GPtrArray *path;          /* Site * */

    /* Of the image and minute that are being summed. A cell's offset is its site and its caller.
     * Waits come in no order of time, so theirs are of all minutes, each in place of the event. */
    uint32_t image, minute;
    OffsetSums offset_sums;
} Rows;

static void rows_clear(Rows *rows) {
    g_string_free(rows->batch, TRUE);
    g_string_chunk_free(rows->strings);
    g_free(rows->minutes);
    g_free(rows->origins);
    g_free(rows->events);
    g_free(rows->of_task);
    g_free(rows->of_meter);
    g_free(rows->frame_hashes);
    g_free(rows->frame_names);
    g_free(rows->functions);
    g_ptr_array_unref(rows->path);
    offset_sums_clear(&rows->offset_sums);
}
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Rows, rows_clear)

static uint64_t digest_text(uint64_t hash, const char *text) {
    return XXH3_64bits_withSeed(text ?: "", text ? strlen(text) + 1 : 0, hash);
}

static uint64_t hash_number(uint64_t hash, uint64_t number) {
    uint64_t little = GUINT64_TO_LE(number);
    return XXH3_64bits_withSeed(&little, sizeof little, hash);
}

static uint64_t hash_function_frame(const Rows *rows, const Frame *frame) {
    const RuntimeFunction *function = stack_tree_function(rows->epoch->selection->stacks, frame);
    uint64_t hash = hash_number(rows->frame_hashes[frame->caller], function->language);
    hash = hash_number(digest_text(digest_text(hash, function->name), function->file),
                       function->first_line);
    return hash_number(hash_number(hash, frame_line(frame)), frame_is_inlined(frame));
}

static uint64_t hash_frame(const Rows *rows, const Frame *frame) {
    if (frame_is_function(frame))
        return hash_function_frame(rows, frame);
    const ImageId *id = &manifest_image(rows->epoch->manifest, frame->image)->id;
    return hash_number(XXH3_64bits_withSeed(id, sizeof *id, rows->frame_hashes[frame->caller]),
                       frame->offset);
}

static const char *members_of(const Rows *rows, json_object *object) {
    g_autofree char *members = g_strdup(json_text(object) + 1);
    members[strlen(members) - 1] = ',';
    return g_string_chunk_insert_const(rows->strings, members);
}

static uint64_t hash_task(const Task *task) {
    uint64_t hash = digest_text(
        digest_text(task->wait.state << 1 | task->wait.is_throttled, task->app), task->cgroup);
    return digest_text(digest_text(hash, task->job), task->rank);
}

static const char *task_json(const Rows *rows, const Task *task) {
    g_autofree char *unit = cgroup_unit(task->cgroup);
    g_autofree char *container = cgroup_container(task->cgroup);
    guint64 rank;
    bool ranked =
        task->rank && g_ascii_string_to_unsigned(task->rank, 10, 0, INT32_MAX, &rank, NULL);
    g_autoptr(json_object) object = json_object_new_object();
    json_add_text(object, "app", task->app ?: "");
    json_add_text(object, "cgroup", task->cgroup ?: "");
    json_add_text(object, "unit", unit ?: "");
    json_add_text(object, "container", container ?: "");
    json_add_text(object, "job", task->job ?: "");
    if (rows->is_of_waits) {
        json_add_text(object, "state", wait_state_name(task->wait.state) ?: "");
        json_add_count(object, "throttled", task->wait.is_throttled);
    }
    json_object_object_add(object, "rank", json_object_new_int(ranked ? (int32_t)rank : -1));
    return members_of(rows, object);
}

/* The index of the first of `all` that has the hash of the one at `index`. */
static uint32_t first_alike(GHashTable *firsts, Columns *all, uint32_t index) {
    void *first;
    if (g_hash_table_lookup_extended(firsts, &all[index].hash, NULL, &first))
        return GPOINTER_TO_UINT(first);
    g_hash_table_insert(firsts, &all[index].hash, GUINT_TO_POINTER(index));
    return index;
}

static void describe_tasks(Rows *rows) {
    const Manifest *manifest = rows->epoch->manifest;
    rows->origins = g_new(uint32_t, manifest->tasks->len);
    rows->of_task = g_new0(Columns, manifest->tasks->len);
    g_autoptr(GHashTable) firsts = g_hash_table_new(g_int64_hash, g_int64_equal);
    for (uint32_t i = 0; i < manifest->tasks->len; i++) {
        rows->of_task[i].hash = hash_task(manifest_task(manifest, i));
        if ((rows->origins[i] = first_alike(firsts, rows->of_task, i)) == i)
            rows->of_task[i].json = task_json(rows, manifest_task(manifest, i));
    }
}

static void describe_meters(Rows *rows) {
    const GArray *meters = rows->epoch->manifest->meters;
    rows->events = g_new(uint32_t, meters->len);
    rows->of_meter = g_new0(Columns, meters->len);
    g_autoptr(GHashTable) firsts = g_hash_table_new(g_int64_hash, g_int64_equal);
    for (uint32_t i = 0; i < meters->len; i++) {
        const char *event = g_array_index(meters, Meter, i).event ?: UNKNOWN_NAME;
        rows->of_meter[i].hash = digest_text(0, event);
        if ((rows->events[i] = first_alike(firsts, rows->of_meter, i)) != i)
            continue;
        g_autoptr(json_object) object = json_object_new_object();
        json_add_text(object, "event", event);
        rows->of_meter[i].json = members_of(rows, object);
    }
}

static int64_t minute_ns(const Slice *slice) {
    return time_floor(slice->start_ns, NS_PER_MINUTE);
}

/* If the clock steps back into a minute, that is a new one, with another first slice. */
static void find_minutes(Rows *rows) {
    const Manifest *manifest = rows->epoch->manifest;
    rows->minutes = g_new(uint32_t, manifest->slices->len);
    for (uint32_t i = 0, first = 0; i < manifest->slices->len; i++) {
        const Slice *a = manifest_slice(manifest, first), *b = manifest_slice(manifest, i);
        if (minute_ns(a) != minute_ns(b) || a->host != b->host ||
            memcmp(a->run, b->run, sizeof a->run) != 0)
            first = i;
        rows->minutes[i] = first;
    }
}

static void hash_frames(Rows *rows) {
    const StackTree *stacks = rows->epoch->selection->stacks;
    uint32_t n = stacks ? stack_tree_size(stacks) : 0;
    rows->frame_hashes = g_new0(uint64_t, (size_t)n + 1);
    for (uint32_t number = 1; number <= n; number++)
        rows->frame_hashes[number] = hash_frame(rows, stack_tree_frame(stacks, number));
}

static const char *function_json(const Rows *rows, Function *function) {
    g_autoptr(json_object) object = json_object_new_object();
    json_add_text(object, "function", function_name(function));
    json_add_text(object, "language", language_name(function->language));
    json_add_text(object, "function_file", function->file ?: "");
    return members_of(rows, object);
}

static void quote_frames(Rows *rows) {
    const GPtrArray *frames = rows->epoch->sites->frames;
    rows->frame_names = g_new(const char *, frames->len);
    rows->functions = g_new0(const char *, frames->len);
    for (guint i = 0; i < frames->len; i++) {
        const Place *place = &((const NamedFrame *)frames->pdata[i])->place;
        if (place->image->language)
            rows->functions[i] = function_json(rows, place->function);
        g_autofree char *plain = place_name(place);
        g_autofree char *printable = text_printable(plain);
        g_autoptr(json_object) string = json_object_new_string(printable);
        rows->frame_names[i] = g_string_chunk_insert(rows->strings, json_text(string));
    }
}

static void send_batch(Rows *rows) {
    if (rows->batch->len && !rows->failure)
        clickhouse_insert(rows->server, rows->is_of_waits ? "waits" : "samples", rows->batch,
                          rows->has_functions, &rows->failure);
    rows->has_functions = false;
    g_string_truncate(rows->batch, 0);
}

static const char *frame_name(const Rows *rows, const Site *site, uint32_t index) {
    return rows->frame_names[site_frame(rows->epoch->sites, site, index)->number];
}

/* The frames are those that `export --format folded` gives. */
static void append_stack(Rows *rows, uint32_t caller, Site *leaf) {
    const PushEpoch *epoch = rows->epoch;
    g_ptr_array_set_size(rows->path, 0);
    if (!rows->is_of_waits || !caller)
        g_ptr_array_add(rows->path, leaf);
    for (; caller; caller = stack_tree_frame(epoch->selection->stacks, caller)->caller)
        g_ptr_array_add(rows->path, epoch->frame_sites[caller]);
    for (guint i = rows->path->len; i-- > 0;) {
        const Site *site = rows->path->pdata[i];
        if (i + 1 < rows->path->len &&
            site_is_code_of(epoch->sites, site, rows->path->pdata[i + 1]))
            continue;
        for (uint32_t k = 0; k < site->n_frames; k++)
            g_string_append_c(g_string_append(rows->batch, frame_name(rows, site, k)), ',');
    }
    g_string_truncate(rows->batch, rows->batch->len - 1);
}

/* Those of the innermost function of a runtime. Without one, the table's defaults hold. */
static const char *function_columns(Rows *rows, uint32_t caller) {
    const PushEpoch *epoch = rows->epoch;
    const StackTree *stacks = epoch->selection->stacks;
    for (; caller; caller = stack_tree_frame(stacks, caller)->caller)
        if (epoch->frame_sites[caller]->is_function &&
            !runtime_function_is_built_in(
                stack_tree_function(stacks, stack_tree_frame(stacks, caller)))) {
            rows->has_functions = true;
            return rows->functions[site_frame(epoch->sites, epoch->frame_sites[caller], 0)->number];
        }
    return "";
}

static void append_row(Rows *rows, const char *shared, const Cell *cell) {
    const Sites *sites = rows->epoch->sites;
    Site *site = sites->all->pdata[(cell->offset >> 32) - 1];
    Frame leaf = {site->offset, rows->image, (uint32_t)cell->offset};
    const char *symbol = function_name(site_frame(sites, site, 0)->place.function)
                             ? frame_name(rows, site, 0)
                             : "\"\"";
    const Columns *task = &rows->of_task[cell->origin],
                  *meter = &rows->of_meter[rows->is_of_waits ? 0 : cell->event];
    uint64_t id = hash_number(hash_number(hash_frame(rows, &leaf), task->hash), meter->hash);
    g_string_append_printf(rows->batch,
                           "{%s%s%s%s\"symbol\":%s,\"file_offset\":%" PRIu64 ",\"id\":%" PRIu64
                           ",\"samples\":%" PRIu64 ",\"count\":%" PRIu64 ",\"stack\":[",
                           shared, task->json, meter->json, function_columns(rows, leaf.caller),
                           symbol, leaf.offset, id, cell->amount.samples, cell->amount.count);
    append_stack(rows, leaf.caller, site);
    g_string_append(rows->batch, "]}\n");
    rows->samples += cell->amount.samples;
    if (rows->batch->len >= rows->batch_bytes)
        send_batch(rows);
}

/* The order is total, since the server knows a batch that is sent again by its bytes. */
static int compare_cells(const void *left, const void *right) {
    const Cell *a = left, *b = right;
    return ORDER(a->offset, b->offset) ?: ORDER(a->origin, b->origin) ?: ORDER(a->event, b->event);
}

static int compare_minutes(const void *left, const void *right) {
    return ORDER(((const Cell *)left)->event, ((const Cell *)right)->event)
               ?: compare_cells(left, right);
}

static const char *minute_columns(Rows *rows, uint32_t minute) {
    const Slice *slice = manifest_slice(rows->epoch->manifest, minute);
    const Image *image = rows->epoch->selection->images[rows->image];
    Stretch first = stretch_of_slice(rows->epoch->manifest, slice);
    ImageIdText id = image_id_text(&image->id);
    g_autoptr(json_object) object = json_object_new_object();
    json_add_count(object, "time", clickhouse_time(minute_ns(slice)));
    json_add_text(object, "host", first.host);
    json_add_text(object, "run", first.run);
    json_add_count(object, "slice", first.first);
    json_add_text(object, "image", image->path ?: "");
    json_add_text(object, "image_id", image_kind_has_index(image->kind) ? id.text : "");
    return members_of(rows, object);
}

static void finish_minute(Rows *rows) {
    if (rows->offset_sums.n_cells == 0)
        return;
    offset_sums_sort(&rows->offset_sums);
    Cell *cells = rows->offset_sums.cells;
    qsort(cells, rows->offset_sums.n_cells, sizeof(Cell),
          rows->is_of_waits ? compare_minutes : compare_cells);
    const char *shared = NULL;
    for (size_t i = 0; i < rows->offset_sums.n_cells && !rows->failure; i++) {
        if (i == 0 || (rows->is_of_waits && cells[i].event != cells[i - 1].event))
            shared = minute_columns(rows, rows->is_of_waits ? cells[i].event : rows->minute);
        append_row(rows, shared, &cells[i]);
    }
    offset_sums_clear(&rows->offset_sums);
}

/* Groups of CPU samples come in the order of their slices. */
static void sum_group(CountGroup *group, void *data) {
    Rows *rows = data;
    const PushEpoch *epoch = rows->epoch;
    if (rows->failure)
        return;
    if (rows->minutes[group->slice] != rows->minute && !rows->is_of_waits)
        finish_minute(rows);
    rows->minute = rows->minutes[group->slice];
    uint32_t meter = group_meter(epoch->manifest, group);
    uint64_t weight = meter_weight(&g_array_index(epoch->manifest->meters, Meter, meter));
    for (const Count *count = group->counts; count < group->counts + group->n_counts; count++) {
        uint64_t site =
            sites_add(epoch->sites, epoch->selection->images[rows->image], count->offset)->number;
        offset_sums_add(&rows->offset_sums,
                        &(Cell){.offset = site << 32 | count->caller,
                                .origin = rows->origins[group->task],
                                .event = rows->is_of_waits ? rows->minute : rows->events[meter],
                                .amount = count_amount(count, weight)});
    }
}

bool push_rows(const PushEpoch *epoch, ClickHouse *server, uint64_t batch_bytes, uint64_t *samples,
               GError **error) {
    g_auto(Rows) rows = {.epoch = epoch,
                         .server = server,
                         .batch_bytes = batch_bytes,
                         .is_of_waits = manifest_is_of_waits(epoch->manifest),
                         .batch = g_string_new(NULL),
                         .strings = g_string_chunk_new(4 * KIB),
                         .path = g_ptr_array_new()};
    describe_tasks(&rows);
    describe_meters(&rows);
    find_minutes(&rows);
    hash_frames(&rows);
    quote_frames(&rows);
    for (; rows.image < epoch->manifest->images->len && !rows.failure; rows.image++) {
        if (!part_selection_visit(epoch->selection, rows.image, sum_group, &rows, error)) {
            g_clear_error(&rows.failure);
            return false;
        }
        finish_minute(&rows);
    }
    send_batch(&rows);
    if (rows.failure) {
        g_propagate_error(error, rows.failure);
        return false;
    }
    *samples += rows.samples;
    return true;
}
