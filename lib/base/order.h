/* Compares two numbers for a sort: -1, 0 or 1. Each argument is evaluated twice. */
#pragma once

#define ORDER(a, b) (((a) > (b)) - ((a) < (b)))
