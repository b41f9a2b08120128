/* Each section sorts the rows by its levels. An element is then a run of rows, and its counts are
 * their sum, so that every level adds up by construction. */
#include "tools/xml/document.h"

#include <inttypes.h>

#include "lib/views/calls.h"
#include "tools/formats/xml_stream.h"
#include "tools/xml/counts.h"
#include "tools/xml/items.h"

typedef struct {
    const Profile *profile;
    XmlStream *xml;
    bool has_symbols, has_threads, has_addresses, has_loops, has_weights;
    bool in_calls; /* until then, the ends of arcs only declare their symbols */
    Run all;
    GArray *cpus;    /* int32_t; class C is event C / cpus->len on CPU C % cpus->len */
    GHashTable *ids; /* a Host or a file's name -> its id + 1 */
    Amount *sums;    /* for each class; zero between elements */
} Document;

static uint32_t id_of(const Document *doc, const void *thing) {
    return GPOINTER_TO_UINT(g_hash_table_lookup(doc->ids, thing)) - 1;
}

static void set_id(Document *doc, const void *thing, uint32_t id) {
    g_hash_table_insert(doc->ids, (void *)thing, GUINT_TO_POINTER(id + 1));
}

static void append_count(GString *list, size_t class_id, uint64_t count) {
    char text[48];
    const char *space = list->len ? " " : "";
    if (class_id == 0)
        snprintf(text, sizeof text, "%" PRIu64, count);
    else
        snprintf(text, sizeof text, "%s%zu:%" PRIu64, space, class_id, count);
    g_string_append(list, text);
}

/* Sums each row's amounts from number `first` on. */
static void write_sums(const Document *doc, Run run, size_t first, const char *samples_name,
                       const char *weights_name) {
    size_t n_events = doc->profile->events->len, n_cpus = doc->cpus->len;
    for (Item *item = run.at; item < run.end; item++)
        for (size_t event = 0; event < n_events && (!item->end || doc->in_calls); event++)
            amount_add(&doc->sums[event * n_cpus + item->cpu], item->row->amounts[first + event]);
    g_autoptr(GString) samples = g_string_new(NULL);
    g_autoptr(GString) weights = doc->has_weights ? g_string_new(NULL) : NULL;
    for (size_t class_id = 0; class_id < n_events * n_cpus; class_id++) {
        Amount *sum = &doc->sums[class_id];
        if (!sum->samples)
            continue;
        append_count(samples, class_id, sum->samples);
        if (weights)
            append_count(weights, class_id, sum->count);
        *sum = (Amount){0};
    }
    xml_text(doc->xml, samples_name, samples->len ? samples->str : "0");
    if (weights)
        xml_text(doc->xml, weights_name, weights->len ? weights->str : "0");
}

static void write_counts(const Document *doc, Run run) {
    write_sums(doc, run, 0, "n", "w");
}

static void write_hosts(Document *doc) {
    XmlStream *xml = doc->xml;
    xml_start_line(xml, "hosts");
    for (guint i = 0; i < doc->profile->hosts->len; i++) {
        const Host *host = doc->profile->hosts->pdata[i];
        set_id(doc, host, i);
        xml_start_line(xml, "host");
        xml_number(xml, "id", i);
        xml_text(xml, "name", host->name);
        xml_text(xml, "cpu", host->cpu);
        xml_text(xml, "kernel", host->kernel);
        xml_end(xml);
    }
    xml_end(xml);
}

