#include "lib/select/filter.h"

#include <stdlib.h>

#include "lib/base/hash.h"
#include "lib/base/nearest.h"
#include "lib/base/wording.h"
#include "lib/lines/names.h"
#include "lib/select/cgroups.h"
#include "lib/select/named_file.h"
#include "lib/select/patterns.h"

#define CGROUP_MOUNT "/sys/fs/cgroup"
#define COMM_LENGTH 15 /* the kernel cuts a process's name there */

struct Filter {
    Selector selector;
    GArray *patterns;
    GHashTable *names; /* every name met */
    bool is_discreet;  /* it suggests none of them */
    bool has_met_runtime;
};

static const struct {
    const char *flag, *noun;
    Match (*match)(const Pattern *pattern, const char *name);
    char *(*show)(const char *name); /* NULL to show a name as it is */
} selectors[N_SELECTORS] = {
    [SELECT_HOST] = {"host", "host", match_name, NULL},
    [SELECT_EVENT] = {"event", "event", match_event, NULL},
    [SELECT_IMAGE] = {"image", "image", match_path, NULL},
    [SELECT_IMAGE_ID] = {"image-id", "image id", match_prefix, NULL},
    [SELECT_EXCLUDE_IMAGE] = {"exclude-image", "image to exclude", match_path, NULL},
    [SELECT_APP] = {"app", "program", match_path, NULL},
    [SELECT_COMMAND] = {"command", "command", match_command, NULL},
    [SELECT_UNDER] = {"under", "command", match_command, NULL},
    [SELECT_USER] = {"user", "user", match_name, NULL},
    [SELECT_PID] = {"pid", "process", match_number, NULL},
    [SELECT_TID] = {"tid", "thread", match_number, NULL},
    [SELECT_CGROUP] = {"cgroup", "cgroup", match_cgroup, NULL},
    [SELECT_UNIT] = {"unit", "unit", match_unit, cgroup_unit},
    [SELECT_CONTAINER] = {"container", "container", match_prefix, NULL},
    [SELECT_POD] = {"pod", "pod", match_pod, NULL},
    [SELECT_JOB] = {"job", "job", match_name, NULL},
    [SELECT_RANK] = {"rank", "rank", match_number, NULL},
    [SELECT_STATE] = {"state", "state", match_name, NULL},
    [SELECT_CPU] = {"cpu", "CPU", match_number, NULL},
    [SELECT_FUNCTION] = {"function", "function", match_symbol, symbol_demangle},
    [SELECT_SYMBOL] = {"symbol", "symbol", match_symbol, symbol_demangle},
};

const char *selector_flag(Selector selector) {
    return selectors[selector].flag;
}

const char *path_base(const char *path) {
    const char *slash = strrchr(path, '/');
    return slash ? slash + 1 : path;
}

char *task_command(const Task *task, CommandForm form) {
    return task->command ? command_in_form(task->command, form)
                         : g_strdup(task->app ? path_base(task->app) : task->comm);
}

/* The kernel reports absolute paths without symbolic links. */
static void resolve_path(Pattern *pattern) {
    pattern->resolved = named_file_find(pattern->text);
    pattern->is_file = pattern->resolved != NULL;
    if (!pattern->is_file && strchr(pattern->text, '/'))
        pattern->resolved =
            realpath(pattern->text, NULL) ?: g_canonicalize_filename(pattern->text, NULL);
}

static char *resolve_cgroup(const char *text) {
    size_t skipped = g_str_has_prefix(text, CGROUP_MOUNT) ? strlen(CGROUP_MOUNT) : 0;
    return g_canonicalize_filename(text + skipped, "/");
}

/* Text shows a process as "gzip (41)", and a thread as "gzip (41/42)". NULL for any other text. */
static char *number_in_label(Selector selector, const char *text) {
    const char *open = g_str_has_suffix(text, ")") ? strrchr(text, '(') : NULL;
    const char *before = selector == SELECT_PID           ? open
                         : selector == SELECT_TID && open ? strchr(open, '/')
                                                          : NULL;
    return before ? g_strndup(before + 1, strcspn(before + 1, "/)")) : NULL;
}

