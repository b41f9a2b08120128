/* Looks up unwind rules in the unwind data that the store has of each image. */
#include <malloc.h>

#include "daemon/workers/worker.h"
#include "kernel-interface/kernel.h"
#include "lib/base/units.h"
#include "lib/store/unwind_data.h"

#define OPEN_TABLES_MAX 4096
#define OPEN_TABLES_MAX_BYTES (64 * MIB) /* mapped; few of those pages are touched */
/* A worker spends at most 5% of its time on one image, in bursts of up to 0.5 s. */
#define BUDGET_US (500 * G_TIME_SPAN_MILLISECOND)
#define BUDGET_SHARE 20
/* By then its budget is whole again, so closing an image's table gains it no time. */
#define IDLE_TABLE_US (BUDGET_US * BUDGET_SHARE)
#define SLOW_LOOK_UP_US 100
#define HEAP_MAX_BYTES (64 * MIB)
#define HEAP_CHECK_US (10 * G_TIME_SPAN_MILLISECOND)

typedef struct {
    ImageId id;
    CfiTable *table;
    int64_t budget_us, used_at_us;
} OpenTable;

/* A worker does one job at a time, and these last as long as it does. The latest used is first. */
static GQueue open_tables;
static GHashTable *links; /* from an id to its place among them */
static uint64_t open_bytes;

static void close_oldest(void) {
    g_autofree OpenTable *oldest = g_queue_pop_tail(&open_tables);
    g_hash_table_remove(links, &oldest->id);
    open_bytes -= cfi_table_bytes(oldest->table);
    cfi_table_free(oldest->table);
}

/* Most are of programs that have ended, or whose rules the collector has by now. */
static void close_idle(void) {
    int64_t now_us = kernel_timer_us();
    for (const OpenTable *oldest;
         (oldest = g_queue_peek_tail(&open_tables)) &&
         now_us - oldest->used_at_us > IDLE_TABLE_US - MIN(oldest->budget_us, 0) * BUDGET_SHARE;)
        close_oldest();
}

/* NULL if the store has none, which is not remembered: it may yet be saved. */
static OpenTable *table_of(int store_fd, const ImageId *id) {
    if (!links)
        links = g_hash_table_new(image_id_hash, image_id_equal);
    GList *link = g_hash_table_lookup(links, id);
    if (link) {
        g_queue_unlink(&open_tables, link);
        g_queue_push_head_link(&open_tables, link);
        return link->data;
    }
    CfiTable *table = store_unwind_data_open(store_fd, id);
    if (!table)
        return NULL;
    OpenTable *open = g_new(OpenTable, 1);
    *open = (OpenTable){*id, table, BUDGET_US, 0};
    g_queue_push_head(&open_tables, open);
    g_hash_table_insert(links, &open->id, open_tables.head);
    open_bytes += cfi_table_bytes(table);
    while (open_tables.length > OPEN_TABLES_MAX ||
           (open_bytes > OPEN_TABLES_MAX_BYTES && open_tables.length > 1))
        close_oldest();
    return open;
}

static int64_t cpu_time_us(void) {
    return (int64_t)(kernel_cpu_time_ns(0) / NS_PER_US);
}

/* libdw keeps every entry and expression that it has parsed. Measuring the heap is not cheap, so it
 * is done whenever look-ups have had the time to add 25 MiB or so. */
static void limit_heap(int64_t spent_us) {
    static int64_t unchecked_us;
    unchecked_us += spent_us;
    if (unchecked_us < HEAP_CHECK_US)
        return;
    unchecked_us = 0;
    if (mallinfo2().uordblks <= HEAP_MAX_BYTES)
        return;
    for (GList *link = open_tables.head; link; link = link->next)
        cfi_table_forget(((OpenTable *)link->data)->table);
    malloc_trim(0);
}

/* Reading CPU time takes a system call, so it only corrects a look-up that seemed slow: the worker
 * may have been kept waiting. */
static void answer(OpenTable *open, uint64_t offset, RuleAnswer *answer, int64_t *cpu_us) {
    if (!open) {
        answer->end = UINT64_MAX;
        return;
    }
    int64_t start_us = kernel_timer_us();
    open->budget_us =
        MIN(open->budget_us + (start_us - open->used_at_us) / BUDGET_SHARE, BUDGET_US);
    open->used_at_us = start_us;
    if (open->budget_us <= 0)
        return;
    answer->end = cfi_table_find(open->table, offset, &answer->rule);
    int64_t spent_us = kernel_timer_us() - start_us;
    if (spent_us > SLOW_LOOK_UP_US) {
        int64_t before_us = *cpu_us;
        *cpu_us = cpu_time_us();
        spent_us = MIN(spent_us, *cpu_us - before_us);
    }
    open->budget_us -= spent_us;
    limit_heap(spent_us);
}

void work_rules(Work *work) {
    uint32_t n = MIN(work->job->rules.n_places, JOB_PLACES_MAX);
    work->bytes = g_string_set_size(g_string_new(NULL), n * sizeof(RuleAnswer));
    RuleAnswer *answers = memset(work->bytes->str, 0, work->bytes->len);
    int64_t cpu_us = cpu_time_us();
    const CodePlace *places = work->job->rules.places;
    OpenTable *open = NULL;
    for (uint32_t i = 0; i < n; i++) {
        if (i == 0 || !image_id_equal(&places[i].image, &places[i - 1].image))
            open = table_of(work->store_fd, &places[i].image);
        answer(open, places[i].offset, &answers[i], &cpu_us);
    }
    close_idle();
    work->result.outcome = JOB_DONE;
}
