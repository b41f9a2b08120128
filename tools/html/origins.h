/* Who the page's samples are of: its lists of hosts, processes, units, commands and states, and the
 * origins that refer to them. */
#pragma once

#include "lib/query/profile.h"
#include "tools/formats/json.h"

typedef struct HtmlOrigins HtmlOrigins;

/* Adds the lists to `data`, with the origins of the profile's stacks. */
HtmlOrigins *html_origins_new(const Profile *profile, json_object *data);
void html_origins_free(HtmlOrigins *origins);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(HtmlOrigins, html_origins_free)

/* Both give an index in the page: the first of one of those origins, and the second of one of any
 * profile, without its process. */
uint32_t html_origins_find(const HtmlOrigins *origins, const Origin *origin);
uint32_t html_origins_add_owner(HtmlOrigins *origins, const Origin *origin);
