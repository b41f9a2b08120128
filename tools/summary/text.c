/* A summary on one screen: a chart, the largest consumers, and the findings. */
#include <math.h>

#include "lib/base/text.h"
#include "tools/summary/output.h"

#define WIDTH 100
#define MARGIN 7 /* left of the chart */
#define MOST_COLUMNS 90
#define CHART_ROWS 4
#define CONSUMER_ROWS 4
#define NAME_WIDTH 32
#define INDENT "   "

typedef struct {
    double values[MOST_COLUMNS]; /* the highest of its steps; NAN if none was sampled */
    guint n_columns, steps_per_column, columns_per_step;
    double peak, mean;
} Chart;

static Chart chart_of(const Summary *summary) {
    guint n = summary->cpus->len, n_sampled = 0;
    Chart chart = {.steps_per_column = (n + MOST_COLUMNS - 1) / MOST_COLUMNS,
                   .columns_per_step = CLAMP(MOST_COLUMNS / n, 1, 6)};
    chart.n_columns = ((n - 1) / chart.steps_per_column + 1) * chart.columns_per_step;
    for (guint column = 0; column < chart.n_columns; column++) {
        guint first = column / chart.columns_per_step * chart.steps_per_column;
        chart.values[column] = NAN;
        for (guint step = first; step < MIN(first + chart.steps_per_column, n); step++)
            chart.values[column] =
                fmax(chart.values[column], g_array_index(summary->cpus, double, step));
        chart.peak = fmax(chart.peak, chart.values[column]);
        n_sampled += !isnan(chart.values[column]);
    }
    for (guint i = 0; n_sampled && i < summary->commands->len; i++)
        chart.mean += g_array_index(summary->commands, Consumer, i).cpus;
    return chart;
}

static guint column_of(const Summary *summary, const Chart *chart, int64_t ns) {
    uint64_t step = span_ns((Span){summary->first_step_ns, ns}) / summary->step_ns;
    return (guint)MIN(step / chart->steps_per_column * chart->columns_per_step,
                      chart->n_columns - 1);
}

static const char *clock_format(const Summary *summary) {
    bool has_seconds = summary->step_ns < NS_PER_MINUTE;
    if (span_ns(summary->profile->coverage.span) > NS_PER_DAY + NS_PER_HOUR)
        return "%b %d %R";
    return has_seconds ? "%T" : "%R";
}

static void write_line(GString *line, FILE *out) {
    fprintf(out, "%s\n", g_strchomp(line->str));
    g_string_truncate(line, 0);
}

/* Each label starts at the column that holds its time, which is a round one where the clock is. */
static void write_axis(const Summary *summary, const Chart *chart, FILE *out) {
    static const uint32_t round_seconds[] = {
        1, 2, 5, 10, 15, 30, 60, 120, 300, 600, 900, 1800, 3600, 7200, 10800, 21600, 43200, 86400};
    g_autofree char *sample = time_format_local(summary->first_step_ns, clock_format(summary));
    uint64_t column_ns = summary->step_ns * chart->steps_per_column / chart->columns_per_step;
    uint64_t least_ns = column_ns * (strlen(sample) + 3);
    uint64_t apart_ns = (least_ns / NS_PER_DAY + 1) * NS_PER_DAY;
    for (size_t i = G_N_ELEMENTS(round_seconds);
         i-- > 0 && round_seconds[i] * NS_PER_SECOND >= least_ns;)
        apart_ns = round_seconds[i] * NS_PER_SECOND;
    g_autoptr(GString) line = g_string_new(NULL);
    int64_t end_ns = summary->first_step_ns + (int64_t)(summary->cpus->len * summary->step_ns);
    for (int64_t ns = time_floor(summary->first_step_ns + (int64_t)apart_ns - 1, apart_ns);
         ns < end_ns; ns += (int64_t)apart_ns) {
        g_autofree char *label = time_format_local(ns, clock_format(summary));
        size_t at = MARGIN + column_of(summary, chart, ns);
        if (at > line->len && at + strlen(label) <= WIDTH)
            g_string_append_printf(line, "%*s%s", (int)(at - line->len), "", label);
    }
    write_line(line, out);
}

