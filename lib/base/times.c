#include "lib/base/times.h"

#include <stdlib.h>

#include "lib/base/units.h"

static const char calendar_pattern[] =
    "^(?:(?<word>today|yesterday)|(?<year>\\d{4})-(?<month>\\d\\d?)-(?<day>\\d\\d?))?"
    "(?:(?:^|T|\\s+)(?<hour>\\d\\d?):(?<minute>\\d\\d)"
    "(?::(?<second>\\d\\d)(?:[.,](?<fraction>\\d+))?)?)?"
    "\\s*(?:(?<utc>Z|UTC|GMT)|(?<offset>[+-]\\d\\d(?::?\\d\\d)?)|(?<zone>[A-Z]{2,5}))?$";

static GDateTime *utc_of(int64_t ns) {
    return g_date_time_new_from_unix_utc(time_floor(ns, NS_PER_SECOND) / (int64_t)NS_PER_SECOND);
}

/* Years that nanoseconds cannot hold become the nearest moment that they can. */
static int64_t ns_of(int64_t seconds, int64_t fraction_ns) {
    int64_t limit = INT64_MAX / (int64_t)NS_PER_SECOND - 1;
    return CLAMP(seconds, -limit, limit) * (int64_t)NS_PER_SECOND + fraction_ns;
}

static char *group_text(const GMatchInfo *match, const char *name) {
    g_autofree char *text = g_match_info_fetch_named(match, name);
    return text && *text ? g_steal_pointer(&text) : NULL;
}

static int group_number(const GMatchInfo *match, const char *name, int otherwise) {
    g_autofree char *text = group_text(match, name);
    return text ? (int)strtol(text, NULL, 10) : otherwise;
}

static GTimeZone *zone_of(const GMatchInfo *match) {
    g_autofree char *utc = group_text(match, "utc"), *offset = group_text(match, "offset");
    if (offset)
        return g_time_zone_new_identifier(offset);
    return utc ? g_time_zone_new_utc() : g_time_zone_new_local();
}

/* The moments that a text can mean, earliest first. */
typedef struct {
    int64_t ns[6];
    size_t n;
} Moments;

static int64_t utc_offset_at(GTimeZone *zone, int64_t seconds) {
    return g_time_zone_get_offset(zone,
                                  g_time_zone_find_interval(zone, G_TIME_TYPE_UNIVERSAL, seconds));
}

/* Abbreviations are ambiguous, so only the local one, which reports print, is taken. */
static void add_moment(Moments *moments, const GMatchInfo *match, GTimeZone *zone,
                       int64_t seconds) {
    g_autofree char *typed_zone = group_text(match, "zone");
    const char *abbreviation = g_time_zone_get_abbreviation(
        zone, g_time_zone_find_interval(zone, G_TIME_TYPE_UNIVERSAL, seconds));
    if (typed_zone && g_ascii_strcasecmp(typed_zone, abbreviation) != 0)
        return;
    g_autofree char *fraction = group_text(match, "fraction");
    char digits[] = "000000000";
    if (fraction)
        memcpy(digits, fraction, strnlen(fraction, sizeof digits - 1));
    moments->ns[moments->n++] = ns_of(seconds, strtol(digits, NULL, 10));
}

/* Takes a missing date from `days` days after `base`. When the clocks go back, a time of day comes
 * twice: once by the zone's offset of the day before, and once by that of the day after. */
static void add_moments(Moments *moments, const GMatchInfo *match, GDateTime *base, int days) {
    GTimeZone *zone = g_date_time_get_timezone(base);
    g_autoptr(GDateTime) date = g_date_time_add_days(base, days);
    g_autoptr(GDateTime) moment =
        g_date_time_new(zone, group_number(match, "year", g_date_time_get_year(date)),
                        group_number(match, "month", g_date_time_get_month(date)),
                        group_number(match, "day", g_date_time_get_day_of_month(date)),
                        group_number(match, "hour", 0), group_number(match, "minute", 0),
                        group_number(match, "second", 0));
    if (!moment)
        return;
    int64_t seconds = g_date_time_to_unix(moment), day = NS_PER_DAY / NS_PER_SECOND;
    int64_t on_the_clock = seconds + utc_offset_at(zone, seconds);
    int64_t first = on_the_clock - utc_offset_at(zone, seconds - day);
    int64_t second = on_the_clock - utc_offset_at(zone, seconds + day);
    bool comes_twice = first < second && first + utc_offset_at(zone, first) == on_the_clock &&
                       second + utc_offset_at(zone, second) == on_the_clock;
    add_moment(moments, match, zone, comes_twice ? first : seconds);
    if (comes_twice)
        add_moment(moments, match, zone, second);
}

static bool parse_calendar(const char *text, int64_t now_ns, int64_t after_ns, int64_t *ns) {
    g_autoptr(GRegex) regex = g_regex_new(calendar_pattern, G_REGEX_CASELESS, 0, NULL);
    g_autoptr(GMatchInfo) match = NULL;
    if (!g_regex_match(regex, text, 0, &match))
        return false;
    g_autofree char *word = group_text(match, "word");
    bool has_date = word || group_number(match, "year", -1) >= 0;
    g_autoptr(GTimeZone) zone = zone_of(match);
    if (!zone || (!has_date && group_number(match, "hour", -1) < 0))
        return false;

    bool forward = after_ns != TIME_EARLIEST;
    g_autoptr(GDateTime) utc = utc_of(forward && !has_date ? after_ns : now_ns);
    g_autoptr(GDateTime) base = g_date_time_to_timezone(utc, zone);
    Moments moments = {0};
    if (has_date)
        add_moments(&moments, match, base, word && g_ascii_tolower(*word) == 'y' ? -1 : 0);
    for (int days = -1; !has_date && days <= 1; days++)
        add_moments(&moments, match, base, days);
    size_t chosen = 0;
    while (chosen + 1 < moments.n &&
           (forward ? moments.ns[chosen] <= after_ns : moments.ns[chosen + 1] <= now_ns))
        chosen++;
    *ns = moments.ns[chosen];
    return moments.n > 0;
}

