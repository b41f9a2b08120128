#include "tools/html/list.h"

#include "lib/base/hash.h"
#include "lib/base/text.h"

void html_list_init(HtmlList *list, json_object *data, const char *key) {
    list->array = json_add_array(data, key);
    list->indexes = g_hash_table_new_full(hash_text, g_str_equal, g_free, NULL);
}

void html_list_clear(HtmlList *list) {
    g_hash_table_unref(list->indexes);
}

uint32_t html_list_add(HtmlList *list, json_object *value, const char *identity) {
    identity = identity ?: json_text(value);
    void *known;
    if (g_hash_table_lookup_extended(list->indexes, identity, NULL, &known)) {
        json_object_put(value);
        return GPOINTER_TO_UINT(known);
    }
    uint32_t index = g_hash_table_size(list->indexes);
    g_hash_table_insert(list->indexes, g_strdup(identity), GUINT_TO_POINTER(index));
    json_object_array_add(list->array, value);
    return index;
}

uint32_t html_list_add_text(HtmlList *list, const char *text, const char *identity) {
    g_autofree char *printable = text_printable(text);
    return html_list_add(list, json_object_new_string(printable), identity);
}

void html_add_written_array(json_object *object, const char *key, GString *items) {
    g_string_truncate(items, items->len ? items->len - 1 : 0);
    g_string_append_c(g_string_prepend_c(items, '['), ']');
    json_object_set_serializer(json_add_array(object, key), json_object_userdata_to_json_string,
                               g_string_free(items, FALSE), json_object_free_userdata);
}
