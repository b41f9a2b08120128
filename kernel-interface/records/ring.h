/* The reading end of a perf ring. Records are used where they lie; only one that wraps is copied.
 *
 *     ring_refresh(), then ring_peek() and ring_advance() in turn, then ring_release(). */
#pragma once

#include <linux/perf_event.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

typedef struct {
    struct perf_event_mmap_page *control; /* NULL while not mapped */
    const uint8_t *data;
    uint64_t size; /* a power of two */
    uint64_t head, tail;
} Ring;

bool ring_map(Ring *ring, int fd, size_t size); /* false with errno set */
void ring_unmap(Ring *ring);

static inline void ring_refresh(Ring *ring) {
    ring->head = __atomic_load_n(&ring->control->data_head, __ATOMIC_ACQUIRE);
}

const struct perf_event_header *ring_peek_wrapped(Ring *ring);

/* NULL at the end. Valid until the next peek at any ring. */
static inline const struct perf_event_header *ring_peek(Ring *ring) {
    if (ring->tail == ring->head)
        return NULL;
    uint64_t at = ring->tail & (ring->size - 1);
    const struct perf_event_header *header = (const void *)(ring->data + at);
    bool plain = header->size >= sizeof *header && at + header->size <= ring->size &&
                 header->size <= ring->head - ring->tail;
    return plain ? header : ring_peek_wrapped(ring);
}

static inline void ring_advance(Ring *ring, const struct perf_event_header *header) {
    ring->tail += header->size;
}

/* Lets the kernel overwrite the records that were passed. */
static inline void ring_release(Ring *ring) {
    __atomic_store_n(&ring->control->data_tail, ring->tail, __ATOMIC_RELEASE);
}