static bool parse_iso8601(const char *text, int64_t *ns) {
    g_autoptr(GTimeZone) zone = g_time_zone_new_local();
    g_autoptr(GDateTime) moment = g_date_time_new_from_iso8601(text, zone);
    if (moment)
        *ns = ns_of(g_date_time_to_unix(moment), g_date_time_get_microsecond(moment) * 1000L);
    return moment;
}

static bool parse_relative(const char *text, int64_t now_ns, int64_t *ns, GError **error) {
    g_autofree char *lower = g_ascii_strdown(text, -1);
    size_t length = strlen(text) - (g_str_has_suffix(lower, " ago") ? strlen(" ago") : 0);
    g_autofree char *whole = g_strchomp(g_strndup(text, length));
    const char *duration = whole + (*whole == '-');
    if (g_ascii_isdigit(*duration) && !duration[strspn(duration, "0123456789.")])
        return FAIL(error, ERROR_USAGE,
                    "'%s' is ambiguous; write a time of day like 02:15, a date like 2026-12-30, an "
                    "age with its unit like 90s, or seconds since 1970 like @1798200000",
                    text);
    uint64_t ago_ns = 0;
    bool is_age = g_ascii_isdigit(*duration) && !strpbrk(duration, ":-/");
    if (!g_str_equal(lower, "now") && !duration_parse(duration, &ago_ns, is_age ? error : NULL))
        return false;
    *ns = now_ns - (int64_t)MIN(ago_ns, (uint64_t)now_ns);
    return true;
}

static bool parse_unix(const char *text, int64_t *ns) {
    gint64 seconds;
    if (*text != '@' || !g_ascii_string_to_signed(text + 1, 10, 0, G_MAXINT64, &seconds, NULL))
        return false;
    *ns = ns_of(seconds, 0);
    return true;
}

static bool parse_time(const char *typed, int64_t now_ns, int64_t after_ns, int64_t *ns,
                       GError **error) {
    g_autofree char *text = g_strstrip(g_strdup(typed));
    GError *failure = NULL;
    if (g_str_is_ascii(text) &&
        (parse_calendar(text, now_ns, after_ns, ns) || parse_iso8601(text, ns) ||
         parse_unix(text, ns) || parse_relative(text, now_ns, ns, &failure)))
        return true;
    if (failure) {
        g_propagate_error(error, failure);
        return false;
    }
    return FAIL(error, ERROR_USAGE,
                "'%s' is not a time; write it like 10m, '2h ago', 14:05, 'yesterday 03:10', "
                "'2026-12-25 14:05' or 2026-12-25T14:05:00+01:00",
                typed);
}

bool time_range_parse(const char *since, const char *until, int64_t now_ns, TimeRange *range,
                      GError **error) {
    *range = (TimeRange){TIME_EARLIEST, TIME_LATEST};
    if (since && !parse_time(since, now_ns, TIME_EARLIEST, &range->since_ns, error))
        return false;
    if (until && !parse_time(until, now_ns, range->since_ns, &range->until_ns, error))
        return false;
    if (since && until && range->since_ns >= range->until_ns)
        return FAIL(error, ERROR_USAGE, "the range is empty: '%s' must be earlier than '%s'", since,
                    until);
    return true;
}

char *time_format_utc(int64_t ns) {
    g_autoptr(GDateTime) utc = utc_of(ns);
    g_autofree char *text = g_date_time_format(utc, "%Y-%m-%dT%T");
    unsigned ms = ((uint64_t)ns - (uint64_t)time_floor(ns, NS_PER_SECOND)) / NS_PER_MS;
    return ms ? g_strdup_printf("%s.%03uZ", text, ms) : g_strconcat(text, "Z", NULL);
}

char *time_format_local(int64_t ns, const char *format) {
    g_autoptr(GDateTime) utc = utc_of(ns);
    g_autoptr(GDateTime) local = g_date_time_to_local(utc);
    return g_date_time_format(local, format);
}

char *time_format_span(int64_t from_ns, int64_t to_ns, const char *clock) {
    g_autofree char *from_date = time_format_local(from_ns, "%F ");
    g_autofree char *to_date = time_format_local(to_ns, "%F ");
    g_autofree char *from = time_format_local(from_ns, clock);
    g_autofree char *to = time_format_local(to_ns, clock);
    g_autofree char *from_zone = time_format_local(from_ns, " %Z");
    g_autofree char *to_zone = time_format_local(to_ns, " %Z");
    return g_strconcat(from_date, from, g_str_equal(from_zone, to_zone) ? "" : from_zone, " to ",
                       g_str_equal(from_date, to_date) ? "" : to_date, to, to_zone, NULL);
}

int64_t time_floor(int64_t ns, uint64_t step_ns) {
    int64_t step = (int64_t)MIN(step_ns, (uint64_t)INT64_MAX), rest = ns % step, floor;
    return __builtin_sub_overflow(ns, rest < 0 ? rest + step : rest, &floor) ? ns : floor;
}
