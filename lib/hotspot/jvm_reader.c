#include "lib/hotspot/jvm_reader.h"

#include "lib/base/hash.h"
#include "lib/base/order.h"
#include "lib/hotspot/code_rules.h"
#include "lib/hotspot/interpreter_rules.h"

#if defined(__aarch64__)
#define OUR_INSTRUCTIONS instruction_set_arm64
#else
#define OUR_INSTRUCTIONS instruction_set_x86_64
#endif

#define CODE_BYTES_MAX (64 << 20) /* that are analysed for one answer */

#define PUT(out, value) g_string_append_len(out, (const char *)&(value), sizeof(value))

typedef struct {
    Jvm jvm;
    GHashTable *methods; /* those that have been read, by address */
    size_t n_code_bytes;

    /* The region that the latest request was in. */
    JvmBlob blob;
    JvmRegion region;
    bool starts_with_entry;
    GArray *sites, *spans; /* NULL until they are needed */
    bool has_rules;
    GString *out; /* its records */
} Reader;

/* A region's records, which count only if its blob proves unchanged. */
typedef struct {
    uint64_t blob, identity;
    GString *records;
} Pending;

static void put_number(GString *out, uint32_t number) {
    PUT(out, number);
}

static void put_array(GString *out, GArray *array) {
    put_number(out, array ? array->len : 0);
    if (array && array->len > 0)
        g_string_append_len(out, array->data, (gssize)array->len * g_array_get_element_size(array));
}

static void put_function(GString *out, uint32_t first_line, const char *name, const char *file) {
    put_number(out, first_line);
    g_string_append_c(g_string_append(out, name), '\0');
    g_string_append_c(g_string_append(out, file), '\0');
}

static const JvmMethod *method_at(Reader *reader, uint64_t address) {
    JvmMethod *method = g_hash_table_lookup(reader->methods, &address);
    if (!method && (method = jvm_method_read(&reader->jvm, address)))
        g_hash_table_insert(reader->methods, &method->facts.address, method);
    return method;
}

static void put_site(Reader *reader, uint64_t address) {
    if (!reader->sites)
        reader->sites = jvm_sites_read(&reader->jvm, &reader->blob);
    const JvmSite *site = jvm_site_at(reader->sites, address - reader->region.start);
    JvmScope scopes[JVM_SCOPES_MAX];
    const JvmMethod *methods[JVM_SCOPES_MAX];
    size_t n = site ? jvm_scopes_read(&reader->jvm, &reader->blob, site, scopes) : 0;
    for (size_t i = 0; i < n; i++)
        if (!(methods[i] = method_at(reader, scopes[i].method)))
            return;
    g_string_append_c(reader->out, JVM_RECORD_SITE);
    PUT(reader->out, address);
    put_number(reader->out, (uint32_t)n);
    for (size_t i = 0; i < n; i++) {
        const GArray *lines = methods[i]->lines;
        put_number(reader->out,
                   jvm_line_at((const JvmLine *)lines->data, lines->len, scopes[i].bytecode));
        put_function(reader->out, methods[i]->first_line, methods[i]->name, methods[i]->file);
    }
}

static uint8_t *read_code(Reader *reader, JvmCode *code) {
    uint64_t size = reader->region.end - reader->region.start;
    reader->n_code_bytes += MIN(size, CODE_BYTES_MAX);
    if (size == 0 || size > JVM_BLOB_BYTES_MAX || reader->n_code_bytes > CODE_BYTES_MAX)
        return NULL;
    g_autofree uint8_t *bytes = g_malloc(size);
    *code = (JvmCode){&OUR_INSTRUCTIONS, bytes, reader->region.start, size};
    return process_memory_read(reader->jvm.memory, code->start, bytes, size)
               ? g_steal_pointer(&bytes)
               : NULL;
}

static bool is_named(const Reader *reader, const char *name) {
    return g_str_equal(reader->blob.name, name);
}

/* These replace frames on the stack, in their last call and around it. */
static bool rewrites_stack(const Reader *reader) {
    return is_named(reader, "DeoptimizationBlob") || is_named(reader, "UncommonTrapBlob");
}

