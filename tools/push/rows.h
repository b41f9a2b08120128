/* Sends an epoch as rows of the table `samples`.
 *
 * A row is all the samples of one minute of the epoch that share an event, a program, a cgroup, a
 * job, a rank and a stack of image ids and offsets. Its key is made of those alone, and selectors
 * keep or drop whole rows. So whatever the names, the selection and the batches, a sample is always
 * in a row with the same key and the same number of samples, and the table keeps one such row.
 *
 * How the key is made is therefore part of the tables' contract: a push that made it another way
 * would count again what an earlier one has sent. */
#pragma once

#include "tools/push/clickhouse.h"
#include "tools/push/epoch.h"

/* A batch ends with the row that takes it to `batch_bytes`. Adds to *samples those that it sent. */
bool push_rows(const PushEpoch *epoch, ClickHouse *server, uint64_t batch_bytes, uint64_t *samples,
               GError **error);
