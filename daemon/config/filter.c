#include "daemon/config/filter.h"

#include <fnmatch.h>

#include "daemon/config/link_targets.h"
#include "lib/base/config_file.h"

/* One item of a list, or a value that is no list. */
typedef struct {
    char *value; /* all of it, since a name may itself hold a comma or a space */
    char *item, *glob;
    bool has_matched;
} Pattern;

struct NameFilter {
    bool is_cgroup;
    GArray *patterns;
    LinkTargets *links; /* indexed as `patterns` */
};

/* Commas, semicolons and bars part items. So do spaces, unless they may lie within a path. */
static GStrv split_items(const char *value) {
    if (!strpbrk(value, ",;| \t"))
        return g_strdupv((char *[]){(char *)value, NULL});
    const char *separator =
        strchr(value, '/') ? "\\s*[,;|](?![^[]*])\\s*|\\s+(?=[/*~])" : "[\\s,;|]+(?![^[]*])";
    return g_regex_split_simple(separator, value, G_REGEX_RAW, 0);
}

bool filter_check_value(const char *value, GError **error) {
    if (!value[strspn(value, ",;| \t")])
        return FAIL(error, ERROR_USAGE, "the pattern is empty; leave it out to keep everything");
    if (strchr(value, ',') &&
        g_regex_match_simple("{.*,.*}|^\\[.*(, |[\"']).*]$", value, G_REGEX_RAW, 0))
        return FAIL(error, ERROR_USAGE,
                    "'%.40s' is a list in brackets; write each name in full, as in a, b", value);
    if (g_str_has_prefix(value, "“") || g_str_has_prefix(value, "‘"))
        return FAIL(error, ERROR_USAGE, "%.40s is in curly quotes; use straight ones", value);
    g_auto(GStrv) items = split_items(value);
    for (char **item = items; *item; item++)
        if (!path_check_expanded(*item, error))
            return false;
    return true;
}

/* Without doubled and final slashes, and without the place where cgroups are mounted. */
static char *glob_of(const char *item, bool is_cgroup) {
    static const char *const mounts[] = {"/sys/fs/cgroup/unified/", "/sys/fs/cgroup/"};
    for (size_t i = 0; is_cgroup && i < G_N_ELEMENTS(mounts); i++)
        if (g_str_has_prefix(item, mounts[i]))
            item += strlen(mounts[i]) - 1;
    if (*item == '/' || (!is_cgroup && strchr(item, '/') && !strchr("*?[", *item)))
        return g_canonicalize_filename(item, NULL);
    return g_strndup(item, strlen(item) - g_str_has_suffix(item, "/"));
}

/* A bare name may be that of a link in PATH, as python3 is. */
static char *path_to_follow(const char *glob, bool is_cgroup) {
    char *path = is_cgroup ? NULL : *glob == '/' ? g_strdup(glob) : g_find_program_in_path(glob);
    return path ?: g_strdup("");
}

NameFilter *name_filter_new(const GPtrArray *values, bool is_cgroup) {
    NameFilter *filter = g_rc_box_new0(NameFilter);
    filter->is_cgroup = is_cgroup;
    filter->patterns = g_array_new(FALSE, FALSE, sizeof(Pattern));
    g_autoptr(GPtrArray) paths = g_ptr_array_new_with_free_func(g_free);
    for (guint i = 0; i < values->len; i++) {
        g_autoptr(GRefString) value = g_ref_string_new(values->pdata[i]);
        g_auto(GStrv) items = split_items(value);
        for (char **item = items; *item; item++) {
            if (!**item)
                continue;
            Pattern pattern = {g_ref_string_acquire(value), g_strdup(*item),
                               glob_of(*item, is_cgroup), false};
            g_array_append_val(filter->patterns, pattern);
            g_ptr_array_add(paths, path_to_follow(pattern.glob, is_cgroup));
        }
    }
    filter->links = link_targets_new((char **)ptr_array_terminate(paths)->pdata);
    return filter;
}