static void write_events_and_classes(const Document *doc) {
    XmlStream *xml = doc->xml;
    guint n_events = doc->profile->events->len, n_cpus = doc->cpus->len;
    xml_start_line(xml, "events");
    for (guint i = 0; i < n_events; i++) {
        const Event *event = profile_event(doc->profile, i);
        xml_start_line(xml, "event");
        xml_number(xml, "id", i);
        xml_text(xml, "name", event->name);
        xml_number(xml, "period", event_mean_period(event));
        xml_end(xml);
    }
    xml_end(xml);

    xml_start_line(xml, "classes");
    for (guint i = 0; i < n_events * n_cpus; i++) {
        const Origin *origin = g_array_index(doc->cpus, const Origin *, i % n_cpus);
        xml_start_line(xml, "class");
        xml_number(xml, "id", i);
        xml_number(xml, "event", i / n_cpus);
        if (origin->cpu != CPU_ANY)
            xml_number(xml, "cpu", (uint32_t)origin->cpu);
        xml_text(xml, "state", origin->state);
        xml_end(xml);
    }
    xml_end(xml);
}

static void write_symbol(const Document *doc, Run symbol) {
    XmlStream *xml = doc->xml;
    Function *function = symbol.at->row->place.function;
    xml_start_line(xml, "sym");
    xml_number(xml, "id", symbol.at->symbol);
    if (function) {
        xml_text(xml, "name", function_name(function));
        xml_hex(xml, "at", function->address);
        xml_number(xml, "size", function->size);
    }
    write_counts(doc, symbol);
    xml_end(xml);
}

static void write_images(const Document *doc) {
    XmlStream *xml = doc->xml;
    uint32_t n_images = 0;
    xml_start_line(xml, "images");
    for (Run run = {0}; run_next(doc->all, &run, by_image, NULL); n_images++) {
        const Image *image = run.at->row->place.image;
        ImageIdText id = image_id_text(&image->id);
        xml_start_line(xml, "image");
        xml_number(xml, "id", run.at->image);
        xml_text(xml, "path", image->path);
        xml_text(xml, "image-id", image_kind_has_index(image->kind) ? id.text : NULL);
        write_counts(doc, run);
        if (doc->has_symbols)
            for (Run symbol = {0}; run_next(run, &symbol, by_symbol, NULL);)
                write_symbol(doc, symbol);
        xml_end(xml);
    }
    for (guint i = 0; i < doc->profile->idle_files->len; i++) {
        xml_start_line(xml, "image");
        xml_number(xml, "id", n_images++);
        xml_text(xml, "path", doc->profile->idle_files->pdata[i]);
        write_counts(doc, (Run){0});
        xml_end(xml);
    }
    xml_end(xml);
}

static void write_thread(const Document *doc, Run thread) {
    XmlStream *xml = doc->xml;
    const Origin *origin = thread.at->row->origin;
    xml_start_line(xml, "thread");
    xml_number(xml, "id", thread.at->thread);
    if (origin->tid >= 0)
        xml_number(xml, "tid", (uint32_t)origin->tid);
    xml_text(xml, "name", origin->thread_comm);
    write_counts(doc, thread);
    for (Run image = {0}; run_next(thread, &image, by_image, NULL);) {
        xml_start_line(xml, "in");
        xml_number(xml, "image", image.at->image);
        write_counts(doc, image);
        if (doc->has_symbols)
            for (Run symbol = {0}; run_next(image, &symbol, by_symbol, NULL);) {
                xml_start(xml, "s");
                xml_number(xml, "sym", symbol.at->symbol);
                write_counts(doc, symbol);
                xml_end(xml);
            }
        xml_end(xml);
    }
    xml_end(xml);
}

static void write_processes(const Document *doc) {
    XmlStream *xml = doc->xml;
    run_sort(doc->all, by_thread, NULL);
    xml_start_line(xml, "processes");
    for (Run process = {0}; run_next(doc->all, &process, by_keys, BY(KEY_PROCESS));) {
        const Origin *origin = process.at->row->origin;
        xml_start_line(xml, "process");
        xml_number(xml, "host", id_of(doc, origin->host));
        if (origin->pid >= 0)
            xml_number(xml, "pid", (uint32_t)origin->pid);
        xml_text(xml, "name", origin->comm);
        write_counts(doc, process);
        for (Run thread = {0}; run_next(process, &thread, by_thread, NULL);)
            write_thread(doc, thread);
        xml_end(xml);
    }
    xml_end(xml);
    run_sort(doc->all, by_symbol, NULL);
}

