/* The XML of OProfile's `opreport -X`. */
#include <inttypes.h>

#include "lib/base/numbering.h"
#include "lib/views/calls.h"
#include "tools/formats/xml_stream.h"
#include "tools/oprofile/model.h"

#define NCNAME_CHARACTERS G_CSET_a_2_z G_CSET_A_2_Z G_CSET_DIGITS "._-"
#define NOTHING_NAME "[no samples]"

/* What one symbol owns in the table of details. */
typedef struct {
    GArray *runs; /* OpRun: its own cells, in each place where it occurs; or NULL */
    uint32_t n_details;
} Details;

typedef struct {
    const OpProfile *op;
    XmlStream *xml;
    Numbering *cited; /* const OpSymbol *; an id is one less than its number */
    Details *details; /* by the symbol's own number */
    bool has_classes;
} Writer;

static void write_flag(XmlStream *xml, const char *attribute, bool on) {
    xml_text(xml, attribute, on ? "true" : NULL);
}

/* For the schema's types Name and NCName. */
static void write_name(XmlStream *xml, const char *attribute, const char *text,
                       const char *allowed) {
    g_autofree char *name = g_strconcat(g_ascii_isalpha(*text) ? "" : "_", text, NULL);
    xml_text(xml, attribute, g_strcanon(name, allowed, '_'));
}

/* The type hexBinary takes whole bytes. */
static void write_address(XmlStream *xml, const char *attribute, uint64_t address) {
    char text[24];
    snprintf(text, sizeof text, "%0*" PRIx64, address > UINT32_MAX ? 16 : 8, address);
    xml_text(xml, attribute, text);
}

static void write_task_id(XmlStream *xml, const char *attribute, int32_t id) {
    if (id < 0)
        xml_text(xml, attribute, "-1");
    else
        xml_number(xml, attribute, (uint64_t)id);
}

static void write_class_name(const Writer *writer, const char *attribute, guint class) {
    char name[16];
    snprintf(name, sizeof name, "c%u", class);
    xml_text(writer->xml, attribute, writer->has_classes ? name : NULL);
}

static void write_count(const Writer *writer, guint class, uint64_t samples) {
    xml_start(writer->xml, "count");
    write_class_name(writer, "class", class);
    xml_content_number(writer->xml, samples);
    xml_end(writer->xml);
}

/* Returns whether there was any. */
static bool write_counts(const Writer *writer, OpRun run, OpRole role) {
    g_autofree uint64_t *sums = op_sum(writer->op, run, role);
    bool any = false;
    for (guint i = 0; i < writer->op->classes->len; i++) {
        if (sums[i])
            write_count(writer, i, sums[i]);
        any |= sums[i] != 0;
    }
    return any;
}

/* Where the schema requires a count, even of what has only arcs. */
static void write_required_counts(const Writer *writer, OpRun run) {
    if (!write_counts(writer, run, OP_OWN))
        write_count(writer, 0, 0);
}

static int32_t highest_cpu(const OpProfile *op) {
    int32_t highest = -1;
    for (guint i = 0; i < op->classes->len; i++)
        highest = MAX(highest, op_class(op, i)->cpu);
    return highest;
}

static void start_profile(const Writer *writer, const OpRequest *request) {
    XmlStream *xml = writer->xml;
    const OpProfile *op = writer->op;
    const Host *host = op->profile->hosts->len ? op->profile->hosts->pdata[0] : &(Host){0};
    const char *machine = host->machine ?: "unknown";
    xml_start(xml, "profile");
    xml_text(xml, "schemaversion", "3.1");
    write_name(xml, "cputype", g_str_equal(machine, "x86_64") ? "x86-64" : machine,
               NCNAME_CHARACTERS);
    write_name(xml, "processor", host->cpu ?: "unknown", NCNAME_CHARACTERS);
    if (highest_cpu(op) >= 0)
        xml_number(xml, "separatedcpus", (uint64_t)highest_cpu(op) + 1);
    xml_number(xml, "mhz", 0);
    xml_text(xml, "title", request->title);

    xml_start_line(xml, "options");
    xml_text(xml, "session", request->session);
    write_flag(xml, "debuginfo", op_has(op, KEY_LINE));
    write_flag(xml, "details", op_has(op, KEY_ADDRESS));
    write_flag(xml, "excludedependent", request->excludes_dependent);
    xml_text(xml, "excludesymbols", request->excluded);
    xml_text(xml, "includesymbols", request->included);
    xml_text(xml, "merge", request->merged);
    xml_end(xml);
}

