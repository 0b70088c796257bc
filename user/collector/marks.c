#include "collector/marks.h"

#include <errno.h>
#include <glib-unix.h>
#include <stdio.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>
#include <unistd.h>

#include "target/proc_stat.h"

enum { COLLECTORS_PER_PID = 8, MAX_ANCESTORS = 256, REPLY_TIMEOUT_S = 10 };

struct request {
	int32_t pid;
	char label[MARKS_LABEL_BYTES + 1];
};
_Static_assert(sizeof(struct request) == 68, "wire format");

struct marks {
	int fd;
	guint source;
	marks_handler *handler;
	void *context;
};

/* Calls bind() or connect() with the name of one collector of a pid. */
static int use_name(int fd, bool listen, pid_t pid, int slot)
{
	struct sockaddr_un address = { .sun_family = AF_UNIX };
	struct stat pids = { 0 };

	stat("/proc/self/ns/pid", &pids);

	socklen_t length =
		offsetof(struct sockaddr_un, sun_path) + 1 +
		snprintf(address.sun_path + 1, sizeof(address.sun_path) - 1,
			 "accountd/mark/1/%lu/%d/%d", (unsigned long)pids.st_ino, pid, slot);

	return listen ? bind(fd, (struct sockaddr *)&address, length)
		      : connect(fd, (struct sockaddr *)&address, length);
}

/* SO_PASSCRED also gives a sender the name that the reply goes to. */
static int open_socket(int flags)
{
	int fd = socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC | flags, 0);

	if (fd >= 0)
		setsockopt(fd, SOL_SOCKET, SO_PASSCRED, &(int){ 1 }, sizeof(int));
	return fd;
}

static bool may_mark(uid_t sender, pid_t pid)
{
	g_autofree char *path = g_strdup_printf("/proc/%d", pid);
	struct stat owner;

	return sender == 0 || sender == geteuid() ||
	       (stat(path, &owner) == 0 && owner.st_uid == sender);
}

static gboolean on_request(int fd, GIOCondition condition, void *context)
{
	struct marks *marks = context;
	struct request request;
	struct sockaddr_un sender;
	struct ucred credentials;
	union {
		struct cmsghdr header;
		char bytes[CMSG_SPACE(sizeof(struct ucred))];
	} control = { 0 };
	struct iovec data = { &request, sizeof(request) };
	struct msghdr header = { &sender, sizeof(sender), &data, 1, &control, sizeof(control), 0 };
	int32_t reply = -EPERM;

	(void)condition;
	if (recvmsg(fd, &header, 0) != sizeof(request) ||
	    control.header.cmsg_type != SCM_CREDENTIALS)
		return G_SOURCE_CONTINUE;
	memcpy(&credentials, CMSG_DATA(&control.header), sizeof(credentials));
	request.label[MARKS_LABEL_BYTES] = '\0';
	if (may_mark(credentials.uid, request.pid))
		reply = marks->handler(marks->context, request.pid, request.label) ? 0 : -ESRCH;
	sendto(fd, &reply, sizeof(reply), MSG_NOSIGNAL, (struct sockaddr *)&sender,
	       header.msg_namelen);
	return G_SOURCE_CONTINUE;
}

struct marks *marks_listen(pid_t pid, marks_handler *handler, void *context)
{
	int fd = open_socket(SOCK_NONBLOCK);

	for (int slot = 0; fd >= 0 && slot < COLLECTORS_PER_PID; slot++) {
		if (use_name(fd, true, pid, slot) != 0)
			continue;

		struct marks *marks = g_new(struct marks, 1);

		*marks = (struct marks){ fd, g_unix_fd_add(fd, G_IO_IN, on_request, marks), handler,
					 context };
		return marks;
	}
	if (fd >= 0)
		close(fd);
	return NULL;
}

void marks_close(struct marks *marks)
{
	g_source_remove(marks->source);
	close(marks->fd);
	g_free(marks);
}

static int ask(pid_t listener, int slot, const struct request *request)
{
	struct timeval timeout = { .tv_sec = REPLY_TIMEOUT_S };
	int fd = open_socket(0);
	int32_t reply = -ESRCH;

	if (fd < 0)
		return -errno;
	setsockopt(fd, SOL_SOCKET, SO_SNDTIMEO, &timeout, sizeof(timeout));
	setsockopt(fd, SOL_SOCKET, SO_RCVTIMEO, &timeout, sizeof(timeout));
	if (use_name(fd, false, listener, slot) == 0 &&
	    (send(fd, request, sizeof(*request), MSG_NOSIGNAL) < 0 ||
	     recv(fd, &reply, sizeof(reply), 0) < 0))
		reply = -ETIMEDOUT;
	close(fd);
	return reply;
}

int marks_send(pid_t pid, const char *label)
{
	struct request request = { .pid = pid };
	struct proc_stat stat;
	int outcome = -ESRCH;

	g_strlcpy(request.label, label, sizeof(request.label));
	for (int depth = 0; depth < MAX_ANCESTORS && proc_stat_read(pid, &stat) == 0; depth++) {
		for (int slot = 0; slot < COLLECTORS_PER_PID; slot++) {
			int err = ask(pid, slot, &request);

			if (outcome != 0 && err != -ESRCH)
				outcome = err;
		}
		pid = stat.ppid;
	}
	return outcome;
}