static GArray *find_rules(Reader *reader, const JvmCode *code) {
    if (reader->region.kind == JVM_INTERPRETER)
        return jvm_rules_of_interpreter(&reader->jvm, code);
    if (reader->region.kind != JVM_STUB)
        return jvm_rules_of_nmethod(code, &reader->blob);
    if (is_named(reader, "vtable chunks") || is_named(reader, "InlineCacheBuffer"))
        return jvm_rules_without_frame(code->set);
    if (is_named(reader, "I2C/C2I adapters"))
        return jvm_rules_of_adapters(code);
    /* The exception and safepoint blobs are entered with no return address. */
    return g_str_has_suffix(reader->blob.name, "Blob")
               ? NULL
               : jvm_rules_of_stub(code, reader->starts_with_entry);
}

static void put_rules(Reader *reader) {
    JvmCode code;
    g_autofree uint8_t *bytes = reader->has_rules ? NULL : read_code(reader, &code);
    reader->has_rules = true;
    if (!bytes)
        return;
    if (reader->region.kind == JVM_COMPILED) {
        if (!reader->sites)
            reader->sites = jvm_sites_read(&reader->jvm, &reader->blob);
        reader->spans = jvm_spans_find(&reader->jvm, &reader->blob, &code, reader->sites);
    }
    g_autoptr(GArray) rules = find_rules(reader, &code);
    g_string_append_c(reader->out, JVM_RECORD_RULES);
    put_array(reader->out, rules);
    put_array(reader->out, reader->spans);
}

static void describe_stub(Reader *reader, uint64_t address) {
    JvmBlob *blob = &reader->blob;
    JvmRegion *region = &reader->region;
    bool has_many =
        g_str_has_prefix(blob->name, "StubRoutines") || is_named(reader, "MethodHandles adapters");
    region->kind = JVM_STUB;
    region->is_permanent = has_many || is_named(reader, "InlineCacheBuffer");
    reader->starts_with_entry = !has_many || jvm_blob_narrow_to_stub(&reader->jvm, address, blob);
    region->start = blob->start;
    region->end = blob->end;
    region->calls_end = blob->frame_bytes >= 16 ? blob->end + 1 : 0;
    JvmCode code;
    if (rewrites_stack(reader)) {
        g_autofree uint8_t *bytes = read_code(reader, &code);
        region->calls_end = bytes ? blob->start + jvm_code_last_call(&code) : 0;
    }
}

static bool enter_region(Reader *reader, uint64_t address) {
    const JvmLayout *layout = reader->jvm.layout;
    JvmBlob *blob = &reader->blob;
    JvmRegion *region = &reader->region;
    g_clear_pointer(&reader->sites, g_array_unref);
    g_clear_pointer(&reader->spans, g_array_unref);
    reader->has_rules = false;
    *region = (JvmRegion){0};
    const JvmMethod *method = NULL;
    if (!jvm_blob_find(&reader->jvm, address, blob) ||
        (blob->method && !(method = method_at(reader, blob->method))))
        return false;
    *region = (JvmRegion){
        .start = blob->start,
        .end = blob->end,
        .blob = blob->address,
        .identity = blob->identity,
        .kind = blob->is_native ? JVM_NATIVE_WRAPPER : JVM_COMPILED,
        .frame_bytes = blob->frame_bytes,
        .deopt_handlers = {blob->deopt_handlers[0], blob->deopt_handlers[1]},
        .original_pc_offset = blob->original_pc_offset,
    };
    if (address >= layout->interpreter_start && address < layout->interpreter_end) {
        region->kind = JVM_INTERPRETER;
        region->is_permanent = true;
        region->start = layout->interpreter_start;
        region->end = layout->interpreter_end;
    } else if (!method) {
        describe_stub(reader, address);
    }
    reader->out = g_string_new(NULL);
    g_string_append_c(reader->out, JVM_RECORD_REGION);
    PUT(reader->out, *region);
    if (method)
        put_function(reader->out, method->first_line, method->name, method->file);
    else
        put_function(reader->out, 0, blob->name, "");
    return true;
}

static void put_site_of_span(Reader *reader, uint64_t offset) {
    const JvmSpan *spans = reader->spans ? (const JvmSpan *)reader->spans->data : NULL;
    size_t n = spans ? COUNT_AT_MOST(spans, reader->spans->len, offset, offset) : 0;
    if (n > 0 && spans[n - 1].site)
        put_site(reader, reader->region.start + spans[n - 1].site);
}

