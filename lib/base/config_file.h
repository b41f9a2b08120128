/* The syntax of the configuration file: `key = value` lines, without their meaning. */
#pragma once

#include "lib/base/error.h"

#define CONFIG_FILE_MAX_BYTES (1 << 20)
#define CONFIG_LINE_MAX_BYTES 8192

typedef bool ConfigFileVisit(const char *key, const char *value, void *data, GError **error);

/* Visits each setting, without its quotes and comment, and stops at the first error. That error
 * is ERROR_NOT_FOUND only if there is no such file, never ERROR_USAGE, and names file and line. */
bool config_file_read(const char *path, ConfigFileVisit *visit, void *data, GError **error);

/* Refuses a path that starts with ~ or a variable. No shell expands those in a file, nor ~ in
 * --flag=VALUE, and we cannot know whose home or environment was meant. */
bool path_check_expanded(const char *path, GError **error);
