/* Where the system's daemon and its clients meet, unless they are told otherwise. */
#pragma once

#define SYSTEM_STORE "/var/lib/everprof"
#define SYSTEM_SOCKET "/run/everprof/control"
#define SYSTEM_USER "everprof"
#define SYSTEM_GROUP "everprof"
#define RECORD_STORE "everprof.data"

#define STORE_VARIABLE "EVERPROF_STORE"
#define SOCKET_VARIABLE "EVERPROF_SOCKET"
