#include "sources/probes/links.h"

#include <errno.h>
#include <poll.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

#include "base/diag.h"
#include "base/helper.h"
#include "sources/probes/keeper.h"

struct links {
	int socket; /* to the keeper; -1 if there is none */
	int error;  /* why the probes are gone, or 0 */
};

__attribute__((format(printf, 2, 0))) static int log_libbpf(enum libbpf_print_level level,
							    const char *format, va_list args)
{
	if (level == LIBBPF_DEBUG)
		return 0;

	g_autofree char *text = g_strdup_vprintf(format, args);
	g_auto(GStrv) lines = g_strsplit(g_strchomp(text), "\n", -1);

	for (char **line = lines; *line; line++)
		diag_verbose("%s", *line);
	return 0;
}

int links_load(enum link_kind kind, struct bpf_object_skeleton *skeleton)
{
	libbpf_set_print(log_libbpf);
	for (int i = 0; kind == LINKS_MULTI && i < skeleton->prog_cnt; i++)
		bpf_program__set_expected_attach_type(
			*skeleton->progs[i].prog, (enum bpf_attach_type)LINKS_ATTACH_UPROBE_MULTI);
	return bpf_object__load_skeleton(skeleton);
}

/* The second descriptor may be -1. */
static bool send_request(int socket, struct keeper_request *request, int first_fd, int second_fd)
{
	int fds[] = { first_fd, second_fd };
	size_t fd_bytes = second_fd < 0 ? sizeof(int) : sizeof(fds);
	_Alignas(struct cmsghdr) char control[CMSG_SPACE(sizeof(fds))] = { 0 };
	struct msghdr message = { .msg_iov = &(struct iovec){ request, sizeof(*request) },
				  .msg_iovlen = 1,
				  .msg_control = control,
				  .msg_controllen = sizeof(control) };
	struct cmsghdr *rights = CMSG_FIRSTHDR(&message);

	*rights = (struct cmsghdr){ CMSG_LEN(fd_bytes), SOL_SOCKET, SCM_RIGHTS };
	memcpy(CMSG_DATA(rights), fds, fd_bytes);
	return TEMP_FAILURE_RETRY(sendmsg(socket, &message, MSG_NOSIGNAL)) > 0;
}

/* Starts the keeper on first use, and again if it has been killed. */
static void hand_to_keeper(struct keeper_request *request, int socket, int map_fd)
{
	static GMutex lock;
	static int keeper = -1;
	g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&lock);

	if (keeper >= 0 && send_request(keeper, request, socket, map_fd))
		return;
	if (keeper >= 0)
		close(keeper);
	keeper = helper_start(KEEPER_NAME);
	if (keeper >= 0)
		send_request(keeper, request, socket, map_fd);
	else
		diag_verbose("cannot start " KEEPER_NAME ": %s", g_strerror(-keeper));
}

struct links *links_new(enum link_kind kind, pid_t thread, const struct bpf_map *meter_map,
			size_t meter_offset)
{
	struct keeper_request request = { kind, thread, meter_offset, .count = 0 };
	struct links links = { .socket = -1 };
	int ends[2];

	if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends)) {
		links.error = -errno;
	} else {
		hand_to_keeper(&request, ends[1], meter_map ? bpf_map__fd(meter_map) : -1);
		close(ends[1]);
		links.socket = ends[0];
	}
	return g_memdup2(&links, sizeof(links));
}

static struct keeper_reply read_reply(const struct links *links)
{
	struct keeper_reply reply;
	ssize_t got;

	/* ECONNRESET means that the keeper left a request unread. Its replies still follow. */
	do
		got = recv(links->socket, &reply, sizeof(reply), 0);
	while (got < 0 && (errno == EINTR || errno == ECONNRESET));
	return got == sizeof(reply) ? reply : (struct keeper_reply){ .error = -ECHILD };
}

int links_add(struct links *links, const struct bpf_program *program, enum link_moment moment,
	      int file, const GArray *points)
{
	for (guint done = 0; !links->error && done < points->len; done += KEEPER_MAX_POINTS) {
		struct keeper_request request = {
			.moment = moment, .count = MIN(points->len - done, KEEPER_MAX_POINTS)
		};

		for (guint i = 0; i < request.count; i++) {
			const struct point *point = &g_array_index(points, struct point, done + i);

			request.offsets[i] = point->offset;
			request.cookies[i] = point->probe.cookie;
		}

		bool sent = send_request(links->socket, &request, bpf_program__fd(program), file);

		if (sent)
			links->error = read_reply(links).error;
		else if (!links_check(links))
			links->error = -ECHILD;
	}
	return links->error;
}

int links_check(struct links *links)
{
	if (!links->error && poll(&(struct pollfd){ links->socket, POLLIN, 0 }, 1, 0) > 0)
		links->error = read_reply(links).error;
	return links->error;
}

void links_detach(struct links *links)
{
	shutdown(links->socket, SHUT_WR);
}

double links_close(struct links *links)
{
	double cpu_s = 0;

	links_detach(links);
	for (struct keeper_reply reply; (reply = read_reply(links)).error != -ECHILD;)
		cpu_s = reply.cpu_s;
	close(links->socket);
	g_free(links);
	return cpu_s;
}
