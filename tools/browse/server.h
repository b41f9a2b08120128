/* The server: one thread that accepts connections on 127.0.0.1, and starts a job for each request.
 *
 * A request waits for no other. Past a cap on the jobs that run at once it is refused, and a job
 * is ended as soon as its client hangs up. */
#pragma once

#include "tools/browse/scope.h"

typedef struct Server Server;

/* Listens at once; port 0 is any free one. Borrows the scope. From here on, SIGINT and SIGTERM are
 * held for server_run(). */
Server *server_new(Scope *scope, uint16_t port, GError **error);
void server_free(Server *server); /* ends the jobs */
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Server, server_free)

char *server_url(const Server *server); /* with the token */
/* Until SIGINT or SIGTERM. */
bool server_run(Server *server, GError **error);
