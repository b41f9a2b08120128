/* A profile's values as members of JSON objects. What is unknown becomes null. */
#pragma once

#include <json.h>

#include "lib/views/fields.h"

G_DEFINE_AUTOPTR_CLEANUP_FUNC(json_object, json_object_put)

void json_add_text(json_object *object, const char *key, const char *text); /* any bytes */
void json_add_texts(json_object *object, const char *key, const char *const *texts, size_t n);
void json_add_count(json_object *object, const char *key, uint64_t count);
void json_add_number(json_object *object, const char *key, int64_t number); /* null if negative */
void json_add_real(json_object *object, const char *key, double value);     /* null for NAN */
void json_add_field(const Field *field, void *object);                      /* a FieldVisitor */
/* Each returns the new array or object, which is empty. */
json_object *json_add_array(json_object *object, const char *key);
json_object *json_add_element(json_object *array);
void json_add_span(json_object *object, Span span);           /* "from" and "to" */
void json_add_image(json_object *object, const Image *image); /* "image" and "image_id" */

/* On one line. Lasts as long as the object. */
const char *json_text(json_object *object);
