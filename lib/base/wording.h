/* A remedy depends on who asked. A command's user gives flags, and libeverprof's caller gives the
 * names of selectors and options. A message that both can get takes those words from here. */
#pragma once

/* The first text, unless wording_use_library() has been called. */
const char *wording(const char *for_commands, const char *for_library);
/* What comes before the name of a selector or an option. */
#define OPTION_DASHES wording("--", "")

/* libeverprof calls this, for its own copy of lib/. Any thread may. */
void wording_use_library(void);
