#include "kernel-interface/waits/wait_ring.h"

#include <linux/bpf.h>
#include <sys/mman.h>
#include <unistd.h>

/* The kernel maps the data twice in a row, so that no record wraps. */
struct WaitRing {
    uint64_t *consumed;
    uint64_t *produced;
    const uint8_t *bytes;
};

static size_t page_bytes(void) {
    return (size_t)getpagesize();
}

WaitRing *wait_ring_map(int fd) {
    void *own = mmap(NULL, page_bytes(), PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
    if (own == MAP_FAILED)
        return NULL;
    void *rest = mmap(NULL, page_bytes() + 2 * (size_t)WAIT_RING_BYTES, PROT_READ, MAP_SHARED, fd,
                      (off_t)page_bytes());
    if (rest == MAP_FAILED) {
        munmap(own, page_bytes());
        return NULL;
    }
    WaitRing ring = {own, rest, (const uint8_t *)rest + page_bytes()};
    return g_memdup2(&ring, sizeof ring);
}

void wait_ring_free(WaitRing *ring) {
    if (!ring)
        return;
    munmap(ring->consumed, page_bytes());
    munmap(ring->produced, page_bytes() + 2 * (size_t)WAIT_RING_BYTES);
    g_free(ring);
}

/* The record at `*place`, which moves past it. NULL if it is not written yet. */
static const HelperHeader *next_record(const WaitRing *ring, uint64_t *place) {
    if (*place >= __atomic_load_n(ring->produced, __ATOMIC_ACQUIRE))
        return NULL;
    const uint8_t *start = ring->bytes + *place % WAIT_RING_BYTES;
    uint32_t size = __atomic_load_n((const uint32_t *)(const void *)start, __ATOMIC_ACQUIRE);
    if (size & BPF_RINGBUF_BUSY_BIT)
        return NULL;
    *place += BPF_RINGBUF_HDR_SZ + (size + UINT64_C(7)) / 8 * 8;
    return (const void *)(start + BPF_RINGBUF_HDR_SZ);
}

static void unpack_registers(const SavedRegisters *saved, uint64_t *sampled) {
#if defined(__x86_64__)
    const uint64_t ordered[SAMPLED_REGISTERS] = {
        saved->ax,  saved->bx,  saved->cx,  saved->dx,  saved->si, saved->di,
        saved->bp,  saved->sp,  saved->ip,  saved->r8,  saved->r9, saved->r10,
        saved->r11, saved->r12, saved->r13, saved->r14, saved->r15};
    memcpy(sampled, ordered, sizeof ordered);
#else
    memcpy(sampled, saved, SAMPLED_REGISTERS * sizeof *sampled);
#endif
}

/* `place` is that of the first record since the last that had a time. */
static void pass_wait(const WaitRing *ring, uint64_t place, const WaitRecord *wait,
                      const WaitHandlers *handlers, void *data) {
    SampleParts parts = {0};
    for (const HelperHeader *header;
         (header = next_record(ring, &place)) && header->kind < HELPER_LOOK;) {
        HelperOutput output = {wait->pid, wait->tid, wait->time_ns, header,
                               (const void *)(header + 1)};
        if (header->kind == HELPER_NOTE)
            handlers->note(&output, data);
        else if (wait->flags & WAIT_HAS_MEMORY)
            sample_parts_add(&parts, &output);
    }
    Sample sample = {
        .time_ns = wait->time_ns,
        .cgroup = wait->cgroup,
        .pid = wait->pid,
        .tid = wait->tid,
        .mode = wait->n_kernel > 0 ? MODE_KERNEL : MODE_USER,
        .stack = {.kernel = wait->kernel,
                  .n_kernel = wait->n_kernel,
                  .has_user_side = wait->flags & WAIT_HAS_USER_SIDE},
    };
    uint64_t registers[SAMPLED_REGISTERS], numbered[SAMPLED_REGISTERS];
    if ((wait->flags & WAIT_HAS_REGISTERS) && SAVED_IS_64_BIT(&wait->saved)) {
        unpack_registers(&wait->saved, registers);
        sample.stack.registers = registers;
        sample.address = registers_unpack(registers, numbered);
    }
    if (wait->n_kernel > 0)
        sample.address = wait->kernel[0] - 1;
    sample_parts_apply(&parts, &sample);
    handlers->wait(wait, &sample, data);
}

uint64_t wait_ring_drain(WaitRing *ring, uint64_t until_ns, const WaitHandlers *handlers,
                         void *data) {
    uint64_t place = *ring->consumed;
    for (const HelperHeader *header; (header = next_record(ring, &place));) {
        if (header->kind < HELPER_LOOK)
            continue;
        const void *record = header + 1;
        uint64_t time_ns = *(const uint64_t *)record;
        if (time_ns >= until_ns)
            return time_ns;
        if (header->kind == HELPER_LOOK)
            handlers->look(record, data);
        else if (header->kind == HELPER_WAIT_END)
            handlers->end(((const WaitRecord *)record)->tid, data);
        else
            pass_wait(ring, *ring->consumed, record, handlers, data);
        __atomic_store_n(ring->consumed, place, __ATOMIC_RELEASE);
    }
    return UINT64_MAX;
}
