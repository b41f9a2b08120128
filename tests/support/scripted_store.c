#include "tests/support/scripted_store.h"

#include <fcntl.h>

#include "lib/base/files.h"
#include "lib/exact/exact_counts.h"
#include "lib/format/layout.h"
#include "lib/format/path_links.h"
#include "lib/format/wait_record.h"
#include "lib/retention/sweep.h"
#include "lib/retention/thin.h"
#include "lib/store/images.h"
#include "lib/store/writer.h"
#include "lib/unwind/cfi_bounds.h"

#define LINK_ADDRESS 0x400000

typedef struct {
    ImageId id;
    ImageKind kind;
    const char *path;
    SymbolIndex *index;
} ScriptImage;

typedef struct {
    int fd;
    StoreWriter *writer;
    Host host;
    GArray *meters;
    GHashTable *tasks, *images, *functions; /* by name */
    JournalRecord *record;
    bool has_links;            /* the record */
    uint64_t wait_interval_ns; /* 0 while waits are not sampled */
    const char *no_waits;
    char **words; /* of the current line */
} Script;

static const char *option(const Script *script, const char *key, const char *otherwise) {
    bool has_operand = !g_str_equal(script->words[0], "thin");
    for (char **word = script->words + 1 + has_operand; *word; word++)
        if (g_str_has_prefix(*word, key) && (*word)[strlen(key)] == '=')
            return *word + strlen(key) + 1;
    return otherwise;
}

static int64_t number(const Script *script, const char *key, int64_t otherwise) {
    const char *text = option(script, key, NULL);
    return text ? g_ascii_strtoll(text, NULL, 0) : otherwise;
}

static guint find_meter(const Script *script, const char *event) {
    guint i = 0;
    while (event && i < script->meters->len &&
           !g_str_equal(g_array_index(script->meters, Meter, i).event, event))
        i++;
    return i;
}

static bool end_slice(Script *script, GError **error) {
    g_autoptr(JournalRecord) record = g_steal_pointer(&script->record);
    if (record && record->waits)
        wait_record_finish(record->waits);
    return !record || store_writer_append(script->writer, record, error);
}

static bool on_host(Script *script, G_GNUC_UNUSED GError **error) {
    script->host.name = script->words[1];
    return true;
}

static bool on_event(Script *script, G_GNUC_UNUSED GError **error) {
    guint i = find_meter(script, script->words[1]);
    g_array_set_size(script->meters, MAX(script->meters->len, i + 1));
    g_array_index(script->meters, Meter, i) = (Meter){.event = script->words[1],
                                                      .period = number(script, "period", 1000),
                                                      .enabled_ns = 100,
                                                      .running_ns = number(script, "running", 100),
                                                      .throttled = number(script, "throttled", 0)};
    return true;
}

static bool on_task(Script *script, G_GNUC_UNUSED GError **error) {
    Task task = {.pid = (int32_t)number(script, "pid", PID_UNKNOWN),
                 .born_ms = number(script, "born", 0),
                 .started_ms = number(script, "started", 0),
                 .comm = option(script, "comm", script->words[1]),
                 .app = option(script, "app", NULL),
                 .cgroup = option(script, "cgroup", NULL),
                 .command = option(script, "command", NULL),
                 .ancestors = option(script, "ancestors", NULL),
                 .user_name = option(script, "user", NULL),
                 .container_name = option(script, "container", NULL),
                 .job = option(script, "job", NULL),
                 .rank = option(script, "rank", NULL)};
    task.tid = (int32_t)number(script, "tid", task.pid);
    if (number(script, "uid", 0) >= 0)
        task.user = (User){number(script, "contained", 0) ? USER_IN_CONTAINER : USER_OF_HOST,
                           (uint32_t)number(script, "uid", 0)};
    task.thread_comm = option(script, "thread", task.comm);
    g_hash_table_insert(script->tasks, script->words[1], g_memdup2(&task, sizeof task));
    return true;
}

static void script_image_free(void *data) {
    ScriptImage *image = data;
    symbol_index_free(image->index);
    g_free(image);
}

static bool read_elf(ScriptImage *image, const char *path, bool with_bounds, GError **error) {
    auto_fd int fd = file_open_regular(AT_FDCWD, path);
    if (fd < 0)
        return FAIL_ERRNO(error, "cannot open %s", path);
    g_autoptr(ElfImage) elf = elf_image_open(fd, error);
    return elf && elf_image_identify(elf, &image->id, error) &&
           (image->index = elf_image_read_index(elf, error)) &&
           (!with_bounds || cfi_add_unnamed_functions(elf, image->index) ||
            FAIL(error, ERROR_FAILED, "%s has no unnamed functions", path));
}

