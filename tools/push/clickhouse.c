#include "tools/push/clickhouse.h"

#include <curl/curl.h>
#include <errno.h>
#include <fcntl.h>
#include <libdeflate.h>
#include <stdlib.h>
#include <sys/stat.h>

#include "lib/base/files.h"
#include "lib/base/units.h"
#include "tools/cli/cli.h"

#define CREDENTIALS_MAX_BYTES 4096
#define REPLY_MAX_BYTES (16 * MIB)
#define MOST_QUOTED 400
#define BOM "\xef\xbb\xbf"

G_DEFINE_AUTOPTR_CLEANUP_FUNC(CURLU, curl_url_cleanup)

struct ClickHouse {
    const ClickHouseOptions *options;
    CURL *curl;
    char *url;         /* for messages */
    char *destination; /* requests add their parameters to this */
    char *user, *password;
    bool has_async_insert;
    const char *deduplication; /* parameters of an insert that turn it off; or NULL */
    char *series;
    GString *reply;
    char detail[CURL_ERROR_SIZE];
};

/* No message repeats a URL that is refused, since any part of it may be a secret. */
static bool take_url(ClickHouse *server, GError **error) {
    g_autofree char *text = g_strstrip(g_strdup(server->options->url));
    if (strpbrk(text, "@?#"))
        return FAIL(error, ERROR_USAGE,
                    "the URL may hold no user, password or query; put USER:PASSWORD in a file and "
                    "name it with --credentials, and choose the database with --database");
    g_autoptr(CURLU) url = curl_url();
    char *normal = NULL;
    if ((g_ascii_strncasecmp(text, "http://", 7) && g_ascii_strncasecmp(text, "https://", 8)) ||
        curl_url_set(url, CURLUPART_URL, text, 0) || curl_url_get(url, CURLUPART_URL, &normal, 0))
        return FAIL(error, ERROR_USAGE,
                    "--clickhouse takes the URL of the server's HTTP interface, such as "
                    "http://localhost:8123 or https://db.example.com:8443");
    server->url = g_strdup(normal);
    curl_free(normal);
    g_autofree char *database = g_uri_escape_string(server->options->database, NULL, FALSE);
    server->destination = g_strconcat(server->url, "?database=", database, NULL);
    return true;
}

static bool take_credentials(ClickHouse *server, const char *path, GError **error) {
    auto_fd int fd = open(path, O_RDONLY | O_CLOEXEC | O_NOCTTY);
    if (fd < 0 && strchr(path, ':'))
        return FAIL(error, ERROR_USAGE,
                    "--credentials takes the name of a file that holds USER:PASSWORD");
    size_t size = 0;
    g_autofree char *text = fd < 0 ? NULL : fd_read_all(fd, CREDENTIALS_MAX_BYTES, &size);
    if (!text)
        return FAIL_ERRNO(error, "cannot read the credentials in %s", path);
    bool is_text = strlen(text) == size;
    char *line = g_strstrip(text + (g_str_has_prefix(text, BOM) ? strlen(BOM) : 0));
    const char *colon = strchr(line, ':');
    if (!is_text || !colon || colon == line || strpbrk(line, "\r\n"))
        return FAIL(error, ERROR_FAILED, "%s must hold one line, USER:PASSWORD", path);
    server->user = g_strndup(line, (size_t)(colon - line));
    server->password = g_strdup(colon + 1);

    struct stat status;
    if (fstat(fd, &status) == 0 && S_ISREG(status.st_mode) && (status.st_mode & S_IROTH))
        cli_warning("every user may read %s; chmod 600 it", path);
    return true;
}

static size_t take_reply(char *bytes, size_t size, size_t n, void *data) {
    GString *reply = data;
    if (reply->len + size * n > REPLY_MAX_BYTES)
        return 0;
    g_string_append_len(reply, bytes, (gssize)(size * n));
    return size * n;
}

