/* libxml2's streaming writer on a stdio stream, with attributes that take any bytes. It adds no
 * white space by itself. */
#pragma once

#include <stdint.h>
#include <stdio.h>

#include "lib/base/error.h"

typedef struct _xmlTextWriter XmlStream;

XmlStream *xml_stream_new(FILE *out);
/* Ends the document and frees the stream. Failed writes are left in the error flag of `out`. */
void xml_stream_finish(XmlStream *xml);

void xml_start(XmlStream *xml, const char *element);
void xml_start_line(XmlStream *xml, const char *element); /* on a new line */
void xml_end(XmlStream *xml);

void xml_text(XmlStream *xml, const char *attribute, const char *text); /* nothing for NULL */
void xml_number(XmlStream *xml, const char *attribute, uint64_t number);
void xml_hex(XmlStream *xml, const char *attribute, uint64_t number);
void xml_content_number(XmlStream *xml, uint64_t number); /* as the element's text */