static bool add_numbers(Filter *filter, const char *text, GError **error) {
    g_autofree char *pasted = number_in_label(filter->selector, text);
    g_auto(GStrv) items = g_strsplit_set(pasted ?: text, ", \n", -1);
    guint before = filter->patterns->len;
    bool sound = true;
    for (char **item = items; *item && sound; item++) {
        if (!**item)
            continue;
        g_auto(GStrv) ends = g_strsplit(*item, "-", 2);
        Pattern pattern = {.text = g_strdup(*item)};
        sound = g_ascii_string_to_unsigned(ends[0], 10, 0, G_MAXINT32, &pattern.low, NULL) &&
                g_ascii_string_to_unsigned(ends[ends[1] != NULL], 10, pattern.low, G_MAXINT32,
                                           &pattern.high, NULL);
        g_array_append_val(filter->patterns, pattern);
    }
    return (sound && filter->patterns->len > before) ||
           FAIL(error, ERROR_USAGE, "%s%s takes numbers, such as 7 or 0,2-3, not '%s'",
                OPTION_DASHES, selector_flag(filter->selector), text);
}

static bool add_states(Filter *filter, const char *text, GError **error) {
    const char *names[N_WAIT_STATES] = {NULL};
    for (WaitState state = WAIT_RUNNABLE; state < N_WAIT_STATES; state++)
        names[state - WAIT_RUNNABLE] = wait_state_name(state);
    g_auto(GStrv) items = g_strsplit(text, ",", -1);
    for (char **item = items; *item; item++) {
        if (!g_strv_contains(names, *item)) {
            g_autofree char *all = g_strjoinv(", ", (char **)names);
            return FAIL(error, ERROR_USAGE, "%sstate has no '%s'; choose from %s", OPTION_DASHES,
                        *item, all);
        }
        g_array_append_vals(filter->patterns, &(Pattern){.text = g_strdup(*item)}, 1);
    }
    return true;
}

static bool add_pattern(Filter *filter, const char *text, GError **error) {
    Selector selector = filter->selector;
    if (!*text)
        return FAIL(error, ERROR_USAGE, "%s%s needs a value", OPTION_DASHES,
                    selector_flag(selector));
    if (selectors[selector].match == match_number)
        return add_numbers(filter, text, error);
    if (selector == SELECT_STATE)
        return add_states(filter, text, error);
    if (selector == SELECT_IMAGE_ID && text[strspn(text, "0123456789abcdefABCDEF")])
        return FAIL(error, ERROR_USAGE,
                    "%simage-id takes hex digits, not '%s'; `everprof list` gives the ids",
                    OPTION_DASHES, text);
    Pattern pattern = {.text = g_strdup(text)};
    if (selectors[selector].match == match_path)
        resolve_path(&pattern);
    if (selectors[selector].match == match_symbol) {
        if ((pattern.selects_inlined = g_str_has_suffix(text, INLINED_SUFFIX)))
            *strrchr(pattern.text, ' ') = '\0';
        pattern.label = function_label_parse(pattern.text);
    }
    if (selector == SELECT_CGROUP)
        pattern.resolved = resolve_cgroup(text);
    g_array_append_val(filter->patterns, pattern);
    return true;
}

static void pattern_clear(void *data) {
    Pattern *pattern = data;
    g_free(pattern->text);
    g_free(pattern->resolved);
    function_label_clear(&pattern->label);
    g_clear_pointer(&pattern->programs, g_hash_table_unref);
}

Filter *filter_new(Selector selector, const char *const *patterns, GError **error) {
    g_autoptr(Filter) filter = g_new0(Filter, 1);
    filter->selector = selector;
    filter->patterns = g_array_new(FALSE, FALSE, sizeof(Pattern));
    g_array_set_clear_func(filter->patterns, pattern_clear);
    filter->names = g_hash_table_new_full(hash_text, g_str_equal, g_free, NULL);
    for (; *patterns; patterns++)
        if (!add_pattern(filter, *patterns, error))
            return NULL;
    return g_steal_pointer(&filter);
}

void filter_free(Filter *filter) {
    if (!filter)
        return;
    g_array_unref(filter->patterns);
    g_hash_table_unref(filter->names);
    g_free(filter);
}

static Pattern *pattern_at(const Filter *filter, guint index) {
    return &g_array_index(filter->patterns, Pattern, index);
}

