/* An analysis as text, and its matrix as CSV. */
#include "tools/cluster/text.h"

#include <math.h>

#include "lib/base/text.h"
#include "tools/cluster/members.h"
#include "tools/formats/csv.h"
#include "tools/formats/table.h"
#include "tools/report/report.h"

#define SHOWN_GROUPS 6
#define SHOWN_COMPONENTS 3
#define SHOWN_LOADINGS 3
#define LEAST_LOADING 0.1

const char *const cluster_method_names[] = {"kmeans", "hierarchical", NULL};

static void write_line(const char *indent, const char *text, FILE *out) {
    g_autofree char *printable = text ? text_printable(text) : NULL;
    if (printable)
        fprintf(out, "%s%s\n", indent, printable);
}

static void write_words(const Analysis *analysis, const Words *words, FILE *out) {
    write_line("\n", words->verdict, out);
    if (analysis->n_groups > 1) {
        g_autofree char *lead = g_strdup_printf("Compared with %s:", words->names[0]);
        write_line("", lead, out);
    }
    for (size_t group = 0; group < analysis->n_groups; group++)
        write_line(group ? "  " : "", words->findings[group], out);
    for (guint i = 0; i < words->notes->len; i++)
        write_line("", words->notes->pdata[i], out);
}

static void write_groups(const Analysis *analysis, const Words *words, FILE *out) {
    g_autoptr(Table) table = table_new();
    table_add_columns(table, ALIGN_RIGHT, "group", "size", "samples each", NULL);
    table_add_columns(table, ALIGN_LEFT, "members", NULL);
    double samples[MOST_GROUPS] = {0};
    for (guint i = 0; i < analysis->matrix->members->len; i++)
        samples[analysis->labels[i]] += (double)matrix_member(analysis->matrix, i)->samples;
    for (size_t group = 0; group < analysis->n_groups; group++) {
        table_add(table, "%zu", group + 1);
        table_add(table, "%zu", analysis->sizes[group]);
        table_add(table, "%.0f", samples[group] / (double)analysis->sizes[group]);
        table_add(table, "%s", words->names[group]);
    }
    fputc('\n', out);
    table_write(table, out);
}

static void write_features(const Analysis *analysis, size_t top, FILE *out) {
    size_t n = analysis->n_separating ?: analysis->matrix->features->len;
    size_t n_groups = MIN(analysis->n_groups, SHOWN_GROUPS);
    g_autoptr(Table) table = table_new();
    table_add_columns(table, ALIGN_RIGHT, "F-ratio", NULL);
    for (size_t group = 0; group < n_groups; group++) {
        g_autofree char *heading = g_strdup_printf("group %zu", group + 1);
        table_add_columns(table, ALIGN_RIGHT, heading, NULL);
    }
    table_add_columns(table, ALIGN_LEFT, "function", NULL);
    for (size_t i = 0; i < MIN(n, top); i++) {
        uint32_t column = analysis->ranked[i];
        double f_ratio = analysis->anova[column].f_ratio;
        if (round(f_ratio) >= LARGEST_F_RATIO)
            table_add(table, "infinite");
        else
            table_add(table, "%.1f", f_ratio);
        for (size_t group = 0; group < n_groups; group++)
            table_add(table, "%.1f", analysis_mean(analysis, group, column));
        table_add(table, "%s", matrix_feature(analysis->matrix, column)->name);
    }
    fprintf(out, "\n%s, in samples a member",
            analysis->n_separating ? "What separates the groups"
                                   : "What comes nearest to separating them");
    if (n > top)
        fprintf(out, " (%zu of %zu)", top, n);
    fputs(":\n", out);
    table_write(table, out);
}

