#include "lib/base/config_file.h"

#include <errno.h>
#include <fcntl.h>
#include <ini.h>

#include "lib/base/files.h"

typedef struct {
    const char *rest;
    int line;
    ConfigFileVisit *visit;
    void *data;
    GError *error; /* at `line` */
} Parser;

/* Left to itself, inih reads an over-long line as two. */
static char *read_line(char *buffer, int size, void *data) {
    Parser *parser = data;
    if (parser->error || !*parser->rest)
        return NULL;
    parser->line++;
    size_t length = strcspn(parser->rest, "\r\n");
    if (length >= (size_t)size) {
        error_set(&parser->error, ERROR_FAILED, "the line is longer than %d bytes", size - 1);
        return NULL;
    }
    *(char *)mempcpy(buffer, parser->rest, length) = '\0';
    parser->rest += length;
    parser->rest += *parser->rest == '\r';
    parser->rest += *parser->rest == '\n';
    return buffer;
}

static bool starts_comment(char c) {
    return c == '#' || c == ';';
}

/* inih knows no quotes, and would find a comment inside them. */
static char *bare_value(const char *text, GError **error) {
    if (*text != '"' && *text != '\'') {
        const char *end = text;
        while (*end && !(starts_comment(*end) && (end == text || g_ascii_isspace(end[-1]))))
            end++;
        return g_strchomp(g_strndup(text, (size_t)(end - text)));
    }
    const char *end = strchr(text + 1, *text);
    const char *after = end ? end + 1 + strspn(end + 1, " \t") : NULL;
    if (!after || (*after && !starts_comment(*after))) {
        error_set(error, ERROR_FAILED,
                  "quotes must enclose the whole value; for several values, repeat the key");
        return NULL;
    }
    return g_strndup(text + 1, (size_t)(end - text - 1));
}

static int take_setting(void *data, const char *section, const char *key, const char *text) {
    Parser *parser = data;
    if (*section && g_ascii_strcasecmp(section, "everprof") != 0)
        return FAIL(&parser->error, ERROR_FAILED,
                    "'%.40s' is under [%s], but the file has no sections; remove that heading", key,
                    section);
    g_autofree char *value = bare_value(text, &parser->error);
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

    ini_allow_multiline = false;
    ini_allow_inline_comments = false;
    ini_stop_on_first_error = true;
    ini_max_line = CONFIG_LINE_MAX_BYTES + 1;
    Parser parser = {.rest = plain->str, .visit = visit, .data = data};
    int result = ini_parse_stream(read_line, &parser, take_setting, &parser);
    g_autoptr(GError) cause = parser.error;
    return (result == 0 && !cause) || FAIL(error, ERROR_FAILED, "%s:%d: %s", path, parser.line,
                                           cause ? cause->message : "expected `key = value`");
}
