/* everprof events: what this CPU can count. */
#include <errno.h>
#include <fnmatch.h>
#include <json.h>
#include <linux/perf_event.h>
#include <stdio.h>

#include "kernel-interface/events/event_attr.h"
#include "kernel-interface/events/event_model.h"
#include "kernel-interface/events/event_names.h"
#include "kernel-interface/events/event_sysfs.h"
#include "kernel-interface/host/sysfs.h"
#include "lib/base/text.h"
#include "tools/cli/cli.h"
#include "tools/cli/commands.h"

typedef enum {
    AVAILABLE_NO,
    AVAILABLE_UNKNOWN,
    AVAILABLE_YES,
} Available;

typedef enum {
    KIND_SOFTWARE,
    KIND_HARDWARE,
    KIND_SET,
    KIND_SYSFS,
    KIND_MODEL,
} Kind;

typedef struct {
    Kind kind;
    const char *name, *description;
    Available available;
    const char *alias;
    const char *const *members;
    const ModelEvent *model;
    EventCode code; /* of KIND_SYSFS, without its CPUs */
} Entry;

typedef struct {
    const char *glob; /* or NULL */
    bool all;
    HostFacts host;
    bool has_pmu;
    int refusal; /* the errno that keeps this process from probing, or 0 */
    GArray *model_events, *sysfs_events;
    GArray *entries;
} Listing;

static void listing_clear(Listing *listing) {
    host_facts_clear(&listing->host);
    g_clear_pointer(&listing->model_events, g_array_unref);
    g_clear_pointer(&listing->sysfs_events, g_array_unref);
    g_clear_pointer(&listing->entries, g_array_unref);
}
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Listing, listing_clear)

/* 0 if any type of core takes the event. */
static int probe(const char *name) {
    g_autoptr(GArray) codes = event_encode(name, NULL);
    int refusal = ENOENT;
    for (guint i = 0; codes && refusal && i < codes->len; i++)
        refusal = event_code_probe(&g_array_index(codes, EventCode, i));
    return refusal;
}

static Available generic_available(const Listing *listing, const GenericEvent *event) {
    if (event->type != PERF_TYPE_SOFTWARE && !listing->has_pmu)
        return AVAILABLE_NO;
    if (listing->refusal)
        return AVAILABLE_UNKNOWN;
    return probe(event->name) == 0 ? AVAILABLE_YES : AVAILABLE_NO;
}

/* A set is of use if any of its members is. */
static Available set_available(const Listing *listing, const EventSet *set) {
    Available best = AVAILABLE_NO;
    for (const char *const *member = set->members; *member; member++) {
        Available available = generic_available(listing, generic_event_find(*member));
        best = MAX(best, available);
    }
    return best;
}

static bool matches(const char *glob, const char *name) {
    return name && fnmatch(glob, name, FNM_CASEFOLD) == 0;
}

static bool entry_matches(const Entry *entry, const char *glob) {
    if (matches(glob, entry->name) || matches(glob, entry->alias))
        return true;
    for (guint i = 0; entry->model && i < entry->model->masks->len; i++) {
        const UnitMask *mask = &g_array_index(entry->model->masks, UnitMask, i);
        g_autofree char *name = g_strconcat(entry->name, ":", mask->name, NULL);
        if (matches(glob, name))
            return true;
    }
    return false;
}

/* What is asked for by name is shown even if it is unavailable, since that is the answer. */
static void listing_add(Listing *listing, Entry entry) {
    if (listing->glob ? entry_matches(&entry, listing->glob)
                      : listing->all || entry.available != AVAILABLE_NO)
        g_array_append_val(listing->entries, entry);
}

/* Only root can try those of other PMUs than a core's, and some can be tried only in a group or
 * with more terms. So none is said to be unavailable. */
static void add_sysfs_event(Listing *listing, const SysfsEvent *event) {
    Entry entry = {.kind = KIND_SYSFS,
                   .name = event->name,
                   .description = event->terms,
                   .available = AVAILABLE_UNKNOWN};
    if (listing->glob && !matches(listing->glob, event->name))
        return;
    g_autoptr(GArray) codes = event_encode(event->name, NULL);
    if (codes) {
        entry.code = g_array_index(codes, EventCode, 0);
        entry.available = event_code_probe(&entry.code) ? AVAILABLE_UNKNOWN : AVAILABLE_YES;
        entry.code.cpus = NULL;
    }
    listing_add(listing, entry);
}

