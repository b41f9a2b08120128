/* Tells which function of a runtime in one profile is which in another, across a deploy that may
 * have moved its folder and its first line.
 *
 * A name that is alone in its file on both sides pairs whatever its line. Functions that share a
 * name in a file, as lambdas and overloads do, pair if they moved as far as a neighbour did. */
#pragma once

#include "lib/query/profile.h"

/* Labels the functions of both anew, so that two have the same function_label() exactly if they are
 * a pair. The labels last as long as `new`. */
void function_pairs_label(const Profile *base, Profile *new);
