#include "kernel-interface/events/events.h"

#include <linux/perf_event.h>
#include <string.h>

#include "kernel-interface/events/event_model.h"
#include "kernel-interface/events/event_names.h"
#include "kernel-interface/events/event_sysfs.h"
#include "kernel-interface/host/sysfs.h"
#include "lib/base/nearest.h"
#include "lib/base/text.h"

#define NAME_CHARACTERS G_CSET_a_2_z G_CSET_A_2_Z G_CSET_DIGITS "_-.:="
#define MODIFIERS "ukpUKP"
#define RATE_HZ_MAX 1000000000
#define PRECISE_MAX 3
#define NEAREST_NAMES 3

/* A name with the modifiers at its end taken off. */
typedef struct {
    char base[EVENT_NAME_MAX + 1];
    bool user, kernel;
    uint8_t precise;
} EventName;

/* The modifiers after PMU/TERMS/, or NULL if the text has another form. */
static const char *after_terms(const char *text) {
    const char *at = text + strspn(text, NAME_CHARACTERS);
    if (*at != '/')
        return NULL;
    at += 1 + strspn(at + 1, NAME_CHARACTERS ",");
    return *at == '/' ? at + 1 : NULL;
}

static bool name_check(const char *text, GError **error) {
    if (strlen(text) > EVENT_NAME_MAX)
        return FAIL(error, ERROR_USAGE, "an event's name has at most %d characters",
                    EVENT_NAME_MAX);
    const char *rest = after_terms(text) ?: text;
    if (g_ascii_isalnum(text[0]) && !rest[strspn(rest, NAME_CHARACTERS)])
        return true;
    g_autofree char *shown = text_printable(text);
    return FAIL(error, ERROR_USAGE,
                "'%s' is not an event's name, which is made of letters, digits and _-.:= as in "
                "cycles:u or cpu/event=0x3c/u; `everprof events` lists them",
                shown);
}

static bool are_modifiers(const char *text) {
    return *text && !text[strspn(text, MODIFIERS)];
}

static void modifiers_apply(const char *letters, EventName *name) {
    for (; *letters; letters++) {
        name->user |= g_ascii_tolower(*letters) == 'u';
        name->kernel |= g_ascii_tolower(*letters) == 'k';
        name->precise += g_ascii_tolower(*letters) == 'p';
    }
}

static bool name_parse(const char *text, EventName *name, GError **error) {
    if (!name_check(text, error))
        return false;
    *name = (EventName){0};
    g_strlcpy(name->base, text, sizeof name->base);
    char *rest = (char *)after_terms(name->base);
    for (char *colon; (colon = strrchr(name->base, ':')) && are_modifiers(colon + 1); *colon = '\0')
        modifiers_apply(colon + 1, name);
    if (rest && *rest && !are_modifiers(rest))
        return FAIL(error, ERROR_USAGE, "event '%s' takes only the modifiers u, k and p", text);
    if (rest) {
        modifiers_apply(rest, name);
        *rest = '\0';
    }
    if (name->precise > PRECISE_MAX)
        return FAIL(error, ERROR_USAGE, "event '%s': the most precise is :ppp", text);
    return true;
}

/* One spelling, so that an event keeps one name in the store however it was typed. */
static void name_spell(const EventName *name, char spelling[EVENT_NAME_MAX + 1]) {
    const GenericEvent *generic = generic_event_find(name->base);
    bool has_terms = after_terms(name->base);
    g_autofree char *lower = g_ascii_strdown(name->base, -1);
    bool user_only = name->user && !name->kernel, kernel_only = name->kernel && !name->user;
    g_snprintf(spelling, EVENT_NAME_MAX + 1, "%s%s%s%s%.*s",
               generic     ? generic->name
               : has_terms ? lower
                           : name->base,
               !has_terms && (user_only || kernel_only || name->precise) ? ":" : "",
               user_only ? "u" : "", kernel_only ? "k" : "", name->precise, "ppp");
}

