#include "tools/formats/xml_stream.h"

#include <inttypes.h>
#include <libxml/xmlwriter.h>

#include "lib/base/text.h"

/* Claims success, since libxml2 would print a failure, and the stream remembers it anyway. */
static int write_bytes(void *out, const char *bytes, int size) {
    fwrite(bytes, 1, (size_t)size, out);
    return size;
}

/* With writes that never fail, only memory can run out. */
static void check(int result) {
    if (result < 0)
        g_error("libxml2 ran out of memory");
}

XmlStream *xml_stream_new(FILE *out) {
    XmlStream *xml = xmlNewTextWriter(xmlOutputBufferCreateIO(write_bytes, NULL, out, NULL));
    check(xmlTextWriterStartDocument(xml, NULL, "UTF-8", NULL));
    return xml;
}

void xml_stream_finish(XmlStream *xml) {
    check(xmlTextWriterEndDocument(xml));
    xmlFreeTextWriter(xml);
}

void xml_start(XmlStream *xml, const char *element) {
    check(xmlTextWriterStartElement(xml, (const xmlChar *)element));
}

void xml_start_line(XmlStream *xml, const char *element) {
    check(xmlTextWriterWriteRaw(xml, (const xmlChar *)"\n"));
    xml_start(xml, element);
}

void xml_end(XmlStream *xml) {
    check(xmlTextWriterEndElement(xml));
}

static void write_attribute(XmlStream *xml, const char *attribute, const char *value) {
    check(xmlTextWriterWriteAttribute(xml, (const xmlChar *)attribute, (const xmlChar *)value));
}

void xml_text(XmlStream *xml, const char *attribute, const char *text) {
    g_autofree char *printable = text ? text_printable(text) : NULL;
    if (printable)
        write_attribute(xml, attribute, printable);
}

void xml_number(XmlStream *xml, const char *attribute, uint64_t number) {
    char text[24];
    snprintf(text, sizeof text, "%" PRIu64, number);
    write_attribute(xml, attribute, text);
}

void xml_hex(XmlStream *xml, const char *attribute, uint64_t number) {
    char text[24];
    snprintf(text, sizeof text, "%" PRIx64, number);
    write_attribute(xml, attribute, text);
}

void xml_content_number(XmlStream *xml, uint64_t number) {
    char text[24];
    snprintf(text, sizeof text, "%" PRIu64, number);
    check(xmlTextWriterWriteString(xml, (const xmlChar *)text));
}
