/*
 * server: answers GET /metrics from the last interval's snapshot, on a thread of its own, so that
 * neither a target nor a client can hold up the other side.
 */
#ifndef ACCOUNTD_SERVER_H
#define ACCOUNTD_SERVER_H

#include "collector/host.h"

/* Takes over the listening socket. Clients wait in its queue until the first readings are in. */
struct sink *server_sink_open(int listener, struct collector *collector, const struct host *host,
			      size_t max_processes);

#endif
