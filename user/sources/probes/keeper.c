#include "sources/probes/keeper.h"

#include <bpf/bpf.h>
#include <errno.h>
#include <linux/perf_event.h>
#include <poll.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/clock.h"
#include "sources/probes/limiter.h"
#include "target/proc_stat.h"

/* How long a busy target may stay probed past its budget while the collector is stopped. */
enum { CHECK_MS = 20 };

/* The kernel's interface to uprobe_multi, which libbpf 1.1 and Linux 6.1's headers lack. */
enum { UPROBE_MULTI_RETURN = 1, PERF_UPROBE_RETURN = 1 };

struct multi_link_attributes {
	uint32_t program_fd;
	uint32_t target_fd;
	uint32_t attach_type;
	uint32_t link_flags;
	uint64_t path;
	uint64_t offsets;
	uint64_t semaphore_offsets;
	uint64_t cookies;
	uint32_t count;
	uint32_t flags;
	uint32_t pid;
	uint32_t unused;
};
_Static_assert(sizeof(struct multi_link_attributes) == 64, "wire format");

/* The keeper's side of one struct links. Each has a thread. */
struct held_links {
	int socket;
	enum link_kind kind;
	pid_t thread;
	void *map; /* of the meter; NULL if there is none */
	size_t map_bytes;
	struct wire_meter *meter;
	GArray *fds; /* int */
};

/* Returns false at the end of the file. A descriptor that did not come is -1. */
static bool receive(int socket, struct keeper_request *request, int fds[2])
{
	_Alignas(struct cmsghdr) char control[CMSG_SPACE(2 * sizeof(int))];
	struct msghdr message = { .msg_iov = &(struct iovec){ request, sizeof(*request) },
				  .msg_iovlen = 1,
				  .msg_control = control,
				  .msg_controllen = sizeof(control) };

	if (TEMP_FAILURE_RETRY(recvmsg(socket, &message, 0)) != sizeof(*request))
		return false;

	const struct cmsghdr *rights = CMSG_FIRSTHDR(&message);

	fds[0] = fds[1] = -1;
	if (rights)
		memcpy(fds, CMSG_DATA(rights),
		       MIN(rights->cmsg_len - CMSG_LEN(0), 2 * sizeof(int)));
	return request->count <= KEEPER_MAX_POINTS;
}

static int hold(struct held_links *links, int fd)
{
	if (fd < 0)
		return -errno;
	g_array_append_val(links->fds, fd);
	return 0;
}

static int attach_multi(struct held_links *links, const struct keeper_request *request, int program,
			const char *path)
{
	struct multi_link_attributes attributes = {
		.program_fd = program,
		.attach_type = LINKS_ATTACH_UPROBE_MULTI,
		.path = (uintptr_t)path,
		.offsets = (uintptr_t)request->offsets,
		.cookies = (uintptr_t)request->cookies,
		.count = request->count,
		.flags = request->moment == LINK_AT_RETURN ? UPROBE_MULTI_RETURN : 0,
		.pid = links->thread,
	};

	return hold(links, syscall(SYS_bpf, BPF_LINK_CREATE, &attributes, sizeof(attributes)));
}

static int attach_perf(struct held_links *links, const struct keeper_request *request, int program,
		       const char *path)
{
	g_autofree char *type = NULL;
	int error =
		g_file_get_contents(LINKS_UPROBE_DEVICE "/type", &type, NULL, NULL) ? 0 : -ENODEV;

	for (unsigned i = 0; !error && i < request->count; i++) {
		struct perf_event_attr attributes = {
			.type = strtoul(type, NULL, 10),
			.size = sizeof(attributes),
			.config = request->moment == LINK_AT_RETURN ? PERF_UPROBE_RETURN : 0,
			.uprobe_path = (uintptr_t)path,
			.probe_offset = request->offsets[i],
		};
		struct bpf_link_create_opts options = { .sz = sizeof(options),
							.perf_event.bpf_cookie =
								request->cookies[i] };
		int event = syscall(SYS_perf_event_open, &attributes, links->thread, -1, -1, 0);

		if (event < 0)
			return -errno;
		error = hold(links, bpf_link_create(program, event, BPF_PERF_EVENT, &options));
		close(event); /* the link holds it */
	}
	return error;
}

