#include "tools/formats/xml_stream.h"

#include <inttypes.h>

#include "lib/base/text.h"

struct XmlStream {
    FILE *out;
    GPtrArray *open; /* the names of the elements that have not ended */
    bool in_tag;     /* attributes may still follow */
};

static void put(const XmlStream *xml, const char *text) {
    fputs_unlocked(text, xml->out);
}

XmlStream *xml_stream_new(FILE *out) {
    XmlStream *xml = g_new(XmlStream, 1);
    *xml = (XmlStream){out, g_ptr_array_new(), false};
    put(xml, "<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n");
    return xml;
}

void xml_stream_finish(XmlStream *xml) {
    while (xml->open->len)
        xml_end(xml);
    put(xml, "\n");
    g_ptr_array_unref(xml->open);
    g_free(xml);
}

static void put_content(XmlStream *xml, const char *text) {
    if (xml->in_tag)
        put(xml, ">");
    xml->in_tag = false;
    put(xml, text);
}

void xml_start(XmlStream *xml, const char *element) {
    put_content(xml, "<");
    put(xml, element);
    g_ptr_array_add(xml->open, (char *)element);
    xml->in_tag = true;
}

void xml_start_line(XmlStream *xml, const char *element) {
    put_content(xml, "\n");
    xml_start(xml, element);
}

void xml_end(XmlStream *xml) {
    const char *element = g_ptr_array_steal_index(xml->open, xml->open->len - 1);
    if (xml->in_tag)
        put(xml, "/>");
    else
        fprintf(xml->out, "</%s>", element);
    xml->in_tag = false;
}

void xml_text(XmlStream *xml, const char *attribute, const char *text) {
    if (!text)
        return;
    g_autofree char *printable = text_printable(text);
    g_autofree char *escaped =
        strpbrk(printable, "<>&\"") ? g_markup_escape_text(printable, -1) : NULL;
    fprintf(xml->out, " %s=\"%s\"", attribute, escaped ?: printable);
}

void xml_number(XmlStream *xml, const char *attribute, uint64_t number) {
    fprintf(xml->out, " %s=\"%" PRIu64 "\"", attribute, number);
}

void xml_hex(XmlStream *xml, const char *attribute, uint64_t number) {
    fprintf(xml->out, " %s=\"%" PRIx64 "\"", attribute, number);
}

void xml_content_number(XmlStream *xml, uint64_t number) {
    put_content(xml, "");
    fprintf(xml->out, "%" PRIu64, number);
}
