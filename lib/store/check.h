/* Reads every byte of a store or an archive, and names what is damaged. Takes no lock. */
#pragma once

#include <stdint.h>

#include "lib/base/error.h"

typedef struct {
    uint64_t parts, samples, images;
    GPtrArray *damage;  /* char * */
    GPtrArray *missing; /* char *: indexes that a store should have, which is damage too */
    GPtrArray *unnamed; /* char *: images whose index did not fit, or is not in an archive */
} CheckResult;

void check_result_clear(CheckResult *result);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(CheckResult, check_result_clear)

/* Damage is no failure. Starts again by itself if retention removes something meanwhile. */
bool store_check(const char *path, CheckResult *result, GError **error);