static void write_setup(const Writer *writer) {
    XmlStream *xml = writer->xml;
    const Profile *profile = writer->op->profile;
    xml_start_line(xml, "setup");
    for (guint i = 0; i < profile->events->len; i++) {
        xml_start_line(xml, "eventsetup");
        xml_number(xml, "id", i);
        write_name(xml, "eventname", profile_event(profile, i)->name, NCNAME_CHARACTERS ":");
        xml_number(xml, "unitmask", 0);
        xml_number(xml, "setupcount", event_mean_period(profile_event(profile, i)));
        xml_end(xml);
    }
    if (profile->events->len == 0) {
        xml_start(xml, "timersetup");
        xml_end(xml);
    }
    xml_end(xml);
}

static void write_classes(const Writer *writer) {
    XmlStream *xml = writer->xml;
    xml_start_line(xml, "classes");
    for (guint i = 0; i < writer->op->classes->len; i++) {
        const OpClass *class = op_class(writer->op, i);
        xml_start_line(xml, "class");
        write_class_name(writer, "name", i);
        if (class->cpu >= 0)
            xml_number(xml, "cpu", (uint64_t) class->cpu);
        if (writer->op->profile->events->len > 1)
            xml_number(xml, "event", class->event);
        xml_end(xml);
    }
    xml_end(xml);
}

static void start_symbol(const Writer *writer, const OpSymbol *symbol) {
    xml_start_line(writer->xml, "symbol");
    xml_number(writer->xml, "idref", numbering_add(writer->cited, &symbol) - 1);
}

static void start_module(const Writer *writer, const Image *image) {
    xml_start_line(writer->xml, "module");
    xml_text(writer->xml, "name", op_image_name(image));
}

static void write_peer(const Writer *writer, const OpSymbol *peer, OpRun run, OpRole role,
                       bool in_module) {
    if (in_module)
        start_module(writer, peer->image);
    start_symbol(writer, peer);
    write_flag(writer->xml, "self", role == OP_OWN);
    write_counts(writer, run, role);
    xml_end(writer->xml);
    if (in_module)
        xml_end(writer->xml);
}

/* As in OProfile, the peers of a module's symbol each have a module, and a binary's have none. */
static void write_peers(const Writer *writer, OpRun symbol, OpRole role) {
    bool in_module = symbol.first->task || symbol.first->is_dependent;
    OpRun arcs = op_with_role(symbol, role);
    xml_start_line(writer->xml, role == OP_CALLER ? "callers" : "callees");
    for (OpRun arc = {0}; op_next(arcs, OP_BY_ITEM, &arc);)
        write_peer(writer, arc.first->peer, arc, role, in_module);
    if (role == OP_CALLEE)
        write_peer(writer, symbol.first->symbol, symbol, OP_OWN, in_module);
    xml_end(writer->xml);
}

static void claim_details(const Writer *writer, OpRun own) {
    Details *details = &writer->details[own.first->symbol->number];
    details->runs = details->runs ?: g_array_new(FALSE, FALSE, sizeof(OpRun));
    g_array_append_val(details->runs, own);
    xml_number(writer->xml, "detaillo", details->n_details);
    for (OpRun address = {0}; op_next(own, OP_BY_ITEM, &address);)
        details->n_details++;
    xml_number(writer->xml, "detailhi", details->n_details - 1);
}

static void write_symbols(const Writer *writer, OpRun run) {
    for (OpRun symbol = {0}; op_next(run, OP_BY_SYMBOL, &symbol);) {
        OpRun own = op_with_role(symbol, OP_OWN);
        start_symbol(writer, symbol.first->symbol);
        if (op_has(writer->op, KEY_ADDRESS) && own.first != own.end)
            claim_details(writer, own);
        if (writer->op->profile->stacks) {
            write_peers(writer, symbol, OP_CALLER);
            write_peers(writer, symbol, OP_CALLEE);
        }
        write_counts(writer, own, OP_OWN);
        xml_end(writer->xml);
    }
}

static void write_modules(const Writer *writer, OpRun run) {
    for (OpRun image = {0}; op_next(run, OP_BY_IMAGE, &image);) {
        start_module(writer, image.first->symbol->image);
        write_counts(writer, image, OP_OWN);
        write_symbols(writer, image);
        xml_end(writer->xml);
    }
}

static void write_binary(const Writer *writer, OpRun app) {
    OpRun executable = {app.first, app.first};
    while (executable.end != app.end && !executable.end->is_dependent)
        executable.end++;
    xml_start_line(writer->xml, "binary");
    xml_text(writer->xml, "name", app.first->app);
    write_counts(writer, executable, OP_OWN);
    write_symbols(writer, executable);
    write_modules(writer, (OpRun){executable.end, app.end});
    xml_end(writer->xml);
}

