#include "kernel-interface/records/ring.h"

#include <glib.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <sys/mman.h>
#include <unistd.h>

#include <cmocka.h>

#include "lib/base/files.h"

#define RING_BYTES 65536

static Ring ring_new(void) {
    auto_fd int fd = memfd_create("ring", MFD_CLOEXEC);
    assert_int_equal(ftruncate(fd, getpagesize() + RING_BYTES), 0);
    Ring ring;
    assert_true(ring_map(&ring, fd, RING_BYTES));
    return ring;
}

static uint8_t filling(uint32_t number, size_t at) {
    return (uint8_t)(number * 31 + at + (at >> 8));
}

/* Writes as the kernel does; false if there is no room. The number serves as the type. */
static bool produce(Ring *ring, uint32_t number, uint16_t size) {
    uint64_t head = ring->control->data_head;
    if (head + size - ring->control->data_tail > RING_BYTES)
        return false;
    uint8_t *data = (uint8_t *)ring->data;
    struct perf_event_header header = {.type = number, .size = size};
    memcpy(data + head % RING_BYTES, &header, sizeof header);
    for (size_t at = sizeof header; at < size; at++)
        data[(head + at) % RING_BYTES] = filling(number, at);
    ring->control->data_head = head + size;
    return true;
}

static void consume(Ring *ring, uint32_t number) {
    const struct perf_event_header *header = ring_peek(ring);
    assert_non_null(header);
    assert_int_equal(header->type, number);
    size_t at = sizeof *header;
    while (at < header->size && ((const uint8_t *)header)[at] == filling(number, at))
        at++;
    assert_int_equal(at, header->size);
    ring_advance(ring, header);
}

static void records_of_any_size_come_whole_and_in_order(G_GNUC_UNUSED void **state) {
    g_autoptr(GRand) random = g_rand_new_with_seed(1);
    Ring ring = ring_new();
    uint32_t written = 0, taken = 0;
    while (ring.tail < 100 * RING_BYTES) {
        while (produce(&ring, written, 8 * g_rand_int_range(random, 1, written % 50 ? 40 : 8192)))
            written++;
        ring_refresh(&ring);
        for (int n = g_rand_int_range(random, 1, 300); n > 0 && taken < written; n--)
            consume(&ring, taken++);
        ring_release(&ring);
    }
    while (taken < written)
        consume(&ring, taken++);
    assert_null(ring_peek(&ring));
    ring_unmap(&ring);
}

static void a_record_may_wrap_at_each_of_its_words(G_GNUC_UNUSED void **state) {
    Ring ring = ring_new();
    for (uint32_t before_end = 8; before_end <= 56; before_end += 8) {
        ring.tail = ring.control->data_head = (UINT64_C(1) << 32) - before_end;
        ring_release(&ring);
        assert_true(produce(&ring, before_end, 48));
        ring_refresh(&ring);
        consume(&ring, before_end);
        assert_null(ring_peek(&ring));
    }
    ring_unmap(&ring);
}

static void room_is_given_back_only_on_release(G_GNUC_UNUSED void **state) {
    Ring ring = ring_new();
    assert_true(produce(&ring, 0, RING_BYTES / 2) && produce(&ring, 1, RING_BYTES / 2));
    assert_null(ring_peek(&ring));
    ring_refresh(&ring);
    consume(&ring, 0);
    assert_false(produce(&ring, 2, 8));
    ring_release(&ring);
    assert_true(produce(&ring, 2, 8));
    ring_unmap(&ring);
}

static void an_impossible_size_empties_the_ring_and_reading_goes_on(G_GNUC_UNUSED void **state) {
    Ring ring = ring_new();
    const uint16_t sizes[] = {0, 4, 4096};
    for (uint32_t i = 0; i < G_N_ELEMENTS(sizes); i++) {
        assert_true(produce(&ring, 0, 64));
        ((struct perf_event_header *)(ring.data + ring.tail))->size = sizes[i];
        ring_refresh(&ring);
        assert_null(ring_peek(&ring));
        assert_true(produce(&ring, i, 64));
        ring_refresh(&ring);
        consume(&ring, i);
    }
    ring_unmap(&ring);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(records_of_any_size_come_whole_and_in_order),
        cmocka_unit_test(a_record_may_wrap_at_each_of_its_words),
        cmocka_unit_test(room_is_given_back_only_on_release),
        cmocka_unit_test(an_impossible_size_empties_the_ring_and_reading_goes_on),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
