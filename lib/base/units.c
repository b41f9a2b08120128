#include "lib/base/units.h"

#include <math.h>

/* Leaves room to add two quantities, or one to a clock, in 64 bits. */
#define QUANTITY_MAX 0x1p62L

typedef struct {
    const char *spellings; /* each between two spaces; two spaces alone match a bare number */
    uint64_t scale;
} Unit;

static const Unit size_units[] = {
    {"  b byte bytes ", 1}, {" k kb kib ", KIB},        {" m mb mib ", MIB},
    {" g gb gib ", GIB},    {" t tb tib ", GIB * 1024}, {0},
};

static const Unit duration_units[] = {
    {" ns ", 1},
    {" us ", NS_PER_US},
    {" ms msec millisecond milliseconds ", NS_PER_MS},
    {"  s sec secs second seconds ", NS_PER_SECOND},
    {" m min mins minute minutes ", NS_PER_MINUTE},
    {" h hr hrs hour hours ", NS_PER_HOUR},
    {" d day days ", NS_PER_DAY},
    {" w week weeks ", 7 * NS_PER_DAY},
    {" mo mos mon month months ", 30 * NS_PER_DAY},
    {" y yr yrs year years ", 365 * NS_PER_DAY},
    {0},
};

static const char *skip_spaces(const char *text) {
    while (g_ascii_isspace(*text))
        text++;
    return text;
}

/* Not strtod(), which also takes signs, exponents, hexadecimal and "nan". */
static bool number_take(const char **text, long double *number) {
    const char *at = *text;
    long double digits = 0, divisor = 1;
    for (; g_ascii_isdigit(*at); at++)
        digits = digits * 10 + (*at - '0');
    if (*at == '.' && g_ascii_isdigit(at[1]))
        for (at++; g_ascii_isdigit(*at); at++) {
            digits = digits * 10 + (*at - '0');
            divisor *= 10;
        }
    bool found = at != *text;
    *number = digits / divisor;
    *text = at;
    return found;
}

/* Takes a number, its unit and the spaces around them. */
static bool quantity_take(const char **text, const Unit *units, long double *quantity, bool *bare) {
    *text = skip_spaces(*text);
    if (!number_take(text, quantity))
        return false;
    *text = skip_spaces(*text);
    g_autoptr(GString) word = g_string_new(" ");
    for (; g_ascii_isalpha(**text); (*text)++)
        g_string_append_c(word, g_ascii_tolower(**text));
    *bare = word->len == 1;
    g_string_append_c(word, ' ');
    *text = skip_spaces(*text);
    for (; units->spellings; units++)
        if (strstr(units->spellings, word->str)) {
            *quantity *= units->scale;
            return true;
        }
    return false;
}

static bool quantity_store(const char *text, long double quantity, uint64_t *out, GError **error) {
    if (!(quantity <= QUANTITY_MAX))
        return FAIL(error, ERROR_USAGE, "'%.40s' is too large", text);
    *out = (uint64_t)roundl(quantity);
    return true;
}

bool size_parse(const char *text, uint64_t *bytes, GError **error) {
    const char *rest = text;
    long double quantity;
    bool bare;
    if (!quantity_take(&rest, size_units, &quantity, &bare) || *rest)
        return FAIL(error, ERROR_USAGE, "'%.40s' is not a size; write it like 512K, 32M or 1.5G",
                    text);
    return quantity_store(text, quantity, bytes, error);
}

/* "M" is months to systemd and minutes to many others. After hours it can only be minutes. */
static bool has_ambiguous_m(const char *text) {
    for (const char *at = text; *at && g_ascii_tolower(*at) != 'h'; at++) {
        if (*at == 'M' && at > text && !g_ascii_isalpha(at[-1]) && !g_ascii_isalpha(at[1]))
            return true;
        while (g_ascii_isalpha(at[0]) && g_ascii_isalpha(at[1]))
            at++;
    }
    return false;
}