static bool on_image(Script *script, GError **error) {
    static const char *const kinds[] = {"file", "kernel",     "module", "vdso",
                                        "jit",  "unverified", "label",  "unknown"};
    const char *name = script->words[1], *elf = option(script, "elf", NULL);
    ScriptImage *image = g_new0(ScriptImage, 1);
    g_hash_table_insert(script->images, script->words[1], image);
    image->path = option(script, "path", elf);
    if (elf)
        return read_elf(image, elf, option(script, "bounds", NULL), error);
    while (image->kind < IMAGE_UNKNOWN &&
           !g_str_equal(kinds[image->kind], option(script, "kind", "file")))
        image->kind++;
    image->id = image_id_derive(image->kind, name, strlen(name));
    image->index = symbol_index_new();
    image->index->coverage = SYMBOLS_FULL;
    if (image->kind == IMAGE_FILE)
        g_array_append_vals(image->index->segments, &(ImageSegment){0, GIB, LINK_ADDRESS}, 1);
    return true;
}

static bool on_symbol(Script *script, GError **error) {
    ScriptImage *image = g_hash_table_lookup(script->images, script->words[1]);
    if (!image)
        return FAIL(error, ERROR_USAGE, "no such image");
    Symbol symbol = {.address = g_ascii_strtoull(script->words[3], NULL, 0),
                     .size = (uint32_t)g_ascii_strtoull(script->words[4], NULL, 0),
                     .name = (uint32_t)image->index->names->len};
    g_string_append_len(image->index->names, script->words[2],
                        (gssize)strlen(script->words[2]) + 1);
    g_array_append_val(image->index->symbols, symbol);
    return true;
}

static bool on_function(Script *script, GError **error) {
    RuntimeFunction function = {LANGUAGE_PYTHON, option(script, "name", script->words[1]),
                                option(script, "file", NULL), number(script, "line", 0)};
    while (!g_str_equal(language_name(function.language), option(script, "language", "python")))
        if (++function.language == N_LANGUAGES)
            return FAIL(error, ERROR_USAGE, "no such language");
    g_hash_table_insert(script->functions, script->words[1], runtime_function_copy(&function));
    return true;
}

static bool on_slice(Script *script, GError **error) {
    g_autoptr(GDateTime) start = g_date_time_new_from_iso8601(script->words[1], NULL);
    if (!start)
        return FAIL(error, ERROR_USAGE, "no ISO 8601 time");
    if (!end_slice(script, error))
        return false;
    script->record = journal_record_new();
    script->has_links = number(script, "links", 1);
    uint64_t duration_ns = number(script, "seconds", 10) * NS_PER_SECOND;
    Slice slice = {.start_ns = g_date_time_to_unix(start) * (int64_t)NS_PER_SECOND,
                   .duration_ns = duration_ns,
                   .host = manifest_add_host(script->record->manifest, &script->host),
                   .flags = (number(script, "per-cpu", 0) ? SLICE_PER_CPU : 0) |
                            (number(script, "stacks", 0) ? SLICE_STACKS : 0) |
                            (number(script, "command", 0) ? SLICE_COMMAND : 0),
                   .busy_ns = duration_ns / 100 * number(script, "busy", 50),
                   .capacity_ns = duration_ns,
                   .gap_ns = number(script, "unsampled", 0) * NS_PER_SECOND,
                   .lost = number(script, "lost", 0),
                   .n_meters = script->meters->len,
                   .no_waits = script->no_waits};
    manifest_add_slice(script->record->manifest, &slice, (const void *)script->meters->data);
    if (script->wait_interval_ns)
        script->record->waits =
            wait_record_new(script->record->manifest, script->wait_interval_ns, duration_ns);
    return true;
}

static bool parse_offset(const SymbolIndex *index, const char *text, uint64_t *offset) {
    size_t length = g_ascii_isdigit(*text) ? 0 : strcspn(text, "+");
    *offset = g_ascii_strtoull(text + length, NULL, 0);
    for (guint i = 0; length && i < index->symbols->len; i++) {
        const Symbol *symbol = &g_array_index(index->symbols, Symbol, i);
        const char *name = symbol_index_name(index, symbol);
        if (strncmp(name, text, length) != 0 || name[length])
            continue;
        const ImageSegment *segment = (const void *)index->segments->data;
        *offset +=
            symbol->address - (index->segments->len ? segment->address - segment->offset : 0);
        return true;
    }
    return length == 0;
}

static uint32_t add_image(const Script *script, const ScriptImage *image, const char *path,
                          uint32_t task) {
    uint32_t index = manifest_add_image(script->record->manifest, &image->id, image->kind, path);
    if (script->has_links && path && image->kind == IMAGE_FILE)
        manifest_link_path(script->record->manifest, index, path, task);
    return index;
}