static void listing_fill(Listing *listing) {
    host_facts_read(&listing->host);
    g_autoptr(GArray) pmus = sysfs_core_pmus();
    listing->has_pmu = pmus->len > 0 || probe("cycles") == 0;
    listing->refusal = probe("cpu-clock");
    listing->model_events = model_events_list();
    listing->entries = g_array_new(FALSE, FALSE, sizeof(Entry));

    for (const GenericEvent *event = generic_events; event->name; event++)
        listing_add(listing, (Entry){.kind = event->type == PERF_TYPE_SOFTWARE ? KIND_SOFTWARE
                                                                               : KIND_HARDWARE,
                                     .name = event->name,
                                     .description = event->description,
                                     .available = generic_available(listing, event),
                                     .alias = event->alias});
    for (const EventSet *set = event_sets; set->name; set++)
        listing_add(listing, (Entry){.kind = KIND_SET,
                                     .name = set->name,
                                     .description = set->description,
                                     .available = set_available(listing, set),
                                     .members = set->members});
    listing->sysfs_events = sysfs_events_list();
    for (guint i = 0; i < listing->sysfs_events->len; i++)
        add_sysfs_event(listing, &g_array_index(listing->sysfs_events, SysfsEvent, i));
    /* A probe would say nothing of these: the kernel takes any raw code. */
    for (guint i = 0; i < listing->model_events->len; i++) {
        const ModelEvent *event = &g_array_index(listing->model_events, ModelEvent, i);
        listing_add(listing,
                    (Entry){.kind = KIND_MODEL,
                            .name = event->name,
                            .description = event->description,
                            .available = listing->has_pmu ? AVAILABLE_UNKNOWN : AVAILABLE_NO,
                            .model = event});
    }
}

static void print_limits(const Listing *listing) {
    if (!listing->has_pmu)
        cli_notice("this machine has no PMU, as is usual in a virtual machine, so only software "
                   "events work, and the default is cpu-clock; `everprof events --all` also "
                   "lists the rest");
    g_autoptr(GError) error = NULL;
    if (!model_events_load(&error))
        cli_notice("%s; install libpfm4", error->message);
    else if (listing->has_pmu && !model_events_know_cpu())
        cli_notice("libpfm4 does not know this CPU; use generic names, or perf's forms such as "
                   "cpu/event=0xa8,umask=0x1/");
    if (listing->refusal)
        cli_notice("no event could be tried, since perf_event_open says: %s; run as root, outside "
                   "any container, to see which work",
                   g_strerror(listing->refusal));
}

static void print_generic(const Entry *entry) {
    printf("  %-26s %s", entry->name, entry->description);
    if (entry->alias)
        printf("; also %s", entry->alias);
    for (const char *const *member = entry->members; member && *member; member++)
        printf("%s%s", member == entry->members ? ": " : ", ", *member);
    if (entry->code.scale_unit[0])
        printf("; in %s", entry->code.scale_unit);
    if (entry->code.counts_only)
        fputs(" [only for --count]", stdout);
    if (entry->available != AVAILABLE_YES)
        fputs(entry->available == AVAILABLE_NO ? " [not available]" : " [not tried]", stdout);
    putchar('\n');
}

static void print_model(const Entry *entry) {
    printf("  %s%s%s\n      %s\n", entry->name, entry->model->precise ? " [takes :p]" : "",
           entry->available == AVAILABLE_NO ? " [not available]" : "", entry->description);
    for (guint i = 0; i < entry->model->masks->len; i++) {
        const UnitMask *mask = &g_array_index(entry->model->masks, UnitMask, i);
        printf("      :%-24s %s%s\n", mask->name, mask->description,
               mask->is_default ? " [default]" : "");
    }
}

static void print_text(const Listing *listing) {
    static const char *const headings[] = {"Software events", "Generic hardware events",
                                           "Event sets", "Events that the kernel names, from sysfs",
                                           "Events of this CPU, from libpfm4"};
    g_autofree char *cpu = text_printable(listing->host.cpu);
    printf("CPU: %s\n", cpu);
    for (guint i = 0; i < listing->entries->len; i++) {
        const Entry *entry = &g_array_index(listing->entries, Entry, i);
        if (i == 0 || entry->kind != entry[-1].kind)
            printf("\n%s:\n", headings[entry->kind]);
        if (entry->model)
            print_model(entry);
        else
            print_generic(entry);
    }
}