/* The findings' numbers, under where they start. */
static void write_marks(const Summary *summary, const Chart *chart, FILE *out) {
    char marks[MOST_COLUMNS + 1] = {0};
    memset(marks, ' ', MOST_COLUMNS);
    for (guint i = 0; i < MIN(summary->findings->len, 9); i++) {
        guint at =
            column_of(summary, chart, g_array_index(summary->findings, Finding, i).span.from_ns);
        while (at + 1 < MOST_COLUMNS && marks[at] != ' ')
            at++;
        marks[at] = (char)('1' + i);
    }
    if (summary->findings->len)
        fprintf(out, "%*s%s\n", MARGIN, "", g_strchomp(marks));
}

static void write_chart(const Summary *summary, const Chart *chart, FILE *out) {
    static const char *const blocks[] = {" ", "▁", "▂", "▃", "▄", "▅", "▆", "▇", "█"};
    static const char *const plain[] = {" ", ".", ".", ".", ":", ":", ":", "#", "#"};
    const char *locale = g_getenv("LC_ALL") ?: g_getenv("LC_CTYPE") ?: g_getenv("LANG") ?: "";
    const char *const *cells =
        strcasestr(locale, "utf-8") || strcasestr(locale, "utf8") ? blocks : plain;
    g_autoptr(GString) line = g_string_new(NULL);
    g_autofree char *peak = load_format(chart->peak);
    for (int row = CHART_ROWS - 1; row >= 0; row--) {
        bool has_peak = row == CHART_ROWS - 1 && !summary->event;
        g_string_append_printf(line, "%*s ", MARGIN - 1, has_peak ? peak : row ? "" : "0");
        for (guint column = 0; column < chart->n_columns; column++) {
            double value = chart->values[column];
            double eighths = value > 0 ? fmax(round(value / chart->peak * 8 * CHART_ROWS), 1) : 0;
            g_string_append(
                line, isnan(value) && row == 0 ? "?" : cells[(int)CLAMP(eighths - 8 * row, 0, 8)]);
        }
        write_line(line, out);
    }
    write_marks(summary, chart, out);
    write_axis(summary, chart, out);
}

static void add_consumer(GString *line, const Summary *summary, const GArray *consumers,
                         guint row) {
    if (row >= consumers->len) {
        g_string_append_printf(line, "%*s", NAME_WIDTH + 18, "");
        return;
    }
    const Consumer *consumer = &g_array_index(consumers, Consumer, row);
    g_autofree char *name = text_printable(consumer->name ?: UNKNOWN_NAME);
    g_autofree char *cpus = summary->event ? g_strdup("-") : load_format(consumer->cpus);
    glong length = g_utf8_strlen(name, -1);
    bool is_cut = length > NAME_WIDTH;
    if (is_cut)
        *g_utf8_offset_to_pointer(name, NAME_WIDTH - 3) = '\0';
    g_string_append_printf(line, "%6s %6.1f%%  %s%s%*s  ", cpus, 100 * consumer->share, name,
                           is_cut ? "..." : "", is_cut ? 0 : (int)(NAME_WIDTH - length), "");
}

static void write_consumers(const Summary *summary, FILE *out) {
    const GArray *units = summary->units;
    bool has_units = units->len > 1 || (units->len && g_array_index(units, Consumer, 0).name);
    g_autoptr(GString) line = g_string_new(NULL);
    if (has_units)
        g_string_append_printf(line, "  CPUs   share  %-*s  ", NAME_WIDTH, "unit");
    g_string_append(line, "  CPUs   share  command");
    write_line(line, out);
    for (guint row = 0; row < MIN(MAX(units->len, summary->commands->len), CONSUMER_ROWS); row++) {
        if (has_units)
            add_consumer(line, summary, units, row);
        add_consumer(line, summary, summary->commands, row);
        write_line(line, out);
    }
}

