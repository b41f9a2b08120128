/* The store's thread while it thins. */
#include <fcntl.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "daemon/storing/store_thread.h"
#include "tests/lib/store/history.h"

static GAsyncQueue *started; /* gives the keeper to the first thinning */
static JournalRecord *late;
static bool is_thinning, synced_while_thinning, acknowledged;

static void on_synced(const GError *error, void *data) {
    *(bool *)data = !error;
}

/* Only thinning reads an epoch's samples. */
int openat(int fd, const char *file, int oflag, ...) {
    va_list rest;
    va_start(rest, oflag);
    mode_t mode = oflag & O_CREAT ? va_arg(rest, mode_t) : 0;
    va_end(rest);
    if (!(oflag & O_CREAT) && g_str_has_suffix(file, ".samples") && started && late) {
        StoreThread *store_thread = g_async_queue_pop(started);
        store_thread_append(store_thread, g_steal_pointer(&late));
        store_thread_request(store_thread, (StoreThreadRequest){.action = STORE_THREAD_SYNC},
                             on_synced, &acknowledged);
        is_thinning = true;
    }
    return (int)syscall(SYS_openat, fd, file, oflag, mode);
}

int renameat(int oldfd, const char *old, int newfd, const char *new) {
    is_thinning &= !g_str_has_suffix(new, ".thinned");
    return (int)syscall(SYS_renameat2, oldfd, old, newfd, new, 0);
}

int fdatasync(G_GNUC_UNUSED int fildes) {
    synced_while_thinning |= is_thinning;
    return 0;
}

static void a_slice_and_a_dump_do_not_wait_for_thinning(G_GNUC_UNUSED void **state) {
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

    assert_true(synced_while_thinning && acknowledged);
    g_autofree char *thinned = first_in("epochs", ".thinned");
    assert_non_null(thinned);
    g_auto(History) history = history_read();
    assert_string_equal(history.numbers->str, "1 2 1000 1001");
    assert_int_equal(history_at(&history, 3)->digest, expected_in(1001).digest);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        store_test(a_slice_and_a_dump_do_not_wait_for_thinning),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
