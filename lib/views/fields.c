#include "lib/views/fields.h"

#include <inttypes.h>

#include "lib/base/wording.h"
#include "lib/select/cgroups.h"

const char *const key_names[] = {
    [KEY_IMAGE] = "image",     [KEY_SYMBOL] = "symbol",   [KEY_FUNCTION] = "function",
    [KEY_LINE] = "line",       [KEY_ADDRESS] = "address", [KEY_APP] = "app",
    [KEY_PROCESS] = "process", [KEY_THREAD] = "thread",   [KEY_CPU] = "cpu",
    [KEY_CGROUP] = "cgroup",   [KEY_UNIT] = "unit",       [KEY_CONTAINER] = "container",
    [KEY_JOB] = "job",         [KEY_RANK] = "rank",       [KEY_HOST] = "host",
    [KEY_TIME] = "time",       [KEY_LOOP] = "loop",       [KEY_COMMAND] = "command",
    [KEY_USER] = "user",       [KEY_PARENT] = "parent",   [KEY_POD] = "pod",
    [KEY_STATE] = "state",     [KEY_EACH_SYMBOL] = NULL,
};

static bool add_named_key(const char *name, Keys *keys, GError **error) {
    for (Key key = 0; key_names[key]; key++)
        if (g_ascii_strcasecmp(name, key_names[key]) == 0) {
            keys_add(keys, key);
            return true;
        }
    g_autofree char *all = g_strjoinv(", ", (char **)key_names);
    return FAIL(error, ERROR_USAGE, "%s has no '%s'; choose from %s",
                wording("--by", "the grouping"), name, all);
}

bool keys_parse(const char *list, Keys *keys, GError **error) {
    g_auto(GStrv) names = g_strsplit_set(list, ", ", -1);
    for (char **name = names; *name; name++)
        if (**name && !add_named_key(*name, keys, error))
            return false;
    return keys->n > 0 || FAIL(error, ERROR_USAGE, "%s needs a key, as in %s" DEFAULT_KEYS,
                               wording("--by", "the grouping"), wording("--by ", ""));
}

typedef struct {
    FieldVisitor *visit;
    void *data;
} Sink;

static void give_both(const Sink *sink, const char *name, const char *text, uint64_t number) {
    sink->visit(&(Field){name, text, text ? number : NO_NUMBER, false, NULL}, sink->data);
}

static void give_text(const Sink *sink, const char *name, const char *text) {
    give_both(sink, name, text, NO_NUMBER);
}

static void give_number(const Sink *sink, const char *name, int64_t number) {
    sink->visit(&(Field){name, NULL, number < 0 ? NO_NUMBER : (uint64_t)number, true, NULL},
                sink->data);
}

static void give_image(const Sink *sink, const Image *image) {
    ImageIdText id = image_id_text(&image->id);
    give_text(sink, "image", image->path);
    give_text(sink, "image_id", image_kind_has_index(image->kind) ? id.text : NULL);
}

static void give_loop_address(const Sink *sink, const char *name, const Loop *loop) {
    g_autofree char *text = loop->depth ? g_strdup_printf("0x%" PRIx64, loop->address) : NULL;
    give_both(sink, name, text, loop->address);
}

static void give_loop(const Sink *sink, const Loop *known) {
    const Loop *loop = known ?: &no_loop;
    give_loop_address(sink, "loop", loop);
    give_loop_address(sink, "parent_loop", loop->parent ?: &no_loop);
    give_number(sink, "depth", known ? (int64_t)loop->depth : -1);
    give_number(sink, "entries", loop->depth ? (int64_t)loop->n_entries : -1);
    give_text(sink, "loop_file", loop->file);
    give_number(sink, "first_line", loop->file ? (int64_t)loop->first_line : -1);
    give_number(sink, "last_line", loop->file ? (int64_t)loop->last_line : -1);
}