static void write_wrapped(const char *text, FILE *out) {
    g_auto(GStrv) words = g_strsplit(text, " ", -1);
    glong column = 0;
    for (char **word = words; *word; word++) {
        glong length = g_utf8_strlen(*word, -1);
        bool wraps = column > 0 && column + 1 + length > WIDTH;
        fprintf(out, "%s%s", wraps ? "\n" INDENT : column ? " " : "", *word);
        column = (wraps ? (glong)strlen(INDENT) : column + (column > 0)) + length;
    }
    fputc('\n', out);
}

/* The command stays on one line, so that it can be pasted. */
static void write_finding(const Summary *summary, const Reading *reading, guint index, FILE *out) {
    const Finding *finding = &g_array_index(summary->findings, Finding, index);
    g_autofree char *from = time_format_local(finding->span.from_ns, clock_format(summary));
    g_autofree char *day = time_format_local(finding->span.from_ns, "%a ");
    g_autofree char *last_day = time_format_local(summary->profile->coverage.span.to_ns - 1, "%a ");
    g_autofree char *text = finding_text(summary, finding), *next = finding_next(reading, finding);
    g_autofree char *length = duration_format(span_ns(finding->span));
    bool has_length = finding->kind <= FINDING_WAIT_RISE && !finding->is_ongoing;
    g_autofree char *all =
        g_strdup_printf("%u. %s%s%s%s%s, %s: %s", index + 1, finding->is_ongoing ? "Since " : "",
                        g_str_equal(day, last_day) ? "" : day, from, has_length ? " for " : "",
                        has_length ? length : "", finding_kind_name(finding->kind), text);
    write_wrapped(all, out);
    fprintf(out, INDENT "$ %s\n", next);
}

static const char *why_no_findings(const Summary *summary) {
    if (summary->is_too_short)
        return "No findings: the range has too few slices to tell a change. `everprof report` "
               "shows what ran.";
    if (summary->event)
        return "No findings. Spikes and rises need an event that tells CPU time, such as "
               "cpu-clock.";
    return summary->has_waits
               ? "No findings: no use of CPUs and no waiting rose abruptly beyond noise."
               : "No findings: no use of CPUs rose abruptly beyond noise. Waits were not judged.";
}

static void write_heading(const Summary *summary, const Chart *chart, FILE *out) {
    const Profile *profile = summary->profile;
    Span span = profile->coverage.span;
    g_autofree char *range =
        time_format_span(span.from_ns, span.to_ns, summary->step_ns < NS_PER_MINUTE ? "%T" : "%R");
    g_autofree char *hosts =
        profile->hosts->len == 1
            ? text_printable(((const Host *)profile->hosts->pdata[0])->name ?: UNKNOWN_NAME)
            : g_strdup_printf("%u hosts", profile->hosts->len);
    g_autofree char *mean = load_format(chart->mean), *peak = load_format(chart->peak);
    g_autofree char *event = summary->event ? text_printable(summary->event) : NULL;
    if (event)
        fprintf(out, "%s, %s: %s over time\n", hosts, range, event);
    else
        fprintf(out, "%s, %s: %s CPUs in use on average, %s at most\n", hosts, range, mean, peak);
}

void summary_write_text(const Summary *summary, const Reading *reading, FILE *out) {
    if (summary->cpus->len == 0) {
        fputs("No samples.\n", out);
        return;
    }
    Chart chart = chart_of(summary);
    write_heading(summary, &chart, out);
    if (summary->cpus->len > 2) {
        fputc('\n', out);
        write_chart(summary, &chart, out);
    }
    fputc('\n', out);
    write_consumers(summary, out);
    fputc('\n', out);
    for (guint i = 0; i < summary->findings->len; i++)
        write_finding(summary, reading, i, out);
    if (summary->n_left_out)
        fprintf(out, "%u more; --top 0 shows all.\n", summary->n_left_out);
    else if (summary->findings->len == 0)
        fprintf(out, "%s\n", why_no_findings(summary));
}
