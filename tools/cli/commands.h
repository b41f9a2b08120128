/* The commands of everprof. argv[0] is the command's name, and an int result is the exit status. */
#pragma once

#include "lib/base/error.h"

/* Reading a store. */
bool command_summary(int argc, char **argv, GError **error);
bool command_report(int argc, char **argv, GError **error);
bool command_stat(int argc, char **argv, GError **error);
bool command_annotate(int argc, char **argv, GError **error);
bool command_xml(int argc, char **argv, GError **error);
bool command_export(int argc, char **argv, GError **error);
int command_browse(int argc, char **argv);
int command_diff(int argc, char **argv);
bool command_cluster(int argc, char **argv, GError **error);
bool command_top(int argc, char **argv, GError **error);
bool command_list(int argc, char **argv, GError **error);
int command_check(int argc, char **argv);
bool command_archive(int argc, char **argv, GError **error);
int command_push(int argc, char **argv);

/* Collecting and controlling. */
int command_record(int argc, char **argv);
int command_status(int argc, char **argv);
int command_start(int argc, char **argv);
int command_stop(int argc, char **argv);
int command_dump(int argc, char **argv);
int command_rotate(int argc, char **argv);
int command_reload(int argc, char **argv);
int command_save(int argc, char **argv);
int command_forget(int argc, char **argv);
int command_reset(int argc, char **argv);
int command_shutdown(int argc, char **argv);

/* This machine. */
int command_events(int argc, char **argv);
int command_doctor(int argc, char **argv);
