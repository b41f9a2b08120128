#include "daemon/runtimes/jvm_cache.h"

#include "lib/base/hash.h"
#include "lib/base/order.h"
#include "lib/symbols/dwarf_input.h"

#define READINGS_MAX 64
#define RECENT_BITS 10
#define ENTRY_OVERHEAD_BYTES 64

typedef struct {
    JvmProgress progress;
    uint64_t time_ns;
} Reading;

struct JvmCache {
    const JvmLayout *layout;
    GTree *regions;        /* a region is its own key, and equals any that it overlaps */
    GHashTable *methods;   /* by address */
    GHashTable *functions; /* to the number of their users here */
    size_t bytes;
    Reading readings[READINGS_MAX]; /* oldest first */
    size_t n_readings;
    ProvenTimes kept_code;
    CachedRegion *recent[1 << RECENT_BITS]; /* by a hash of an address in them */
};

static int compare_regions(const void *a, const void *b) {
    const JvmRegion *left = a, *right = b;
    return left->end <= right->start ? -1 : right->end <= left->start;
}

JvmCache *jvm_cache_new(const JvmLayout *layout) {
    JvmCache *cache = g_new0(JvmCache, 1);
    cache->layout = layout;
    cache->regions = g_tree_new(compare_regions);
    cache->methods = g_hash_table_new(hash_uint64, g_int64_equal);
    cache->functions = g_hash_table_new(NULL, NULL);
    cache->bytes = sizeof *cache;
    cache->n_readings = 1; /* the JVM's start */
    return cache;
}

size_t jvm_cache_bytes(const JvmCache *cache) {
    return cache->bytes;
}

static void count_user(JvmCache *cache, SliceFunction *function, int change) {
    int before = GPOINTER_TO_INT(g_hash_table_lookup(cache->functions, function));
    if (before == 0)
        cache->bytes += slice_function_bytes(function);
    if (before + change > 0) {
        g_hash_table_insert(cache->functions, function, GINT_TO_POINTER(before + change));
        return;
    }
    g_hash_table_remove(cache->functions, function);
    cache->bytes -= slice_function_bytes(function);
}

static void release_function(JvmCache *cache, SliceFunction *function) {
    count_user(cache, function, -1);
    slice_function_unref(function);
}

static void release_array(JvmCache *cache, void *items, size_t size) {
    cache->bytes -= size;
    g_free(items);
}

static void release_scopes(JvmCache *cache, const CachedSite *site) {
    for (uint32_t i = 0; i < site->n_scopes; i++)
        release_function(cache, site->scopes[i].function);
    release_array(cache, site->scopes, sizeof *site + site->n_scopes * sizeof *site->scopes);
}

static void release_rules(JvmCache *cache, CachedRegion *region) {
    release_array(cache, region->rules, region->n_rules * sizeof *region->rules);
    release_array(cache, region->spans, region->n_spans * sizeof *region->spans);
}

static void remove_region(JvmCache *cache, CachedRegion *region) {
    g_tree_remove(cache->regions, region);
    memset(cache->recent, 0, sizeof cache->recent);
    for (uint32_t i = 0; i < region->n_sites; i++)
        release_scopes(cache, &region->sites[i]);
    g_free(region->sites);
    release_rules(cache, region);
    release_function(cache, region->function);
    release_array(cache, region, sizeof *region + ENTRY_OVERHEAD_BYTES);
}

static void remove_method(JvmCache *cache, CachedMethod *method) {
    g_hash_table_remove(cache->methods, &method->facts.address);
    release_function(cache, method->function);
    release_array(cache, method->lines, method->n_lines * sizeof *method->lines);
    release_array(cache, method, sizeof *method + ENTRY_OVERHEAD_BYTES);
}

static gboolean list_region(void *region, G_GNUC_UNUSED void *value, void *list) {
    g_ptr_array_add(list, region);
    return FALSE;
}

void jvm_cache_expire(JvmCache *cache, uint64_t before_ns) {
    g_autoptr(GPtrArray) regions = g_ptr_array_new();
    g_tree_foreach(cache->regions, list_region, regions);
    for (guint i = 0; i < regions->len; i++)
        if (((CachedRegion *)regions->pdata[i])->proven.until_ns <= before_ns)
            remove_region(cache, regions->pdata[i]);
    g_autoptr(GList) methods = g_hash_table_get_values(cache->methods);
    for (GList *link = methods; link; link = link->next)
        if (((CachedMethod *)link->data)->proven.until_ns <= before_ns)
            remove_method(cache, link->data);
}

void jvm_cache_free(JvmCache *cache) {
    if (!cache)
        return;
    jvm_cache_expire(cache, UINT64_MAX);
    g_tree_unref(cache->regions);
    g_hash_table_unref(cache->methods);
    g_hash_table_unref(cache->functions);
    g_free(cache);
}

