#include "lib/runtimes/process_memory.h"

#include "lib/base/files.h"
#include "lib/base/hash.h"

#define BLOCK_BYTES 1024 /* divides a page, so a block is readable as a whole or not at all */
#define N_BLOCKS 256
#define READ_COST_MIN 64

struct ProcessMemory {
    int fd;
    const uint8_t *bytes; /* in place of `fd` */
    uint64_t start, size;
    size_t budget;
    uint64_t numbers[N_BLOCKS]; /* of the block that each slot holds, plus 1 */
    uint8_t (*blocks)[BLOCK_BYTES];
};

ProcessMemory *process_memory_new(int fd) {
    ProcessMemory *memory = g_new0(ProcessMemory, 1);
    process_memory_restart(memory, fd);
    return memory;
}

void process_memory_restart(ProcessMemory *memory, int fd) {
    *memory = (ProcessMemory){fd, .budget = PROCESS_MEMORY_BUDGET_BYTES, .blocks = memory->blocks};
}

ProcessMemory *process_memory_new_over(const void *bytes, size_t size, uint64_t start) {
    ProcessMemory *memory = process_memory_new(-1);
    memory->bytes = bytes;
    memory->size = size;
    memory->start = start;
    return memory;
}

void process_memory_free(ProcessMemory *memory) {
    if (memory)
        g_free(memory->blocks);
    g_free(memory);
}

static bool spend(ProcessMemory *memory, size_t bytes) {
    memory->budget -= MIN(memory->budget, MAX(bytes, READ_COST_MIN));
    return memory->budget > 0;
}

static const uint8_t *block_at(ProcessMemory *memory, uint64_t number) {
    size_t slot = (hash_pair(number, 0) >> 32) % N_BLOCKS;
    if (!memory->blocks)
        memory->blocks = g_malloc_n(N_BLOCKS, BLOCK_BYTES);
    if (memory->numbers[slot] != number + 1) {
        bool is_read = spend(memory, BLOCK_BYTES) && fd_read_at(memory->fd, memory->blocks[slot],
                                                                BLOCK_BYTES, number * BLOCK_BYTES);
        memory->numbers[slot] = is_read ? number + 1 : 0;
    }
    return memory->numbers[slot] ? memory->blocks[slot] : NULL;
}

bool process_memory_read(ProcessMemory *memory, uint64_t address, void *bytes, size_t size) {
    if (!spend(memory, size) || address > INT64_MAX - size)
        return false;
    if (memory->bytes) {
        uint64_t at = address - memory->start;
        bool is_inside = at <= memory->size && size <= memory->size - at;
        if (is_inside && size > 0)
            memcpy(bytes, memory->bytes + at, size);
        return is_inside;
    }
    if (size > BLOCK_BYTES)
        return fd_read_at(memory->fd, bytes, size, address);
    for (size_t done = 0, n; done < size; done += n) {
        const uint8_t *block = block_at(memory, (address + done) / BLOCK_BYTES);
        if (!block)
            return false;
        size_t at = (address + done) % BLOCK_BYTES;
        n = MIN(size - done, BLOCK_BYTES - at);
        memcpy((uint8_t *)bytes + done, block + at, n);
    }
    return true;
}

uint64_t process_memory_number(ProcessMemory *memory, uint64_t address, size_t size) {
    uint64_t number = 0;
    return process_memory_read(memory, address, &number, MIN(size, sizeof number)) ? number : 0;
}

bool process_memory_text(ProcessMemory *memory, uint64_t address, char *text, size_t size) {
    for (size_t done = 0, n; done < size; done += n) {
        n = MIN(size - done, READ_COST_MIN - (address + done) % READ_COST_MIN);
        if (!process_memory_read(memory, address + done, text + done, n))
            break;
        if (memchr(text + done, '\0', n))
            return true;
    }
    text[0] = '\0';
    return false;
}

void process_memory_forget(ProcessMemory *memory) {
    memset(memory->numbers, 0, sizeof memory->numbers);
}

void process_memory_set_budget(ProcessMemory *memory, size_t bytes) {
    memory->budget = bytes;
}

bool process_memory_is_spent(const ProcessMemory *memory) {
    return memory->budget == 0;
}
