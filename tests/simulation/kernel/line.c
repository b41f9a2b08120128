#include "tests/simulation/kernel/line.h"

#include <stdio.h>

#include "kernel-interface/host/sysfs.h"
#include "lib/base/units.h"
#include "tests/simulation/machine.h"

#define BIT(index) (UINT64_C(1) << MIN(index, 63))

static const char *context;

void line_set_context(const char *text) {
    context = text;
}

void die(const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    fprintf(stderr, "simulate: %s: ", context ? context : "outside the script");
    vfprintf(stderr, format, arguments);
    fputc('\n', stderr);
    va_end(arguments);
    exit(EXIT_FAILURE);
}

const char *line_word(Line *line, guint index) {
    if (index >= line->n_words)
        die("too few words");
    line->used |= BIT(index);
    return line->words[index];
}

const char *line_option(Line *line, const char *key, const char *otherwise) {
    for (guint i = 0; i < line->n_words; i++)
        if (g_str_has_prefix(line->words[i], key) && line->words[i][strlen(key)] == '=')
            return line_word(line, i) + strlen(key) + 1;
    return otherwise;
}

bool line_switch(Line *line, const char *key, bool otherwise) {
    const char *value = line_option(line, key, otherwise ? "yes" : "no");
    if (!g_str_equal(value, "yes") && !g_str_equal(value, "no"))
        die("%s is yes or no", key);
    return g_str_equal(value, "yes");
}

void line_check_used(const Line *line) {
    for (guint i = 0; i < line->n_words; i++)
        if (!(line->used & BIT(i)))
            die("'%s' means nothing here", line->words[i]);
}

uint64_t number_of(const char *text) {
    char *end;
    uint64_t number = g_ascii_strtoull(text, &end, 0);
    if (end == text || *end)
        die("'%s' is no number", text);
    return number;
}

uint64_t duration_of(const char *text) {
    uint64_t ns;
    if (!duration_parse(text, &ns, NULL))
        die("'%s' is no duration", text);
    return ns;
}

uint64_t size_of(const char *text) {
    uint64_t bytes;
    if (!size_parse(text, &bytes, NULL))
        die("'%s' is no size", text);
    return bytes;
}

GArray *cpus_of(const char *text) {
    GArray *cpus = cpu_list_parse(text);
    if (!cpus || cpus->len == 0 || g_array_index(cpus, int, cpus->len - 1) >= MACHINE_CPUS_MAX)
        die("'%s' is no list of CPUs", text);
    return cpus;
}
