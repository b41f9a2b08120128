/* Comparing numbers, and searching sorted arrays. */
#pragma once

#include <stddef.h>

/* For a sort: -1, 0 or 1. Each argument is evaluated twice. */
#define ORDER(a, b) (((a) > (b)) - ((a) < (b)))

/* A binary search. Of the `n` items of an array that is sorted by `member`, returns how many have
 * one of at most `value`. `items` and `value` are evaluated many times. */
#define COUNT_AT_MOST(items, n, member, value)          \
    ({                                                  \
        size_t low_ = 0;                                \
        for (size_t high_ = (n); low_ < high_;) {       \
            size_t middle_ = low_ + (high_ - low_) / 2; \
            if ((items)[middle_].member <= (value))     \
                low_ = middle_ + 1;                     \
            else                                        \
                high_ = middle_;                        \
        }                                               \
        low_;                                           \
    })