static void write_process(const Writer *writer, OpRun process) {
    XmlStream *xml = writer->xml;
    xml_start_line(xml, "process");
    write_task_id(xml, "pid", process.first->task->pid);
    xml_text(xml, "name", process.first->app);
    write_required_counts(writer, process);
    for (OpRun thread = {0}; op_next(process, OP_BY_THREAD, &thread);) {
        const Origin *task = thread.first->task;
        xml_start_line(xml, "thread");
        write_task_id(xml, "tid", op_has(writer->op, KEY_THREAD) ? task->tid : task->pid);
        write_required_counts(writer, thread);
        write_modules(writer, thread);
        xml_end(xml);
    }
    xml_end(xml);
}

static const OpSymbol *cited_symbol(const Writer *writer, uint32_t id) {
    return *(const OpSymbol *const *)numbering_key(writer->cited, id + 1);
}

static void write_symbol_table(const Writer *writer) {
    XmlStream *xml = writer->xml;
    xml_start_line(xml, "symboltable");
    for (uint32_t id = 0; id < numbering_size(writer->cited); id++) {
        const OpSymbol *symbol = cited_symbol(writer, id);
        xml_start_line(xml, "symboldata");
        xml_number(xml, "id", id);
        xml_text(xml, "name", op_symbol_name(symbol));
        xml_text(xml, "file", symbol->file);
        if (symbol->file)
            xml_number(xml, "line", symbol->line);
        write_address(xml, "startingaddr", op_symbol_address(symbol));
        if (symbol->function && op_has(writer->op, KEY_ADDRESS))
            xml_number(xml, "codelength", symbol->function->size);
        xml_end(xml);
    }
    xml_end(xml);
}

static void write_detail(const Writer *writer, uint32_t id, const OpSymbol *symbol,
                         const Place *place, OpRun run) {
    XmlStream *xml = writer->xml;
    xml_start_line(xml, "detaildata");
    xml_number(xml, "id", id);
    write_address(xml, "vmaoffset", place->address);
    if (g_strcmp0(place->file, symbol->file) != 0)
        xml_text(xml, "file", place->file);
    if (place->line)
        xml_number(xml, "line", place->line);
    write_required_counts(writer, run);
    xml_end(xml);
}

/* Readers expect details for every symbol, and the schema allows none to be empty. So a function
 * that only calls gets a count of zero at its start. */
static void write_details(const Writer *writer, const OpSymbol *symbol) {
    const GArray *runs = writer->details[symbol->number].runs;
    uint32_t id = 0;
    if (!runs)
        write_detail(writer, id, symbol, &(Place){.address = op_symbol_address(symbol)},
                     (OpRun){0});
    for (guint i = 0; runs && i < runs->len; i++)
        for (OpRun at = {0}; op_next(g_array_index(runs, OpRun, i), OP_BY_ITEM, &at);)
            write_detail(writer, id++, symbol, at.first->place, at);
}

static void write_detail_table(const Writer *writer) {
    xml_start_line(writer->xml, "detailtable");
    for (uint32_t id = 0; id < numbering_size(writer->cited); id++) {
        xml_start_line(writer->xml, "symboldetails");
        xml_number(writer->xml, "id", id);
        write_details(writer, cited_symbol(writer, id));
        xml_end(writer->xml);
    }
    xml_end(writer->xml);
}

/* The schema requires a binary and a symbol. */
static void write_nothing(XmlStream *xml) {
    xml_start_line(xml, "binary");
    xml_text(xml, "name", NOTHING_NAME);
    xml_end(xml);
    xml_start_line(xml, "symboltable");
    xml_start(xml, "symboldata");
    xml_number(xml, "id", 0);
    xml_text(xml, "name", NOTHING_NAME);
    xml_end(xml);
    xml_end(xml);
}

static void write_samples(const Writer *writer) {
    if (writer->has_classes)
        write_classes(writer);
    for (OpRun app = {0}; op_next(writer->op->all, OP_BY_APP, &app);)
        (app.first->task ? write_process : write_binary)(writer, app);
    write_symbol_table(writer);
    if (op_has(writer->op, KEY_ADDRESS))
        write_detail_table(writer);
}

void opreport_write_xml(const OpProfile *op, const OpRequest *request, FILE *out) {
    g_autoptr(Numbering) cited = numbering_new(sizeof(const OpSymbol *));
    g_autofree Details *details = g_new0(Details, (size_t)op->symbols->len + 1);
    Writer writer = {op, xml_stream_new(out), cited, details,
                     op->profile->events->len > 1 || highest_cpu(op) >= 0};
    start_profile(&writer, request);
    write_setup(&writer);
    if (op->all.first == op->all.end)
        write_nothing(writer.xml);
    else
        write_samples(&writer);
    for (guint i = 0; i < op->symbols->len; i++)
        g_clear_pointer(&details[i].runs, g_array_unref);
    xml_stream_finish(writer.xml);
}