static uint32_t add_function_frame(StackTree *stacks, const RuntimeFunction *function,
                                   const char *line, uint32_t caller) {
    Frame frame = frame_of_function(function_table_add(stack_tree_functions(stacks), function),
                                    g_ascii_strtoull(line, NULL, 10), g_str_has_suffix(line, "i"));
    frame.caller = caller;
    return stack_tree_add(stacks, &frame);
}

static bool parse_callers(const Script *script, uint32_t task, uint32_t *caller) {
    g_auto(GStrv) callers = g_strsplit(option(script, "from", ""), ",", -1);
    for (char **text = callers; *text; text++) {
        g_auto(GStrv) halves = g_strsplit(*text, ":", 2);
        const RuntimeFunction *function = g_hash_table_lookup(script->functions, halves[0] ?: "");
        if (function) {
            *caller =
                add_function_frame(script->record->stacks, function, halves[1] ?: "0", *caller);
            continue;
        }
        const ScriptImage *image =
            halves[0] ? g_hash_table_lookup(script->images, halves[0]) : NULL;
        Frame frame = {.caller = *caller};
        if (!image || !parse_offset(image->index, halves[1] ?: "0", &frame.offset))
            return false;
        frame.image = add_image(script, image, image->path, task);
        *caller = stack_tree_add(script->record->stacks, &frame);
    }
    return true;
}

static bool on_count(Script *script, GError **error) {
    const Task *task = g_hash_table_lookup(script->tasks, script->words[1]);
    const ScriptImage *image = g_hash_table_lookup(script->images, script->words[2]);
    RecordCount count = {.samples = g_ascii_strtoull(script->words[4], NULL, 0),
                         .cpu = (int16_t)number(script, "cpu", CPU_ANY),
                         .meter = find_meter(script, option(script, "event", NULL))};
    if (!task || !image || !script->record || count.meter >= script->meters->len ||
        !parse_offset(image->index, script->words[3], &count.offset))
        return FAIL(error, ERROR_USAGE, "no such task, image, slice, event or symbol");
    count.task = manifest_add_task(script->record->manifest, task);
    if (!parse_callers(script, count.task, &count.caller))
        return FAIL(error, ERROR_USAGE, "no such image or symbol among the callers");
    count.image = add_image(script, image, option(script, "path", image->path), count.task);
    Manifest *manifest = script->record->manifest;
    int64_t start_ns = manifest_slice(manifest, 0)->start_ns;
    if (option(script, "last-ms", NULL))
        manifest_image(manifest, count.image)->sampled =
            (Span){start_ns + (int64_t)(number(script, "first-ms", 0) * NS_PER_MS),
                   start_ns + (int64_t)(number(script, "last-ms", 0) * NS_PER_MS)};
    g_array_append_val(script->record->counts, count);
    return true;
}

static bool on_exact(Script *script, GError **error) {
    if (!script->record)
        return FAIL(error, ERROR_USAGE, "no slice");
    Slice *slice = manifest_slice(script->record->manifest, 0);
    uint64_t us = slice->duration_ns / NS_PER_US, percent = number(script, "running", 100);
    ExactCount count = {
        script->words[1],
        (int32_t)number(script, "cpu", 0),
        {g_ascii_strtoull(script->words[2], NULL, 0), us, us / 100 * percent, percent ? 0 : us}};
    g_autoptr(GArray) counts = g_array_new(FALSE, FALSE, sizeof(ExactCount));
    exact_counts_get(slice, g_array_append_val(counts, count), NULL);
    exact_counts_set(script->record->manifest, slice, counts);
    return true;
}

static bool on_waits(Script *script, G_GNUC_UNUSED GError **error) {
    bool is_on = g_str_equal(script->words[1], "on");
    script->wait_interval_ns = is_on ? number(script, "interval-ms", 1000) * NS_PER_MS : 0;
    script->no_waits = is_on ? NULL : option(script, "why", NO_WAITS_OFF);
    return true;
}

static bool on_wait(Script *script, GError **error) {
    const Task *known = g_hash_table_lookup(script->tasks, script->words[1]);
    const ScriptImage *image = g_hash_table_lookup(script->images, script->words[2]);
    RecordCount key = {.samples = g_ascii_strtoull(script->words[4], NULL, 0) * NS_PER_MS};
    if (!known || !image || !script->record || !script->record->waits ||
        !parse_offset(image->index, script->words[3], &key.offset))
        return FAIL(error, ERROR_USAGE, "no such task, image or symbol, or no slice with waits");
    Task task = *known;
    task.wait = (TaskWait){WAIT_RUNNABLE, .is_throttled = number(script, "throttled", 0),
                           .has_run = number(script, "ran", 1)};
    while (!g_str_equal(wait_state_name(task.wait.state), option(script, "state", "sleep")))
        if (++task.wait.state == N_WAIT_STATES)
            return FAIL(error, ERROR_USAGE, "no such state");
    Script own = *script;
    own.record = script->record->waits;
    key.task = manifest_add_task(own.record->manifest, &task);
    if (!parse_callers(&own, key.task, &key.caller))
        return FAIL(error, ERROR_USAGE, "no such image or symbol among the callers");
    key.image = add_image(&own, image, image->path, key.task);
    RecordCount counts[2];
    wait_counts_make(&key, number(script, "n", (int64_t)(key.samples / script->wait_interval_ns)),
                     counts);
    g_array_append_vals(own.record->counts, counts, 2);
    return true;
}

