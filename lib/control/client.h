/* A blocking client of the daemon's control socket. Each function waits for at most the timeout,
 * and then fails with ERROR_BUSY. */
#pragma once

#include <stdint.h>

#include "lib/control/varlink.h"

typedef struct Client Client;

/* ERROR_NOT_FOUND where no daemon listens, and ERROR_DENIED where the caller may not connect. */
Client *client_connect(const char *path, uint64_t timeout_ns, GError **error);
/* Takes a connected socket. */
Client *client_new(int fd, uint64_t timeout_ns);
void client_free(Client *client);

/* Calls a method of org.everprof.control, such as "Dump", and returns the reply's parameters.
 * Takes `parameters`, which may be NULL. ERROR_CHANGED if the daemon goes without answering. */
json_object *client_call(Client *client, const char *method, json_object *parameters,
                         GError **error);

/* After Shutdown on a client from client_connect(): waits until the daemon has exited. */
bool client_await_exit(Client *client, GError **error);
