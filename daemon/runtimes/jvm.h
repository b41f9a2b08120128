/* Java, and whatever else runs in a HotSpot JVM. Its frames lie on the native stack, so they are
 * unwound from the snapshot, with what a worker reads of the JVM's code cache (lib/hotspot). */
#pragma once

#include "daemon/runtimes/runtime.h"

#define JVM_CACHE_BYTES (24 << 20) /* all JVMs that have samples share it equally */
#define JVM_CACHE_BYTES_MIN (256 << 10)

extern const Runtime runtime_jvm;