static const char *file_of(const Item *item) {
    const Place *place = &item->row->place;
    return place->loop ? place->loop->file : place->file;
}

static void write_files(Document *doc) {
    uint32_t n_files = 0;
    xml_start_line(doc->xml, "files");
    for (Item *item = doc->all.at; item < doc->all.end; item++) {
        const char *file = file_of(item);
        if (!file || g_hash_table_contains(doc->ids, file))
            continue;
        set_id(doc, file, n_files);
        xml_start_line(doc->xml, "file");
        xml_number(doc->xml, "id", n_files++);
        xml_text(doc->xml, "path", file);
        xml_end(doc->xml);
    }
    xml_end(doc->xml);
}

/* The file of most entries, if one has a majority, found by letting different files cancel out. */
static const char *usual_file(Run run) {
    const char *leader = NULL;
    size_t lead = 0;
    for (Item *item = run.at; item < run.end; item++) {
        const char *file = file_of(item);
        if (file && lead == 0)
            leader = file;
        if (file)
            lead = file == leader ? lead + 1 : lead - 1;
    }
    return leader;
}

static void write_loop(const Document *doc, Run run, const char *usual) {
    XmlStream *xml = doc->xml;
    const Loop *known = run.at->row->place.loop, *loop = known ?: &no_loop;
    xml_start(xml, "loop");
    if (known)
        xml_number(xml, "depth", loop->depth);
    if (loop->depth)
        xml_hex(xml, "at", loop->address);
    if (loop->parent)
        xml_hex(xml, "parent", loop->parent->address);
    if (loop->n_entries > 1)
        xml_number(xml, "entries", loop->n_entries);
    if (loop->file && loop->file != usual)
        xml_number(xml, "f", id_of(doc, loop->file));
    if (loop->file) {
        xml_number(xml, "l", loop->first_line);
        xml_number(xml, "last", loop->last_line);
    }
    write_counts(doc, run);
    if (loop->depth)
        write_sums(doc, run, doc->profile->events->len, "total-n", "total-w");
    xml_end(xml);
}

static void write_line(const Document *doc, Run entry, const char *usual) {
    XmlStream *xml = doc->xml;
    const Place *place = &entry.at->row->place;
    xml_start(xml, doc->has_addresses ? "a" : "l");
    if (place->has_address)
        xml_hex(xml, "o", place->address - (place->function ? place->function->address : 0));
    if (place->file && place->file != usual)
        xml_number(xml, "f", id_of(doc, place->file));
    if (place->file)
        xml_number(xml, "l", place->line);
    write_counts(doc, entry);
    xml_end(xml);
}

static void write_detail(const Document *doc, Run run) {
    XmlStream *xml = doc->xml;
    const char *file = usual_file(run);
    xml_start_line(xml, "d");
    xml_number(xml, "sym", run.at->symbol);
    if (doc->has_threads)
        xml_number(xml, "thread", run.at->thread);
    if (file)
        xml_number(xml, "f", id_of(doc, file));
    const Keys *keys = doc->has_loops ? BY(KEY_LOOP) : BY(KEY_ADDRESS, KEY_LINE);
    run_sort(run, by_keys, keys);
    for (Run entry = {0}; run_next(run, &entry, by_keys, keys);)
        (doc->has_loops ? write_loop : write_line)(doc, entry, file);
    xml_end(xml);
}

static void write_details(const Document *doc) {
    xml_start_line(doc->xml, "details");
    for (Run symbol = {0}; run_next(doc->all, &symbol, by_symbol, NULL);)
        for (Run thread = {0}; run_next(symbol, &thread, by_thread, NULL);)
            write_detail(doc, thread);
    xml_end(doc->xml);
}

