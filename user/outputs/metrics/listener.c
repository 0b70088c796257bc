#include "outputs/metrics/listener.h"

#include <arpa/inet.h>
#include <errno.h>
#include <glib.h>
#include <string.h>
#include <unistd.h>

#include "base/diag.h"

bool listener_parse(const char *text, union listener_address *address)
{
	g_autofree char *host = g_strstrip(g_strdup(text));
	char *colon = strrchr(host, ':');
	guint64 port;

	if (!g_ascii_string_to_unsigned(colon ? colon + 1 : host, 10, 0, G_MAXUINT16, &port, NULL))
		return false;
	*(colon ? colon : host) = '\0';

	if (host[0] == '[' && g_str_has_suffix(host, "]")) {
		*strrchr(host, ']') = '\0';
		address->v6 =
			(struct sockaddr_in6){ .sin6_family = AF_INET6, .sin6_port = htons(port) };
		return inet_pton(AF_INET6, host + 1, &address->v6.sin6_addr) == 1;
	}
	address->v4 = (struct sockaddr_in){ .sin_family = AF_INET,
					    .sin_port = htons(port),
					    .sin_addr.s_addr = htonl(INADDR_LOOPBACK) };
	return !host[0] || strcmp(host, "localhost") == 0 ||
	       inet_pton(AF_INET, host, &address->v4.sin_addr) == 1;
}

char *listener_name(const union listener_address *address)
{
	char host[INET6_ADDRSTRLEN];

	if (address->any.sa_family == AF_INET6)
		return g_strdup_printf(
			"[%s]:%u", inet_ntop(AF_INET6, &address->v6.sin6_addr, host, sizeof(host)),
			ntohs(address->v6.sin6_port));
	return g_strdup_printf("%s:%u",
			       inet_ntop(AF_INET, &address->v4.sin_addr, host, sizeof(host)),
			       ntohs(address->v4.sin_port));
}

int listener_open(union listener_address *address)
{
	socklen_t bytes = sizeof(*address);
	int fd = socket(address->any.sa_family, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);

	if (fd >= 0 && setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &(int){ 1 }, sizeof(int)) == 0 &&
	    bind(fd, &address->any, bytes) == 0 && listen(fd, SOMAXCONN) == 0 &&
	    getsockname(fd, &address->any, &bytes) == 0)
		return fd;

	int err = errno;
	g_autofree char *name = listener_name(address);

	diag_error("cannot listen on %s: %s", name, strerror(err));
	diag_hint("give another address or port with --listen");
	if (fd >= 0)
		close(fd);
	return -err;
}
