#include "lib/base/config_file.h"

#include <errno.h>
#include <fcntl.h>
#include <ini.h>

#include "lib/base/files.h"

typedef struct {
    const char *rest;
    int line;
    char *value; /* what follows the key on `line` */
    ConfigFileVisit *visit;
    void *data;
    GError *error; /* at `line` */
} Parser;

/* inih gets each line only up to its value. It knows no quotes, and what it makes of a long or an
 * indented line, or of a semicolon, depends on how the distribution built it. */
static char *read_line(char *buffer, int size, void *data) {
    Parser *parser = data;
    if (parser->error || !*parser->rest)
        return NULL;
    parser->line++;
    size_t length = strcspn(parser->rest, "\r\n");
    if (length > CONFIG_LINE_MAX_BYTES) {
        error_set(&parser->error, ERROR_FAILED, "the line is longer than %d bytes",
                  CONFIG_LINE_MAX_BYTES);
        return NULL;
    }
    g_autofree char *line = g_strchug(g_strndup(parser->rest, length));
    size_t head = strcspn(line, "=:");
    head += line[head] != '\0';
    g_strlcpy(buffer, line, MIN(head + 1, (size_t)size / 2));
    g_free(parser->value);
    parser->value = g_strstrip(g_strdup(line + head));
    parser->rest += length;
    parser->rest += *parser->rest == '\r';
    parser->rest += *parser->rest == '\n';
    return buffer;
}

static bool starts_comment(char c) {
    return c == '#' || c == ';';
}

/* Word processors and web pages turn straight quotes into curly ones, and not always in pairs. */
static const char *const quote_families[] = {"\"“”„«»", "'‘’‚"};

static const char *quote_family(const char *text) {
    gunichar first = g_utf8_get_char_validated(text, -1);
    for (size_t i = 0; first && g_unichar_validate(first) && i < G_N_ELEMENTS(quote_families); i++)
        if (g_utf8_strchr(quote_families[i], -1, first))
            return quote_families[i];
    return NULL;
}

/* Straight quotes may hold curly ones. */
static const char *closing_quote(const char *text) {
    const char *end = *text == '"' || *text == '\'' ? strchr(text + 1, *text) : NULL;
    for (const char *at = text + 1; !end && *at; at++)
        if (quote_family(at) == quote_family(text))
            end = at;
    return end;
}

static char *bare_value(const char *text, GError **error) {
    if (!quote_family(text)) {
        const char *end = text;
        while (*end && !(starts_comment(*end) && (end == text || g_ascii_isspace(end[-1]))))
            end++;
        return g_strchomp(g_strndup(text, (size_t)(end - text)));
    }
    const char *start = g_utf8_next_char(text), *end = closing_quote(text);
    const char *after = end ? g_utf8_next_char(end) + strspn(g_utf8_next_char(end), " \t") : NULL;
    if (!after || (*after && !starts_comment(*after))) {
        error_set(error, ERROR_FAILED,
                  "quotes must enclose the whole value; for several values, repeat the key");
        return NULL;
    }
    return g_strndup(start, (size_t)(end - start));
}

static int take_setting(void *data, const char *section, const char *key,
                        const char *empty G_GNUC_UNUSED) {
    Parser *parser = data;
    if (*section && g_ascii_strcasecmp(section, "everprof") != 0)
        return FAIL(&parser->error, ERROR_FAILED,
                    "'%.40s' is under [%s], but the file has no sections; remove that heading", key,
                    section);
    g_autofree char *value = bare_value(parser->value, &parser->error);
    return value && parser->visit(key, value, parser->data, &parser->error);
}

static char *read_text(const char *path, GError **error) {
    auto_fd int fd = open(path, O_RDONLY | O_CLOEXEC | O_NOCTTY);
    size_t size = 0;
    g_autofree char *text = fd < 0 ? NULL : fd_read_all(fd, CONFIG_FILE_MAX_BYTES, &size);
    if (text && strlen(text) == size)
        return g_steal_pointer(&text);
    if (text)
        error_set(error, ERROR_FAILED, "%s holds NUL bytes; save it as UTF-8 text", path);
    else if (errno == EFBIG)
        error_set(error, ERROR_FAILED, "%s is larger than the %d MiB that a configuration may be",
                  path, CONFIG_FILE_MAX_BYTES >> 20);
    else
        error_set_errno(error, "cannot read the configuration %s", path);
    return NULL;
}

bool config_file_read(const char *path, ConfigFileVisit *visit, void *data, GError **error) {
    g_autofree char *text = read_text(path, error);
    if (!text)
        return false;

    /* Text that is pasted from a web page brings no-break spaces. */
    g_autoptr(GString) plain = g_string_new(text);
    g_string_replace(plain, "\u00a0", " ", 0);

    Parser parser = {.rest = plain->str, .visit = visit, .data = data};
    int bad_line = ini_parse_stream(read_line, &parser, take_setting, &parser);
    g_autoptr(GError) cause = parser.error;
    g_free(parser.value);
    if (cause && (bad_line == 0 || bad_line == parser.line))
        return FAIL(error, ERROR_FAILED, "%s:%d: %s", path, parser.line, cause->message);
    return bad_line == 0 ||
           FAIL(error, ERROR_FAILED, "%s:%d: expected `key = value`", path, bad_line);
}

bool path_check_expanded(const char *path, GError **error) {
    return (*path != '~' && *path != '$') ||
           FAIL(error, ERROR_USAGE, "the %c in '%.40s' is not expanded; write the whole path",
                *path, path);
}
