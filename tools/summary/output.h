/* A summary as text and as JSON, and the words and command lines that both give for a finding. */
#pragma once

#include <stdio.h>

#include "lib/findings/summary.h"
#include "tools/cli/reading.h"

/* Whole sentences, safe for a terminal. They leave the time out. */
char *finding_text(const Summary *summary, const Finding *finding);
/* A command line for a shell, which reads the same stores with the same selectors. */
char *finding_next(const Reading *reading, const Finding *finding);
/* "0.04", "1.25", "12.5" or "125". */
char *load_format(double load);

void summary_write_text(const Summary *summary, const Reading *reading, FILE *out);
void summary_write_json(const Summary *summary, const Reading *reading, FILE *out);