void event_name_lower_precision(char name[EVENT_NAME_MAX + 1], unsigned precise) {
    EventName parsed;
    if (!name_parse(name, &parsed, NULL) || parsed.precise <= precise)
        return;
    parsed.precise = (uint8_t)precise;
    name_spell(&parsed, name);
}

/* `modifiers` are its group's, with their colon; or empty. */
static bool request_set_name(EventRequest *request, const char *text, const char *modifiers,
                             GError **error) {
    g_autofree char *whole = g_strconcat(text, modifiers, NULL);
    EventName name;
    if (!name_parse(whole, &name, error))
        return false;
    name_spell(&name, request->name);
    return true;
}

static bool request_set_interval(EventRequest *request, const char *text, GError **error) {
    g_autofree char *number = g_ascii_strdown(text, -1);
    bool is_rate = g_str_has_suffix(number, "hz");
    if (is_rate)
        number[strlen(number) - 2] = '\0';
    guint64 value;
    if (!g_ascii_string_to_unsigned(g_strstrip(number), 10, 1, is_rate ? RATE_HZ_MAX : INT64_MAX,
                                    &value, NULL)) {
        g_autofree char *shown = text_printable(text);
        return FAIL(error, ERROR_USAGE,
                    "'@%s' is neither a period nor a rate; write cycles@2000003 or cycles@99Hz",
                    shown);
    }
    request->rate_hz = is_rate ? value : 0;
    request->period = is_rate ? 0 : value;
    return true;
}

static bool request_add(const EventRequest *request, GArray *requests, GError **error) {
    for (guint i = 0; i < requests->len; i++) {
        EventRequest *earlier = &g_array_index(requests, EventRequest, i);
        if (g_ascii_strcasecmp(earlier->name, request->name) != 0)
            continue;
        if (!earlier->optional && !request->optional)
            return FAIL(error, ERROR_USAGE, "event '%s' is given twice; remove one", request->name);
        if (earlier->group && request->group && earlier->group != request->group)
            return FAIL(error, ERROR_USAGE, "event '%s' is in two groups; make them one",
                        request->name);
        EventRequest merged = request->optional ? *earlier : *request;
        merged.group = earlier->group ?: request->group;
        if (merged.group == earlier->group) {
            *earlier = merged;
        } else {
            g_array_remove_index(requests, i);
            g_array_append_val(requests, merged);
        }
        return true;
    }
    if (requests->len >= EVENTS_MAX)
        return FAIL(error, ERROR_USAGE, "at most %d events can be sampled at once", EVENTS_MAX);
    g_array_append_vals(requests, request, 1);
    return true;
}

static bool set_add(const char *name, const char *modifiers, EventRequest request, GArray *requests,
                    GError **error) {
    const EventSet *set = event_set_find(name);
    if (!set) {
        g_autofree char *shown = text_printable(name);
        return FAIL(error, ERROR_USAGE,
                    "unknown event set '%s'; there are @cpu, @cache and @branch", shown);
    }
    request.optional = true;
    for (const char *const *member = set->members; *member; member++) {
        if (!request_set_name(&request, *member, modifiers, error) ||
            !request_add(&request, requests, error))
            return false;
    }
    return true;
}

char **event_list_split(const char *text) {
    GPtrArray *items = g_ptr_array_new();
    bool in_terms = false, in_group = false;
    for (const char *start = text, *at = text;; at++) {
        in_terms ^= *at == '/';
        in_group = *at == '{' || (in_group && *at != '}');
        if (*at && (*at != ',' || in_terms || in_group))
            continue;
        g_ptr_array_add(items, g_strstrip(g_strndup(start, at - start)));
        start = at + 1;
        if (!*at)
            break;
    }
    g_ptr_array_add(items, NULL);
    return (char **)g_ptr_array_free(items, FALSE);
}

/* Takes @PERIOD or @RATEHz off the end of the text. */
static bool interval_take(char *text, EventRequest *request, GError **error) {
    char *at = strchr(text, '@');
    if (at && !request_set_interval(request, at + 1, error))
        return false;
    if (at)
        *at = '\0';
    g_strchomp(text);
    return true;
}

