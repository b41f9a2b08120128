/* What the page's header says: what was selected, and what is missing from it. */
#pragma once

#include "lib/query/query.h"
#include "tools/formats/json.h"

/* `totals` is as for html_data_new(). */
void html_add_facts(json_object *data, const Query *query, const Profile *profile,
                    const Profile *totals);
/* "zone": this machine's, as it was at that moment. */
void html_add_zone(json_object *data, int64_t ns);