NameFilter *name_filter_ref(NameFilter *filter) {
    return g_rc_box_acquire(filter);
}

static Pattern *pattern_at(const NameFilter *filter, guint index) {
    return &g_array_index(filter->patterns, Pattern, index);
}

static void name_filter_clear(void *data) {
    NameFilter *filter = data;
    for (guint i = 0; i < filter->patterns->len; i++) {
        g_ref_string_release(pattern_at(filter, i)->value);
        g_free(pattern_at(filter, i)->item);
        g_free(pattern_at(filter, i)->glob);
    }
    g_array_unref(filter->patterns);
    link_targets_free(filter->links);
}

void name_filter_unref(NameFilter *filter) {
    if (filter)
        g_rc_box_release_full(filter, name_filter_clear);
}

/* A folder stands for all that is below it. */
static bool matches(const char *glob, const char *name, bool may_be_folder) {
    return g_str_equal(glob, name) || fnmatch(glob, name, may_be_folder ? FNM_LEADING_DIR : 0) == 0;
}

/* Programs ask for libz.so.1, which is a link to libz.so.1.3. */
static bool is_version_of(const char *library, const char *name) {
    return strstr(library, ".so") && g_str_has_prefix(name, library) &&
           name[strlen(library)] == '.';
}

/* A file goes by its path or base name, and a cgroup by any run of its path. */
static bool matches_path(const char *glob, const char *path, bool is_cgroup) {
    if (matches(glob, path, is_cgroup || *glob == '/'))
        return true;
    for (const char *slash = is_cgroup ? strchr(path, '/') : strrchr(path, '/'); slash;
         slash = strchr(slash + 1, '/'))
        if (matches(glob, slash + 1, is_cgroup) || is_version_of(glob, slash + 1))
            return true;
    return false;
}

static bool pattern_matches(const NameFilter *filter, guint index, const char *path) {
    const Pattern *pattern = pattern_at(filter, index);
    const GPtrArray *targets = link_targets_of(filter->links, index);
    for (guint i = 0; i < targets->len; i++)
        if (matches(targets->pdata[i], path, true))
            return true;
    return matches_path(pattern->glob, path, filter->is_cgroup) ||
           (!g_str_equal(pattern->value, pattern->glob) &&
            matches_path(pattern->value, path, filter->is_cgroup));
}

/* Tries every pattern that has yet to match, so that none is reported as idle in error. */
static bool any_matches(const NameFilter *filter, const char *path) {
    bool kept = false;
    for (guint i = 0; i < filter->patterns->len; i++)
        if (!(kept && pattern_at(filter, i)->has_matched) && pattern_matches(filter, i, path))
            kept = pattern_at(filter, i)->has_matched = true;
    return kept;
}

static bool keeps(const NameFilter *filter, const char *path) {
    if (filter->patterns->len == 0)
        return true;
    return path && (any_matches(filter, path) ||
                    (link_targets_refresh(filter->links) && any_matches(filter, path)));
}

bool filter_keeps_image(const Config *config, const char *path) {
    return keeps(config->image_filter, path);
}

bool filter_keeps_task(const Config *config, const char *app, const char *cgroup) {
    bool keeps_app = keeps(config->app_filter, app);
    return keeps(config->cgroup_filter, cgroup) && keeps_app;
}

static void describe_unmatched(const NameFilter *filter, const char *key, GPtrArray *sentences) {
    for (guint i = 0; i < filter->patterns->len; i++)
        if (!pattern_at(filter, i)->has_matched)
            g_ptr_array_add(sentences,
                            g_strdup_printf("the %s filter '%s' has matched nothing so far", key,
                                            pattern_at(filter, i)->item));
}

GPtrArray *filter_describe_unmatched(const Config *config) {
    GPtrArray *sentences = g_ptr_array_new_with_free_func(g_free);
    describe_unmatched(config->image_filter, "image", sentences);
    describe_unmatched(config->app_filter, "app", sentences);
    describe_unmatched(config->cgroup_filter, "cgroup", sentences);
    return sentences;
}