static bool prepare_curl(ClickHouse *server, GError **error) {
    const ClickHouseOptions *options = server->options;
    long timeout_ms = (long)CLAMP(options->timeout_ns / NS_PER_MS, 1, INT_MAX);
    CURL *curl = server->curl = curl_easy_init();
    bool failed = !curl || curl_easy_setopt(curl, CURLOPT_ERRORBUFFER, server->detail) ||
                  curl_easy_setopt(curl, CURLOPT_USERAGENT, "everprof/" EVERPROF_VERSION) ||
                  curl_easy_setopt(curl, CURLOPT_TIMEOUT_MS, timeout_ms) ||
                  curl_easy_setopt(curl, CURLOPT_WRITEFUNCTION, take_reply) ||
                  curl_easy_setopt(curl, CURLOPT_WRITEDATA, server->reply);
    if (!failed && server->user)
        failed = curl_easy_setopt(curl, CURLOPT_USERNAME, server->user) ||
                 curl_easy_setopt(curl, CURLOPT_PASSWORD, server->password);
    if (!failed && options->ca_file)
        failed = curl_easy_setopt(curl, CURLOPT_CAINFO, options->ca_file) ||
                 curl_easy_setopt(curl, CURLOPT_CAPATH, (char *)NULL);
    return !failed || FAIL(error, ERROR_FAILED, "cannot set up libcurl");
}

ClickHouse *clickhouse_new(const ClickHouseOptions *options, GError **error) {
    g_autoptr(ClickHouse) server = g_new(ClickHouse, 1);
    *server = (ClickHouse){.options = options, .reply = g_string_new(NULL)};
    bool ready = take_url(server, error) &&
                 (!options->credentials || take_credentials(server, options->credentials, error)) &&
                 prepare_curl(server, error);
    return ready ? g_steal_pointer(&server) : NULL;
}

void clickhouse_free(ClickHouse *server) {
    if (!server)
        return;
    curl_easy_cleanup(server->curl);
    g_string_free(server->reply, TRUE);
    g_free(server->url);
    g_free(server->destination);
    g_free(server->series);
    g_free(server->user);
    g_free(server->password);
    g_free(server);
}

const char *clickhouse_destination(const ClickHouse *server) {
    return server->destination;
}

#define TRY_AGAIN "the next push resumes here"
#define CHECK_URL "give the URL of its HTTP interface, usually on port 8123, or 8443 for HTTPS"
#define CHECK_CREDENTIALS "put the right USER:PASSWORD in the file that --credentials names"

static bool fail_as_stranger(const ClickHouse *server, GError **error) {
    return FAIL(error, ERROR_FAILED, "%s does not answer as ClickHouse does; " CHECK_URL,
                server->url);
}

static bool fail_transfer(const ClickHouse *server, CURLcode code, GError **error) {
    const char *cause = *server->detail ? server->detail : curl_easy_strerror(code);
    g_autofree char *timeout = duration_format(server->options->timeout_ns);
    switch (code) {
    case CURLE_OPERATION_TIMEDOUT:
        return FAIL(error, ERROR_FAILED,
                    "%s did not answer within %s; if it is only slow, raise --timeout or lower "
                    "--batch-size; " TRY_AGAIN,
                    server->url, timeout);
    case CURLE_PEER_FAILED_VERIFICATION:
        return FAIL(error, ERROR_DENIED,
                    "cannot trust %s (%s); use the name that its certificate has, and give a "
                    "private authority's certificate with --ca-file",
                    server->url, cause);
    case CURLE_SSL_CACERT_BADFILE:
        return FAIL(
            error, ERROR_FAILED,
            "cannot load the trusted certificates (%s); --ca-file takes a readable PEM file",
            cause);
    case CURLE_SSL_CONNECT_ERROR:
        return FAIL(error, ERROR_FAILED, "cannot speak TLS with %s (%s); " CHECK_URL, server->url,
                    cause);
    case CURLE_UNSUPPORTED_PROTOCOL:
    case CURLE_WEIRD_SERVER_REPLY:
    case CURLE_WRITE_ERROR:
        return fail_as_stranger(server, error);
    default:
        return FAIL(error, ERROR_FAILED,
                    "no answer from %s (%s); check the URL, and that the server is up; " TRY_AGAIN,
                    server->url, cause);
    }
}

