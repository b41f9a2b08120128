#include "tools/xml/counts.h"

static void write_real(XmlStream *xml, const char *attribute, double value) {
    char text[G_ASCII_DTOSTR_BUF_SIZE];
    xml_text(xml, attribute, g_ascii_formatd(text, sizeof text, "%.8g", value));
}

static void start_in_row(XmlStream *xml, const char *element, const ExactRow *row) {
    xml_start_line(xml, element);
    if (row->cpu != EXACT_ALL_CPUS)
        xml_number(xml, "cpu", (uint32_t)row->cpu);
}

static void write_row(XmlStream *xml, const ExactTotals *totals, const ExactRow *row) {
    for (guint e = 0; e < totals->events->len; e++) {
        const EventTotal *total = exact_row_event(row, e);
        if (!total)
            continue;
        start_in_row(xml, "count", row);
        xml_text(xml, "event", totals->events->pdata[e]);
        if (total->value.running_us > 0)
            xml_number(xml, "value", total->value.count);
        if (exact_totals_scale(totals, e)->factor > 0) {
            write_real(xml, "scale", exact_totals_scale(totals, e)->factor);
            xml_text(xml, "unit", exact_totals_scale(totals, e)->unit);
        }
        write_real(xml, "running", exact_running_percent(&total->value));
        if (total->value.uncounted_us > 0)
            write_real(xml, "uncounted",
                       percent_of(total->value.uncounted_us, total->value.enabled_us));
        xml_end(xml);
    }
    for (guint i = 0; i < totals->ratios->len; i++) {
        ExactRatio ratio;
        if (!exact_row_ratio(totals, row, i, &ratio))
            continue;
        start_in_row(xml, "ratio", row);
        xml_text(xml, "name", g_array_index(totals->ratios, Ratio, i).name);
        xml_text(xml, "formula", g_array_index(totals->ratios, Ratio, i).formula);
        write_real(xml, "value", ratio.value);
        write_real(xml, "running", ratio.running_percent);
        xml_end(xml);
    }
}

void xml_write_exact_counts(XmlStream *xml, const ExactTotals *totals) {
    if (totals->rows->len == 0)
        return;
    xml_start_line(xml, "counts");
    xml_text(xml, "scope", exact_totals_scope(totals));
    for (guint r = 0; r < totals->rows->len; r++)
        write_row(xml, totals, totals->rows->pdata[r]);
    xml_end(xml);
}
