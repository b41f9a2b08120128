/* The unwind rules that workers have found, remembered by image and offset. A look-up is one probe
 * of a table, for every frame of every sample. When the table is full it starts again. */
#pragma once

#include "lib/base/image.h"
#include "lib/unwind/cfi.h"

#define RULE_SLOTS_MAX (1u << 20) /* of 16 bytes */
#define DISTINCT_RULES_MAX 65536

typedef struct RuleCache RuleCache;

RuleCache *rule_cache_new(void);
void rule_cache_free(RuleCache *rules);

/* NULL if it is not remembered. Valid until rule_cache_make_room(). */
const CfiRule *rule_cache_find(const RuleCache *rules, const ImageId *image, uint64_t offset);

/* Call it before each batch of at most `n` additions, none of which is then forgotten. */
void rule_cache_make_room(RuleCache *rules, size_t n);
/* The rule holds from `offset` to `end`; it may be remembered for less. */
void rule_cache_add(RuleCache *rules, const ImageId *image, uint64_t offset, uint64_t end,
                    const CfiRule *rule);