static void add_string(json_object *object, const char *key, const char *value) {
    json_object_object_add(object, key, json_object_new_string(value));
}

static json_object *masks_json(const GArray *masks) {
    json_object *array = json_object_new_array();
    for (guint i = 0; i < masks->len; i++) {
        const UnitMask *mask = &g_array_index(masks, UnitMask, i);
        json_object *object = json_object_new_object();
        add_string(object, "name", mask->name);
        add_string(object, "description", mask->description);
        json_object_object_add(object, "default", json_object_new_boolean(mask->is_default));
        json_object_array_add(array, object);
    }
    return array;
}

static json_object *entry_json(const Entry *entry) {
    static const char *const kinds[] = {"software", "hardware", "set", "sysfs", "model"};
    json_object *object = json_object_new_object();
    add_string(object, "name", entry->name);
    add_string(object, "kind", kinds[entry->kind]);
    add_string(object, "description", entry->description);
    json_object_object_add(object, "available",
                           entry->available == AVAILABLE_UNKNOWN
                               ? NULL
                               : json_object_new_boolean(entry->available == AVAILABLE_YES));
    if (entry->alias)
        add_string(object, "alias", entry->alias);
    if (entry->members) {
        json_object *members = json_object_new_array();
        for (const char *const *member = entry->members; *member; member++)
            json_object_array_add(members, json_object_new_string(*member));
        json_object_object_add(object, "members", members);
    }
    if (entry->kind == KIND_SYSFS) {
        const EventCode *code = &entry->code;
        json_object_object_add(object, "count_only", json_object_new_boolean(code->counts_only));
        json_object_object_add(object, "scale", json_object_new_double(code->scale ?: 1));
        json_object_object_add(
            object, "unit", code->scale_unit[0] ? json_object_new_string(code->scale_unit) : NULL);
    }
    if (entry->model) {
        add_string(object, "table", entry->model->table);
        json_object_object_add(object, "precise", json_object_new_boolean(entry->model->precise));
        json_object_object_add(object, "unit_masks", masks_json(entry->model->masks));
    }
    return object;
}

static void print_json(const Listing *listing) {
    json_object *root = json_object_new_object(), *events = json_object_new_array();
    g_autofree char *cpu = text_printable(listing->host.cpu);
    add_string(root, "cpu", cpu);
    json_object_object_add(root, "pmu", json_object_new_boolean(listing->has_pmu));
    json_object_object_add(root, "probed", json_object_new_boolean(!listing->refusal));
    for (guint i = 0; i < listing->entries->len; i++)
        json_object_array_add(events, entry_json(&g_array_index(listing->entries, Entry, i)));
    json_object_object_add(root, "events", events);
    puts(json_object_to_json_string_ext(root, JSON_C_TO_STRING_PRETTY | JSON_C_TO_STRING_SPACED |
                                                  JSON_C_TO_STRING_NOSLASHESCAPE));
    json_object_put(root);
}

int command_events(int argc, char **argv) {
    static const Usage usage = {
        .arguments = "[GLOB]",
        .summary = "Lists the events that this CPU can count, for --event.",
        .example = "everprof events '*miss*'",
    };
    g_autofree char *format = NULL;
    gboolean all = FALSE;
    const GOptionEntry options[] = {
        {"all", 0, 0, G_OPTION_ARG_NONE, &all, "Also list events that do not work here", NULL},
        {"format", 0, 0, G_OPTION_ARG_STRING, &format, "text (the default) or json", "FORMAT"},
        {0},
    };
    g_autoptr(GError) error = NULL;
    if (!cli_parse(&usage, options, &argc, argv, &error))
        return cli_fail(error);
    int as_json = cli_choice("--format", format, (const char *[]){"text", "json", NULL}, &error);
    if (as_json < 0)
        return cli_fail(error);
    if (argc > 2) {
        cli_notice("events takes one pattern; quote it, so that the shell does not expand it");
        return EXIT_USAGE;
    }

    g_auto(Listing) listing = {.glob = argc > 1 ? argv[1] : NULL, .all = all};
    listing_fill(&listing);
    if (listing.entries->len == 0) {
        cli_notice("no event matches '%s'; try '*%s*', or `everprof events --all`", listing.glob,
                   listing.glob);
        return EXIT_FAILURE;
    }
    print_limits(&listing);
    if (as_json)
        print_json(&listing);
    else
        print_text(&listing);
    return EXIT_SUCCESS;
}
