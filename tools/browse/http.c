#include "tools/browse/http.h"

#include <sys/stat.h>
#include <unistd.h>

#include "lib/base/hash.h"
#include "lib/base/text.h"
#include "tools/browse/answers.h"

#define MOST_PARAMETERS 16

typedef struct {
    GHashTable *values;
    bool is_malformed;
} Parameters;

static enum MHD_Result count_host(void *n, G_GNUC_UNUSED enum MHD_ValueKind kind, const char *name,
                                  G_GNUC_UNUSED const char *value) {
    *(unsigned *)n += g_ascii_strcasecmp(name, MHD_HTTP_HEADER_HOST) == 0;
    return MHD_YES;
}

/* A site that points its own name at 127.0.0.1 still sends that name. Any port will do, since a
 * tunnel may have another. */
static bool names_loopback(struct MHD_Connection *connection) {
    unsigned n = 0;
    MHD_get_connection_values(connection, MHD_HEADER_KIND, count_host, &n);
    const char *host =
        MHD_lookup_connection_value(connection, MHD_HEADER_KIND, MHD_HTTP_HEADER_HOST);
    return n == 1 && host &&
           g_regex_match_simple("\\A(localhost|127\\.0\\.0\\.1|\\[::1\\])(:[0-9]{1,5})?\\z", host,
                                G_REGEX_RAW | G_REGEX_CASELESS, 0);
}

/* The time that it takes does not tell how many digits were right. */
static bool is_token(const char *given, const char *token) {
    if (!given || strlen(given) != TOKEN_DIGITS)
        return false;
    volatile unsigned char difference = 0;
    for (size_t i = 0; i < TOKEN_DIGITS; i++)
        difference |= (unsigned char)(given[i] ^ token[i]);
    return difference == 0;
}

static bool has_body(struct MHD_Connection *connection) {
    const char *length =
        MHD_lookup_connection_value(connection, MHD_HEADER_KIND, MHD_HTTP_HEADER_CONTENT_LENGTH);
    return (length && !g_str_equal(length, "0")) ||
           MHD_lookup_connection_value(connection, MHD_HEADER_KIND,
                                       MHD_HTTP_HEADER_TRANSFER_ENCODING);
}

static enum MHD_Result add_parameter(void *data, G_GNUC_UNUSED enum MHD_ValueKind kind,
                                     const char *name, size_t name_size, const char *value,
                                     size_t value_size) {
    Parameters *parameters = data;
    parameters->is_malformed =
        !value || strlen(name) != name_size || strlen(value) != value_size ||
        g_hash_table_size(parameters->values) == MOST_PARAMETERS ||
        !g_hash_table_insert(parameters->values, (char *)name, (char *)value);
    return parameters->is_malformed ? MHD_NO : MHD_YES;
}

static unsigned refusal(unsigned status, const char *why, GError **error) {
    error_set(error, ERROR_DENIED, "%s", why);
    return status;
}

unsigned http_admit(const HttpHead *head, const char *token, Request *request, GError **error) {
    struct MHD_Connection *connection = head->connection;
    if (!names_loopback(connection))
        return refusal(MHD_HTTP_FORBIDDEN,
                       "the address must name 127.0.0.1 or localhost; from another machine, use "
                       "ssh -L",
                       error);
    if (!is_token(MHD_lookup_connection_value(connection, MHD_GET_ARGUMENT_KIND, "token"), token))
        return refusal(MHD_HTTP_FORBIDDEN,
                       "the token is missing or wrong; open the whole address that everprof "
                       "browse printed",
                       error);
    if (!g_str_equal(head->method, MHD_HTTP_METHOD_GET))
        return refusal(MHD_HTTP_METHOD_NOT_ALLOWED, "only GET is served", error);
    if (has_body(connection))
        return refusal(MHD_HTTP_BAD_REQUEST, "a request may have no body", error);

    g_autoptr(GHashTable) values = g_hash_table_new(hash_text, g_str_equal);
    Parameters parameters = {.values = values};
    MHD_get_connection_values_n(connection, MHD_GET_ARGUMENT_KIND, add_parameter, &parameters);
    if (parameters.is_malformed)
        return refusal(MHD_HTTP_BAD_REQUEST,
                       "each parameter must come once, with a value and with no null byte", error);
    g_hash_table_remove(values, "token");
    GError *failure = NULL;
    if (request_parse(head->path, values, request, &failure))
        return MHD_HTTP_OK;
    unsigned status = http_status_of(failure);
    g_propagate_error(error, failure);
    return status;
}

unsigned http_status_of(const GError *error) {
    return error_is(error, ERROR_USAGE) || error_is(error, ERROR_UNSUPPORTED) ? MHD_HTTP_BAD_REQUEST
           : error_is(error, ERROR_NOT_FOUND)                                 ? MHD_HTTP_NOT_FOUND
           : error_is(error, ERROR_BUSY) ? MHD_HTTP_SERVICE_UNAVAILABLE
                                         : MHD_HTTP_INTERNAL_SERVER_ERROR;
}

/* Takes the response. No other site may embed it, or learn its address, which has the token. */
static enum MHD_Result reply(struct MHD_Connection *connection, unsigned status,
                             struct MHD_Response *response, const char *type, const char *policy) {
    g_autofree char *whole_policy =
        g_strconcat(policy ?: "default-src 'none'", "; frame-ancestors 'none'", NULL);
    const char *const headers[][2] = {{MHD_HTTP_HEADER_CONTENT_TYPE, type},
                                      {"Content-Security-Policy", whole_policy},
                                      {"Referrer-Policy", "no-referrer"},
                                      {"X-Content-Type-Options", "nosniff"},
                                      {"Cross-Origin-Resource-Policy", "same-origin"},
                                      {MHD_HTTP_HEADER_CACHE_CONTROL, "no-store"},
                                      {MHD_HTTP_HEADER_ALLOW, MHD_HTTP_METHOD_GET}};
    bool is_whole = true;
    for (size_t i = 0; i < G_N_ELEMENTS(headers); i++)
        is_whole &= MHD_add_response_header(response, headers[i][0], headers[i][1]) == MHD_YES;
    enum MHD_Result result = is_whole ? MHD_queue_response(connection, status, response) : MHD_NO;
    MHD_destroy_response(response);
    return result;
}

enum MHD_Result http_refuse(struct MHD_Connection *connection, unsigned status, const char *why) {
    g_autofree char *printable = text_printable_message(why);
    g_autofree char *line = g_strconcat(printable, "\n", NULL);
    struct MHD_Response *response =
        MHD_create_response_from_buffer(strlen(line), line, MHD_RESPMEM_MUST_COPY);
    return response ? reply(connection, status, response, "text/plain; charset=utf-8", NULL)
                    : MHD_NO;
}

enum MHD_Result http_answer(struct MHD_Connection *connection, const Request *request, int fd) {
    struct stat facts;
    struct MHD_Response *response =
        fstat(fd, &facts) == 0 ? MHD_create_response_from_fd64((uint64_t)facts.st_size, fd) : NULL;
    if (!response) {
        close(fd);
        return MHD_NO;
    }
    if (request->saves)
        MHD_add_response_header(response, "Content-Disposition",
                                request->ask == ASK_DIFF
                                    ? "attachment; filename=\"everprof-diff.html\""
                                    : "attachment; filename=\"everprof.html\"");
    g_autofree char *policy = answer_policy(request);
    return reply(connection, MHD_HTTP_OK, response,
                 policy ? "text/html; charset=utf-8" : "application/json", policy);
}
