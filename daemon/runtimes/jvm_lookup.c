#include "daemon/runtimes/jvm_lookup.h"

#include "lib/base/order.h"

#define WANTED_MAX 8192

JvmKnowledge *jvm_knowledge_new(const JvmLayout *layout) {
    JvmKnowledge *jvm = g_new(JvmKnowledge, 1);
    *jvm = (JvmKnowledge){
        .layout = *layout,
        .wanted = g_array_new(FALSE, FALSE, sizeof(JvmRequest)),
        .asked = g_array_new(FALSE, FALSE, sizeof(JvmRequest)),
        .wanted_keys = g_hash_table_new(NULL, NULL),
    };
    jvm->cache = jvm_cache_new(&jvm->layout);
    return jvm;
}

void jvm_knowledge_free(JvmKnowledge *jvm) {
    if (!jvm)
        return;
    jvm_cache_free(jvm->cache);
    g_array_unref(jvm->wanted);
    g_array_unref(jvm->asked);
    g_hash_table_unref(jvm->wanted_keys);
    g_free(jvm);
}

static int compare_requests(const void *a, const void *b) {
    const JvmRequest *left = a, *right = b;
    return ORDER(left->address, right->address) ?: ORDER(left->kind, right->kind);
}

static void *key_of(const JvmRequest *request) {
    return GSIZE_TO_POINTER(request->address << 3 | request->kind);
}

GByteArray *jvm_knowledge_ask(JvmKnowledge *jvm, size_t bytes_max) {
    guint n = (guint)MIN(jvm->wanted->len, (bytes_max - sizeof jvm->layout) / sizeof(JvmRequest));
    g_array_append_vals(g_array_set_size(jvm->asked, 0), jvm->wanted->data, n);
    g_array_remove_range(jvm->wanted, 0, n);
    g_array_sort(jvm->asked, compare_requests);
    for (guint i = 0; i < n; i++)
        g_hash_table_remove(jvm->wanted_keys, key_of(&g_array_index(jvm->asked, JvmRequest, i)));
    GByteArray *question = g_byte_array_new();
    g_byte_array_append(question, (const guint8 *)&jvm->layout, sizeof jvm->layout);
    return g_byte_array_append(question, (const guint8 *)jvm->asked->data, n * sizeof(JvmRequest));
}

/* Returns whether the sample is to wait for it. */
static bool want(JvmLookup *lookup, JvmRequest request) {
    JvmKnowledge *jvm = lookup->jvm;
    bool was_asked = lookup->time_ns <= jvm->asked_ns &&
                     g_array_binary_search(jvm->asked, &request, compare_requests, NULL);
    if (was_asked ? !jvm->is_asking : !lookup->may_wait)
        return false;
    if (!was_asked && jvm->wanted->len < WANTED_MAX &&
        g_hash_table_add(jvm->wanted_keys, key_of(&request)))
        g_array_append_val(jvm->wanted, request);
    return lookup->must_wait = true;
}

static bool want_at(JvmLookup *lookup, JvmRequestKind kind, uint64_t address) {
    return want(lookup, (JvmRequest){.address = address, .kind = kind});
}

/* Whether it was still there at the sample, or may yet prove so. A stub can be freed uncounted. */
static bool has_lasted(JvmLookup *lookup, CachedRegion *region) {
    const JvmRegion *facts = &region->facts;
    ProvenTimes kept = jvm_cache_kept_code(lookup->jvm->cache);
    bool is_kept = facts->kind != JVM_STUB && region->ran_ns > 0 && region->ran_ns >= kept.since_ns;
    if (is_kept)
        region->proven.until_ns = MAX(region->proven.until_ns, kept.until_ns);
    if (lookup->time_ns <= region->proven.until_ns)
        return true;
    return is_kept ? want_at(lookup, JVM_ASK_PROGRESS, 0)
                   : want(lookup, (JvmRequest){facts->start, JVM_CHECK_REGION, facts->blob,
                                               facts->identity});
}

CachedRegion *jvm_lookup_region(JvmLookup *lookup, uint64_t pc, bool is_return) {
    CachedRegion *region = jvm_cache_region(lookup->jvm->cache, pc - is_return);
    if (!region) {
        want_at(lookup, is_return ? JVM_ASK_RETURN : JVM_ASK_INSTRUCTION, pc);
        return NULL;
    }
    return lookup->time_ns >= region->proven.since_ns && has_lasted(lookup, region) ? region : NULL;
}

const CachedSite *jvm_lookup_site(JvmLookup *lookup, const CachedRegion *region, uint64_t address) {
    const CachedSite *site = cached_region_site(region, address);
    if (!site)
        want_at(lookup, JVM_ASK_RETURN, address);
    return site;
}

const JvmRule *jvm_lookup_rule(JvmLookup *lookup, const CachedRegion *region, uint64_t address) {
    if (!region->has_rules)
        want_at(lookup, JVM_ASK_INSTRUCTION, address);
    uint64_t offset = address - region->facts.start;
    size_t n = COUNT_AT_MOST(region->rules, region->n_rules, offset, offset);
    return n > 0 ? &region->rules[n - 1] : NULL;
}

CachedMethod *jvm_lookup_method(JvmLookup *lookup, uint64_t address) {
    CachedMethod *method = jvm_cache_method(lookup->jvm->cache, address);
    if (method && lookup->time_ns <= method->proven.until_ns)
        return lookup->time_ns >= method->proven.since_ns ? method : NULL;
    if (method && method->has_run)
        want(lookup, (JvmRequest){address, JVM_CHECK_METHOD, 0, method->facts.fingerprint});
    else
        want_at(lookup, JVM_ASK_METHOD, address);
    return NULL;
}
