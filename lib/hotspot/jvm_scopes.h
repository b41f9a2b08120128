/* Which methods an nmethod is running at an instruction, since it has others inlined into it.
 *
 * The JVM describes some places exactly: the end of each call, and each poll for a safepoint. Such
 * a place is a site, and has a chain of scopes: the innermost method, and each that it is inlined
 * into. Only with -XX:+DebugNonSafepoints do the sites cover all other instructions too. */
#pragma once

#include "lib/hotspot/jvm_blob.h"
#include "lib/hotspot/jvm_code.h"

#define JVM_SCOPES_MAX 128

/* What the JVM calls a PcDesc. */
typedef struct {
    int32_t offset; /* in the code */
    uint32_t scope; /* an offset in the table of scopes */
    uint32_t unused[2];
} JvmSite;

typedef struct {
    uint64_t method;
    uint32_t bytecode;
} JvmScope;

/* The instructions from `offset` up to the next span belong to the scopes of a site. */
typedef struct {
    uint32_t offset;
    uint32_t site;     /* its offset; 0 if only the nmethod's own method is certain */
    uint32_t has_line; /* the innermost scope's bytecode holds too, and not only its method */
} JvmSpan;

/* An array of JvmSite, in order. */
GArray *jvm_sites_read(const Jvm *jvm, const JvmBlob *blob);
const JvmSite *jvm_site_at(const GArray *sites, uint64_t offset); /* or NULL */
/* Innermost first. Returns how many there are, or 0 if they are not sound. */
size_t jvm_scopes_read(const Jvm *jvm, const JvmBlob *blob, const JvmSite *site,
                       JvmScope scopes[JVM_SCOPES_MAX]);

/* An array of JvmSpan, in order. Where sites are sparse, the nearest one may belong to quite
 * another method. But a loop polls on its way back, and the whole loop lies within the method that
 * does so. Code outside such loops is given no site. */
GArray *jvm_spans_find(const Jvm *jvm, const JvmBlob *blob, const JvmCode *code,
                       const GArray *sites);