static void give_function(const Sink *sink, Function *function) {
    give_text(sink, "function", function_name(function));
    give_text(sink, "language", language_name(function ? function->language : LANGUAGE_NATIVE));
    give_text(sink, "function_file", function ? function->file : NULL);
    give_number(sink, "function_line",
                function && function->first_line ? (int64_t)function->first_line : -1);
}

char **origin_ancestors(const Origin *origin) {
    char **ancestors =
        g_strsplit(origin->process.ancestors ?: "", (char[]){COMMAND_SEPARATOR, '\0'}, -1);
    for (char **ancestor = ancestors; *ancestor; ancestor++)
        if (!**ancestor) {
            g_free(*ancestor);
            *ancestor = g_strdup(UNKNOWN_NAME);
        }
    return ancestors;
}

/* Where another key has one of these fields, its value is exact for the row. */
static void give_process(const Sink *sink, const Origin *origin, const Keys *keys) {
    if (!keys_have(keys, KEY_COMMAND))
        give_text(sink, "command", origin->process.command);
    if (!keys_have(keys, KEY_USER)) {
        give_text(sink, "user", origin->process.user);
        give_number(sink, "uid", origin->process.uid);
    }
    g_auto(GStrv) ancestors = origin_ancestors(origin);
    g_autofree char *text = *ancestors ? g_strjoinv(" < ", ancestors) : NULL;
    sink->visit(&(Field){"ancestors", text, NO_NUMBER, false, ancestors}, sink->data);
}

static void give_pod(const Sink *sink, const char *pod) {
    g_autofree char *namespace = pod ? g_strndup(pod, strcspn(pod, "/")) : NULL;
    give_text(sink, "namespace", namespace);
    give_text(sink, "pod", pod ? path_base(pod) : NULL);
}

static void give_key(const Sink *sink, const Row *row, Key key) {
    const Place *place = &row->place;
    const Origin *origin = row->origin;
    const char *name = key_names[key];
    g_autofree char *text = NULL;
    switch (key) {
    case KEY_IMAGE:
        give_image(sink, place->image);
        break;
    case KEY_FUNCTION:
        give_function(sink, place->source_function);
        break;
    case KEY_LINE:
        give_text(sink, "file", place->file);
        give_number(sink, name, place->file ? (int64_t)place->line : -1);
        break;
    case KEY_ADDRESS:
        text = place->has_address ? g_strdup_printf("0x%" PRIx64, place->address) : NULL;
        give_both(sink, name, text, place->address);
        break;
    case KEY_LOOP:
        give_loop(sink, place->loop);
        break;
    case KEY_PROCESS:
    case KEY_THREAD:
        give_number(sink, "pid", origin->pid);
        give_text(sink, "comm", origin->comm);
        if (key == KEY_THREAD) {
            give_number(sink, "tid", origin->tid);
            give_text(sink, "thread_comm", origin->thread_comm);
        }
        break;
    case KEY_CPU:
        give_number(sink, name, origin->cpu);
        break;
    case KEY_TIME:
        text = time_format_utc(origin->time_ns);
        give_both(sink, name, text, (uint64_t)origin->time_ns);
        break;
    case KEY_APP:
        give_text(sink, name, origin->app);
        break;
    case KEY_COMMAND:
        give_text(sink, name, origin->command);
        break;
    case KEY_USER:
        give_text(sink, name, origin->user);
        give_number(sink, "uid", origin->uid);
        break;
    case KEY_PARENT:
        give_text(sink, name, origin->parent);
        break;
    case KEY_POD:
        give_pod(sink, origin->pod);
        break;
    case KEY_STATE:
        give_text(sink, name, origin->state);
        break;
    case KEY_CGROUP:
        give_text(sink, name, origin->cgroup);
        break;
    case KEY_UNIT:
        give_text(sink, name, origin->unit);
        break;
    case KEY_CONTAINER:
        give_text(sink, name, origin->container);
        break;
    case KEY_JOB:
        give_text(sink, name, origin->job);
        break;
    case KEY_RANK:
        give_number(sink, name, origin->rank);
        break;
    case KEY_HOST:
        give_text(sink, name, origin->host->name);
        break;
    default:
        give_text(sink, name,
                  function_name(place->function) ? function_label(place->function) : NULL);
    }
}

