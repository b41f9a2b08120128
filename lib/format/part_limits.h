/* What a part of an archive must keep to, beyond what parses. The daemon never writes more, and a
 * forged part that did would cost its reader time out of proportion to its size.
 * Private to lib/store. Messages follow the part's name. */
#pragma once

#include "lib/format/stack_tree.h"

bool archive_check_manifest(const Manifest *manifest, bool is_folded, GError **error);
bool archive_check_stacks(const StackTree *stacks, GError **error);