static void reply(const struct held_links *links, int error, double start_cpu_s)
{
	struct keeper_reply message = { error, clock_thread_cpu_s() - start_cpu_s };

	send(links->socket, &message, sizeof(message), MSG_NOSIGNAL);
}

/* Returns false once the collector has closed its end. */
static bool serve_request(struct held_links *links, double start_cpu_s)
{
	struct keeper_request request;
	char path[32];
	int fds[2];

	if (!receive(links->socket, &request, fds))
		return false;
	/* The descriptor reaches a file that is deleted, or in another mount namespace. */
	snprintf(path, sizeof(path), "/proc/self/fd/%d", fds[1]);

	int error = (links->kind == LINKS_MULTI ? attach_multi : attach_perf)(links, &request,
									      fds[0], path);

	close(fds[0]);
	close(fds[1]);
	reply(links, error, start_cpu_s);
	return true;
}

/*
 * Probes that are metered and within their budget can stay while the collector is stopped. Any
 * others are waiting for it to act: to arm the meter, to detach them, or to clear the breakpoints
 * that a forked child inherited.
 */
static bool must_abandon(const struct held_links *links)
{
	const volatile struct wire_meter *meter = links->meter;
	struct proc_stat collector;

	if (meter && meter->armed && !meter->overdrawn &&
	    (links->kind == LINKS_PERF || meter->forks == meter->cleared_forks))
		return false;
	return proc_stat_read(getppid(), &collector) == 0 && collector.stopped;
}

static void *close_link(void *fd)
{
	close(*(int *)fd);
	return NULL;
}

/*
 * Closing a uprobe_multi link removes its probes and then waits for a grace period, so those are
 * closed in parallel. The kernel closes perf events one at a time in any case.
 */
static void detach(const struct held_links *links)
{
	g_autoptr(GPtrArray) threads =
		g_ptr_array_new_with_free_func((GDestroyNotify)(void *)g_thread_join);

	for (guint i = links->fds->len; i-- > 0;) {
		int *fd = &g_array_index(links->fds, int, i);
		GThread *thread = i && links->kind == LINKS_MULTI
					  ? g_thread_try_new("detach", close_link, fd, NULL)
					  : NULL;

		if (thread)
			g_ptr_array_add(threads, thread);
		else
			close_link(fd);
	}
}

static void keep(void *data, void *unused)
{
	struct held_links *links = data;
	double start_cpu_s = clock_thread_cpu_s();
	struct pollfd request = { .fd = links->socket, .events = POLLIN };

	(void)unused;
	limiter_set_urgent(true);
	for (bool wanted = true; wanted;) {
		if (poll(&request, 1, CHECK_MS) > 0) {
			wanted = serve_request(links, start_cpu_s);
		} else if (must_abandon(links)) {
			if (links->meter)
				links->meter->abandoned = 1;
			reply(links, -EINTR, start_cpu_s);
			wanted = false;
		}
	}
	detach(links);
	reply(links, 0, start_cpu_s);
	close(links->socket);
	if (links->map)
		munmap(links->map, links->map_bytes);
	g_array_unref(links->fds);
	g_free(links);
}

static struct held_links *open_links(const struct keeper_request *request, int socket, int map_fd)
{
	struct held_links links = { socket, request->kind, request->thread,
				    .map_bytes = request->meter_offset + sizeof(struct wire_meter),
				    .fds = g_array_new(false, false, sizeof(int)) };
	void *map = mmap(NULL, links.map_bytes, PROT_READ | PROT_WRITE, MAP_SHARED, map_fd, 0);

	/* To the kernel, no thread means every process on the host. */
	g_assert(request->thread > 0);
	if (map != MAP_FAILED) {
		links.map = map;
		links.meter = G_STRUCT_MEMBER_P(map, request->meter_offset);
	}
	close(map_fd);
	return g_memdup2(&links, sizeof(links));
}

int keeper_main(void)
{
	GThreadPool *threads = g_thread_pool_new(keep, NULL, -1, false, NULL);
	struct keeper_request request;
	int fds[2];

	prctl(PR_SET_NAME, KEEPER_NAME);
	while (receive(STDIN_FILENO, &request, fds))
		g_thread_pool_push(threads, open_links(&request, fds[0], fds[1]), NULL);
	g_thread_pool_free(threads, false, true);
	return 0;
}
