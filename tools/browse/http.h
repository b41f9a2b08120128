/* One exchange over HTTP: who may ask, and the headers of each reply. */
#pragma once

#include <microhttpd.h>

#include "tools/browse/request.h"

#define TOKEN_DIGITS 32

/* What libmicrohttpd has read of a request before its body. */
typedef struct {
    struct MHD_Connection *connection;
    const char *method, *path;
} HttpHead;

/* MHD_HTTP_OK for a GET with no body that names this machine as its host, has the token, and is a
 * Request. Otherwise the status to refuse it with, and `error` says why. The request borrows from
 * the connection. */
unsigned http_admit(const HttpHead *head, const char *token, Request *request, GError **error);

unsigned http_status_of(const GError *error);
enum MHD_Result http_refuse(struct MHD_Connection *connection, unsigned status, const char *why);
/* Takes the file. */
enum MHD_Result http_answer(struct MHD_Connection *connection, const Request *request, int fd);
