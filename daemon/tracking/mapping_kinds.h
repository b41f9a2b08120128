/* What the record of an executable mapping tells about the code in it. */
#pragma once

#include "kernel-interface/records/records.h"

bool mapping_is_anonymous(const TaskRecord *record);

typedef enum {
    FILE_NO_LIBRARY, /* a program, or code that its process has mapped for itself */
    FILE_LIBRARY,
    FILE_RUNTIME, /* the loader or a virtual machine; like the next, it is never unloaded */
    FILE_LIBC,
} MappedFileKind;

MappedFileKind mapped_file_kind(const char *path, bool shared);
