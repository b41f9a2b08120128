/* Reads the memory of a profiled process, which is hostile input and changes as it is read.
 *
 * Small reads are served from blocks that are read once, so following a structure costs few system
 * calls. All reads share one budget, and fail once it is spent. That ends any cycle. */
#pragma once

#include <glib.h>
#include <stdbool.h>
#include <stdint.h>

#define PROCESS_MEMORY_BUDGET_BYTES (256U << 20) /* a read counts as at least 64 bytes */

typedef struct ProcessMemory ProcessMemory;

/* Borrows a descriptor of /proc/PID/mem. */
ProcessMemory *process_memory_new(int fd);
/* Makes it as new, but keeps the room for its blocks, whose pages cost more than reading them. */
void process_memory_restart(ProcessMemory *memory, int fd);
/* For tests: `size` borrowed bytes that pass for the memory from `start` on. */
ProcessMemory *process_memory_new_over(const void *bytes, size_t size, uint64_t start);
void process_memory_free(ProcessMemory *memory);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(ProcessMemory, process_memory_free)

/* All the bytes, or false. */
bool process_memory_read(ProcessMemory *memory, uint64_t address, void *bytes, size_t size);
/* A little-endian number of up to 8 bytes; 0 if it cannot be read. */
uint64_t process_memory_number(ProcessMemory *memory, uint64_t address, size_t size);
/* Text that ends with a NUL within `size` bytes. False, with an empty text, if there is none. */
bool process_memory_text(ProcessMemory *memory, uint64_t address, char *text, size_t size);

/* Drops the blocks, so that later reads show whether something has changed. */
void process_memory_forget(ProcessMemory *memory);
void process_memory_set_budget(ProcessMemory *memory, size_t bytes);
bool process_memory_is_spent(const ProcessMemory *memory);
