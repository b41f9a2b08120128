/* The input is a block with its header, and then what a block holds, in each decoder in turn. */
#include "tests/fuzz/parts.h"
#include "tests/lib/store/history.h"

static JournalRecord *model;
static PartSummary model_summary;

/* Every count gains a caller that is a function of a runtime. */
static void add_functions(JournalRecord *record) {
    static const RuntimeFunction functions[] = {{LANGUAGE_PYTHON, "Cart.total", "/cart.py", 10},
                                                {LANGUAGE_JAVA, "Orders.price", NULL, 0}};
    for (guint i = 0; i < record->counts->len; i++) {
        RecordCount *count = &g_array_index(record->counts, RecordCount, i);
        uint32_t number =
            function_table_add(stack_tree_functions(record->stacks), &functions[i % 2]);
        Frame frame = frame_of_function(number, i, i % 3 == 0);
        frame.caller = count->caller;
        count->caller = stack_tree_add(record->stacks, &frame);
    }
}

/* Tables that list kinds of tasks. Their second slice leaves their summary as the model's. */
static void seed_kinds(void) {
    g_autoptr(JournalRecord) record = seeded_record(1, 30);
    add_functions(record);
    g_string_free(journal_record_encode(record), TRUE);
    Manifest *manifest = record->manifest;
    Slice second = *manifest_slice(manifest, 0);
    second.n_meters = 0;
    manifest_add_slice(manifest, &second, NULL);
    for (uint32_t i = 0, n = manifest->tasks->len; i < 2 * n; i++) {
        Task task = *manifest_task(manifest, i);
        task.tid ^= (int32_t)(i + 1);
        manifest_add_task(manifest, &task);
    }
    g_autoptr(GString) bytes = g_string_new(NULL);
    manifest_encode(manifest, bytes);
    auto_fd int fd = fuzz_file(bytes->str, bytes->len);
    Extent rest = {fd, 0, bytes->len};
    require(summary_read(&rest, &model_summary, NULL));
    g_autoptr(GString) tables = block_read(&rest, BLOCK_TABLES, NULL, NULL);
    require(tables);
    fuzz_seed(tables->str, tables->len);
}

void fuzz_prepare(void) {
    fuzz_compresses = true;
    seed_kinds();
    model = seeded_record(1, 30);
    add_functions(model);
    g_autoptr(GString) bytes = journal_record_encode(model);
    auto_fd int fd = fuzz_file(bytes->str, bytes->len);
    for (Extent rest = {fd, 0, bytes->len}; rest.at < rest.end;) {
        const char *start = bytes->str + rest.at;
        g_autoptr(GString) payload = block_read(&rest, start[strlen(BLOCK_MAGIC)], NULL, NULL);
        require(payload);
        fuzz_seed(start, bytes->str + rest.at - start);
        fuzz_seed(payload->str, payload->len);
    }
    fuzz_compresses = false;
}

static Extent wrap(BlockKind kind, const uint8_t *data, size_t size) {
    g_autoptr(GString) block = g_string_new(NULL);
    block_append(block, kind, NULL, data, size);
    return (Extent){fuzz_file(block->str, block->len), 0, block->len};
}

static void read_block(const uint8_t *data, size_t size) {
    auto_fd int fd = fuzz_file(data, size);
    Extent extent = {fd, 0, size};
    g_autoptr(GString) payload = block_read(&extent, size > 3 ? data[3] : 0, NULL, NULL);
    require(extent.at <= size && (!payload || payload->str[payload->len] == '\0'));
}

static void read_tables(const uint8_t *data, size_t size) {
    PartSummary summary;
    Extent extent = wrap(BLOCK_SUMMARY, data, size);
    if (summary_read(&extent, &summary, NULL))
        require(summary.first_sequence <= summary.last_sequence);
    fd_clear(&extent.fd);

    extent = wrap(BLOCK_TABLES, data, size);
    g_autoptr(Manifest) manifest =
        manifest_read(&extent, &model_summary, size % 2 ? KINDS_OF_TASKS : EACH_TASK, NULL);
    if (manifest)
        check_manifest(manifest);
    fd_clear(&extent.fd);
}

static void read_body(const uint8_t *data, size_t size, Manifest *manifest) {
    CountLimits limits = {.slices = manifest_slice(manifest, 0),
                          .n_slices = manifest->slices->len,
                          .n_tasks = manifest->tasks->len,
                          .n_frames = manifest->n_frames};
    Extent extent = wrap(BLOCK_COUNTS, data, size);
    counts_read(extent, &limits, NULL, check_group, manifest, NULL);
    fd_clear(&extent.fd);

    extent = wrap(BLOCK_STACKS, data, size);
    g_autoptr(StackTree) stacks = stack_tree_read(extent, manifest, NULL);
    if (stacks)
        check_stacks(stacks, manifest);
    fd_clear(&extent.fd);
}

void fuzz_one(const uint8_t *data, size_t size) {
    read_block(data, size);
    read_tables(data, size);
    read_body(data, size, model->manifest);
}
