#include "sources/probes/sleepers.h"

#include <dirent.h>
#include <stdlib.h>
#include <sys/syscall.h>
#include <unistd.h>

GArray *sleepers_list_threads(const struct target *target)
{
	GArray *threads = g_array_new(false, false, sizeof(pid_t));
	int fd = target_open_proc(target, "task");
	DIR *folder = fd < 0 ? NULL : fdopendir(fd);

	for (const struct dirent *entry; folder && (entry = readdir(folder));) {
		pid_t thread = (pid_t)strtol(entry->d_name, NULL, 10);

		if (thread > 0)
			g_array_append_val(threads, thread);
	}
	if (folder)
		closedir(folder);
	return threads;
}

/* On x86-64 the control block begins at the thread pointer, with a word that points to itself. */
static uint64_t search_below(const struct target *target, uint64_t list)
{
	uint64_t words[128];

	if (target_read(target, list - sizeof(words), words, sizeof(words)) != sizeof(words))
		return 0;
	for (size_t i = G_N_ELEMENTS(words); i-- > 0;) {
		if (words[i] == list - sizeof(words) + i * sizeof(words[0]))
			return words[i];
	}
	return 0;
}

/*
 * On arm64 the control block ends at the thread pointer. The word there points to the thread's
 * table of thread-local blocks, and the first of those blocks comes just after that word.
 */
static uint64_t search_above(const struct target *target, uint64_t list)
{
	enum { HEADER_BYTES = 16, MAX_PADDING_BYTES = 256, FIRST_BLOCK_OFFSET = 16 };
	uint64_t words[384], start = list / HEADER_BYTES * HEADER_BYTES, block;
	ssize_t bytes = target_read(target, start, words, sizeof(words));

	for (ssize_t i = 0; i + 1 < bytes / (ssize_t)sizeof(*words); i += 2) {
		uint64_t pointer = start + i * sizeof(*words);

		if (words[i] && !words[i + 1] &&
		    target_read(target, words[i] + FIRST_BLOCK_OFFSET, &block, sizeof(block)) ==
			    sizeof(block) &&
		    block - (pointer + HEADER_BYTES) < MAX_PADDING_BYTES)
			return pointer;
	}
	return 0;
}

/*
 * Only ptrace, which stops a thread, can read its thread pointer. But glibc registers a list of
 * robust futexes that lies in the thread's control block, which is next to it. A wrong result does
 * no harm, because the BPF program compares it with the real one. Returns 0 if none is found.
 */
static uint64_t find_thread_pointer(const struct target *target, pid_t thread)
{
	uint64_t list;
	size_t list_bytes;

	if (syscall(SYS_get_robust_list, thread, &list, &list_bytes))
		return 0;

	uint64_t pointer = search_below(target, list);

	return pointer ? pointer : search_above(target, list);
}

/*
 * A thread in a system call is not between counting a call and making it, unless a signal handler
 * interrupted it there. Garbage collectors park threads in just that way, in sigsuspend().
 */
static bool is_asleep(const struct target *target, pid_t thread)
{
	g_autofree char *name = g_strdup_printf("task/%d/syscall", thread);
	g_autofree char *call = NULL;

	return target_read_proc(target, name, &call) == 0 && g_ascii_isdigit(call[0]) &&
	       strtol(call, NULL, 10) != SYS_rt_sigsuspend;
}

void sleepers_read(const struct target *target, struct wire_window *window)
{
	g_autoptr(GArray) threads = sleepers_list_threads(target);

	for (guint i = 0; i < MIN(threads->len, WIRE_MAX_SLEEPERS); i++) {
		pid_t thread = g_array_index(
			threads, pid_t, (window->number * WIRE_MAX_SLEEPERS + i) % threads->len);
		uint64_t pointer = find_thread_pointer(target, thread);
		struct wire_sleeper sleeper = { thread, pointer + window->calls_tls_offset, 0 };

		/* In this order, every call in the count is known to have reached the allocator. */
		if (pointer &&
		    target_read(target, sleeper.counter_address, &sleeper.forwarded,
				sizeof(sleeper.forwarded)) == sizeof(sleeper.forwarded) &&
		    is_asleep(target, thread))
			window->sleepers[i] = sleeper;
	}
}
