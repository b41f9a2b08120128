#include "lib/format/stack_functions.h"

#include "lib/base/hash.h"
#include "lib/base/read_memory.h"

static void put_text(GString *out, const char *text) {
    put_bytes(out, text, strlen(text) + 1);
}

void stack_functions_encode(const FunctionTable *table, const uint32_t *numbers, uint32_t n,
                            uint32_t n_before, GString *out) {
    g_autoptr(GString) files = g_string_new(NULL);
    g_autoptr(GString) names = g_string_new(NULL);
    g_autoptr(GString) facts = g_string_new(NULL);
    g_autoptr(GHashTable) file_numbers = g_hash_table_new(hash_text, g_str_equal);
    for (uint32_t i = 0; i < n; i++) {
        const RuntimeFunction *function = function_table_get(table, numbers[i]);
        put_text(names, function->name);
        put_varint(facts, function->language);
        put_string_number(facts, files, file_numbers, function->file, FUNCTION_TEXT_MAX_BYTES);
        put_varint(facts, function->first_line);
    }
    put_varint(out, n_before);
    put_span(out, files->str, files->len);
    put_span(out, names->str, names->len);
    put_span(out, facts->str, facts->len);
}

/* An empty text fails the cursor. */
static const char *get_text(Cursor *in) {
    const char *text = (const char *)in->at;
    size_t n = strnlen(text, cursor_left(in));
    if (n == 0 || n == cursor_left(in) || n > FUNCTION_TEXT_MAX_BYTES) {
        cursor_fail(in);
        return NULL;
    }
    in->at += n + 1;
    return text;
}

bool stack_functions_decode(Cursor in, FunctionTable *table, GArray *numbers, uint64_t disk_bytes,
                            GError **error) {
    uint64_t n_before = cursor_varint(&in);
    Cursor file_texts = cursor_span(&in);
    Cursor names = cursor_span(&in);
    Cursor facts = cursor_span(&in);
    if (in.failed || cursor_left(&in) > 0 || (n_before != 0 && n_before != numbers->len))
        return false;
    g_array_set_size(numbers, n_before);

    g_autoptr(GPtrArray) files = g_ptr_array_new();
    g_ptr_array_add(files, NULL);
    while (cursor_left(&file_texts) > 0)
        g_ptr_array_add(files, (void *)get_text(&file_texts));
    while (cursor_left(&names) > 0) {
        RuntimeFunction function = {.name = get_text(&names)};
        function.language = cursor_below(&facts, N_LANGUAGES);
        function.file = files->pdata[cursor_below(&facts, files->len)];
        function.first_line = cursor_below(&facts, UINT64_C(1) << 32);
        if (names.failed || facts.failed || function.language == LANGUAGE_NATIVE)
            return false;
        uint32_t number = function_table_add(table, &function);
        g_array_append_val(numbers, number);
        if (!read_memory_check(READ_MEMORY_BYTES, function_table_bytes(table), disk_bytes, error))
            return false;
    }
    return !file_texts.failed && cursor_left(&facts) == 0;
}
