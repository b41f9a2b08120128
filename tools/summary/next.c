/* The command line that looks closer at a finding. */
#include "lib/base/text.h"
#include "tools/summary/output.h"

static bool is_printable(const char *text) {
    g_autofree char *printable = text_printable(text);
    return g_str_equal(printable, text);
}

/* Bytes that a terminal must not get are written as $'\xHH', which bash, zsh and ksh read. */
static void add_word(GString *line, const char *word) {
    static const char plain[] = G_CSET_a_2_z G_CSET_A_2_Z G_CSET_DIGITS "_-+.,/:@";
    g_string_append_c(line, ' ');
    if (*word && !word[strspn(word, plain)]) {
        g_string_append(line, word);
    } else if (is_printable(word)) {
        g_autofree char *quoted = g_shell_quote(word);
        g_string_append(line, quoted);
    } else {
        g_string_append(line, "$'");
        for (const char *c = word; *c; c++)
            g_string_append_printf(line, strchr(plain, *c) ? "%c" : "\\x%02x", (unsigned char)*c);
        g_string_append_c(line, '\'');
    }
}

static void add_flag(GString *line, const char *flag, const char *value) {
    g_string_append_printf(line, " --%s", flag);
    add_word(line, value);
}

static void add_flags(GString *line, const char *flag, char *const *values) {
    for (; values && *values; values++)
        add_flag(line, flag, *values);
}

static char *format_clock(int64_t ns, bool with_date) {
    uint64_t past_ns = (uint64_t)(ns - time_floor(ns, NS_PER_MINUTE));
    g_autofree char *format = g_strconcat(with_date ? "%F " : "", past_ns ? "%T" : "%R", NULL);
    g_autofree char *clock = time_format_local(ns, format);
    unsigned ms = (unsigned)(past_ns % NS_PER_SECOND / NS_PER_MS);
    return ms ? g_strdup_printf("%s.%03u", clock, ms) : g_steal_pointer(&clock);
}

/* Whether the two mean that range today, and will in a year. */
static bool means(const char *since, const char *until, TimeRange range) {
    TimeRange soon, later;
    return time_range_parse(since, until, range.since_ns, &soon, NULL) &&
           time_range_parse(since, until, range.since_ns + (int64_t)(365 * NS_PER_DAY), &later,
                            NULL) &&
           memcmp(&soon, &range, sizeof range) == 0 && memcmp(&later, &range, sizeof range) == 0;
}

/* In the shortest form that is read back exactly. When the clocks go back, only UTC is. */
static void add_range(GString *line, const char *since_flag, const char *until_flag,
                      TimeRange range) {
    g_autofree char *since = format_clock(range.since_ns, true);
    g_autofree char *clock = format_clock(range.until_ns, false);
    g_autofree char *dated = format_clock(range.until_ns, true);
    g_autofree char *since_utc = time_format_utc(range.since_ns);
    g_autofree char *until_utc = time_format_utc(range.until_ns);
    const char *until = means(since, clock, range)   ? clock
                        : means(since, dated, range) ? dated
                                                     : NULL;
    add_flag(line, since_flag, until ? since : since_utc);
    add_flag(line, until_flag, until ?: until_utc);
}

static bool is_default_base(const Evidence *evidence) {
    TimeRange base = evidence->base, range = evidence->range;
    return base.until_ns == range.since_ns &&
           base.until_ns - base.since_ns == range.until_ns - range.since_ns &&
           range.until_ns <= g_get_real_time() * (int64_t)NS_PER_US;
}

char *finding_next(const Reading *reading, const Finding *finding) {
    const Evidence *evidence = &finding->evidence;
    GString *line = g_string_new(evidence->has_base ? "everprof diff" : "everprof report");
    if (finding->state != WAIT_NONE)
        g_string_append(line, " --waits");
    if (evidence->is_inclusive)
        g_string_append(line, " --inclusive");
    add_flags(line, "store", reading->stores);
    if (reading->saved)
        add_flag(line, "saved", reading->saved);
    add_range(line, "since", "until", evidence->range);
    if (evidence->has_base && !is_default_base(evidence)) {
        add_range(line, "base-since", "base-until", evidence->base);
        if (reading->saved)
            add_flag(line, "base-saved", reading->saved);
    }
    for (Selector s = 0; s < N_SELECTORS; s++)
        if (evidence->patterns[s])
            add_flag(line, selector_flag(s), evidence->patterns[s]);
        else if (s != SELECT_EVENT || finding->state == WAIT_NONE)
            add_flags(line, selector_flag(s), reading->patterns[s]);
    add_flags(line, "debug-dir", reading->debug_dirs);
    if (finding->kind == FINDING_GAP)
        add_flag(line, "by", "host,time");
    else if (finding->n_commands > 1)
        add_flag(line, "by", evidence->is_inclusive ? "function" : "command,function");
    else if (!evidence->has_base || (finding->state != WAIT_NONE && !evidence->is_inclusive))
        add_flag(line, "by", "function");
    return g_string_free(line, FALSE);
}
