#include "lib/hotspot/jvm_method.h"

#include <xxhash.h>

#include "lib/base/order.h"
#include "lib/hotspot/jvm_numbers.h"

#define SYMBOL_BYTES_MAX 1024
#define LINE_TABLE_BYTES_MAX (256 << 10)
#define HAS_LINE_TABLE 1
#define LONG_LINE_STEP 0xff

/* The JVM's "modified UTF-8" has two bytes for NUL, and two surrogates of three bytes each for a
 * character beyond 16 bits. What is no character becomes U+FFFD. */
static char *to_utf8(const uint8_t *bytes, size_t size) {
    GString *text = g_string_sized_new(size);
    for (const uint8_t *at = bytes, *end = bytes + size; at < end;) {
        if (end - at < 6 || at[0] != 0xed || at[1] >> 4 != 0xa || at[3] != 0xed ||
            at[4] >> 4 != 0xb) {
            g_string_append_c(text, (char)*at++);
            continue;
        }
        g_string_append_unichar(text, 0x10000 + ((at[1] & 0xfU) << 16 | (at[2] & 0x3fU) << 10 |
                                                 (at[4] & 0xfU) << 6 | (at[5] & 0x3fU)));
        at += 6;
    }
    char *valid = g_utf8_make_valid(text->str, (gssize)text->len);
    g_string_free(text, TRUE);
    return valid;
}

static char *read_symbol(const Jvm *jvm, uint64_t symbol) {
    uint8_t bytes[SYMBOL_BYTES_MAX + 8]; /* more than is kept, so that a cut gets its mark */
    size_t length = jvm_member(jvm, symbol, JVM_SYMBOL_LENGTH, 2);
    length = MIN(length, sizeof bytes);
    uint64_t text = symbol + jvm->layout->fields[JVM_SYMBOL_TEXT];
    if (length == 0 || !process_memory_read(jvm->memory, text, bytes, length) ||
        memchr(bytes, 0, length))
        return NULL;
    return to_utf8(bytes, length);
}

static char *read_pool_symbol(const Jvm *jvm, uint64_t pool, uint64_t index) {
    uint64_t slot = pool + jvm->layout->fields[JVM_POOL_BYTES] + 8 * index;
    return index ? read_symbol(jvm, jvm_word(jvm, slot)) : NULL;
}

/* A hidden class ends in its address, and a lambda's class may have a serial number before that.
 * Both differ between runs. */
static void drop_run_numbers(char *class) {
    char *address = g_strrstr(class, "+0x"), *lambda = g_strrstr(class, "$$Lambda$");
    if (address && !address[3 + strspn(address + 3, "0123456789abcdef")])
        *address = '\0';
    char *serial = lambda ? lambda + strlen("$$Lambda") : NULL;
    if (serial && !serial[1 + strspn(serial + 1, "0123456789")])
        *serial = '\0';
}

/* The loaders that the JDK starts with are never dropped. A loader's record names the loader's
 * class in one of the two words after its link. A class that can be unloaded by itself has a record
 * of its own, which has a mark. */
static bool has_permanent_loader(const Jvm *jvm, uint64_t class) {
    uint64_t loader = jvm_member(jvm, class, JVM_CLASS_LOADER_DATA, 8);
    if (!loader || jvm_member(jvm, loader, JVM_LOADER_IS_OF_ONE_CLASS, 1))
        return false;
    if (!jvm_member(jvm, loader, JVM_LOADER_OBJECT, 8))
        return true;
    for (uint64_t after = 8; after <= 16; after += 8) {
        uint64_t loader_class = jvm_member(jvm, loader + after, JVM_LOADER_NEXT, 8);
        g_autofree char *name = read_symbol(jvm, jvm_member(jvm, loader_class, JVM_CLASS_NAME, 8));
        if (g_strcmp0(name, "jdk/internal/loader/ClassLoaders$AppClassLoader") == 0 ||
            g_strcmp0(name, "jdk/internal/loader/ClassLoaders$PlatformClassLoader") == 0)
            return true;
    }
    return false;
}

/* The class file has only the last part of the path. The package gives the rest. */
static char *read_file(const Jvm *jvm, uint64_t class, uint64_t pool, const char *class_name) {
    bool is_in_class = jvm->layout->version == 11;
    uint64_t index = jvm_member(jvm, is_in_class ? class : pool, JVM_FILE_INDEX, 2);
    g_autofree char *file = read_pool_symbol(
        jvm, is_in_class ? jvm_member(jvm, class, JVM_CLASS_POOL, 8) : pool, index);
    const char *slash = strrchr(class_name, '/');
    if (!file || !slash || strchr(file, '/'))
        return g_strdup(file ?: "");
    return g_strdup_printf("%.*s/%s", (int)(slash - class_name), class_name, file);
}

