/* The page's call tree: a root, the programs, and below each its stacks; or, if there are no
 * stacks, its images and their symbols.
 *
 * Only the HTML_MOST_PATHS call paths with the greatest shares are kept whole. A rarer stack keeps
 * what it has of those, then "[pruned]", then its leaf, so no sample changes its symbol or image.
 */
#pragma once

#include "lib/query/named_stacks.h"
#include "tools/formats/json.h"

#define HTML_MOST_PATHS 100000

typedef struct HtmlTree HtmlTree;

/* Fills the members "has_stacks", "images", "image_ids", "symbols" and "frames" of `data` as it
 * goes. */
HtmlTree *html_tree_new(const Profile *profile, json_object *data);
void html_tree_free(HtmlTree *tree);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(HtmlTree, html_tree_free)

/* Returns the node that has the count as its own. */
uint32_t html_tree_add(HtmlTree *tree, const StackCount *count);

/* After the last count: "nodes" in the data, and "pruned" and "exact" in an event's object. */
void html_tree_write_nodes(const HtmlTree *tree, json_object *data);
void html_tree_write_pruning(HtmlTree *tree, uint32_t event, json_object *object);
