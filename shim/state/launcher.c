#include "state/launcher.h"

#include <string.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/un.h>
#include <unistd.h>

#include "base/kernel.h"
#include "base/libc.h"

enum { TOKEN_DIGITS = 16 };

static uint64_t token;
static struct sockaddr_un address;
static size_t address_bytes; /* 0 with no launcher */

void launcher_configure(const char *setting)
{
	if (!setting || strspn(setting, "0123456789abcdefABCDEF") != TOKEN_DIGITS ||
	    setting[TOKEN_DIGITS] != ':')
		return;

	const char *path = setting + TOKEN_DIGITS + 1;
	size_t length = strlen(path);

	if (length == 0 || length > sizeof(address.sun_path))
		return;
	token = libc_strtoull(setting, NULL, 16);
	address.sun_family = AF_UNIX;
	memcpy(address.sun_path, path, length);
	if (path[0] == '@')
		address.sun_path[0] = '\0';
	address_bytes = offsetof(struct sockaddr_un, sun_path) + length;
}

bool launcher_present(void)
{
	return address_bytes > 0;
}

static bool deliver(enum handoff_kind kind, int value, const char *name, unsigned lacks, int fd)
{
	struct handoff_message message = { .token = token,
					   .version = HANDOFF_VERSION,
					   .kind = kind,
					   .value = value,
					   .lacks = lacks,
					   .sender_pid = (int32_t)syscall(SYS_getpid) };
	struct iovec part = { &message, sizeof(message) };
	struct msghdr packet = { .msg_iov = &part, .msg_iovlen = 1 };
	union {
		struct cmsghdr header;
		char space[CMSG_SPACE(sizeof(fd))];
	} control = { .space = { 0 } };
	size_t length = strlen(name);
	size_t kept = length < sizeof(message.name) ? length : sizeof(message.name) - 1;

	memcpy(message.name, name + length - kept, kept);
	if (fd >= 0) {
		control.header.cmsg_len = CMSG_LEN(sizeof(fd));
		control.header.cmsg_level = SOL_SOCKET;
		control.header.cmsg_type = SCM_RIGHTS;
		memcpy(CMSG_DATA(&control.header), &fd, sizeof(fd));
		packet.msg_control = &control;
		packet.msg_controllen = sizeof(control);
	}

	long peer = syscall(SYS_socket, AF_UNIX, SOCK_SEQPACKET | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);

	if (peer < 0)
		return false;

	bool sent = syscall(SYS_connect, peer, &address, address_bytes) == 0 &&
		    syscall(SYS_sendmsg, peer, &packet, MSG_NOSIGNAL) == (long)sizeof(message);

	syscall(SYS_close, peer);
	return sent;
}

bool launcher_send_segment(int fd, int err)
{
	char comm[16 + 1] = "";

	if (!launcher_present())
		return true;
	if (kernel_confined())
		return false;
	syscall(SYS_prctl, PR_GET_NAME, comm, 0L, 0L, 0L);
	return deliver(fd < 0 ? HANDOFF_NO_SEGMENT : HANDOFF_SEGMENT, err, comm, 0, fd);
}

bool launcher_send(enum handoff_kind kind, int value, const char *name, unsigned lacks)
{
	return !launcher_present() || (!kernel_confined() && deliver(kind, value, name, lacks, -1));
}
