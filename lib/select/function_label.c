#include "lib/select/function_label.h"

#include <inttypes.h>

#include "lib/select/filter.h"

#define ADDRESS_MARK "+0x"

FunctionLabel function_label_parse(const char *text) {
    FunctionLabel label = {0};
    const char *open = g_str_has_suffix(text, ")") ? g_strrstr(text, " (") : NULL;
    label.name = g_strndup(text, open ? (size_t)(open - text) : strlen(text));
    label.qualifier = open ? g_strndup(open + 2, strlen(open) - 3) : NULL;
    /* An image's own name may end in parentheses, but they come before the address. */
    const char *mark = g_strrstr(label.name, ADDRESS_MARK);
    guint64 start;
    if (mark &&
        g_ascii_string_to_unsigned(mark + strlen(ADDRESS_MARK), 16, 0, UINT64_MAX, &start, NULL)) {
        label.image = g_strndup(label.name, (size_t)(mark - label.name));
        label.start = start;
    }
    return label;
}

void function_label_clear(FunctionLabel *label) {
    g_free(label->image);
    g_free(label->name);
    g_free(label->qualifier);
}

static bool matches_address(const FunctionLabel *label, const FunctionFacts *function) {
    if (!label->image || !function->id || function->start != label->start ||
        !g_str_has_prefix(image_id_text(function->id).text, label->qualifier ?: ""))
        return false;
    for (guint i = 0; i < function->paths->len; i++)
        if (g_str_equal(path_base(function->paths->pdata[i]), label->image))
            return true;
    return function->paths->len == 0 && g_str_equal(label->image, UNKNOWN_NAME);
}

static bool ends_with_folders(const char *path, const char *end) {
    return g_str_has_suffix(path, end) &&
           (strlen(path) == strlen(end) || path[strlen(path) - strlen(end) - 1] == '/');
}

static bool matches_definition(const FunctionLabel *label, const RuntimeFunction *function) {
    if (!label->qualifier || !g_str_equal(label->name, function->name))
        return false;
    const char *file = function->file ?: language_name(function->language);
    g_autofree char *place = g_strdup_printf("%s:%u", file, function->first_line);
    return ends_with_folders(place, label->qualifier) || ends_with_folders(file, label->qualifier);
}

bool function_label_matches(const FunctionLabel *label, const FunctionFacts *function) {
    return function->runtime ? matches_definition(label, function->runtime)
                             : matches_address(label, function);
}

char *function_label_of_address(const char *path, uint64_t start, const ImageId *build) {
    const char *name = path_base(path ?: UNKNOWN_NAME);
    return build ? g_strdup_printf("%s" ADDRESS_MARK "%" PRIx64 " (%.8s)", name, start,
                                   image_id_text(build).text)
                 : g_strdup_printf("%s" ADDRESS_MARK "%" PRIx64, name, start);
}
