/* OProfile's commands, for the scripts that call them. Each runs under its own name, as a link to
 * everprof, or as `everprof NAME`. */
#pragma once

int command_opreport(int argc, char **argv);
int command_opannotate(int argc, char **argv);
int command_opcontrol(int argc, char **argv);
