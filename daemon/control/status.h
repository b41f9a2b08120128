/* The daemon's state, as the Report of schema/org.everprof.control.varlink. */
#pragma once

#include <json.h>

#include "daemon/collect/collector.h"

/* The parameters of a reply: {"status": Report}. */
json_object *status_reply(Collector *collector, const Broker *broker, uint64_t started_ns);
