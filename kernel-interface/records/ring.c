#include "kernel-interface/records/ring.h"

#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "kernel-interface/kernel.h"

bool ring_map(Ring *ring, int fd, size_t size) {
    size_t page = (size_t)getpagesize();
    uint8_t *memory = kernel_perf_map(fd, page + size);
    if (!memory)
        return false;
    *ring = (Ring){.control = (void *)memory, .data = memory + page, .size = size};
    return true;
}

void ring_unmap(Ring *ring) {
    if (ring->control)
        munmap(ring->control, (size_t)getpagesize() + ring->size);
    *ring = (Ring){0};
}

const struct perf_event_header *ring_peek_wrapped(Ring *ring) {
    /* One thread drains all rings, and a record's size has 16 bits. */
    static uint64_t copy[(UINT16_MAX + 1) / sizeof(uint64_t)];

    uint64_t at = ring->tail & (ring->size - 1);
    size_t size = ((const struct perf_event_header *)(ring->data + at))->size;
    if (size < sizeof(struct perf_event_header) || size > ring->head - ring->tail) {
        ring->tail = ring->head;
        return NULL;
    }
    size_t first = ring->size - at;
    memcpy(copy, ring->data + at, first);
    memcpy((uint8_t *)copy + first, ring->data, size - first);
    return (const void *)copy;
}
