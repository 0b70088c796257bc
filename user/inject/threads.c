#include "inject/threads.h"

#include <errno.h>
#include <linux/seccomp.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>

#define BIT(signal) (UINT64_C(1) << ((signal)-1))

static const int ring_signals[] = { SIGURG, SIGWINCH, SIGPIPE, SIGCHLD };
static const uint64_t IGNORED_BY_DEFAULT = BIT(SIGURG) | BIT(SIGWINCH) | BIT(SIGCHLD);

static uint64_t field(const char *status, const char *label, int base)
{
	const char *at = strstr(status, label);

	return at ? strtoull(at + strlen(label), NULL, base) : 0;
}

static bool refuse_for_tracer(pid_t tracer, struct objection *objection)
{
	g_autofree char *comm = wait_read_proc(tracer, "comm");

	return refuse(objection, "detach that debugger or tracer first",
		      "process %d (%s) is tracing it", tracer, g_strchomp(comm));
}

/* The shim will run on every thread, and only the filters of the one that is stopped are read. */
static bool check_thread(const char *status, const char *first_status, struct objection *objection)
{
	pid_t tracer = (pid_t)field(status, "\nTracerPid:", 10);

	if (tracer)
		return refuse_for_tracer(tracer, objection);
	if (strstr(status, "\nState:\tT"))
		return refuse(objection, "let it continue first", "it is stopped");
	if (field(status, "\nSeccomp:", 10) == SECCOMP_MODE_STRICT)
		return refuse(objection, "watch it without --inject",
			      "it is in strict seccomp mode, in which loading a library is fatal");
	if (field(status, "\nSeccomp_filters:", 10) !=
	    field(first_status, "\nSeccomp_filters:", 10))
		return refuse(objection, "watch it without --inject",
			      "its threads have different seccomp filters");
	return true;
}

static int most_suitable_first(const void *a, const void *b)
{
	return (int)((const struct candidate *)a)->wait - (int)((const struct candidate *)b)->wait;
}

bool threads_list(const struct target *target, struct thread_list *list,
		  struct objection *objection)
{
	g_autofree char *path = g_strdup_printf("/proc/%d/task", target_pid(target));
	g_autoptr(GDir) tasks = g_dir_open(path, 0, NULL);
	g_autofree char *first = NULL;

	*list = (struct thread_list){ g_array_new(FALSE, FALSE, sizeof(struct candidate)), 0,
				      false };
	for (const char *name; tasks && (name = g_dir_read_name(tasks));) {
		pid_t tid = (pid_t)strtol(name, NULL, 10);
		g_autofree char *status = wait_read_proc(tid, "status");

		/* A thread that is ending has no memory left. */
		if (!strstr(status, "\nVmSize:"))
			continue;
		if (!first)
			first = g_strdup(status);
		if (!check_thread(status, first, objection))
			return false;

		struct candidate candidate = { tid, wait_look(tid),
					       field(status, "\nSigBlk:", 16) };

		/* A thread that sleeps uninterruptibly would not stop until it woke. */
		if (strstr(status, "\nState:\tD"))
			candidate.wait = MAX(candidate.wait, WAIT_UNSUITABLE);
		g_array_append_val(list->candidates, candidate);
	}
	if (!first || !target_alive(target))
		return refuse_for_error(objection, -ESRCH);
	g_array_sort(list->candidates, most_suitable_first);
	list->has_filter = field(first, "\nSeccomp:", 10) == SECCOMP_MODE_FILTER;
	list->ignored_signals = field(first, "\nSigIgn:", 16) |
				(IGNORED_BY_DEFAULT & ~field(first, "\nSigCgt:", 16));
	return threads_ring_signal(list, &(struct candidate){ 0 }) ||
	       refuse(objection, "watch it without --inject",
		      "it handles SIGURG, SIGWINCH, SIGPIPE and SIGCHLD, one of which injection "
		      "needs it to ignore");
}

void threads_clear(struct thread_list *list)
{
	g_clear_pointer(&list->candidates, g_array_unref);
}

/* A program may block a signal in order to wait for it, so one that is not blocked is better. */
int threads_ring_signal(const struct thread_list *list, const struct candidate *candidate)
{
	const uint64_t choices[] = { list->ignored_signals & ~candidate->blocked_signals,
				     list->ignored_signals };

	for (size_t i = 0; i < G_N_ELEMENTS(choices); i++) {
		for (size_t j = 0; j < G_N_ELEMENTS(ring_signals); j++) {
			if (choices[i] & BIT(ring_signals[j]))
				return ring_signals[j];
		}
	}
	return 0;
}
