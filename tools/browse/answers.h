/* The answer to each request. */
#pragma once

#include <stdio.h>

#include "tools/browse/request.h"
#include "tools/browse/scope.h"

/* Narrows the scope to the request and runs its reading, so it is for a process of its own. */
bool answer_write(Scope *scope, const Request *request, FILE *out, GError **error);

/* The Content-Security-Policy of an answer that is a page; NULL for one that is JSON. */
char *answer_policy(const Request *request);
