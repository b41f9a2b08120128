/* What OProfile's text layouts share, and its summary of images. */
#include "tools/oprofile/text.h"

#include <inttypes.h>

#include "lib/base/text.h"

#define COLUMN_WIDTH 17

void op_write_setup(const OpProfile *op, const char *prefix, FILE *out) {
    const Host *host = op->profile->hosts->len ? op->profile->hosts->pdata[0] : &(Host){0};
    g_autofree char *cpu = text_printable(host->cpu ?: "unknown");
    fprintf(out, "%sCPU: %s, speed 0 MHz (estimated)\n", prefix, cpu);
    for (guint i = 0; i < op->classes->len; i++) {
        if (i && op_event(op, i) == op_event(op, i - 1))
            continue;
        g_autofree char *name = text_printable(op_event(op, i)->name);
        fprintf(out,
                "%sCounted %s events (%s) with a unit mask of 0x00 (No unit mask) count %" PRIu64
                "\n",
                prefix, name, name, event_mean_period(op_event(op, i)));
    }
}

OpPercent op_percent(uint64_t part, uint64_t whole) {
    OpPercent result;
    double percent = percent_of(part, whole);
    if (percent > 0 && percent < 0.001)
        snprintf(result.text, sizeof result.text, "%7.1e", percent);
    else
        snprintf(result.text, sizeof result.text, "%7.*f",
                 !part                ? 0
                 : percent < 99.99995 ? 4
                                      : 3,
                 percent);
    return result;
}

static void entry_clear(void *entry) {
    g_free(((OpEntry *)entry)->sums);
}

static int compare_entries(const void *a, const void *b) {
    const OpEntry *x = a, *y = b;
    int order = 0;
    for (size_t i = 0; i < x->n_classes && order == 0; i++)
        order = ORDER(y->sums[i], x->sums[i]);
    return order;
}

void op_entries_add(GArray *entries, const OpProfile *op, OpRun run, OpRole role) {
    OpEntry entry = {run, op_sum(op, run, role), op->classes->len};
    g_array_append_val(entries, entry);
}

void op_entries_sort(GArray *entries) {
    g_array_sort(entries, compare_entries);
}

GArray *op_entries(const OpProfile *op, OpRun whole, OpLevel level, OpRole role) {
    GArray *entries = g_array_new(FALSE, FALSE, sizeof(OpEntry));
    g_array_set_clear_func(entries, entry_clear);
    for (OpRun part = {0}; op_next(whole, level, &part);)
        op_entries_add(entries, op, part, role);
    op_entries_sort(entries);
    return entries;
}

static char *class_title(const OpProfile *op, guint index) {
    const OpClass *class = op_class(op, index);
    GString *title = g_string_new(NULL);
    if (class->pid >= 0)
        g_string_append_printf(title, class->tid < 0 ? "tgid:%d " : "tid:%d ",
                               class->tid < 0 ? class->pid : class->tid);
    if (class->cpu >= 0)
        g_string_append_printf(title, "cpu:%d ", class->cpu);
    g_autofree char *event = text_printable(op_event(op, index)->name);
    if (!title->len || op->profile->events->len > 1)
        g_string_append_printf(title, "%s:%" PRIu64, event, event_mean_period(op_event(op, index)));
    return g_strchomp(g_string_free(title, FALSE));
}

static void write_headings(const OpPage *page, const char *indent) {
    guint n = page->op->classes->len;
    fputs(indent, page->out);
    for (guint i = 0; i < n; i++) {
        g_autofree char *title = class_title(page->op, i);
        if (g_utf8_strlen(title, -1) > COLUMN_WIDTH)
            g_strlcpy(g_utf8_offset_to_pointer(title, COLUMN_WIDTH - 3), "...", sizeof "...");
        fprintf(page->out, "%*s|", COLUMN_WIDTH, title);
    }
    fprintf(page->out, "\n%s", indent);
    for (guint i = 0; i < n; i++)
        fputs("  samples|      %|", page->out);
    g_autofree char *rule = g_strnfill((gsize)n * (COLUMN_WIDTH + 1), '-');
    fprintf(page->out, "\n%s%s\n", indent, rule);
}

static void write_image(const OpPage *page, const char *indent, const char *path,
                        const uint64_t *sums, const uint64_t *totals) {
    g_autofree char *name = text_printable(page->has_long_names ? path : path_base(path));
    fputs(indent, page->out);
    for (guint i = 0; i < page->op->classes->len; i++)
        fprintf(page->out, "%9" PRIu64 " %s ", sums[i], op_percent(sums[i], totals[i]).text);
    fprintf(page->out, "%s\n", name);
}

static void write_dependents(const OpPage *page, const OpEntry *app) {
    g_autoptr(GArray) images = op_entries(page->op, app->run, OP_BY_IMAGE, OP_OWN);
    if (page->has_header)
        write_headings(page, "\t");
    for (guint i = 0; i < images->len; i++) {
        const OpEntry *image = op_entry(images, i);
        write_image(page, "\t", op_image_name(image->run.first->symbol->image), image->sums,
                    app->sums);
    }
}

void opreport_write_images(const OpPage *page) {
    const OpProfile *op = page->op;
    if (page->has_header) {
        op_write_setup(op, "", page->out);
        write_headings(page, "");
    }
    g_autoptr(GArray) apps = op_entries(op, op->all, OP_BY_APP, OP_OWN);
    for (guint i = 0; i < apps->len; i++) {
        const OpEntry *app = op_entry(apps, i);
        if (!op_reaches(op, app->sums, page->threshold))
            continue;
        write_image(page, "", app->run.first->app, app->sums, op->totals);
        if (app->run.end[-1].is_dependent)
            write_dependents(page, app);
    }
}
