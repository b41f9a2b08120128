/* The way to everything that writes XML.
 *
 * libxml2 loads ICU and libstdc++, which would slow the start of every command. So only
 * everprof-xml links it: a second build of everprof, under libexec, with xml_writers_linked.c in
 * place of xml_writers_exec.c. */
#pragma once

#include "tools/oprofile/model.h"

typedef struct {
    void (*profile)(const Profile *profile, const Keys *keys, FILE *out);
    void (*opreport)(const OpProfile *op, const OpRequest *request, FILE *out);
} XmlWriters;

/* In everprof this starts the whole command line again in everprof-xml, and returns only if that
 * fails. Call it before doing any work. */
const XmlWriters *xml_writers_get(GError **error);
