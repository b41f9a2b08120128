/* The store's thread while it folds. */
#include <sys/syscall.h>
#include <unistd.h>

#include "daemon/storing/store_thread.h"
#include "tests/lib/store/history.h"

static GAsyncQueue *started; /* gives the keeper to the first fold */
static JournalRecord *late;
static bool is_folding, synced_while_folding, acknowledged;

static void on_synced(const GError *error, void *data) {
    *(bool *)data = !error;
}

/* A fold begins each layer by emptying its scratch file. */
int ftruncate(int fd, off_t length) {
    if (started && late) {
        StoreThread *store_thread = g_async_queue_pop(started);
        store_thread_append(store_thread, g_steal_pointer(&late));
        store_thread_request(store_thread, (StoreThreadRequest){.action = STORE_THREAD_SYNC},
                             on_synced, &acknowledged);
        is_folding = true;
    }
    return (int)syscall(SYS_ftruncate, fd, length);
}

int renameat(int oldfd, const char *old, int newfd, const char *new) {
    is_folding &= !g_str_has_suffix(new, ".hourly");
    return (int)syscall(SYS_renameat2, oldfd, old, newfd, new, 0);
}

int fdatasync(G_GNUC_UNUSED int fildes) {
    synced_while_folding |= is_folding;
    return 0;
}

static void a_slice_and_a_dump_do_not_wait_for_a_fold(G_GNUC_UNUSED void **state) {
    StoreWriter *writer = writer_open();
    assert_true(append_slices(writer, 1, 2) && store_writer_seal(writer, NULL) &&
                append_slices(writer, 1000, 1000));
    late = seeded_record(1001, USUAL_COUNTS);

    sd_event *loop;
    assert_true(sd_event_new(&loop) >= 0);
    Config config = {.store = store_path,
                     .rotate_ns = NS_PER_DAY,
                     .rotate_bytes = GIB,
                     .fold_age_ns = NS_PER_HOUR,
                     .max_age_ns = 3650 * NS_PER_DAY,
                     .max_bytes = GIB};
    started = g_async_queue_new();
    g_autoptr(HeldImages) held_images = held_images_new();
    StoreThread *store_thread = store_thread_new(loop, &config, store_fd, writer, held_images);
    g_async_queue_push(started, store_thread);
    store_thread_free(store_thread);
    sd_event_unref(loop);
    g_clear_pointer(&started, g_async_queue_unref);

    assert_true(synced_while_folding && acknowledged);
    g_autofree char *folded = first_in("epochs", ".hourly");
    g_auto(History) history = history_read();
    assert_string_equal(history.numbers->str, "1 2 1000 1001");
    assert_int_equal(history_at(&history, 3)->digest, expected_in(1001).digest);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        store_test(a_slice_and_a_dump_do_not_wait_for_a_fold),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
