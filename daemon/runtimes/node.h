/* Node.js. JavaScript's frames are on the native stack, linked by frame pointers, so the snapshot
 * has them all. A frame of compiled code is known by its address, and one of the interpreter by the
 * bytecode array in it. Either becomes its functions, if node_thread.h can prove which they are,
 * and an unnamed function otherwise. Builtins, regular expressions and WebAssembly stay native. */
#pragma once

#include "daemon/runtimes/runtime.h"

extern const Runtime node_runtime;
