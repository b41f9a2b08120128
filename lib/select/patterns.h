/* How well one pattern of a selector matches one name, for each kind of name. Private to filter.c.
 */
#pragma once

#include "lib/select/function_label.h"

typedef enum {
    MATCH_NONE,
    MATCH_LOOSE,
    MATCH_EXACT,
} Match;

typedef struct {
    char *text;
    char *resolved;       /* the same in the form that a store has, or NULL */
    bool is_file;         /* that is a program or a library on this machine */
    GHashTable *programs; /* the paths of programs that were started by this name; or NULL */
    guint64 low, high;
    FunctionLabel label; /* of a symbol or function */
    bool selects_inlined;
    Match best;
} Pattern;

Match match_name(const Pattern *pattern, const char *name);
bool is_library_stem(const Pattern *pattern);
Match match_path(const Pattern *pattern, const char *path);
Match match_command(const Pattern *pattern, const char *command);
Match match_event(const Pattern *pattern, const char *name);
Match match_prefix(const Pattern *pattern, const char *id);
Match match_number(const Pattern *pattern, const char *name);
Match match_cgroup(const Pattern *pattern, const char *path);
Match match_unit(const Pattern *pattern, const char *cgroup);
Match match_pod(const Pattern *pattern, const char *pod);
Match match_symbol(const Pattern *pattern, const char *name);
