/* What the collector knows of one JVM's code and methods, and for which samples that is proven.
 *
 * Each entry holds for the samples between two times. It holds `until` the moment at which the last
 * question that found it in its place was asked, so a later sample waits for another question. It
 * holds `since` the earliest answer after which nothing that ran can have been freed, by the rules
 * of lib/hotspot/jvm_progress.h. Between two findings it is the same thing:
 *
 * - An nmethod has the same compile id, and keeps the classes of its methods alive. One that is
 *   known to have run need not even be looked at, for as long as nothing that ran can have been
 *   freed.
 * - A method has the same fingerprint. Besides, either its class can never be unloaded, or it was
 *   seen to run and no class has been unloaded since. Any other method is read anew. */
#pragma once

#include "daemon/slice/slice_function.h"
#include "lib/hotspot/jvm_reader.h"

typedef struct {
    SliceFunction *function;
    uint32_t line;
} CachedScope;

typedef struct {
    uint32_t offset;
    uint32_t n_scopes; /* 0 if the JVM describes no site there */
    CachedScope *scopes;
} CachedSite;

typedef struct {
    uint64_t since_ns, until_ns;
} ProvenTimes;

typedef struct {
    JvmRegion facts;
    ProvenTimes proven;
    SliceFunction *function;
    uint64_t ran_ns; /* the latest sample that is proven to be its own, or 0; its user sets this */
    bool has_rules;
    uint32_t n_rules, n_spans, n_sites;
    JvmRule *rules;
    JvmSpan *spans;
    CachedSite *sites; /* in order */
} CachedRegion;

typedef struct {
    JvmMethodFacts facts;
    ProvenTimes proven;
    SliceFunction *function;
    uint64_t n_unloaded; /* when it was read */
    bool has_run;        /* its user sets this, once a frame has agreed with it */
    uint32_t n_lines;
    JvmLine *lines;
} CachedMethod;

typedef struct JvmCache JvmCache;

JvmCache *jvm_cache_new(const JvmLayout *layout);
void jvm_cache_free(JvmCache *cache);
size_t jvm_cache_bytes(const JvmCache *cache);

/* These return NULL if nothing is known there. They do not look at the times. */
CachedRegion *jvm_cache_region(JvmCache *cache, uint64_t address);
CachedMethod *jvm_cache_method(const JvmCache *cache, uint64_t address);
const CachedSite *cached_region_site(const CachedRegion *region, uint64_t address);

/* By the last answer, an nmethod that ran since the first time was in its place at the second. */
ProvenTimes jvm_cache_kept_code(const JvmCache *cache);

/* `time_ns` is from after the counters were read. */
void jvm_cache_note_progress(JvmCache *cache, const JvmProgress *progress, uint64_t time_ns);

typedef struct {
    const JvmRequest *requests;
    size_t n_requests;
    uint64_t asked_ns, answered_ns;
    size_t bytes_max; /* the cache takes no more once it is this large */
} JvmQuestion;

/* An answer's bytes may be anything. Drops the entries that it fails to confirm. */
void jvm_cache_take(JvmCache *cache, const JvmQuestion *question, const uint8_t *bytes,
                    size_t size);
/* Drops what no sample has needed since then. */
void jvm_cache_expire(JvmCache *cache, uint64_t before_ns);
