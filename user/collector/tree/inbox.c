#include "collector/tree/inbox.h"

#include <errno.h>
#include <glib.h>
#include <inttypes.h>
#include <poll.h>
#include <stdbool.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/random.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>
#include <unistd.h>

#include "base/diag.h"

/* A sender connects and then sends. Past this many that only connected, the oldest is dropped. */
enum { MAX_SILENT = 512, BACKLOG = 4096 };

struct inbox {
	int listener;
	int epoll_fd;
	GQueue connections; /* descriptors, oldest first */
	uint64_t token;
	char *path;
	char *address;
	inbox_handler *handler;
	void *context;
};

static int bind_to(int listener, const char *path)
{
	struct sockaddr_un address = { .sun_family = AF_UNIX };
	size_t length = g_strlcpy(address.sun_path, path, sizeof(address.sun_path));

	if (length >= sizeof(address.sun_path))
		return -ENAMETOOLONG;
	if (path[0] == '@')
		address.sun_path[0] = '\0';
	if (bind(listener, (struct sockaddr *)&address,
		 offsetof(struct sockaddr_un, sun_path) + length))
		return -errno;
	/* A descendant may have become another user; the token keeps strangers out. */
	if (path[0] != '@')
		chmod(path, 0666);
	return 0;
}

/*
 * A pathname still works from another network namespace, and /tmp for every user, which $TMPDIR
 * may not. Where that cannot be written, an abstract name needs no file system.
 */
static int listen_somewhere(struct inbox *inbox, uint64_t name)
{
	static const char *const places[] = { "/tmp/", "@" };
	int err = 0;

	for (size_t i = 0; i < G_N_ELEMENTS(places); i++) {
		inbox->path = g_strdup_printf("%saccountd-%016" PRIx64, places[i], name);
		err = bind_to(inbox->listener, inbox->path);
		if (!err)
			return listen(inbox->listener, BACKLOG) != 0 ? -errno : 0;
		g_clear_pointer(&inbox->path, g_free);
	}
	return err;
}

static void poll_for(struct inbox *inbox, int fd)
{
	epoll_ctl(inbox->epoll_fd, EPOLL_CTL_ADD, fd, &(struct epoll_event){ .events = EPOLLIN });
}

struct inbox *inbox_open(inbox_handler *handler, void *context)
{
	struct inbox *inbox = g_new0(struct inbox, 1);
	uint64_t secrets[2] = { 0 };
	int err;

	inbox->handler = handler;
	inbox->context = context;
	inbox->epoll_fd = epoll_create1(EPOLL_CLOEXEC);
	inbox->listener = socket(AF_UNIX, SOCK_SEQPACKET | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
	if (inbox->epoll_fd < 0 || inbox->listener < 0 ||
	    getrandom(secrets, sizeof(secrets), 0) < 0)
		err = -errno;
	else
		err = listen_somewhere(inbox, secrets[0]);
	if (err) {
		diag_error("cannot open a socket for the command's pages: %s", strerror(-err));
		inbox_close(inbox);
		return NULL;
	}
	poll_for(inbox, inbox->listener);
	inbox->token = secrets[1];
	inbox->address = g_strdup_printf("%016" PRIx64 ":%s", inbox->token, inbox->path);
	return inbox;
}

void inbox_close(struct inbox *inbox)
{
	if (inbox->path && inbox->path[0] != '@')
		unlink(inbox->path);
	while (!g_queue_is_empty(&inbox->connections))
		close(GPOINTER_TO_INT(g_queue_pop_head(&inbox->connections)));
	close(inbox->listener);
	close(inbox->epoll_fd);
	g_free(inbox->path);
	g_free(inbox->address);
	g_free(inbox);
}

const char *inbox_address(const struct inbox *inbox)
{
	return inbox->address;
}

int inbox_fd(const struct inbox *inbox)
{
	return inbox->epoll_fd;
}

/* Returns false if the sender has yet to send. */
static bool receive(struct inbox *inbox, int connection)
{
	struct handoff_message message;
	union {
		struct cmsghdr header;
		char bytes[CMSG_LEN(sizeof(int))];
	} control = { 0 };
	struct iovec data = { &message, sizeof(message) };
	/* With room for one descriptor exactly, the kernel discards any others. */
	struct msghdr header = { .msg_iov = &data,
				 .msg_iovlen = 1,
				 .msg_control = &control,
				 .msg_controllen = sizeof(control.bytes) };
	ssize_t length = recvmsg(connection, &header, MSG_DONTWAIT | MSG_CMSG_CLOEXEC);
	struct ucred peer = { 0 };
	int segment_fd = -1;

	if (length < 0)
		return errno != EAGAIN;
	if (header.msg_controllen >= sizeof(control.bytes) &&
	    control.header.cmsg_type == SCM_RIGHTS)
		memcpy(&segment_fd, CMSG_DATA(&control.header), sizeof(segment_fd));
	getsockopt(connection, SOL_SOCKET, SO_PEERCRED, &peer, &(socklen_t){ sizeof(peer) });
	if (length == sizeof(message) && message.token == inbox->token && peer.pid > 0)
		inbox->handler(inbox->context, peer.pid, &message, segment_fd);
	else if (segment_fd >= 0)
		close(segment_fd);
	return true;
}

static void receive_all(struct inbox *inbox)
{
	for (GList *link = inbox->connections.head, *next; link; link = next) {
		int connection = GPOINTER_TO_INT(link->data);

		next = link->next;
		if (receive(inbox, connection) || inbox->connections.length > MAX_SILENT) {
			epoll_ctl(inbox->epoll_fd, EPOLL_CTL_DEL, connection, NULL);
			close(connection);
			g_queue_delete_link(&inbox->connections, link);
		}
	}
}

/* Looks first, because accept4() makes and destroys a socket even when nobody is there. */
static int accept_waiting(const struct inbox *inbox)
{
	struct pollfd waiting = { .fd = inbox->listener, .events = POLLIN };

	if (poll(&waiting, 1, 0) == 0)
		return -1;
	return accept4(inbox->listener, NULL, NULL, SOCK_NONBLOCK | SOCK_CLOEXEC);
}

void inbox_drain(struct inbox *inbox)
{
	/*
	 * A thread connects again only after it has sent, so reading the older connections after
	 * each accept keeps its order. The bound covers all that can have been waiting.
	 */
	for (int i = 0; i <= BACKLOG; i++) {
		int connection = accept_waiting(inbox);

		if (connection >= 0) {
			poll_for(inbox, connection);
			g_queue_push_tail(&inbox->connections, GINT_TO_POINTER(connection));
		}
		receive_all(inbox);
		if (connection < 0)
			break;
	}
}
