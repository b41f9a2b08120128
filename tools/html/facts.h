/* What the page's header says: what was selected, and what is missing from it. */
#pragma once

#include "lib/query/query.h"
#include "tools/formats/json.h"

void html_add_facts(json_object *data, const Query *query, const Profile *profile);
