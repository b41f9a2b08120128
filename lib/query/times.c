#include "lib/query/times.h"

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

/* The matched moment, taking a missing date from `days` days after `base`. */
static bool moment_on(const GMatchInfo *match, GDateTime *base, int days, int64_t *ns) {
    g_autoptr(GDateTime) date = g_date_time_add_days(base, days);
    g_autoptr(GDateTime) moment = g_date_time_new(
        g_date_time_get_timezone(base), group_number(match, "year", g_date_time_get_year(date)),
        group_number(match, "month", g_date_time_get_month(date)),
        group_number(match, "day", g_date_time_get_day_of_month(date)),
        group_number(match, "hour", 0), group_number(match, "minute", 0),
        group_number(match, "second", 0));
    /* Abbreviations are ambiguous, so only the local one, which reports print, is taken. */
    g_autofree char *zone = group_text(match, "zone");
    if (!moment ||
        (zone && g_ascii_strcasecmp(zone, g_date_time_get_timezone_abbreviation(moment)) != 0))
        return false;
    g_autofree char *fraction = group_text(match, "fraction");
    char digits[] = "000000000";
    if (fraction)
        memcpy(digits, fraction, strnlen(fraction, sizeof digits - 1));
    *ns = ns_of(g_date_time_to_unix(moment), strtol(digits, NULL, 10));
    return true;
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

    bool forward = !has_date && after_ns != TIME_EARLIEST;
    g_autoptr(GDateTime) utc = utc_of(forward ? after_ns : now_ns);
    g_autoptr(GDateTime) base = g_date_time_to_timezone(utc, zone);
    if (!moment_on(match, base, word && g_ascii_tolower(*word) == 'y' ? -1 : 0, ns))
        return false;
    if (has_date || (forward ? *ns > after_ns : *ns <= now_ns))
        return true;
    return moment_on(match, base, forward ? 1 : -1, ns);
}

static bool parse_iso8601(const char *text, int64_t *ns) {
    g_autoptr(GTimeZone) zone = g_time_zone_new_local();
    g_autoptr(GDateTime) moment = g_date_time_new_from_iso8601(text, zone);
    if (moment)
        *ns = ns_of(g_date_time_to_unix(moment), g_date_time_get_microsecond(moment) * 1000L);
    return moment;
}

static bool parse_relative(const char *text, int64_t now_ns, int64_t *ns) {
    size_t length = strlen(text) - (g_str_has_suffix(text, " ago") ? strlen(" ago") : 0);
    g_autofree char *duration = g_strchomp(g_strndup(text, length));
    uint64_t ago_ns = 0;
    if (!g_str_equal(text, "now") && !duration_parse(duration + (*text == '-'), &ago_ns, NULL))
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
    g_autofree char *lower = g_ascii_strdown(text, -1);
    if (g_str_is_ascii(text) &&
        (parse_calendar(text, now_ns, after_ns, ns) || parse_iso8601(text, ns) ||
         parse_unix(text, ns) || parse_relative(lower, now_ns, ns)))
        return true;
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
