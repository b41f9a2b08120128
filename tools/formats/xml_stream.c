#include "tools/formats/xml_stream.h"

#include <inttypes.h>
#include <libxml/xmlwriter.h>

#include "lib/base/text.h"

struct XmlStream {
    xmlTextWriter *writer;
    bool failed;
};

/* Claims success, since libxml2 would print a failure, and the stream remembers it anyway. */
static int write_bytes(void *out, const char *bytes, int size) {
    fwrite(bytes, 1, (size_t)size, out);
    return size;
}

static void check(XmlStream *xml, int result) {
    xml->failed |= result < 0;
}

XmlStream *xml_stream_new(FILE *out) {
    XmlStream *xml = g_new0(XmlStream, 1);
    xml->writer = xmlNewTextWriter(xmlOutputBufferCreateIO(write_bytes, NULL, out, NULL));
    check(xml, xmlTextWriterStartDocument(xml->writer, NULL, "UTF-8", NULL));
    return xml;
}

bool xml_stream_finish(XmlStream *xml, GError **error) {
    check(xml, xmlTextWriterEndDocument(xml->writer));
    xmlFreeTextWriter(xml->writer);
    bool failed = xml->failed;
    g_free(xml);
    return !failed || FAIL(error, ERROR_FAILED, "libxml2 ran out of memory; select less");
}

void xml_start(XmlStream *xml, const char *element) {
    check(xml, xmlTextWriterStartElement(xml->writer, (const xmlChar *)element));
}

void xml_start_line(XmlStream *xml, const char *element) {
    check(xml, xmlTextWriterWriteRaw(xml->writer, (const xmlChar *)"\n"));
    xml_start(xml, element);
}

void xml_end(XmlStream *xml) {
    check(xml, xmlTextWriterEndElement(xml->writer));
}

static void write_attribute(XmlStream *xml, const char *attribute, const char *value) {
    check(xml, xmlTextWriterWriteAttribute(xml->writer, (const xmlChar *)attribute,
                                           (const xmlChar *)value));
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
    check(xml, xmlTextWriterWriteFormatRaw(xml->writer, "%" PRIu64, number));
}
