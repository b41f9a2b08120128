#include "lib/hotspot/jvm_scopes.h"

#include "lib/base/order.h"
#include "lib/hotspot/code_loops.h"
#include "lib/hotspot/jvm_numbers.h"

#define SITES_MAX 65536

GArray *jvm_sites_read(const Jvm *jvm, const JvmBlob *blob) {
    GArray *sites = g_array_new(FALSE, FALSE, sizeof(JvmSite));
    uint64_t n_all = (blob->pc_descs_end - blob->pc_descs) / sizeof(JvmSite);
    if (n_all == 0 || n_all > SITES_MAX)
        return sites;
    JvmSite *all = (JvmSite *)g_array_set_size(sites, (guint)n_all)->data;
    if (!process_memory_read(jvm->memory, blob->pc_descs, all, n_all * sizeof *all))
        n_all = 0;
    guint n = 0;
    for (const JvmSite *site = all; site < all + n_all; site++)
        if (site->scope && site->offset > (n ? all[n - 1].offset : 0) &&
            (uint64_t)site->offset <= blob->end - blob->start)
            all[n++] = *site;
    return g_array_set_size(sites, n);
}

const JvmSite *jvm_site_at(const GArray *sites, uint64_t offset) {
    const JvmSite *all = (const JvmSite *)sites->data;
    size_t n = offset <= INT32_MAX ? COUNT_AT_MOST(all, sites->len, offset, (int32_t)offset) : 0;
    return n > 0 && all[n - 1].offset == (int32_t)offset ? &all[n - 1] : NULL;
}

/* A scope has its caller's offset, its method's number, and its bytecode plus 1. The entry of a
 * method has the bytecode -1. */
size_t jvm_scopes_read(const Jvm *jvm, const JvmBlob *blob, const JvmSite *site,
                       JvmScope scopes[JVM_SCOPES_MAX]) {
    size_t n = 0;
    for (uint32_t offset = site->scope; offset; n++) {
        uint8_t bytes[15];
        size_t size = sizeof bytes; /* the table may end where the readable memory does */
        while (size > 0 && !process_memory_read(jvm->memory, blob->scopes + offset, bytes, size))
            size--;
        Input in = {bytes, bytes + size, false};
        offset = jvm_take_unsigned(&in, jvm->layout->version);
        uint64_t number = jvm_take_unsigned(&in, jvm->layout->version);
        uint32_t bytecode = jvm_take_unsigned(&in, jvm->layout->version);
        if (in.failed || number == 0 || n == JVM_SCOPES_MAX)
            return 0;
        scopes[n] =
            (JvmScope){jvm_word(jvm, blob->metadata + 8 * (number - 1)), bytecode - (bytecode > 0)};
    }
    return n > 0 && scopes[n - 1].method == blob->method ? n : 0;
}

static void append_span(GArray *spans, JvmSpan span) {
    if (span.site != (spans->len ? g_array_index(spans, JvmSpan, spans->len - 1).site : 0))
        g_array_append_val(spans, span);
}

/* Each site then tells of the instructions before it. */
static void add_dense_spans(GArray *spans, const GArray *sites) {
    uint32_t start = 0;
    for (guint i = 0; i < sites->len; i++) {
        uint32_t end = (uint32_t)g_array_index(sites, JvmSite, i).offset;
        append_span(spans, (JvmSpan){start, end, true});
        start = end;
    }
    append_span(spans, (JvmSpan){.offset = start});
}

/* A load of a page that the JVM protects to stop a thread: ldr wzr, [xN], or test [rN], eax. */
static bool is_poll(const JvmCode *code, uint64_t offset) {
    uint8_t bytes[4];
    if (code->size < sizeof bytes || offset > code->size - sizeof bytes)
        return false;
    memcpy(bytes, code->bytes + offset, sizeof bytes);
    if (jvm_code_is_arm64(code))
        return bytes[3] == 0xb9 && bytes[2] == 0x40 && bytes[1] < 4 && (bytes[0] & 0x1f) == 0x1f;
    const uint8_t *opcode = bytes + (bytes[0] == 0x41);
    return opcode[0] == 0x85 && (opcode[1] & 0xb8) == 0;
}