/* By ClickHouse's error codes, which are the same in all versions. */
static const char *remedy_for(long code) {
    switch (code) {
    case 60: /* UNKNOWN_TABLE */
    case 81: /* UNKNOWN_DATABASE */
        return "there are no tables yet: run share/everprof/clickhouse.sql on the server, or "
               "check --database";
    case 16:  /* NO_SUCH_COLUMN_IN_TABLE */
    case 47:  /* UNKNOWN_IDENTIFIER */
    case 117: /* INCORRECT_DATA */
        return "the tables are not this version's; compare them with "
               "share/everprof/clickhouse.sql";
    case 192: /* UNKNOWN_USER */
    case 193: /* WRONG_PASSWORD */
    case 194: /* REQUIRED_PASSWORD */
    case 516: /* AUTHENTICATION_FAILED */
        return "the user or password is wrong; " CHECK_CREDENTIALS;
    case 164: /* READONLY */
    case 195: /* IP_ADDRESS_NOT_ALLOWED */
    case 291: /* DATABASE_ACCESS_DENIED */
    case 497: /* ACCESS_DENIED */
        return "from this host, the user must be allowed to insert into all three tables, and to "
               "select from epochs and gaps";
    default:
        return "once the server is well, " TRY_AGAIN;
    }
}

static bool fail_with_exception(const ClickHouse *server, GError **error) {
    GString *reply = server->reply;
    long code = strtol(reply->str + strlen("Code: "), NULL, 10);
    if (server->password && *server->password)
        g_string_replace(reply, server->password, "***", 0);
    const char *text = strstr(reply->str, "DB::Exception: ");
    text = text ? text + strlen("DB::Exception: ") : reply->str;
    const char *end = strstr(text, ", e.what() = ") ?: strchr(text, '\0');
    size_t length = MIN(strcspn(text, "\n"), (size_t)(end - text));
    return FAIL(error, ERROR_FAILED, "%s says: %.*s (code %ld)\n  %s", server->url,
                (int)MIN(length, MOST_QUOTED), text, code, remedy_for(code));
}

/* What others than ClickHouse reply is not shown, since a proxy's page may quote the request. */
static bool check_reply(const ClickHouse *server, long status, GError **error) {
    if (g_str_has_prefix(server->reply->str, "Code: "))
        return fail_with_exception(server, error);
    const char *remedy = status / 100 == 3 ? "redirects are not followed, so give the final URL"
                         : status == 401 || status == 403 ? CHECK_CREDENTIALS
                         : status == 413                  ? "lower --batch-size"
                         : status == 429 || status >= 500 ? "once the server is well, " TRY_AGAIN
                                                          : NULL;
    if (remedy)
        return FAIL(error, ERROR_FAILED, "%s answers with HTTP status %ld; %s", server->url, status,
                    remedy);
    return status == 200 || fail_as_stranger(server, error);
}

/* Without wait_end_of_query, an error may follow the status 200. */
static bool post(ClickHouse *server, const char *parameters, const char *header, const void *body,
                 size_t size, GError **error) {
    g_autofree char *url =
        g_strconcat(server->destination, "&wait_end_of_query=1", parameters, NULL);
    struct curl_slist *headers = curl_slist_append(NULL, "Content-Type: text/plain");
    headers = curl_slist_append(headers, "Expect:");
    headers = header ? curl_slist_append(headers, header) : headers;
    g_string_truncate(server->reply, 0);
    CURL *curl = server->curl;
    long status = 0;
    CURLcode code = curl_easy_setopt(curl, CURLOPT_URL, url);
    code = code ?: curl_easy_setopt(curl, CURLOPT_HTTPHEADER, headers);
    code = code ?: curl_easy_setopt(curl, CURLOPT_POSTFIELDSIZE_LARGE, (curl_off_t)size);
    code = code ?: curl_easy_setopt(curl, CURLOPT_POSTFIELDS, body);
    code = code ?: curl_easy_perform(curl);
    code = code ?: curl_easy_getinfo(curl, CURLINFO_RESPONSE_CODE, &status);
    curl_slist_free_all(headers);
    return code ? fail_transfer(server, code, error) : check_reply(server, status, error);
}

