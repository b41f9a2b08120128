/* Retention's decisions: how the cap is shared, and what is thinned or removed next. Touches no
 * file. */
#pragma once

#include "lib/retention/usage.h"

typedef struct {
    uint64_t fold_age_ns, max_age_ns, max_bytes;
} RetentionLimits;

/* A store at one moment. */
typedef struct {
    RetentionLimits limits;
    int64_t now_ns;
    Store *store;
    DiskUsage usage;
    ImagesUsage images;
} Survey;

/* Kept free for the journal, sealing and thinning. */
uint64_t plan_reserve_bytes(const RetentionLimits *limits);
/* The most for kept binaries, and again the most for the other files of images. */
uint64_t plan_images_share_bytes(const RetentionLimits *limits);
/* What images and saved ranges may still take, if history shrinks to its least. */
uint64_t plan_unclaimed_bytes(const Survey *survey);
/* Kept free for new images. */
uint64_t plan_headroom_bytes(const Survey *survey);

typedef struct {
    enum {
        STEP_NONE,
        STEP_MERGE, /* thin, but keep every sample */
        STEP_THIN,
        STEP_REMOVE, /* the oldest `n`, and with them anything older that is too damaged to open */
    } action;
    guint first, n; /* among the store's parts */
} Step;

/* Without `may_thin`, for when thinning has failed, the step is a removal or nothing. */
Step plan_next(const Survey *survey, bool may_thin);

/* What the file that a step writes should take at most. */
uint64_t plan_thinned_bytes(const Survey *survey, Step step);

typedef struct {
    uint64_t span_ns;   /* of history that will fit at the rate so far; 0 while none is known */
    uint64_t detail_ns; /* of that, the least that stays in epochs */
} Forecast;

/* The journal has grown by that much since the survey. */
Forecast plan_forecast(const Survey *survey, uint64_t journal_bytes, uint64_t journal_ns);
