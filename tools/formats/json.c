#include "tools/formats/json.h"

#include <math.h>

#include "lib/base/text.h"

static json_object *text_new(const char *text) {
    g_autofree char *printable = text ? text_printable(text) : NULL;
    return printable ? json_object_new_string(printable) : NULL;
}

void json_add_text(json_object *object, const char *key, const char *text) {
    json_object_object_add(object, key, text_new(text));
}

void json_add_texts(json_object *object, const char *key, const char *const *texts, size_t n) {
    json_object *array = json_add_array(object, key);
    for (size_t i = 0; i < n; i++)
        json_object_array_add(array, text_new(texts[i]));
}

void json_add_count(json_object *object, const char *key, uint64_t count) {
    json_object_object_add(object, key, json_object_new_uint64(count));
}

void json_add_number(json_object *object, const char *key, int64_t number) {
    json_object_object_add(object, key, number < 0 ? NULL : json_object_new_int64(number));
}

void json_add_real(json_object *object, const char *key, double value) {
    char text[G_ASCII_DTOSTR_BUF_SIZE];
    g_ascii_formatd(text, sizeof text, "%.8g", value);
    if (!strpbrk(text, ".e"))
        g_strlcat(text, ".0", sizeof text);
    json_object_object_add(object, key,
                           isnan(value) ? NULL : json_object_new_double_s(value, text));
}

json_object *json_add_array(json_object *object, const char *key) {
    json_object *array = json_object_new_array();
    json_object_object_add(object, key, array);
    return array;
}

json_object *json_add_element(json_object *array) {
    json_object *element = json_object_new_object();
    json_object_array_add(array, element);
    return element;
}

void json_add_span(json_object *object, Span span) {
    g_autofree char *from = span_is_empty(span) ? NULL : time_format_utc(span.from_ns);
    g_autofree char *to = span_is_empty(span) ? NULL : time_format_utc(span.to_ns);
    json_add_text(object, "from", from);
    json_add_text(object, "to", to);
}

void json_add_image(json_object *object, const Image *image) {
    ImageIdText id = image_id_text(&image->id);
    json_add_text(object, "image", image->path);
    json_add_text(object, "image_id", image_kind_has_index(image->kind) ? id.text : NULL);
}

const char *json_text(json_object *object) {
    return json_object_to_json_string_ext(object,
                                          JSON_C_TO_STRING_PLAIN | JSON_C_TO_STRING_NOSLASHESCAPE);
}

void json_add_field(const Field *field, void *object) {
    if (field->items)
        json_add_texts(object, field->name, (const char *const *)field->items,
                       g_strv_length((char **)field->items));
    else if (field->is_number)
        json_add_number(object, field->name, (int64_t)field->number);
    else
        json_add_text(object, field->name, field->text);
}
