#include "daemon/stacks/rule_finder.h"

#include "daemon/frames/frame_step.h"
#include "daemon/stacks/rule_cache.h"
#include "kernel-interface/kernel.h"
#include "lib/base/order.h"

#define OVER_BUDGET_US G_TIME_SPAN_SECOND
#define SINGLES_MAX 64
#define AFTER_FAILURE_US G_TIME_SPAN_MINUTE
/* Unwind data that did not fit on the disk is saved later. */
#define WITHOUT_DATA_US (2 * G_TIME_SPAN_SECOND)

struct RuleFinder {
    Workers *workers;
    RuleCache *rules;
    Job *batch;
    GHashTable *wanted; /* the batch's places */
    bool asking;
    /* After a batch has failed, this many hold one image each, to find out whose fault it was. */
    unsigned n_single;
    /* From an image's id to when it may be asked about again. */
    GHashTable *resting, *without_data;
};

static guint place_hash(gconstpointer place) {
    return image_id_hash(place) ^ (guint)((const CodePlace *)place)->offset;
}

static gboolean place_equal(gconstpointer a, gconstpointer b) {
    return memcmp(a, b, sizeof(CodePlace)) == 0;
}

RuleFinder *rule_finder_new(Workers *workers) {
    RuleFinder *finder = g_new(RuleFinder, 1);
    *finder = (RuleFinder){
        .workers = workers,
        .rules = rule_cache_new(),
        .batch = g_new0(Job, 1),
        .wanted = g_hash_table_new(place_hash, place_equal),
        .resting = g_hash_table_new_full(image_id_hash, image_id_equal, g_free, g_free),
        .without_data = g_hash_table_new_full(image_id_hash, image_id_equal, g_free, g_free),
    };
    finder->batch->type = JOB_RULES;
    return finder;
}

void rule_finder_free(RuleFinder *finder) {
    if (!finder)
        return;
    rule_cache_free(finder->rules);
    g_hash_table_unref(finder->wanted);
    g_free(finder->batch);
    g_hash_table_unref(finder->resting);
    g_hash_table_unref(finder->without_data);
    g_free(finder);
}

static bool is_paused(GHashTable *pauses, const ImageId *image) {
    const int64_t *until_us = g_hash_table_lookup(pauses, image);
    if (until_us && *until_us > kernel_timer_us())
        return true;
    if (until_us)
        g_hash_table_remove(pauses, image);
    return false;
}

static void pause_for(GHashTable *pauses, const ImageId *image, int64_t duration_us) {
    int64_t until_us = kernel_timer_us() + duration_us;
    if (g_hash_table_size(pauses) >= 2 * JOB_PLACES_MAX)
        g_hash_table_remove_all(pauses);
    g_hash_table_insert(pauses, g_memdup2(image, sizeof *image),
                        g_memdup2(&until_us, sizeof until_us));
}

const CfiRule *rule_finder_find(const RuleFinder *finder, const ImageId *image, uint64_t offset) {
    static const CfiRule none = {.kind = CFI_NONE};
    const CfiRule *rule = rule_cache_find(finder->rules, image, offset);
    return !rule && is_paused(finder->without_data, image) ? &none : rule;
}

bool rule_finder_gave_up(const RuleFinder *finder, const ImageId *image) {
    return is_paused(finder->resting, image);
}

bool rule_finder_is_asking(const RuleFinder *finder) {
    return finder->asking;
}

bool rule_finder_has_room(const RuleFinder *finder) {
    return !finder->asking && finder->batch->rules.n_places < JOB_PLACES_MAX;
}

void rule_finder_want(RuleFinder *finder, const ImageId *image, uint64_t offset) {
    CodePlace *places = finder->batch->rules.places, place = {*image, offset};
    uint32_t *n = &finder->batch->rules.n_places;
    bool belongs = *n == 0 || finder->n_single == 0 || image_id_equal(image, &places[0].image);
    if (!rule_finder_has_room(finder) || !belongs || g_hash_table_contains(finder->wanted, &place))
        return;
    places[*n] = place;
    g_hash_table_add(finder->wanted, &places[(*n)++]);
}

/* The worker has run libdw on another user's file, so its answer is checked. */
static bool rule_is_sound(const CfiRule *rule) {
    if (rule->kind > CFI_UNUSABLE || rule->n_steps > G_N_ELEMENTS(rule->steps) ||
        (cfi_kind_has_steps(rule->kind) && rule->n_steps == 0))
        return false;
    for (uint32_t i = 0; i < rule->n_steps; i++)
        if (rule->steps[i].target > CFI_PC || rule->steps[i].base > CFI_CFA)
            return false;
    return true;
}

static void take_answers(RuleFinder *finder, const RuleAnswer *answers, uint32_t n) {
    rule_cache_make_room(finder->rules, n);
    for (uint32_t i = 0; i < n; i++) {
        const CodePlace *place = &finder->batch->rules.places[i];
        if (answers[i].end == UINT64_MAX) {
            pause_for(finder->without_data, &place->image, WITHOUT_DATA_US);
            continue;
        }
        CfiRule rule = answers[i].rule;
        if (answers[i].end <= place->offset || !rule_is_sound(&rule)) {
            pause_for(finder->resting, &place->image, OVER_BUDGET_US);
            continue;
        }
        frame_step_prepare_rule(&rule);
        rule_cache_add(finder->rules, &place->image, place->offset, answers[i].end, &rule);
    }
}

static void on_answered(const JobResult *result, GBytes *bytes, void *data) {
    RuleFinder *finder = data;
    uint32_t n = finder->batch->rules.n_places;
    bool was_single = finder->n_single > 0;
    finder->n_single -= was_single;
    if (result->outcome == JOB_DONE && bytes && g_bytes_get_size(bytes) == n * sizeof(RuleAnswer))
        take_answers(finder, g_bytes_get_data(bytes, NULL), n);
    else if (was_single)
        pause_for(finder->resting, &finder->batch->rules.places[0].image, AFTER_FAILURE_US);
    else
        finder->n_single = MIN(n, SINGLES_MAX);
    finder->batch->rules.n_places = 0;
    finder->asking = false;
}

static int compare_places(const void *left, const void *right) {
    const CodePlace *a = left, *b = right;
    int order = memcmp(&a->image, &b->image, sizeof a->image);
    return order ? order : ORDER(a->offset, b->offset);
}

/* In order, so that the worker goes through one image's data at a time. */
void rule_finder_ask(RuleFinder *finder) {
    if (finder->asking || finder->batch->rules.n_places == 0)
        return;
    g_hash_table_remove_all(finder->wanted);
    qsort(finder->batch->rules.places, finder->batch->rules.n_places, sizeof(CodePlace),
          compare_places);
    finder->asking = true;
    workers_submit(finder->workers, finder->batch, URGENT, on_answered, finder);
}
