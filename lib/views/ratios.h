/* Figures derived from two events, such as instructions per cycle. */
#pragma once

#include "lib/query/profile.h"

/* With fewer samples of either event, a ratio is mostly noise. */
#define RATIO_LEAST_SAMPLES 30

typedef struct {
    char *name;                      /* "ipc", "cache_miss_percent:u" */
    char *heading;                   /* "IPC" */
    char *formula;                   /* "instructions / cycles" */
    uint32_t numerator, denominator; /* events */
    double scale;
} Ratio;

/* An array of the Ratio that the profile's events allow. Both events must count in the same
 * modes. */
GArray *ratios_find(const Profile *profile);
/* The same for events that are met one by one. Ratios that are there already keep their places. */
GArray *ratios_new(void);
void ratios_add(GArray *ratios, const char *const *events, uint32_t n_events);
/* `amounts` has one for each event. False if there are too few samples. */
bool ratio_value(const Ratio *ratio, const Amount *amounts, double *value);
