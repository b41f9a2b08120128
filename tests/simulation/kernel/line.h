/* One line of a script: words, quoted as in a shell, of which those like KEY=VALUE are options.
 * Whatever is wrong with a script ends the program, with the line in the message. */
#pragma once

#include <glib.h>
#include <stdbool.h>
#include <stdint.h>

typedef struct {
    char **words; /* from the command's first argument on */
    guint n_words;
    uint64_t used; /* a bit for each word */
} Line;

typedef struct {
    const char *name;
    void (*run)(Line *line);
} Command;

void line_set_context(const char *text); /* borrowed */
G_NORETURN void die(const char *format, ...) G_GNUC_PRINTF(1, 2);

const char *line_word(Line *line, guint index);
const char *line_option(Line *line, const char *key, const char *otherwise);
bool line_switch(Line *line, const char *key, bool otherwise); /* yes or no */
void line_check_used(const Line *line);

uint64_t number_of(const char *text); /* decimal, or hexadecimal after 0x */
uint64_t duration_of(const char *text);
uint64_t size_of(const char *text);
GArray *cpus_of(const char *text); /* "0,2-3", as an array of int */