const char *origin_container_name(const Origin *origin) {
    bool is_own_name = origin->container && !container_is_id(origin->container);
    return is_own_name ? origin->container : origin->container_name;
}

void row_visit_fields(const Row *row, const Keys *keys, FieldVisitor *visit, void *data) {
    for (size_t k = 0; k < keys->n; k++)
        give_key(&(Sink){visit, data}, row, keys->at[k]);
    if (keys_have(keys, KEY_PROCESS))
        give_process(&(Sink){visit, data}, row->origin, keys);
    if (keys_have(keys, KEY_CONTAINER))
        give_text(&(Sink){visit, data}, "container_name", origin_container_name(row->origin));
}

void row_visit_function_address(const Row *row, const Keys *keys, FieldVisitor *visit, void *data) {
    if (!keys_have(keys, KEY_SYMBOL) && !keys_have(keys, KEY_FUNCTION))
        return;
    const Function *function = row->place.function ?: row->place.source_function;
    uint64_t address = function ? function->address : 0;
    g_autofree char *text =
        function && function->is_address ? g_strdup_printf("0x%" PRIx64, address) : NULL;
    give_both(&(Sink){visit, data}, "function_address", text, address);
}

static int compare_entries(const void *a, const void *b, void *keys) {
    const RowEntry *x = a, *y = b;
    uint64_t m = x->row->amounts[x->event].count, n = y->row->amounts[y->event].count;
    return ORDER(n, m) ?: row_compare(x->row, y->row, keys) ?: ORDER(x->event, y->event);
}

static unsigned magnitude(const void *row, uint32_t amount) {
    return g_bit_storage(((const Row *)row)->amounts[amount].count);
}

void rows_drop_least(GPtrArray *rows, uint32_t amount, size_t top) {
    if (rows->len <= top)
        return;
    size_t histogram[65] = {0};
    for (guint i = 0; i < rows->len; i++)
        histogram[magnitude(rows->pdata[i], amount)]++;
    unsigned least = 64;
    for (size_t n_above = histogram[least]; n_above < top;)
        n_above += histogram[--least];
    guint n = 0;
    for (guint i = 0; i < rows->len; i++)
        if (magnitude(rows->pdata[i], amount) >= least)
            rows->pdata[n++] = rows->pdata[i];
    g_ptr_array_set_size(rows, (gint)n);
}

GArray *rows_rank(const Profile *profile, const GPtrArray *rows, const Keys *keys, double threshold,
                  size_t top) {
    GArray *entries = g_array_new(FALSE, FALSE, sizeof(RowEntry));
    for (uint32_t event = 0; event < profile->events->len; event++) {
        g_autoptr(GPtrArray) large = g_ptr_array_new();
        uint64_t total = profile_event(profile, event)->selected.count;
        for (guint i = 0; i < rows->len; i++) {
            const Amount *amount = &row_weight(profile, rows->pdata[i], keys)[event];
            if (amount->samples && percent_of(amount->count, total) >= threshold)
                g_ptr_array_add(large, rows->pdata[i]);
        }
        rows_drop_least(large, event, top);
        for (guint i = 0; i < large->len; i++)
            g_array_append_vals(entries, &(RowEntry){large->pdata[i], event}, 1);
    }
    g_array_sort_with_data(entries, compare_entries, (void *)keys);
    g_autofree size_t *taken = g_new0(size_t, profile->events->len);
    guint n = 0;
    for (guint i = 0; i < entries->len; i++) {
        RowEntry entry = g_array_index(entries, RowEntry, i);
        if (taken[entry.event]++ < top)
            g_array_index(entries, RowEntry, n++) = entry;
    }
    return g_array_set_size(entries, n);
}