static int compare_lines(const void *a, const void *b) {
    return ORDER(((const JvmLine *)a)->bytecode, ((const JvmLine *)b)->bytecode);
}

/* The table follows the bytecode. Each step is one byte, or else a mark and two numbers. */
static void read_lines(const Jvm *jvm, uint64_t part, JvmMethod *method) {
    uint64_t start = method->facts.bytecode_start + method->facts.bytecode_size;
    uint64_t size = part + 8 * jvm_member(jvm, part, JVM_CONSTANT_WORDS, 4) - start;
    if (!(jvm_member(jvm, part, JVM_CONSTANT_FLAGS, 1) & HAS_LINE_TABLE) || size == 0 ||
        size > LINE_TABLE_BYTES_MAX)
        return;
    g_autofree uint8_t *bytes = g_malloc(size);
    if (!process_memory_read(jvm->memory, start, bytes, size))
        return;
    Input in = {bytes, bytes + size, false};
    JvmLine entry = {0};
    for (uint64_t step; method->lines->len <= UINT16_MAX && (step = take_fixed(&in, 1));) {
        bool is_long = step == LONG_LINE_STEP;
        entry.bytecode += is_long ? jvm_take_signed(&in, jvm->layout->version) : step >> 3;
        entry.line += is_long ? jvm_take_signed(&in, jvm->layout->version) : step & 7;
        g_array_append_val(method->lines, entry);
        if (entry.line && (!method->first_line || entry.line < method->first_line))
            method->first_line = entry.line;
    }
    if (in.failed)
        g_array_set_size(method->lines, method->first_line = 0);
    g_array_sort(method->lines, compare_lines);
}

uint64_t jvm_method_fingerprint(const Jvm *jvm, uint64_t address) {
    uint64_t part = jvm_member(jvm, address, JVM_METHOD_CONSTANT_PART, 8);
    uint64_t values[] = {
        part,
        jvm_member(jvm, part, JVM_CONSTANT_POOL, 8),
        jvm_member(jvm, part, JVM_CONSTANT_WORDS, 4),
        jvm_member(jvm, part, JVM_CONSTANT_CODE_SIZE, 2),
        jvm_member(jvm, part, JVM_CONSTANT_NAME_INDEX, 2),
        jvm_member(jvm, part, JVM_CONSTANT_SIGNATURE_INDEX, 2),
    };
    return XXH3_64bits(values, sizeof values);
}

JvmMethod *jvm_method_read(const Jvm *jvm, uint64_t address) {
    uint64_t part = jvm_member(jvm, address, JVM_METHOD_CONSTANT_PART, 8);
    uint64_t pool = jvm_member(jvm, part, JVM_CONSTANT_POOL, 8);
    uint64_t class = jvm_member(jvm, pool, JVM_POOL_CLASS, 8);
    g_autofree char *class_name = read_symbol(jvm, jvm_member(jvm, class, JVM_CLASS_NAME, 8));
    g_autofree char *name =
        read_pool_symbol(jvm, pool, jvm_member(jvm, part, JVM_CONSTANT_NAME_INDEX, 2));
    if (!class_name || !name)
        return NULL;
    JvmMethod *method = g_new(JvmMethod, 1);
    *method = (JvmMethod){
        .facts.address = address,
        .facts.fingerprint = jvm_method_fingerprint(jvm, address),
        .facts.pool_cache = jvm_member(jvm, pool, JVM_POOL_CACHE, 8),
        .facts.bytecode_start = part + jvm->layout->fields[JVM_CONSTANT_BYTES],
        .facts.bytecode_size = jvm_member(jvm, part, JVM_CONSTANT_CODE_SIZE, 2),
        .facts.is_permanent = has_permanent_loader(jvm, class),
        .file = read_file(jvm, class, pool, class_name),
        .lines = g_array_new(FALSE, FALSE, sizeof(JvmLine)),
    };
    drop_run_numbers(class_name);
    method->name = g_strconcat(g_strdelimit(class_name, "/", '.'), ".", name, NULL);
    read_lines(jvm, part, method);
    return method;
}

void jvm_method_free(JvmMethod *method) {
    if (!method)
        return;
    g_free(method->name);
    g_free(method->file);
    g_array_unref(method->lines);
    g_free(method);
}

uint32_t jvm_line_at(const JvmLine *lines, size_t n_lines, uint64_t bytecode) {
    size_t n = COUNT_AT_MOST(lines, n_lines, bytecode, bytecode);
    return n > 0 ? lines[n - 1].line : 0;
}
