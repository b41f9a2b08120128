/* The input replaces one file of a store that has a folded day, an epoch, a journal and a saved
 * range; its first byte says which. The store is then checked, reported on and folded. */
#include "lib/format/layout.h"
#include "lib/query/query.h"
#include "lib/retention/thin.h"
#include "lib/store/check.h"
#include "lib/store/saved.h"
#include "tests/fuzz/fuzz.h"
#include "tests/support/scripted_store.h"

#define COUNTS                                             \
    "wait t app f 10000 ran=0 from=app:g+1,lib:0x10\n"     \
    "wait v lib 0x20 2500 state=lock n=1 from=app:g+2\n"   \
    "exact cycles 900\nexact cycles 70 cpu=3 running=50\n" \
    "count t app f+1 3 from=app:g+1,lib:0x10\n"            \
    "count t lib 0x20 4 from=app:g+2\n"

static const char script[] =
    "event cpu-clock running=50\n"
    "task t pid=1 app=/app cgroup=/system.slice/a.service\n"
    "task v pid=1 tid=2 app=/app\n"
    "waits on\n"
    "image app path=/app\n"
    "image lib kind=unverified path=/lib\n"
    "symbol app f 0x401000 0x10\n"
    "symbol app g 0x401010 0x10\n"
    "slice 2026-03-01T10:00:00Z stacks=1\n" COUNTS "slice 2026-03-01T11:00:00Z stacks=1\n" COUNTS
    "thin\n"
    "slice 2026-03-01T12:00:00Z stacks=1\n" COUNTS "slice 2026-03-01T12:00:10Z stacks=1\n" COUNTS
    "seal\n"
    "slice 2026-03-01T13:00:00Z stacks=1\n" COUNTS "slice 2026-03-01T13:00:10Z stacks=1\n" COUNTS
    "slice 2026-03-01T13:00:20Z\n"
    "waits off\n"
    "slice 2026-03-01T13:00:30Z\n";

static GPtrArray *names, *contents; /* of the files */

static void add_files(const char *name) {
    g_autoptr(GPtrArray) inner = folder_list(fuzz_folder_fd, name, NULL);
    for (guint i = 0; inner && i < inner->len; i++) {
        g_autofree char *path = g_build_filename(name, inner->pdata[i], NULL);
        add_files(path);
    }
    auto_fd int fd = file_open_regular(fuzz_folder_fd, name);
    size_t size;
    g_autofree char *bytes = fd >= 0 ? fd_read_all(fd, MIB, &size) : NULL;
    if (!bytes)
        return;
    g_autoptr(GString) seed = g_string_new_len(bytes, (gssize)size);
    g_string_prepend_c(seed, (char)names->len);
    fuzz_seed(seed->str, seed->len);
    g_ptr_array_add(names, g_strdup(name));
    g_ptr_array_add(contents, g_bytes_new(bytes, size));
}

void fuzz_prepare(void) {
    require(scripted_store_write(fuzz_folder, script, NULL));
    g_autoptr(Store) store = store_open(fuzz_folder, NULL);
    require(saved_create(store, "kept", (SavedRange){0, 1}, NULL));
    names = g_ptr_array_new();
    contents = g_ptr_array_new();
    add_files(STORE_EPOCHS);
    add_files(STORE_JOURNAL);
    add_files(STORE_SAVED);
}

static void thin_and_discard(void) {
    g_autoptr(Store) store = store_open(fuzz_folder, NULL);
    g_autoptr(GPtrArray) warnings = g_ptr_array_new_with_free_func(g_free);
    guint n = 0;
    while (store && n < store->parts->len && part_epoch_name(store->parts->pdata[n]))
        n++;
    g_autoptr(GPtrArray) before = n ? folder_list(store->epochs_fd, ".", NULL) : NULL;
    ThinOptions options = {.bytes = KIB, .room_bytes = MIB};
    if (n == 0 || !thin_parts(store, 0, n, &options, warnings, NULL))
        return;
    g_autoptr(GPtrArray) epochs = folder_list(store->epochs_fd, ".", NULL);
    for (guint i = 0; i < epochs->len; i++)
        if (!g_ptr_array_find_with_equal_func(before, epochs->pdata[i], g_str_equal, NULL))
            require(tree_remove(store->epochs_fd, epochs->pdata[i], NULL));
}

static void report(Keys keys, StackDetail stacks) {
    const char *const stores[] = {fuzz_folder, NULL};
    Query query = {
        {.stores = stores, .range = {TIME_EARLIEST, TIME_LATEST}}, keys, .stacks = stacks};
    profile_free(query_run(&query, NULL));
    query.selection.samples = SAMPLES_OF_WAITS;
    query.waits = (WaitOptions){IDLE_HIDDEN, .gives_variance = stacks == FRAMES_NONE};
    keys_add(&query.keys, KEY_STATE);
    profile_free(query_run(&query, NULL));
}

void fuzz_one(const uint8_t *data, size_t size) {
    if (size == 0)
        return;
    guint chosen = data[0] % names->len;
    fuzz_replace(names->pdata[chosen], data + 1, size - 1);

    g_auto(CheckResult) result = {0};
    store_check(fuzz_folder, &result, NULL);
    report((Keys){{KEY_TIME, KEY_APP}, 2}, FRAMES_NONE);
    report((Keys){{KEY_SYMBOL, KEY_THREAD, KEY_HOST, KEY_UNIT}, 4}, FRAMES_REAL);
    thin_and_discard();

    const void *bytes = g_bytes_get_data(contents->pdata[chosen], &size);
    fuzz_replace(names->pdata[chosen], bytes, size);
}
