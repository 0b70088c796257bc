/* listener: the address that `serve` is given, and the socket on it. */
#ifndef ACCOUNTD_LISTENER_H
#define ACCOUNTD_LISTENER_H

#include <netinet/in.h>
#include <stdbool.h>

union listener_address {
	struct sockaddr any;
	struct sockaddr_in v4;
	struct sockaddr_in6 v6;
};

/* Takes 127.0.0.1:9000, [::1]:9000 or localhost:9000; with the port alone, it is loopback. */
bool listener_parse(const char *text, union listener_address *address);

/* ADDR:PORT; free it with g_free(). */
char *listener_name(const union listener_address *address);

/* Returns a listening socket, or a negative errno that it reported. Port 0 becomes the real one. */
int listener_open(union listener_address *address);

#endif
