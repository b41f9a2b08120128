/* Sizes and durations as people type and read them. */
#pragma once

#include <stdint.h>

#include "lib/base/error.h"

#define NS_PER_US UINT64_C(1000)
#define NS_PER_MS UINT64_C(1000000)
#define NS_PER_SECOND UINT64_C(1000000000)
#define NS_PER_MINUTE (60 * NS_PER_SECOND)
#define NS_PER_HOUR (60 * NS_PER_MINUTE)
#define NS_PER_DAY (24 * NS_PER_HOUR)
#define KIB UINT64_C(1024)
#define MIB (KIB * 1024)
#define GIB (MIB * 1024)

/* "512", "32K", "1.5g", "1GB", "1 GiB": all powers of 1024. Fails with ERROR_USAGE. */
bool size_parse(const char *text, uint64_t *bytes, GError **error);
/* "500ms", "10s", "5 min", "1h30m", "1.5 hours", "3d", "2w", "6mo", "1 year"; a bare number is
 * seconds. A month is 30 days, and a year 365. "1M" is refused as ambiguous. */
bool duration_parse(const char *text, uint64_t *ns, GError **error);
/* "49" or "49 Hz", from 1 to RATE_MAX_HZ. */
#define RATE_MAX_HZ 1000000
bool rate_parse(const char *text, uint32_t *hz, GError **error);
/* "yes" or "no", "true" or "false", "on" or "off", "1" or "0". */
bool switch_parse(const char *text, bool *on, GError **error);

char *size_format(uint64_t bytes);  /* "1.5 MiB" */
char *duration_format(uint64_t ns); /* "250ms", "9.8s", "1h 30m", "3d 4h" */
