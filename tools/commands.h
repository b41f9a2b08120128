/* The commands of everprof. argv[0] is the command's name, and the result is the exit status. */
#pragma once

/* Reading a store. */
int command_report(int argc, char **argv);
int command_xml(int argc, char **argv);
int command_list(int argc, char **argv);

/* Collecting and controlling. */

/* This machine. */
int command_events(int argc, char **argv);
