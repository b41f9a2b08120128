#include "lib/base/wording.h"

#include <stdatomic.h>
#include <stdbool.h>

static atomic_bool is_library;

const char *wording(const char *for_commands, const char *for_library) {
    return is_library ? for_library : for_commands;
}

void wording_use_library(void) {
    is_library = true;
}
