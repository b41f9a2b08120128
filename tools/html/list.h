/* Arrays in the page's data. */
#pragma once

#include "tools/formats/json.h"

/* An array of distinct values, to which others refer by index. */
typedef struct {
    json_object *array;
    GHashTable *indexes;
} HtmlList;

/* Adds the array to `data`, which owns it. */
void html_list_init(HtmlList *list, json_object *data, const char *key);
void html_list_clear(HtmlList *list);
/* Takes the value, and returns the index of the one with the same `identity`; if that is NULL, of
 * the equal one. */
uint32_t html_list_add(HtmlList *list, json_object *value, const char *identity);
uint32_t html_list_add_text(HtmlList *list, const char *text, const char *identity);

/* Adds an array that is given as the text between its brackets, each item followed by a comma. An
 * object for each of a million numbers would take twenty times the memory. Takes `items`. */
void html_add_written_array(json_object *object, const char *key, GString *items);