char *clickhouse_select(ClickHouse *server, const char *query, GError **error) {
    g_autofree char *text = g_strconcat(query, " FORMAT TabSeparated", NULL);
    return post(server, "", NULL, text, strlen(text), error) ? g_strdup(server->reply->str) : NULL;
}

/* A server refuses a setting that it does not know, so it is asked. */
static bool ask_for_setting(ClickHouse *server, const char *name, bool *is_known, GError **error) {
    g_autofree char *query =
        g_strdup_printf("SELECT '%s', count() FROM system.settings WHERE name = '%s'", name, name);
    g_autofree char *reply = clickhouse_select(server, query, error);
    if (!reply)
        return false;
    *is_known = g_str_has_prefix(reply, name) && g_str_equal(reply + strlen(name), "\t1\n");
    return true;
}

bool clickhouse_greet(ClickHouse *server, const char *series, GError **error) {
    g_free(server->series);
    server->series = g_strdup(series);
    if (!ask_for_setting(server, "async_insert", &server->has_async_insert, error))
        return false;
    if (!server->has_async_insert && !g_str_equal(server->reply->str, "async_insert\t0\n"))
        return fail_as_stranger(server, error);
    server->deduplication = NULL;
    bool has_tokens;
    if (!ask_for_setting(server, "insert_deduplication_token", &has_tokens, error))
        return false;
    if (has_tokens && !server->options->stores_repeats)
        return true;
    /* Since ClickHouse 26.2, which overrules insert_deduplicate by it. */
    bool is_newer;
    if (!ask_for_setting(server, "deduplicate_insert", &is_newer, error))
        return false;
    server->deduplication =
        is_newer ? "&insert_deduplicate=0&deduplicate_insert=disable" : "&insert_deduplicate=0";
    return true;
}

static char *token_parameter(const ClickHouse *server, const GString *rows) {
    g_autofree char *token =
        g_compute_hmac_for_string(G_CHECKSUM_SHA256, (const guchar *)server->series,
                                  strlen(server->series), rows->str, (gssize)rows->len);
    return g_strconcat("&insert_deduplication_token=", token, NULL);
}

/* By default, a Distributed table acknowledges rows that it has only queued. */
bool clickhouse_insert(ClickHouse *server, const char *table, const GString *rows, bool has_extras,
                       GError **error) {
    g_autofree char *deduplication =
        g_strdup(server->deduplication) ?: token_parameter(server, rows);
    g_autofree char *parameters = g_strconcat(
        "&insert_distributed_sync=1&input_format_skip_unknown_fields=", has_extras ? "1" : "0",
        server->has_async_insert ? "&async_insert=0" : "", deduplication, "&query=INSERT%20INTO%20",
        table, "%20FORMAT%20JSONEachRow", NULL);
    struct libdeflate_compressor *compressor = libdeflate_alloc_compressor(1);
    if (!compressor)
        return FAIL(error, ERROR_FAILED, "there is no memory to compress a batch");
    size_t size = libdeflate_zlib_compress_bound(compressor, rows->len);
    g_autofree void *packed = g_malloc(size);
    size = libdeflate_zlib_compress(compressor, rows->str, rows->len, packed, size);
    libdeflate_free_compressor(compressor);
    return post(server, parameters, "Content-Encoding: deflate", packed, size, error) &&
           (server->reply->len == 0 || fail_as_stranger(server, error));
}

uint32_t clickhouse_time(int64_t ns) {
    return (uint32_t)CLAMP(ns / (int64_t)NS_PER_SECOND, 0, UINT32_MAX);
}
