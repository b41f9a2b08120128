/* Looks up what a sample needs to know of a JVM, and gathers requests for what is missing or is not
 * yet proven for the sample's time. A request that has been made since the sample is not repeated.
 */
#pragma once

#include "daemon/runtimes/jvm_cache.h"

typedef struct {
    JvmLayout layout;
    JvmCache *cache;
    GArray *wanted; /* JvmRequest, oldest first */
    GArray *asked;  /* those of the last question, in order */
    GHashTable *wanted_keys;
    uint64_t asked_ns;
    bool is_asking;
} JvmKnowledge;

JvmKnowledge *jvm_knowledge_new(const JvmLayout *layout);
void jvm_knowledge_free(JvmKnowledge *jvm);
/* Moves the oldest wanted requests to `asked`, and returns their question. */
GByteArray *jvm_knowledge_ask(JvmKnowledge *jvm, size_t bytes_max);

typedef struct {
    JvmKnowledge *jvm;
    uint64_t time_ns; /* of the sample */
    bool may_wait;
    bool must_wait; /* set by a look-up, whose result is then no more than a guess */
} JvmLookup;

/* These return NULL for what cannot be proven. */
CachedRegion *jvm_lookup_region(JvmLookup *lookup, uint64_t pc, bool is_return);
const CachedSite *jvm_lookup_site(JvmLookup *lookup, const CachedRegion *region, uint64_t address);
const JvmRule *jvm_lookup_rule(JvmLookup *lookup, const CachedRegion *region, uint64_t address);
CachedMethod *jvm_lookup_method(JvmLookup *lookup, uint64_t address);