bool duration_parse(const char *text, uint64_t *ns, GError **error) {
    const char *rest = text;
    long double total = 0;
    do {
        bool first = rest == text, bare;
        long double quantity;
        /* A bare number stands alone: "1h30" could mean minutes or seconds. */
        if (!quantity_take(&rest, duration_units, &quantity, &bare) || (bare && (!first || *rest)))
            return FAIL(error, ERROR_USAGE,
                        "'%.40s' is not a duration; write it like 500ms, 10s, 1h30m or 3d", text);
        total += quantity;
    } while (*rest);
    if (has_ambiguous_m(text))
        return FAIL(error, ERROR_USAGE,
                    "'%.40s' is ambiguous; in place of M, write min for minutes or mo for months",
                    text);
    return quantity_store(text, total, ns, error);
}

bool rate_parse(const char *text, uint32_t *hz, GError **error) {
    static const Unit units[] = {{"  hz ", 1}, {0}};
    const char *rest = text;
    long double quantity;
    bool bare;
    /* No point is allowed, since "1.000" is a thousand to some. */
    if (strchr(text, '.') || !quantity_take(&rest, units, &quantity, &bare) || *rest ||
        quantity < 1 || quantity > RATE_MAX_HZ)
        return FAIL(error, ERROR_USAGE,
                    "'%.40s' is not a rate; give a whole number of samples a second, from 1 to %d",
                    text, RATE_MAX_HZ);
    *hz = (uint32_t)quantity;
    return true;
}

/* Prints tenths only where they are not zero. */
static char *tenths_format(uint64_t tenths, const char *unit) {
    if (tenths % 10 == 0)
        return g_strdup_printf("%" G_GUINT64_FORMAT "%s", tenths / 10, unit);
    return g_strdup_printf("%" G_GUINT64_FORMAT ".%u%s", tenths / 10, (unsigned)(tenths % 10),
                           unit);
}

bool switch_parse(const char *text, bool *on, GError **error) {
    static const char *const words[] = {"no", "yes", "false", "true", "off", "on", "0", "1"};
    for (size_t i = 0; i < G_N_ELEMENTS(words); i++)
        if (g_ascii_strcasecmp(text, words[i]) == 0) {
            *on = i % 2;
            return true;
        }
    return FAIL(error, ERROR_USAGE, "'%.40s' is neither yes nor no", text);
}

char *size_format(uint64_t bytes) {
    static const char *const names[] = {" B", " KiB", " MiB", " GiB", " TiB"};
    double value = (double)bytes;
    size_t unit = 0;
    for (; value >= 1023.95 && unit + 1 < G_N_ELEMENTS(names); unit++)
        value /= 1024;
    return tenths_format((uint64_t)round(value * 10), names[unit]);
}

static uint64_t divide_rounding(uint64_t value, uint64_t divisor) {
    return value / divisor + (value % divisor >= divisor / 2);
}

static char *pair_format(uint64_t smalls, unsigned per_large, char large, char small) {
    unsigned whole = (unsigned)(smalls / per_large), rest = (unsigned)(smalls % per_large);
    return rest ? g_strdup_printf("%u%c %u%c", whole, large, rest, small)
                : g_strdup_printf("%u%c", whole, large);
}

char *duration_format(uint64_t ns) {
    if (ns == 0)
        return g_strdup("0s");
    if (ns < NS_PER_US)
        return tenths_format(ns * 10, "ns");
    if (divide_rounding(ns, NS_PER_US) < 1000)
        return tenths_format(divide_rounding(ns, NS_PER_US) * 10, "us");
    if (divide_rounding(ns, NS_PER_MS) < 1000)
        return tenths_format(divide_rounding(ns, NS_PER_MS) * 10, "ms");
    if (divide_rounding(ns, NS_PER_SECOND / 10) < 600)
        return tenths_format(divide_rounding(ns, NS_PER_SECOND / 10), "s");
    if (divide_rounding(ns, NS_PER_SECOND) < 3600)
        return pair_format(divide_rounding(ns, NS_PER_SECOND), 60, 'm', 's');
    if (divide_rounding(ns, NS_PER_MINUTE) < 24 * 60)
        return pair_format(divide_rounding(ns, NS_PER_MINUTE), 60, 'h', 'm');
    return pair_format(divide_rounding(ns, NS_PER_HOUR), 24, 'd', 'h');
}