/* Takes perf's period=N and freq=N out of PMU/TERMS/, since they are no part of what is counted. */
static bool interval_terms_take(char *text, EventRequest *request, GError **error) {
    char *term = after_terms(text) ? strchr(text, '/') + 1 : NULL;
    while (term && *term && *term != '/') {
        size_t length = strcspn(term, ",/");
        bool is_rate = g_str_has_prefix(term, "freq="), is_last = term[length] == '/';
        if (!is_rate && !g_str_has_prefix(term, "period=")) {
            term += length + !is_last;
            continue;
        }
        const char *value = strchr(term, '=') + 1;
        g_autofree char *interval =
            g_strdup_printf("%.*s%s", (int)(term + length - value), value, is_rate ? "Hz" : "");
        if (!request_set_interval(request, interval, error))
            return false;
        const char *rest = term + length + !is_last;
        term -= is_last && term[-1] == ',';
        memmove(term, rest, strlen(rest) + 1);
    }
    return true;
}

/* `request` and `modifiers` hold what a group gives to all its members. */
static bool item_parse(char *text, EventRequest request, const char *modifiers, GArray *requests,
                       GError **error) {
    bool is_set = text[0] == '@';
    if (!interval_terms_take(text, &request, error) ||
        !interval_take(text + is_set, &request, error))
        return false;
    if (is_set)
        return set_add(text, modifiers, request, requests, error);
    return request_set_name(&request, text, modifiers, error) &&
           request_add(&request, requests, error);
}

static bool group_parse(char *text, GArray *requests, GError **error) {
    g_autofree char *shown = text_printable(text);
    EventRequest shared = {.group = 1};
    for (guint i = 0; i < requests->len; i++)
        shared.group = MAX(shared.group, g_array_index(requests, EventRequest, i).group + 1);
    char *end = strchr(text, '}');
    if (end && !interval_take(end, &shared, error))
        return false;
    if (!end || strchr(text + 1, '{') || (end[1] && (end[1] != ':' || !are_modifiers(end + 2))))
        return FAIL(error, ERROR_USAGE,
                    "'%s' is no group; write '{cycles,instructions}', in quotes, with any :u, :k, "
                    ":p or @RATEHz after it",
                    shown);
    *end = '\0';
    g_auto(GStrv) members = event_list_split(text + 1);
    for (char **member = members; *member; member++)
        if (!item_parse(*member, shared, end + 1, requests, error))
            return false;
    return true;
}

bool event_request_parse(const char *text, GArray *requests, GError **error) {
    g_auto(GStrv) items = event_list_split(text);
    for (char **item = items; *item; item++)
        if (**item == '{' ? !group_parse(*item, requests, error)
                          : !item_parse(*item, (EventRequest){0}, "", requests, error))
            return false;
    return true;
}

static int compare_distance(const void *a, const void *b, void *typed) {
    return (int)name_distance(typed, *(const char *const *)a) -
           (int)name_distance(typed, *(const char *const *)b);
}

static void explain_unknown(const char *base, char *typed, GError **error) {
    g_autoptr(GPtrArray) names = g_ptr_array_new();
    for (const GenericEvent *event = generic_events; event->name; event++)
        g_ptr_array_add(names, (char *)event->name);
    g_autoptr(GArray) model = model_events_list();
    for (guint i = 0; i < model->len; i++)
        g_ptr_array_add(names, (char *)g_array_index(model, ModelEvent, i).name);
    g_ptr_array_sort_with_data(names, compare_distance, typed);
    names->pdata[NEAREST_NAMES] = NULL;
    g_autofree char *nearest = g_strjoinv(", ", (char **)names->pdata);
    error_set(error, ERROR_NOT_FOUND,
              "unknown event '%s'; the nearest are %s, and `everprof events` lists all", base,
              nearest);
}

