#include "tools/doctor/findings.h"

#include "lib/base/text.h"
#include "tools/cli/cli.h"
#include "tools/formats/json.h"

static const struct {
    const char *name, *colour;
} levels[] = {
    [LEVEL_OK] = {"ok", "32"},
    [LEVEL_NOTE] = {"note", "36"},
    [LEVEL_WARNING] = {"warning", "1;33"},
    [LEVEL_ERROR] = {"error", "1;31"},
};

static void finding_free(void *data) {
    Finding *finding = data;
    g_free(finding->message);
    g_free(finding->remedy);
    g_free(finding->image);
    g_free(finding->image_id);
    g_free(finding->package);
    g_free(finding);
}

Findings findings_new(void) {
    return (Findings){.all = g_ptr_array_new_with_free_func(finding_free)};
}

void findings_clear(Findings *findings) {
    g_clear_pointer(&findings->all, g_ptr_array_unref);
}

Finding *findings_add(Findings *findings, Level level, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    Finding *finding = g_new(Finding, 1);
    *finding = (Finding){
        .check = findings->check, .level = level, .message = g_strdup_vprintf(format, arguments)};
    va_end(arguments);
    g_ptr_array_add(findings->all, finding);
    return finding;
}

void findings_advise(Findings *findings, const char *format, ...) {
    Finding *finding = findings->all->pdata[findings->all->len - 1];
    va_list arguments;
    va_start(arguments, format);
    finding->remedy = g_strdup_vprintf(format, arguments);
    va_end(arguments);
}

void findings_add_message(Findings *findings, Level level, const char *message,
                          const char *remedy) {
    g_auto(GStrv) halves = g_strsplit(message, "; ", 2);
    findings_add(findings, level, "%s", halves[0] ?: "");
    findings_advise(findings, "%s", halves[0] && halves[1] ? halves[1] : remedy);
}

Level findings_worst(const Findings *findings) {
    Level worst = LEVEL_OK;
    for (guint i = 0; i < findings->all->len; i++)
        worst = MAX(worst, ((const Finding *)findings->all->pdata[i])->level);
    return worst;
}

/* Not a table, whose cells are shortened to fit: a remedy must be whole, to be pasted. */
void findings_write_text(const Findings *findings, FILE *out) {
    bool has_colour = cli_has_colour(fileno(out));
    for (guint i = 0; i < findings->all->len; i++) {
        const Finding *finding = findings->all->pdata[i];
        const char *level = levels[finding->level].name;
        if (has_colour)
            fprintf(out, "\033[%sm%-8s\033[0m", levels[finding->level].colour, level);
        else
            fprintf(out, "%-8s", level);
        g_autofree char *message = text_printable(finding->message);
        fprintf(out, " %-10s %s\n", finding->check, message);
        g_autofree char *remedy = finding->remedy ? text_printable(finding->remedy) : NULL;
        if (remedy)
            fprintf(out, "%19s -> %s\n", "", remedy);
    }
}

static json_object *finding_json(const Finding *finding) {
    json_object *object = json_object_new_object();
    json_add_text(object, "check", finding->check);
    json_add_text(object, "level", levels[finding->level].name);
    json_add_text(object, "message", finding->message);
    json_add_text(object, "remedy", finding->remedy);
    if (finding->unnamed) {
        json_add_text(object, "image", finding->image);
        json_add_text(object, "image_id", finding->image_id);
        json_add_count(object, "unnamed", finding->unnamed);
        json_add_text(object, "debug_package", finding->package);
    }
    const CounterVerdict *counter = &finding->counter;
    if (counter->event) {
        json_add_text(object, "event", counter->event);
        json_add_number(object, "cpu", counter->cpu);
        json_add_text(object, "counts", counter->counts);
        json_add_text(object, "places", counter->places);
        json_add_count(object, "count", counter->count);
        json_add_count(object, "least", counter->least);
        json_add_count(object, "most", counter->most);
        json_add_count(object, "samples", counter->samples);
    }
    return object;
}

void findings_write_json(const Findings *findings, FILE *out) {
    g_autoptr(json_object) root = json_object_new_object();
    json_add_text(root, "level", levels[findings_worst(findings)].name);
    json_object *list = json_add_array(root, "findings");
    for (guint i = 0; i < findings->all->len; i++)
        json_object_array_add(list, finding_json(findings->all->pdata[i]));
    fprintf(out, "%s\n", json_text(root));
}