static bool is_glob(const Pattern *pattern) {
    return strpbrk(pattern->text, "*?[\\");
}

bool filter_needs_survey(const Filter *filter) {
    for (guint i = 0; filter && i < filter->patterns->len; i++)
        if (is_glob(pattern_at(filter, i)) || is_library_stem(pattern_at(filter, i)) ||
            filter->selector == SELECT_EVENT || filter->selector == SELECT_CONTAINER)
            return true;
    return false;
}

bool filter_keeps(Filter *filter, const char *name) {
    if (!filter)
        return true;
    if (name && !g_hash_table_contains(filter->names, name))
        g_hash_table_add(filter->names, g_strdup(name));
    bool keeps = false;
    for (guint i = 0; i < filter->patterns->len; i++) {
        Pattern *pattern = pattern_at(filter, i);
        Match match = selectors[filter->selector].match(pattern, name ? name : UNKNOWN_NAME);
        pattern->best = MAX(pattern->best, match);
        keeps |= match != MATCH_NONE && match == pattern->best;
    }
    return keeps;
}

bool filter_keeps_number(Filter *filter, int32_t number) {
    if (!filter)
        return true;
    char text[16];
    g_snprintf(text, sizeof text, "%d", number);
    return filter_keeps(filter, number < 0 ? NULL : text);
}

bool filter_would_keep(const Filter *filter, const char *name) {
    for (guint i = 0; i < filter->patterns->len; i++) {
        const Pattern *pattern = pattern_at(filter, i);
        if (selectors[filter->selector].match(pattern, name) >= MAX(pattern->best, MATCH_LOOSE))
            return true;
    }
    return false;
}

static Match match_function(const Pattern *pattern, const FunctionFacts *function) {
    if (function->is_inlined && !(pattern->selects_inlined && function->name))
        return MATCH_NONE;
    return function_label_matches(&pattern->label, function)
               ? MATCH_EXACT
               : match_symbol(pattern, function->name ?: UNKNOWN_NAME);
}

bool filter_keeps_function(Filter *filter, const FunctionFacts *function) {
    if (!filter)
        return true;
    if (function->name && !g_hash_table_contains(filter->names, function->name))
        g_hash_table_add(filter->names, g_strdup(function->name));
    filter->has_met_runtime |= function->runtime != NULL;
    bool keeps = false;
    for (guint i = 0; i < filter->patterns->len; i++) {
        Pattern *pattern = pattern_at(filter, i);
        Match match = match_function(pattern, function);
        pattern->best = MAX(pattern->best, match);
        keeps |= match != MATCH_NONE && match == pattern->best;
    }
    return keeps;
}

bool filter_would_keep_function(const Filter *filter, const FunctionFacts *function) {
    for (guint i = 0; i < filter->patterns->len; i++) {
        const Pattern *pattern = pattern_at(filter, i);
        if (match_function(pattern, function) >= MAX(pattern->best, MATCH_LOOSE))
            return true;
    }
    return false;
}

bool filter_selects_inlined(const Filter *filter) {
    for (guint i = 0; filter && i < filter->patterns->len; i++)
        if (pattern_at(filter, i)->selects_inlined)
            return true;
    return false;
}

char **filter_widen_to_inlined(const Filter *filter) {
    if (!filter || g_hash_table_size(filter->names) == 0)
        return NULL;
    g_auto(GStrv) texts = g_new0(char *, filter->patterns->len + 1);
    bool is_wider = false;
    for (guint i = 0; i < filter->patterns->len; i++) {
        const Pattern *pattern = pattern_at(filter, i);
        bool widens = pattern->best == MATCH_NONE && !pattern->selects_inlined &&
                      !pattern->label.image && !g_str_equal(pattern->text, UNKNOWN_NAME);
        texts[i] = g_strconcat(pattern->text,
                               widens || pattern->selects_inlined ? INLINED_SUFFIX : "", NULL);
        is_wider |= widens;
    }
    return is_wider ? g_steal_pointer(&texts) : NULL;
}

void filter_learn_from(Filter *filter, const Filter *other) {
    for (guint i = 0; i < filter->patterns->len; i++)
        pattern_at(filter, i)->best = MAX(pattern_at(filter, i)->best, pattern_at(other, i)->best);
}

