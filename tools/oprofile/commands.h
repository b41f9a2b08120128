/* OProfile's commands, for the scripts that call them. Each runs under its own name, as a link to
 * everprof, or as `everprof NAME`. */
#pragma once

#include "lib/base/error.h"

bool command_opreport(int argc, char **argv, GError **error);
bool command_opannotate(int argc, char **argv, GError **error);
int command_opcontrol(int argc, char **argv);
