/* The way to everything that writes XML.
 *
 * libxml2 loads ICU and libstdc++, which would slow the start of every command. So only
 * everprof-xml links it: a second build of everprof, under libexec, with tools/xml_linked.c in
 * place of writers_exec.c. */
#pragma once

#include <stdio.h>

#include "lib/views/exact_totals.h"

struct OpProfile;
struct OpRequest;

typedef struct {
    void (*profile)(const Profile *profile, const Keys *keys, const ExactTotals *counts, FILE *out);
    void (*opreport)(const struct OpProfile *op, const struct OpRequest *request, FILE *out);
} XmlWriters;

/* In everprof this starts the whole command line again in everprof-xml, and returns only if that
 * fails. Call it before doing any work. */
const XmlWriters *xml_writers_get(GError **error);
