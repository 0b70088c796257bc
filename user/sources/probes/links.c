#include "sources/probes/links.h"

#include <errno.h>
#include <stdio.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/diag.h"

/* The kernel's interface to uprobe_multi, which libbpf 1.1 and Linux 6.1's headers lack. */
enum { ATTACH_UPROBE_MULTI = 48, UPROBE_MULTI_RETURN = 1 };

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

struct links {
	enum link_kind kind;
	pid_t thread;
	GArray *multi_fds;     /* int */
	GPtrArray *perf_links; /* struct bpf_link */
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
		bpf_program__set_expected_attach_type(*skeleton->progs[i].prog,
						      (enum bpf_attach_type)ATTACH_UPROBE_MULTI);
	return bpf_object__load_skeleton(skeleton);
}

struct links *links_new(enum link_kind kind, pid_t thread)
{
	struct links *links = g_new(struct links, 1);

	/* To the kernel, no thread means every process on the host. */
	g_assert(thread > 0);
	*links = (struct links){ kind, thread, g_array_new(false, false, sizeof(int)),
				 g_ptr_array_new() };
	return links;
}

static int add_multi(struct links *links, const struct bpf_program *program,
		     enum link_moment moment, const char *path, const GArray *points)
{
	g_autofree uint64_t *offsets = g_new(uint64_t, points->len);
	g_autofree uint64_t *cookies = g_new(uint64_t, points->len);
	struct multi_link_attributes attributes = {
		.program_fd = bpf_program__fd(program),
		.attach_type = ATTACH_UPROBE_MULTI,
		.path = (uintptr_t)path,
		.offsets = (uintptr_t)offsets,
		.cookies = (uintptr_t)cookies,
		.count = points->len,
		.flags = moment == LINK_AT_RETURN ? UPROBE_MULTI_RETURN : 0,
		.pid = links->thread,
	};

	for (guint i = 0; i < points->len; i++) {
		offsets[i] = g_array_index(points, struct point, i).offset;
		cookies[i] = g_array_index(points, struct point, i).probe.cookie;
	}

	int fd = syscall(SYS_bpf, BPF_LINK_CREATE, &attributes, sizeof(attributes));

	if (fd < 0)
		return -errno;
	g_array_append_val(links->multi_fds, fd);
	return 0;
}

static int add_perf(struct links *links, const struct bpf_program *program, enum link_moment moment,
		    const char *path, const GArray *points)
{
	for (guint i = 0; i < points->len; i++) {
		const struct point *point = &g_array_index(points, struct point, i);
		struct bpf_uprobe_opts options = { .sz = sizeof(options),
						   .bpf_cookie = point->probe.cookie,
						   .retprobe = moment == LINK_AT_RETURN };
		struct bpf_link *link = bpf_program__attach_uprobe_opts(
			program, links->thread, path, point->offset, &options);

		if (!link)
			return -errno;
		g_ptr_array_add(links->perf_links, link);
	}
	return 0;
}

int links_add(struct links *links, const struct bpf_program *program, enum link_moment moment,
	      int file, const GArray *points)
{
	char path[32];

	if (!points->len)
		return 0;
	/* The descriptor reaches a file that is deleted, or in another mount namespace. */
	snprintf(path, sizeof(path), "/proc/self/fd/%d", file);
	return (links->kind == LINKS_MULTI ? add_multi : add_perf)(links, program, moment, path,
								   points);
}

static void *close_link(void *fd)
{
	close(*(int *)fd);
	return NULL;
}

/* A close removes its probes and then waits for a grace period, so all are closed in parallel. */
static void close_together(GArray *fds)
{
	g_autoptr(GPtrArray) threads =
		g_ptr_array_new_with_free_func((GDestroyNotify)(void *)g_thread_join);

	for (guint i = fds->len; i-- > 0;) {
		int *fd = &g_array_index(fds, int, i);
		GThread *thread = i ? g_thread_try_new("detach", close_link, fd, NULL) : NULL;

		if (thread)
			g_ptr_array_add(threads, thread);
		else
			close_link(fd);
	}
}

void links_close(struct links *links)
{
	close_together(links->multi_fds);
	for (guint i = links->perf_links->len; i-- > 0;)
		bpf_link__destroy(links->perf_links->pdata[i]);
	g_array_unref(links->multi_fds);
	g_ptr_array_unref(links->perf_links);
	g_free(links);
}