static bool on_seal(Script *script, GError **error) {
    return end_slice(script, error) && store_writer_seal(script->writer, error);
}

static bool save_indexes(const Script *script, GError **error) {
    g_autoptr(GList) images = g_hash_table_get_values(script->images);
    for (const GList *link = images; link; link = link->next) {
        const ScriptImage *image = link->data;
        if (image_kind_has_index(image->kind) &&
            !store_index_save(script->fd, &image->id, image->index, error))
            return false;
    }
    return true;
}

static bool on_thin(Script *script, GError **error) {
    if (!on_seal(script, error) || !save_indexes(script, error))
        return false;
    ThinOptions options = {.bytes = (uint64_t)number(script, "bytes", -1),
                           .room_bytes = GIB,
                           .seed = (uint64_t)number(script, "seed", 1)};
    g_autoptr(Store) before = store_open_fd(script->fd, ".", error);
    if (!before || !thin_parts(before, 0, before->parts->len, &options, before->warnings, error))
        return false;
    g_autoptr(Store) after = store_open_fd(script->fd, ".", error);
    return after && sweep_leftovers(after, 0, error);
}

static bool on_digest(Script *script, GError **error) {
    g_autoptr(Store) store = on_seal(script, error) ? store_open_fd(script->fd, ".", error) : NULL;
    return store && thin_to_digest(store, store->parts->pdata[store->parts->len - 1],
                                   &(ThinOptions){.room_bytes = GIB}, error);
}

static bool run_line(Script *script, GError **error) {
    static const struct {
        const char *name;
        guint n_words;
        bool (*run)(Script *script, GError **error);
    } commands[] = {{"host", 2, on_host},         {"event", 2, on_event},  {"task", 2, on_task},
                    {"image", 2, on_image},       {"slice", 2, on_slice},  {"count", 5, on_count},
                    {"symbol", 5, on_symbol},     {"seal", 1, on_seal},    {"thin", 1, on_thin},
                    {"function", 2, on_function}, {"waits", 2, on_waits},  {"wait", 5, on_wait},
                    {"exact", 3, on_exact},       {"digest", 1, on_digest}};
    for (char **word = script->words; *word; word++) {
        g_autofree char *escaped = *word;
        *word = g_strcompress(escaped);
    }
    for (size_t i = 0; i < G_N_ELEMENTS(commands); i++)
        if (g_strcmp0(script->words[0], commands[i].name) == 0 &&
            g_strv_length(script->words) >= commands[i].n_words)
            return commands[i].run(script, error);
    return FAIL(error, ERROR_USAGE, "no such command, or too few words");
}

bool scripted_store_write(const char *path, const char *text, GError **error) {
    g_mkdir_with_parents(path, STORE_FOLDER_MODE);
    auto_fd int fd = folder_open(AT_FDCWD, path);
    if (fd < 0)
        return FAIL_ERRNO(error, "cannot make %s", path);
    g_autoptr(StoreWriter) writer = store_writer_open(fd, path, error);
    g_autoptr(GPtrArray) all_words = g_ptr_array_new_with_free_func((GDestroyNotify)g_strfreev);
    g_autoptr(GArray) meters = g_array_new(FALSE, TRUE, sizeof(Meter));
    g_autoptr(GHashTable) tasks = g_hash_table_new_full(g_str_hash, g_str_equal, NULL, g_free);
    g_autoptr(GHashTable) images =
        g_hash_table_new_full(g_str_hash, g_str_equal, NULL, script_image_free);
    g_autoptr(GHashTable) functions = g_hash_table_new_full(g_str_hash, g_str_equal, NULL, g_free);
    Script script = {fd,        writer,        {"web1", "Test CPU", "6.1.0", "x86_64"},
                     meters,    tasks,         images,
                     functions, .record = NULL};
    g_autofree char *lines = g_strdup(text);
    char *rest = lines;
    for (char *line; writer && (line = strsep(&rest, "\n"));) {
        if (!*g_strstrip(line))
            continue;
        bool parsed = g_shell_parse_argv(line, NULL, &script.words, error);
        if (parsed)
            g_ptr_array_add(all_words, script.words);
        if (!parsed || !run_line(&script, error)) {
            g_prefix_error(error, "%s: ", line);
            journal_record_free(script.record);
            return false;
        }
    }
    return writer && end_slice(&script, error) && save_indexes(&script, error);
}