CachedRegion *jvm_cache_region(JvmCache *cache, uint64_t address) {
    CachedRegion **recent = &cache->recent[hash_pair(address, 0) >> (64 - RECENT_BITS)];
    if (!*recent || address < (*recent)->facts.start || address >= (*recent)->facts.end)
        *recent = g_tree_lookup(cache->regions, &(JvmRegion){.start = address, .end = address + 1});
    return *recent;
}

CachedMethod *jvm_cache_method(const JvmCache *cache, uint64_t address) {
    return g_hash_table_lookup(cache->methods, &address);
}

const CachedSite *cached_region_site(const CachedRegion *region, uint64_t address) {
    uint64_t offset = address - region->facts.start;
    size_t n = COUNT_AT_MOST(region->sites, region->n_sites, offset, offset);
    return n > 0 && region->sites[n - 1].offset == offset ? &region->sites[n - 1] : NULL;
}

ProvenTimes jvm_cache_kept_code(const JvmCache *cache) {
    return cache->kept_code;
}

/* Of readings that agree, the earliest proves the most. The JVM's start is always kept. */
void jvm_cache_note_progress(JvmCache *cache, const JvmProgress *progress, uint64_t time_ns) {
    Reading *readings = cache->readings;
    if (memcmp(&readings[cache->n_readings - 1].progress, progress, sizeof *progress) == 0)
        return;
    if (cache->n_readings == READINGS_MAX)
        memmove(readings + 1, readings + 2, (--cache->n_readings - 1) * sizeof *readings);
    readings[cache->n_readings++] = (Reading){*progress, time_ns};
}

typedef struct {
    JvmCache *cache;
    const JvmQuestion *question;
    Input in;
    JvmProgress progress;
    ProvenTimes code, methods; /* of what is new */
    CachedRegion *region;      /* the last */
} Answer;

typedef bool KeptTest(const JvmLayout *layout, const JvmProgress *before, const JvmProgress *after);

static ProvenTimes times_of_new(const Answer *answer, KeptTest *was_kept) {
    const JvmCache *cache = answer->cache;
    ProvenTimes times = {answer->question->answered_ns, answer->question->asked_ns};
    for (size_t i = cache->n_readings; i-- > 0;)
        if (was_kept(cache->layout, &cache->readings[i].progress, &answer->progress))
            times.since_ns = cache->readings[i].time_ns;
    return times;
}

static bool take_into(Input *in, void *value, size_t size) {
    const uint8_t *bytes = take(in, size);
    if (bytes)
        memcpy(value, bytes, size);
    return bytes;
}

static void *take_array(Answer *answer, size_t item_size, uint32_t *n_items) {
    uint32_t n = (uint32_t)take_fixed(&answer->in, sizeof n);
    const uint8_t *items = take(&answer->in, n * item_size);
    *n_items = items ? n : 0;
    answer->cache->bytes += *n_items * item_size;
    return g_memdup2(items, *n_items * item_size);
}

static SliceFunction *take_function(Answer *answer) {
    RuntimeFunction content = {.language = LANGUAGE_JAVA};
    content.first_line = (uint32_t)take_fixed(&answer->in, sizeof content.first_line);
    content.name = take_string(&answer->in) ?: "";
    content.file = take_string(&answer->in);
    SliceFunction *function = slice_function_get(&content);
    count_user(answer->cache, function, 1);
    return function;
}

static void take_region(Answer *answer) {
    JvmCache *cache = answer->cache;
    JvmRegion facts = {0};
    take_into(&answer->in, &facts, sizeof facts);
    SliceFunction *function = take_function(answer);
    answer->in.failed |= facts.start >= facts.end || facts.end - facts.start > JVM_BLOB_BYTES_MAX;
    CachedRegion *old = NULL;
    while (!answer->in.failed && (old = g_tree_lookup(cache->regions, &facts)) &&
           memcmp(&old->facts, &facts, sizeof facts) != 0)
        remove_region(cache, old);
    answer->region = old;
    if (old)
        old->proven.until_ns = MAX(old->proven.until_ns, answer->code.until_ns);
    if (old || answer->in.failed) {
        release_function(cache, function);
        return;
    }
    CachedRegion *region = answer->region = g_new(CachedRegion, 1);
    *region =
        (CachedRegion){facts, facts.is_permanent ? (ProvenTimes){0, UINT64_MAX} : answer->code,
                       .function = function};
    cache->bytes += sizeof *region + ENTRY_OVERHEAD_BYTES;
    g_tree_insert(cache->regions, region, region);
}

static void take_rules(Answer *answer, CachedRegion *region) {
    release_rules(answer->cache, region);
    region->rules = take_array(answer, sizeof *region->rules, &region->n_rules);
    region->spans = take_array(answer, sizeof *region->spans, &region->n_spans);
    region->has_rules = true;
}