static void write_calls(Document *doc, Run arcs) {
    XmlStream *xml = doc->xml;
    const Stacks *stacks = doc->profile->stacks;
    doc->in_calls = true;
    run_sort(arcs, by_callee, NULL);
    run_sort(arcs, by_thread, NULL);
    run_sort(arcs, by_symbol, NULL);
    xml_start_line(xml, "calls");
    xml_number(xml, "cut", stacks->cut);
    xml_number(xml, "failed", stacks->failed);
    xml_number(xml, "absent", stacks->absent);
    for (Run symbol = {0}; run_next(arcs, &symbol, by_symbol, NULL);)
        for (Run thread = {0}; run_next(symbol, &thread, by_thread, NULL);) {
            xml_start_line(xml, "c");
            xml_number(xml, "sym", thread.at->symbol);
            if (doc->has_threads)
                xml_number(xml, "thread", thread.at->thread);
            for (Run arc = {0}; run_next(thread, &arc, by_callee, NULL);) {
                xml_start(xml, "to");
                xml_number(xml, "sym", arc.at->callee);
                write_counts(doc, arc);
                xml_end(xml);
            }
            xml_end(xml);
        }
    xml_end(xml);
}

static void start_profile(XmlStream *xml, const Profile *profile) {
    const Coverage *coverage = &profile->coverage;
    xml_start(xml, "profile");
    xml_number(xml, "version", 1);
    if (!span_is_empty(coverage->span)) {
        g_autofree char *from = time_format_utc(coverage->span.from_ns);
        g_autofree char *to = time_format_utc(coverage->span.to_ns);
        xml_text(xml, "from", from);
        xml_text(xml, "to", to);
    }
    xml_number(xml, "samples", coverage->samples);
    xml_number(xml, "selected", profile->selected);
    if (profile->thinning)
        xml_number(xml, "kept", profile->kept);
    xml_number(xml, "lost", coverage->lost);
    if (coverage->throttled)
        xml_number(xml, "throttled", coverage->throttled);
}

void xml_write_profile(const Profile *profile, const Keys *keys, const ExactTotals *counts,
                       FILE *out) {
    g_autoptr(GPtrArray) ends = profile->stacks ? calls_arcs(profile) : g_ptr_array_new();
    size_t n_rows = profile->rows->len;
    g_autofree Item *items = g_new0(Item, n_rows + ends->len + 1);
    for (guint i = 0; i < n_rows; i++)
        items[i].row = profile->rows->pdata[i];
    for (guint i = 0; i < ends->len; i++)
        items[n_rows + i] = (Item){.row = ends->pdata[i], .end = i + 1};
    g_autoptr(GArray) cpus = g_array_new(FALSE, FALSE, sizeof(Origin *));
    g_autoptr(GHashTable) ids = g_hash_table_new(NULL, NULL);
    Document doc = {.profile = profile,
                    .xml = xml_stream_new(out),
                    .has_symbols = keys_have(keys, KEY_EACH_SYMBOL),
                    .has_threads = keys_have(keys, KEY_THREAD),
                    .has_addresses = keys_have(keys, KEY_ADDRESS),
                    .has_loops = keys_have(keys, KEY_LOOP),
                    .has_weights = profile_has_weights(profile),
                    .all = {items, items + n_rows + ends->len},
                    .cpus = cpus,
                    .ids = ids};
    items_number(doc.all, profile, doc.has_threads, cpus);
    g_autofree Amount *sums = doc.sums = g_new0(Amount, (size_t)profile->events->len * cpus->len);

    start_profile(doc.xml, profile);
    write_hosts(&doc);
    write_events_and_classes(&doc);
    if (counts)
        xml_write_exact_counts(doc.xml, counts);
    write_images(&doc);
    Run arcs = items_take_arcs(&doc.all);
    if (doc.has_threads)
        write_processes(&doc);
    if (keys_have(keys, KEY_LINE) || doc.has_loops) {
        write_files(&doc);
        write_details(&doc);
    }
    if (profile->stacks)
        write_calls(&doc, arcs);
    xml_stream_finish(doc.xml);
}
