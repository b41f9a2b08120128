#include "lib/query/loops.h"

#include "lib/query/profile.h"

const Loop no_loop;

int loop_compare(const Loop *a, const Loop *b) {
    if (a == b || !a || !b || !a->depth || !b->depth)
        return ORDER(a ? !a->depth : 2, b ? !b->depth : 2);
    const Loop *x = a, *y = b;
    while (x->depth > y->depth)
        x = x->parent;
    while (y->depth > x->depth)
        y = y->parent;
    if (x == y)
        return ORDER(a->depth, b->depth);
    while (x->parent != y->parent) {
        x = x->parent;
        y = y->parent;
    }
    return ORDER(x->address, y->address);
}
