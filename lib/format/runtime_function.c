#include "lib/format/runtime_function.h"

#include "lib/base/hash.h"

#define CUT_MARK "..."
#define KEPT_BYTES (FUNCTION_TEXT_MAX_BYTES - strlen(CUT_MARK))
#define LANGUAGE(value, name) [value] = {name, {value, "[unnamed " name "]", NULL, 0}}

static const struct {
    const char *name;
    RuntimeFunction unnamed;
} languages[N_LANGUAGES] = {
    LANGUAGE(LANGUAGE_NATIVE, "native"), LANGUAGE(LANGUAGE_PYTHON, "python"),
    LANGUAGE(LANGUAGE_RUBY, "ruby"),     LANGUAGE(LANGUAGE_PHP, "php"),
    LANGUAGE(LANGUAGE_JAVA, "java"),     LANGUAGE(LANGUAGE_JAVASCRIPT, "javascript"),
};

const char *language_name(Language language) {
    return languages[language].name;
}

const RuntimeFunction *runtime_function_unnamed(Language language) {
    return &languages[language].unnamed;
}

bool runtime_function_is_unnamed(const RuntimeFunction *function) {
    return runtime_function_equal(function, runtime_function_unnamed(function->language));
}

bool runtime_function_is_built_in(const RuntimeFunction *function) {
    return (function->language == LANGUAGE_RUBY || function->language == LANGUAGE_PHP) &&
           (function->file ? g_str_has_prefix(function->file, "<internal:")
                           : !runtime_function_is_unnamed(function));
}

static bool continues_character(char byte) {
    return (byte & 0xc0) == 0x80;
}

static char *cut_end(const char *text) {
    if (strlen(text) <= FUNCTION_TEXT_MAX_BYTES)
        return NULL;
    size_t n = KEPT_BYTES;
    while (n > KEPT_BYTES - 3 && continues_character(text[n]))
        n--;
    return g_strdup_printf("%.*s" CUT_MARK, (int)n, text);
}

static char *cut_start(const char *text) {
    if (!text || strlen(text) <= FUNCTION_TEXT_MAX_BYTES)
        return NULL;
    const char *kept = text + strlen(text) - KEPT_BYTES;
    for (int i = 0; i < 3 && continues_character(*kept); i++)
        kept++;
    return g_strconcat(CUT_MARK, kept, NULL);
}

size_t runtime_function_bytes(const RuntimeFunction *function) {
    return sizeof *function + strlen(function->name) + 1 +
           (function->file ? strlen(function->file) + 1 : 0);
}

RuntimeFunction *runtime_function_copy(const RuntimeFunction *function) {
    RuntimeFunction kept = function->name && *function->name
                               ? *function
                               : *runtime_function_unnamed(function->language);
    g_autofree char *cut_name = cut_end(kept.name);
    g_autofree char *cut_file = cut_start(kept.file);
    kept.name = cut_name ?: kept.name;
    kept.file = cut_file ?: kept.file && *kept.file ? kept.file : NULL;

    RuntimeFunction *copy = g_malloc(runtime_function_bytes(&kept));
    char *name = (char *)(copy + 1), *file = stpcpy(name, kept.name) + 1;
    if (kept.file)
        stpcpy(file, kept.file);
    *copy = (RuntimeFunction){kept.language, name, kept.file ? file : NULL, kept.first_line};
    return copy;
}

guint runtime_function_hash(gconstpointer key) {
    const RuntimeFunction *function = key;
    uint64_t texts = (uint64_t)hash_text(function->name) << 32 | hash_text(function->file ?: "");
    return hash_pair(texts, (uint64_t)function->language << 32 | function->first_line) >> 32;
}

gboolean runtime_function_equal(gconstpointer left, gconstpointer right) {
    const RuntimeFunction *a = left, *b = right;
    return a->language == b->language && a->first_line == b->first_line &&
           g_strcmp0(a->name, b->name) == 0 && g_strcmp0(a->file, b->file) == 0;
}
