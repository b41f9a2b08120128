/* The running kernel's symbols, modules and build IDs. */
#pragma once

#include <glib.h>
#include <stdbool.h>
#include <stdint.h>

typedef struct {
    uint64_t address; /* 0 where the reader may not know it */
    char type;        /* as nm(1) gives it */
    const char *name;
    const char *module; /* NULL for the kernel itself */
} KernelSymbol;

/* Takes the descriptor, and reads until `handle` returns false: the whole list takes the kernel
 * tens of milliseconds. Its own symbols come first, in rising order. */
void kallsyms_read(int fd, bool (*handle)(const KernelSymbol *symbol, void *data), void *data);

typedef struct {
    char name[64];
    uint64_t base; /* of its code */
    uint64_t size; /* with its data, which may lie elsewhere */
} KernelModule;

/* An array of KernelModule, from /proc/modules. */
GArray *kernel_modules_read(int fd);
/* A number that differs each time the module is loaded. */
uint64_t kernel_module_instance(const char *module);
/* Rises by one when a module has been loaded or is unloaded, and for devices. 0 if not known. */
uint64_t kernel_uevent_count(void);

/* Of a module, or of the kernel if `module` is NULL. NULL if it has none. */
GBytes *kernel_build_id(const char *module);

/* The vDSO that processes like this one are given, as a file in memory. -1 if there is none. */
int kernel_vdso_open(void);