/* Whether the site is in the same activation of the innermost method, or in what that inlines. */
static bool lies_within(const Jvm *jvm, const JvmBlob *blob, const JvmSite *site,
                        const JvmScope *outer, size_t n_outer) {
    JvmScope scopes[JVM_SCOPES_MAX];
    size_t n = jvm_scopes_read(jvm, blob, site, scopes);
    for (size_t i = 0; n >= n_outer && i < n_outer; i++) {
        const JvmScope *scope = &scopes[n - n_outer + i];
        if (scope->method != outer[i].method || (i > 0 && scope->bytecode != outer[i].bytecode))
            return false;
    }
    return n >= n_outer;
}

/* A compiler may copy a loop's first round, poll and all, into the loop around it. So a poll speaks
 * for its loop only if every other site there agrees. */
static bool speaks_for_loop(const Jvm *jvm, const JvmBlob *blob, const GArray *sites,
                            const JvmSite *poll, const GArray *loop) {
    JvmScope scopes[JVM_SCOPES_MAX];
    size_t n_scopes = jvm_scopes_read(jvm, blob, poll, scopes);
    for (guint i = 0; n_scopes > 0 && i < loop->len; i++) {
        const JvmSite *site = jvm_site_at(sites, g_array_index(loop, uint32_t, i));
        if (site && !lies_within(jvm, blob, site, scopes, n_scopes))
            return false;
    }
    return n_scopes > 0;
}

static bool has_inlined_poll(const Jvm *jvm, const JvmBlob *blob, const JvmCode *code,
                             const GArray *sites) {
    JvmScope scopes[JVM_SCOPES_MAX];
    for (guint i = 0; i < sites->len; i++) {
        const JvmSite *site = &g_array_index(sites, JvmSite, i);
        if (is_poll(code, (uint64_t)site->offset) && jvm_scopes_read(jvm, blob, site, scopes) > 1)
            return true;
    }
    return false;
}

/* A poll belongs to the smallest loop that has it, and an instruction to the smallest such loop. */
static void add_loop_spans(GArray *spans, const Jvm *jvm, const JvmBlob *blob, const JvmCode *code,
                           const GArray *sites) {
    uint64_t entry = blob->frame_complete - code->start;
    g_autoptr(GPtrArray) loops = jvm_code_loops(code, entry);
    g_autofree uint32_t *site_of = g_new0(uint32_t, code->size);
    g_autofree bool *is_taken = g_new0(bool, code->size);
    for (guint l = 0; l < loops->len; l++) {
        const GArray *loop = loops->pdata[l];
        const uint32_t *members = (const uint32_t *)loop->data;
        const JvmSite *poll = NULL;
        for (guint i = 0; i < loop->len; i++) {
            const JvmSite *site = is_taken[members[i]] ? NULL : jvm_site_at(sites, members[i]);
            is_taken[members[i]] = true;
            poll = site && is_poll(code, members[i]) ? site : poll;
        }
        if (!poll || !speaks_for_loop(jvm, blob, sites, poll, loop))
            continue;
        for (guint i = 0; i < loop->len; i++)
            for (uint64_t at = members[i], end = at + jvm_code_decode(code, at).size;
                 at < MIN(end, code->size) && !site_of[at]; at++)
                site_of[at] = (uint32_t)poll->offset;
    }
    for (uint32_t offset = 0; offset < code->size; offset++)
        append_span(spans, (JvmSpan){offset, site_of[offset], false});
}

GArray *jvm_spans_find(const Jvm *jvm, const JvmBlob *blob, const JvmCode *code,
                       const GArray *sites) {
    GArray *spans = g_array_new(FALSE, FALSE, sizeof(JvmSpan));
    /* Each safepoint has a map of its references, so any further sites are no safepoints. */
    uint64_t maps = jvm_member(jvm, blob->address, JVM_BLOB_OOP_MAPS, 8);
    if (sites->len > process_memory_number(jvm->memory, maps, 4))
        add_dense_spans(spans, sites);
    else if (has_inlined_poll(jvm, blob, code, sites))
        add_loop_spans(spans, jvm, blob, code, sites);
    return spans;
}
