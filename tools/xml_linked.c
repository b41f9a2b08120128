/* Linked only into everprof-xml: see tools/xml/writers.h. */
#include "tools/oprofile/model.h"
#include "tools/xml/document.h"
#include "tools/xml/writers.h"

const XmlWriters *xml_writers_get(GError **error) {
    (void)error;
    static const XmlWriters writers = {xml_write_profile, opreport_write_xml};
    return &writers;
}
