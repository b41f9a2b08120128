/* Gets from workers the unwind rules that are not remembered, a batch at a time. Only offsets leave
 * this process; stack bytes never do. */
#pragma once

#include "daemon/workers/pool.h"
#include "lib/unwind/cfi.h"

typedef struct RuleFinder RuleFinder;

/* Free the workers before this. */
RuleFinder *rule_finder_new(Workers *workers);
void rule_finder_free(RuleFinder *finder);

/* NULL if it is not remembered. Valid until the event loop runs again. */
const CfiRule *rule_finder_find(const RuleFinder *finder, const ImageId *image, uint64_t offset);
/* Whether the image has used up its time, or ended a worker, and is left alone for now. */
bool rule_finder_gave_up(const RuleFinder *finder, const ImageId *image);

bool rule_finder_is_asking(const RuleFinder *finder);
/* Whether no batch is under way and the next is not full. If not, try again when a job has
 * ended. */
bool rule_finder_has_room(const RuleFinder *finder);
void rule_finder_want(RuleFinder *finder, const ImageId *image, uint64_t offset);
void rule_finder_ask(RuleFinder *finder);
