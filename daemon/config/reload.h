/* Taking up a changed configuration. Modules keep their pointer to the one Config, whose contents
 * are swapped. */
#pragma once

#include "daemon/config/config.h"

/* Reads the configuration again. Keys that cannot change while the daemon runs keep their present
 * values, and if they differ their names are added to `need_restart`. */
Config *reload_read(const Config *present, GPtrArray *need_restart, GError **error);
/* Whether sampling must start anew for the change to take effect. */
bool reload_changes_sampling(const Config *a, const Config *b);
void reload_swap(Config *a, Config *b);

bool reload_same_events(const GArray *a, const GArray *b);
