#include "tools/cli/cli.h"
#include "tools/xml/writers.h"

const XmlWriters *xml_writers_get(GError **error) {
    cli_exec_helper("everprof-xml", cli_command_line, error);
    return NULL;
}