/* A process is named after the path that it was started by, which may be a symbolic link. An owner
 * in thinned history has that name only in its command. */
static bool was_started_as(const Task *task, const char *name) {
    if (task->comm)
        return strncmp(name, task->comm, COMM_LENGTH) == 0;
    return task->command && g_str_has_prefix(task->command, name) &&
           strchr(" ", task->command[strlen(name)]);
}

static void learn_program(const Filter *filter, const Task *task) {
    for (guint i = 0; filter && task->app && i < filter->patterns->len; i++) {
        Pattern *pattern = pattern_at(filter, i);
        if (*task->app != '/' || !was_started_as(task, pattern->text))
            continue;
        if (!pattern->programs)
            pattern->programs = text_set_new();
        text_set_intern(pattern->programs, task->app);
    }
}

/* These ask about every name of the task, so that the filter meets them all. */

static bool keeps_program(Filter *filter, const Task *task) {
    if (!filter || !task->command)
        return filter_keeps(filter, task->app);
    static const char ends[] = {' ', COMMAND_LINE_MARK, '\0'};
    g_autofree char *started_as = g_strndup(task->command, strcspn(task->command, ends));
    bool keeps = filter_keeps(filter, task->app);
    return filter_keeps(filter, started_as) || keeps;
}

static bool keeps_command(Filter *filter, const Task *task, bool with_ancestors) {
    bool keeps = !filter;
    for (CommandForm form = COMMAND_BRIEF; filter && form <= COMMAND_WHOLE; form++) {
        g_autofree char *own = task_command(task, form);
        keeps |= filter_keeps(filter, own);
        g_autofree char *ancestors = with_ancestors ? command_in_form(task->ancestors, form) : NULL;
        g_auto(GStrv) each = g_strsplit(ancestors ?: "", (char[]){COMMAND_SEPARATOR, '\0'}, -1);
        for (char **ancestor = each; *ancestor; ancestor++)
            keeps |= **ancestor && filter_keeps(filter, *ancestor);
    }
    return keeps;
}

static bool keeps_user(Filter *filter, const Task *task) {
    if (!filter || task->user.scope == USER_UNKNOWN)
        return filter_keeps(filter, NULL);
    char number[16];
    g_snprintf(number, sizeof number, "%u", task->user.uid);
    bool keeps = filter_keeps(filter, number);
    return (task->user_name && filter_keeps(filter, task->user_name)) || keeps;
}

static bool keeps_container(Filter *filter, const Task *task) {
    if (!filter)
        return true;
    g_autofree char *container = cgroup_container(task->cgroup);
    bool keeps = filter_keeps(filter, container);
    /* Text shows both, as in "shop (3f1c2a9b7d10)". */
    g_autofree char *id =
        container && task->container_name ? container_short_name(container) : NULL;
    g_autofree char *label = id ? g_strdup_printf("%s (%s)", task->container_name, id) : NULL;
    for (guint i = 0; label && i < filter->patterns->len; i++)
        if (g_str_equal(pattern_at(filter, i)->text, label))
            keeps |= filter_keeps(filter, label);
    return (task->container_name && filter_keeps(filter, task->container_name)) || keeps;
}

void filters_learn_program(Filter *const *filters, const Task *task) {
    learn_program(filters[SELECT_IMAGE], task);
    learn_program(filters[SELECT_EXCLUDE_IMAGE], task);
}

bool filters_keep_task(Filter *const *filters, const Task *task) {
    filters_learn_program(filters, task);
    bool kept = keeps_program(filters[SELECT_APP], task);
    kept &= keeps_command(filters[SELECT_COMMAND], task, false);
    kept &= keeps_command(filters[SELECT_UNDER], task, true);
    kept &= keeps_user(filters[SELECT_USER], task);
    kept &= filter_keeps(filters[SELECT_STATE], wait_state_name(task->wait.state));
    kept &= filter_keeps_number(filters[SELECT_PID], task->pid);
    kept &= filter_keeps_number(filters[SELECT_TID], task->tid);
    kept &= filter_keeps(filters[SELECT_CGROUP], task->cgroup);
    /* Once a container is chosen, its units go by their own names too. */
    g_autofree char *inside = filters[SELECT_UNIT] && filters[SELECT_CONTAINER]
                                  ? cgroup_inside_container(task->cgroup)
                                  : NULL;
    kept &= filter_keeps(filters[SELECT_UNIT], task->cgroup) ||
            (inside && filter_keeps(filters[SELECT_UNIT], inside));
    kept &= keeps_container(filters[SELECT_CONTAINER], task);
    kept &= filter_keeps(filters[SELECT_POD], task->pod);
    kept &= filter_keeps(filters[SELECT_JOB], task->job);
    kept &= filter_keeps(filters[SELECT_RANK], task->rank);
    return kept;
}