static bool code_find(const char *base, EventCode *code, bool *architectural, GError **error) {
    const GenericEvent *generic = generic_event_find(base);
    guint64 raw;
    *architectural = true;
    if (generic) {
        code->type = generic->type;
        code->config = generic->config;
        return true;
    }
    if (g_ascii_tolower(base[0]) == 'r' &&
        g_ascii_string_to_unsigned(base + 1, 16, 0, UINT64_MAX, &raw, NULL)) {
        code->type = PERF_TYPE_RAW;
        code->config = raw;
        return true;
    }
    g_autofree char *bare = g_strndup(base, strcspn(base, ":"));
    if (generic_event_find(bare))
        return FAIL(error, ERROR_USAGE, "event '%s': %s takes only the modifiers :u, :k and :p",
                    base, bare);
    g_autoptr(GError) cause = NULL;
    if (model_event_encode(base, code, architectural, &cause))
        return true;
    if (error_is(cause, ERROR_NOT_FOUND))
        explain_unknown(base, bare, error);
    else
        g_propagate_error(error, g_steal_pointer(&cause));
    return false;
}

static void code_complete(EventCode *code) {
    if (code->type == PERF_TYPE_SOFTWARE) {
        if (code->config == PERF_COUNT_SW_CPU_CLOCK || code->config == PERF_COUNT_SW_TASK_CLOCK)
            code->unit = EVENT_COUNTS_NANOSECONDS;
        return;
    }
    if (code->type == PERF_TYPE_HARDWARE &&
        (code->config == PERF_COUNT_HW_CPU_CYCLES || code->config == PERF_COUNT_HW_REF_CPU_CYCLES))
        code->unit = EVENT_COUNTS_CYCLES;
    code->exclude_hv = code->exclude_user || code->exclude_kernel;
}

static EventCode code_on_pmu(EventCode code, const CorePmu *pmu) {
    /* x86 takes the PMU of a generic event from the top of its config. arm64 refuses that before
     * Linux 6.6, and needs none: it picks the PMU by the CPU that the event is opened on. */
    if (code.type != PERF_TYPE_HARDWARE && code.type != PERF_TYPE_HW_CACHE)
        code.type = pmu->type;
    else if (g_str_has_prefix(pmu->name, "cpu_"))
        code.config |= (uint64_t)pmu->type << PERF_PMU_TYPE_SHIFT;
    code.cpus = g_array_copy(pmu->cpus);
    return code;
}

/* A model's own code counts something else on another type of core. libpfm4 either names the PMU
 * that it means, or has chosen its table by the first CPU. */
static bool pmu_has_model_code(const CorePmu *pmu, const EventCode *code) {
    if (code->type != PERF_TYPE_RAW || g_str_has_prefix(pmu->name, "cpu_"))
        return pmu->type == code->type;
    return g_array_index(pmu->cpus, int, 0) == 0;
}

static void append_for_each_core_type(GArray *codes, const EventCode *code, bool architectural) {
    g_autoptr(GArray) pmus = sysfs_core_pmus();
    for (guint i = 0; pmus->len > 1 && i < pmus->len; i++) {
        const CorePmu *pmu = &g_array_index(pmus, CorePmu, i);
        if (pmu->cpus && pmu->cpus->len && (architectural || pmu_has_model_code(pmu, code))) {
            EventCode placed = code_on_pmu(*code, pmu);
            g_array_append_val(codes, placed);
        }
    }
}

static void code_clear(void *code) {
    g_clear_pointer(&((EventCode *)code)->cpus, g_array_unref);
}

GArray *event_encode(const char *name, GError **error) {
    EventName parsed;
    if (!name_parse(name, &parsed, error))
        return NULL;
    EventCode code = {.exclude_user = parsed.kernel && !parsed.user,
                      .exclude_kernel = parsed.user && !parsed.kernel,
                      .precise = parsed.precise};
    bool architectural = false, names_pmu = after_terms(parsed.base);
    if (names_pmu ? !sysfs_event_encode(parsed.base, &code, error)
                  : !code_find(parsed.base, &code, &architectural, error))
        return NULL;
    code_complete(&code);

    GArray *codes = g_array_new(FALSE, FALSE, sizeof(EventCode));
    g_array_set_clear_func(codes, code_clear);
    if (code.type != PERF_TYPE_SOFTWARE && !names_pmu)
        append_for_each_core_type(codes, &code, architectural);
    if (codes->len == 0)
        g_array_append_val(codes, code);
    return codes;
}