/* Returns how many bytes of records that has made. */
static size_t describe_code(Reader *reader, const JvmRequest *request, GArray *pending) {
    const JvmRegion *region = &reader->region;
    bool is_return = request->kind == JVM_ASK_RETURN;
    uint64_t address = request->address - is_return;
    size_t size_before = 0;
    if (address >= region->start && address < region->end)
        size_before = reader->out->len;
    else if (enter_region(reader, address))
        g_array_append_val(pending, ((Pending){region->blob, region->identity, reader->out}));
    else
        return 0;
    if (is_return && region->kind == JVM_COMPILED) {
        put_site(reader, request->address);
    } else {
        put_rules(reader);
        put_site_of_span(reader, address - region->start);
    }
    return reader->out->len - size_before;
}

static void put_method(Reader *reader, uint64_t address, GString *answer) {
    const JvmMethod *method = method_at(reader, address);
    if (!method)
        return;
    g_string_append_c(answer, JVM_RECORD_METHOD);
    PUT(answer, method->facts);
    put_function(answer, method->first_line, method->name, method->file);
    put_array(answer, method->lines);
}

static void check(const Jvm *jvm, const JvmRequest *request, GString *answer) {
    uint64_t found = request->kind == JVM_CHECK_REGION
                         ? jvm_blob_identity(jvm, request->blob)
                         : jvm_method_fingerprint(jvm, request->address);
    if (found != request->expected)
        return;
    g_string_append_c(answer, JVM_RECORD_CONFIRMED);
    PUT(answer, *request);
}

static bool answer_requests(const Jvm *jvm, const JvmRequest *requests, size_t n_requests,
                            GString *answer) {
    g_autoptr(GHashTable) methods =
        g_hash_table_new_full(hash_uint64, g_int64_equal, NULL, (GDestroyNotify)jvm_method_free);
    g_autoptr(GArray) pending = g_array_new(FALSE, FALSE, sizeof(Pending));
    Reader reader = {.jvm = *jvm, .methods = methods};
    JvmProgress progress = {0};
    PUT(answer, progress);
    size_t n_pending_bytes = 0;
    for (const JvmRequest *request = requests;
         request < requests + n_requests && answer->len + n_pending_bytes < JVM_ANSWER_BYTES;
         request++) {
        if (request->kind == JVM_ASK_RETURN || request->kind == JVM_ASK_INSTRUCTION)
            n_pending_bytes += describe_code(&reader, request, pending);
        else if (request->kind == JVM_ASK_METHOD)
            put_method(&reader, request->address, answer);
        else if (request->kind != JVM_ASK_PROGRESS)
            check(jvm, request, answer);
    }
    g_clear_pointer(&reader.sites, g_array_unref);
    g_clear_pointer(&reader.spans, g_array_unref);

    process_memory_forget(jvm->memory);
    for (guint i = 0; i < pending->len; i++) {
        const Pending *region = &g_array_index(pending, Pending, i);
        if (jvm_blob_identity(jvm, region->blob) == region->identity)
            g_string_append_len(answer, region->records->str, (gssize)region->records->len);
        g_string_free(region->records, TRUE);
    }
    process_memory_forget(jvm->memory);
    bool is_alive = jvm_progress_read(jvm, &progress);
    memcpy(answer->str, &progress, sizeof progress);
    return is_alive;
}

static bool introduce(const RuntimeSource *source, GString *answer) {
    JvmIntroduction introduction = {0};
    introduction.state = jvm_layout_read(source, &introduction.layout);
    const Jvm *jvm = &(Jvm){&introduction.layout, source->memory};
    bool is_alive =
        introduction.state != JVM_READY || jvm_progress_read(jvm, &introduction.progress);
    PUT(answer, introduction);
    return is_alive;
}

bool jvm_reader_answer(const RuntimeSource *source, const void *question, size_t size,
                       GString *answer) {
    const JvmLayout *layout = question;
    if (!source->memory)
        return false;
    if (size < sizeof *layout)
        return source->elf && introduce(source, answer);
    return answer_requests(&(Jvm){layout, source->memory}, (const JvmRequest *)(layout + 1),
                           (size - sizeof *layout) / sizeof(JvmRequest), answer);
}
