/* Turns the names in symbol tables back into those of the source. */
#pragma once

/* A C++, Rust, D or Go name as its author would write it; any other unchanged. */
char *symbol_demangle(const char *name);
/* Without what a compiler adds to its copies of a function: "parse" for parse.isra.0. Takes NULL.
 */
char *symbol_without_clone(const char *name);