static char *describe_loadings(const Matrix *matrix, const double *loadings) {
    size_t p = matrix->features->len;
    g_autofree double *left = g_memdup2(loadings, p * sizeof *loadings);
    GString *text = g_string_new(NULL);
    for (int shown = 0; shown < SHOWN_LOADINGS; shown++) {
        size_t largest = 0;
        for (size_t j = 0; j < p; j++)
            largest = fabs(left[j]) > fabs(left[largest]) ? j : largest;
        if (shown && fabs(left[largest]) < LEAST_LOADING)
            break;
        g_string_append_printf(text, "%s%+.2f %s", shown ? "  " : "", left[largest],
                               matrix_feature(matrix, largest)->name);
        left[largest] = 0;
    }
    return g_string_free(text, FALSE);
}

static void write_components(const Analysis *analysis, FILE *out) {
    const Components *components = &analysis->components;
    g_autoptr(Table) table = table_new();
    table_add_columns(table, ALIGN_RIGHT, "component", "variance", NULL);
    table_add_columns(table, ALIGN_LEFT, "largest loadings", NULL);
    for (size_t c = 0; c < MIN(components->n, SHOWN_COMPONENTS); c++) {
        table_add(table, "%zu", c + 1);
        table_add(table, "%.1f%%", 100 * components->variances[c] / components->total_variance);
        table_take(table,
                   describe_loadings(analysis->matrix,
                                     components->loadings + c * analysis->matrix->features->len));
    }
    fputc('\n', out);
    table_write(table, out);
}

void cluster_write_text(const Query *query, const Analysis *analysis, size_t top, FILE *out) {
    const Matrix *matrix = analysis->matrix;
    g_autoptr(GArray) no_ratios = g_array_new(FALSE, FALSE, sizeof(Ratio));
    report_write_header(&(Report){query, analysis->profile, .ratios = no_ratios}, "%T", out);
    table_write_fact(out, "Matrix", "%u %s by %u feature%s; %s, seed %u", matrix->members->len,
                     members_noun(matrix->by, matrix->members->len), matrix->features->len,
                     matrix->features->len == 1 ? "" : "s",
                     cluster_method_names[analysis->grouping.method], analysis->grouping.seed);
    g_autoptr(Words) words = words_new(analysis);
    write_words(analysis, words, out);
    if (analysis->n_groups > 0)
        write_groups(analysis, words, out);
    if (analysis->n_groups > 1)
        write_features(analysis, top, out);
    if (analysis->components.n)
        write_components(analysis, out);
}

static void write_name(const char *name, const char *after, FILE *out) {
    g_autofree char *printable = text_printable(name ?: "");
    csv_write_cell(printable, out);
    fputs(after, out);
}

static void write_number(int32_t number, FILE *out) {
    if (number >= 0)
        fprintf(out, "%d", number);
    fputc(',', out);
}

void cluster_write_csv(const Analysis *analysis, bool in_samples, FILE *out) {
    const Matrix *matrix = analysis->matrix;
    const Counts *counts = matrix->counts;
    fputs("host,pid,tid,comm,job,rank,group", out);
    for (size_t j = 0; j < counts->n_features; j++) {
        fputc(',', out);
        write_name(matrix_feature(matrix, j)->name, "", out);
    }
    for (size_t i = 0; i < counts->n_rows; i++) {
        const Origin *origin = &matrix_member(matrix, i)->origin;
        fputc('\n', out);
        write_name(origin->host->name, ",", out);
        write_number(origin->pid, out);
        write_number(origin->tid, out);
        write_name(origin->thread_comm ?: origin->comm, ",", out);
        write_name(origin->job, ",", out);
        write_number(origin->rank, out);
        fprintf(out, "%u", analysis->labels[i] + 1);
        for (size_t j = 0; j < counts->n_features; j++) {
            char text[G_ASCII_DTOSTR_BUF_SIZE];
            double value = (in_samples ? counts->raw : counts->scaled)[i * counts->width + j];
            fprintf(out, ",%s", g_ascii_formatd(text, sizeof text, "%.12g", value));
        }
    }
    fputc('\n', out);
}
