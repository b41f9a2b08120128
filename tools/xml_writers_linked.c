#include "tools/formats/xml.h"
#include "tools/xml_writers.h"

const XmlWriters *xml_writers_get(GError **error) {
    (void)error;
    static const XmlWriters writers = {xml_write_profile, opreport_write_xml};
    return &writers;
}