void filter_stop_suggesting(Filter *filter) {
    filter->is_discreet = true;
}

void filters_combine(Filter *const *filters) {
    Selector naming[N_SELECTORS];
    size_t n = 0;
    for (Selector s = 0; s < N_SELECTORS; s++)
        if (filters[s] && s != SELECT_EVENT && s != SELECT_STATE && s != SELECT_CPU &&
            s != SELECT_FUNCTION && s != SELECT_SYMBOL)
            naming[n++] = s;
    for (size_t i = 0; n > 1 && i < n; i++)
        filter_stop_suggesting(filters[naming[i]]);
}

bool filter_has_met_runtime(const Filter *filter) {
    return filter->has_met_runtime;
}

bool filter_has_matched(const Filter *filter) {
    for (guint i = 0; i < filter->patterns->len; i++)
        if (pattern_at(filter, i)->best != MATCH_NONE)
            return true;
    return false;
}

static GPtrArray *names_to_show(const Filter *filter) {
    GPtrArray *shown = g_ptr_array_new_with_free_func(g_free);
    char *(*show)(const char *) = selectors[filter->selector].show;
    GHashTableIter iter;
    g_hash_table_iter_init(&iter, filter->names);
    for (void *name; g_hash_table_iter_next(&iter, &name, NULL);) {
        char *text = show ? show(name) : g_strdup(name);
        if (text)
            g_ptr_array_add(shown, text);
    }
    return shown;
}

void filter_list_idle_files(const Filter *filter, const GPtrArray *sampled, GPtrArray *idle) {
    for (guint i = 0; i < filter->patterns->len; i++) {
        const Pattern *pattern = pattern_at(filter, i);
        bool is_idle = pattern->is_file || (pattern->best != MATCH_NONE && !is_glob(pattern));
        for (guint p = 0; is_idle && p < sampled->len; p++)
            is_idle = match_path(pattern, sampled->pdata[p]) < MAX(pattern->best, MATCH_LOOSE);
        const char *path = pattern->is_file ? pattern->resolved : pattern->text;
        if (is_idle && !g_ptr_array_find_with_equal_func(idle, path, g_str_equal, NULL))
            g_ptr_array_add(idle, g_strdup(path));
    }
}

static char *describe_misses(const Filter *filter, bool only_unknown) {
    g_autoptr(GString) text = g_string_new(NULL);
    const char *noun = selectors[filter->selector].noun, *first = NULL;
    for (guint i = 0; i < filter->patterns->len; i++) {
        const Pattern *pattern = pattern_at(filter, i);
        if (pattern->best != MATCH_NONE || (only_unknown && (pattern->is_file || is_glob(pattern))))
            continue;
        g_string_append_printf(text, "%s'%s'", first ? " or " : "", pattern->text);
        first = first ? first : pattern->text;
    }
    if (!first)
        return NULL;
    if (filter->is_discreet)
        return g_strdup_printf("no %s matches %s; to see the nearest names, ask for that alone",
                               noun, text->str);
    g_autoptr(GPtrArray) names = names_to_show(filter);
    if (names->len == 0)
        return g_strdup_printf("no %s matches %s: these samples have no %s at all; drop that "
                               "selector or widen the range",
                               noun, text->str, noun);
    g_autofree char *nearest = names_nearest(first, names);
    return g_strdup_printf("no %s matches %s; the nearest with samples:%s", noun, text->str,
                           nearest);
}

char *filter_describe_misses(const Filter *filter) {
    return describe_misses(filter, false);
}

char *filter_describe_unknown_files(const Filter *filter) {
    return filter ? describe_misses(filter, true) : NULL;
}