static void take_site(Answer *answer, CachedRegion *region) {
    uint64_t address = take_fixed(&answer->in, sizeof address);
    uint64_t n_scopes = take_fixed(&answer->in, sizeof(uint32_t));
    if (n_scopes > JVM_SCOPES_MAX || address < region->facts.start || address > region->facts.end) {
        answer->in.failed = true;
        return;
    }
    CachedSite site = {(uint32_t)(address - region->facts.start), (uint32_t)n_scopes,
                       g_new(CachedScope, n_scopes)};
    answer->cache->bytes += sizeof site + n_scopes * sizeof *site.scopes;
    for (uint32_t i = 0; i < n_scopes; i++) {
        site.scopes[i].line = (uint32_t)take_fixed(&answer->in, sizeof(uint32_t));
        site.scopes[i].function = take_function(answer);
    }
    if (answer->in.failed || cached_region_site(region, address)) {
        release_scopes(answer->cache, &site);
        return;
    }
    size_t at = COUNT_AT_MOST(region->sites, region->n_sites, offset, site.offset);
    region->sites = g_renew(CachedSite, region->sites, region->n_sites + 1);
    memmove(region->sites + at + 1, region->sites + at, (region->n_sites++ - at) * sizeof site);
    region->sites[at] = site;
}

static void take_method(Answer *answer) {
    JvmCache *cache = answer->cache;
    CachedMethod *method = g_new(CachedMethod, 1);
    *method = (CachedMethod){.proven = answer->methods, .n_unloaded = answer->progress.n_unloaded};
    take_into(&answer->in, &method->facts, sizeof method->facts);
    method->function = take_function(answer);
    method->lines = take_array(answer, sizeof *method->lines, &method->n_lines);
    cache->bytes += sizeof *method + ENTRY_OVERHEAD_BYTES;
    CachedMethod *old = jvm_cache_method(cache, method->facts.address);
    if (old)
        remove_method(cache, old);
    g_hash_table_insert(cache->methods, &method->facts.address, method);
    if (answer->in.failed)
        remove_method(cache, method);
}

static void take_confirmation(Answer *answer) {
    JvmRequest request;
    if (!take_into(&answer->in, &request, sizeof request))
        return;
    uint64_t asked_ns = answer->question->asked_ns;
    if (request.kind == JVM_CHECK_REGION) {
        CachedRegion *region = jvm_cache_region(answer->cache, request.address);
        if (region && region->facts.identity == request.expected)
            region->proven.until_ns = MAX(region->proven.until_ns, asked_ns);
        return;
    }
    CachedMethod *method = jvm_cache_method(answer->cache, request.address);
    /* One that has not run may have been read after it was freed, when it can seem permanent. */
    if (method && method->has_run && method->facts.fingerprint == request.expected &&
        (method->facts.is_permanent || method->n_unloaded == answer->progress.n_unloaded))
        method->proven.until_ns = asked_ns;
}

static void drop_unconfirmed(JvmCache *cache, const JvmQuestion *question) {
    for (size_t i = 0; i < question->n_requests; i++) {
        const JvmRequest *request = &question->requests[i];
        CachedRegion *region =
            request->kind == JVM_CHECK_REGION ? jvm_cache_region(cache, request->address) : NULL;
        CachedMethod *method =
            request->kind == JVM_CHECK_METHOD ? jvm_cache_method(cache, request->address) : NULL;
        if (region && region->proven.until_ns < question->asked_ns)
            remove_region(cache, region);
        if (method && method->proven.until_ns < question->asked_ns)
            remove_method(cache, method);
    }
}

void jvm_cache_take(JvmCache *cache, const JvmQuestion *question, const uint8_t *bytes,
                    size_t size) {
    Answer answer = {cache, question, .in = {bytes, bytes + size, false}};
    if (!take_into(&answer.in, &answer.progress, sizeof answer.progress))
        return;
    cache->kept_code = answer.code = times_of_new(&answer, jvm_kept_code);
    answer.methods = times_of_new(&answer, jvm_kept_methods);
    jvm_cache_note_progress(cache, &answer.progress, question->answered_ns);
    while (answer.in.at < answer.in.end && !answer.in.failed &&
           cache->bytes < question->bytes_max) {
        uint64_t record = take_fixed(&answer.in, 1);
        if (record == JVM_RECORD_REGION)
            take_region(&answer);
        else if (record == JVM_RECORD_RULES && answer.region)
            take_rules(&answer, answer.region);
        else if (record == JVM_RECORD_SITE && answer.region)
            take_site(&answer, answer.region);
        else if (record == JVM_RECORD_METHOD)
            take_method(&answer);
        else if (record == JVM_RECORD_CONFIRMED)
            take_confirmation(&answer);
        else
            break;
    }
    drop_unconfirmed(cache, question);
}
