#include "inject/injector.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <unistd.h>

#include "base/signals.h"
#include "inject/linkage.h"
#include "target/proc_stat.h"

/* The bytes of /proc/PID/mem that serve as locks. Locking them does nothing to the process. */
enum { LOCK_VISIT, LOCK_IN_USE };

/* A child may be forked just before its parent's hooks come out. */
enum { MAX_SWEEPS = 8 };

static const double UNHOOK_PATIENCE_S = 10;

/* A process with an injected shim. */
struct hooked_process {
	struct target *target;
	int memory_fd;
	uint64_t token;	      /* of the injection; its forks have the same */
	uint64_t start_stack; /* likewise, and cheap to compare */
};

static void close_hooked(void *element)
{
	struct hooked_process *process = element;

	if (process->memory_fd >= 0)
		close(process->memory_fd);
	target_unref(process->target);
}

static GArray *new_list(void)
{
	GArray *list = g_array_new(FALSE, FALSE, sizeof(struct hooked_process));

	g_array_set_clear_func(list, close_hooked);
	return list;
}

static int open_hooked(pid_t pid, struct hooked_process *process)
{
	struct proc_stat stat = { 0 };

	*process = (struct hooked_process){ .memory_fd = -1 };

	int err = target_open(pid, &process->target);

	if (err)
		return err;

	pid_t tid = target_thread(process->target);
	g_autofree char *path = g_strdup_printf("/proc/%d/mem", tid);

	process->memory_fd = open(path, O_RDWR | O_CLOEXEC);
	err = process->memory_fd < 0 ? -errno : proc_stat_read(tid, &stat);
	process->start_stack = stat.start_stack;
	return target_alive(process->target) ? err : -ESRCH;
}

static void set_lock(const struct hooked_process *process, int which, short type)
{
	fcntl(process->memory_fd, F_OFD_SETLKW,
	      &(struct flock){ .l_type = type, .l_start = which, .l_len = 1 });
}

static bool is_used_by_another(const struct hooked_process *process)
{
	struct flock lock = { .l_type = F_WRLCK, .l_start = LOCK_IN_USE, .l_len = 1 };

	return fcntl(process->memory_fd, F_OFD_GETLK, &lock) == 0 && lock.l_type != F_UNLCK;
}

static void hook(struct hooked_process *process, const struct injector_order *order,
		 struct injector_answer *answer)
{
	struct inject_request request = order->request;
	struct shim_file file;

	set_lock(process, LOCK_VISIT, F_WRLCK);
	process->token = linkage_hook_token(process->target);
	answer->done = answer->joined = process->token && is_used_by_another(process);
	if (!answer->joined) {
		/* Hooks that were inherited, or left behind, keep their token for their kin's sake.
		 */
		if (!process->token)
			process->token = (uint64_t)g_random_int() << 32 | g_random_int() | 1;
		request.token = process->token;
		answer->done = shim_file_open(&file, order->shim_path, &answer->report.objection) &&
			       visit_run(process->target, process->memory_fd, &file, &request,
					 order->patience_s, &answer->report);
		shim_file_close(&file);
	}
	if (answer->done)
		set_lock(process, LOCK_IN_USE, F_RDLCK);
	set_lock(process, LOCK_VISIT, F_UNLCK);
}

static void unhook(const struct hooked_process *process)
{
	const struct inject_request request = { .command = INJECT_UNHOOK };
	struct injector_answer answer = { .pid = target_pid(process->target) };

	set_lock(process, LOCK_VISIT, F_WRLCK);
	if (!is_used_by_another(process) && linkage_hook_token(process->target)) {
		answer.done = visit_run(process->target, process->memory_fd, NULL, &request,
					UNHOOK_PATIENCE_S, &answer.report);
		/* An exec or the end takes the hooks with it. */
		target_follow_exec(process->target);
		if (answer.done || linkage_hook_token(process->target))
			send(STDIN_FILENO, &answer, sizeof(answer), MSG_NOSIGNAL | MSG_DONTWAIT);
	}
	set_lock(process, LOCK_VISIT, F_UNLCK);
}

/* The processes that have the hooks of this injection, wherever in the tree they are by now. */
static GArray *find_kin(const struct hooked_process *injected, GHashTable *seen)
{
	g_autoptr(GDir) proc = g_dir_open("/proc", 0, NULL);
	GArray *kin = new_list();

	for (const char *name; proc && (name = g_dir_read_name(proc));) {
		pid_t pid = (pid_t)strtol(name, NULL, 10);
		struct hooked_process process;
		struct proc_stat stat;

		if (pid <= 0 || proc_stat_read(pid, &stat) != 0 ||
		    (stat.start_stack != injected->start_stack &&
		     pid != target_pid(injected->target)) ||
		    !g_hash_table_add(seen, GINT_TO_POINTER(pid)))
			continue;
		if (open_hooked(pid, &process) == 0 &&
		    linkage_hook_token(process.target) == injected->token)
			g_array_append_val(kin, process);
		else
			close_hooked(&process);
	}
	return kin;
}

static void leave(const struct hooked_process *injected)
{
	g_autoptr(GHashTable) seen = g_hash_table_new(NULL, NULL);

	for (int sweep = 0; sweep < MAX_SWEEPS; sweep++) {
		g_autoptr(GArray) kin = find_kin(injected, seen);

		/* Then that collector will remove them all. */
		for (guint i = 0; i < kin->len; i++) {
			if (is_used_by_another(&g_array_index(kin, struct hooked_process, i)))
				return;
		}
		for (guint i = 0; i < kin->len; i++)
			unhook(&g_array_index(kin, struct hooked_process, i));
		if (!kin->len)
			return;
	}
}

static void obey(const struct injector_order *order, GArray *injected)
{
	struct injector_answer answer = { .pid = order->pid };
	struct hooked_process process;
	int err = open_hooked(order->pid, &process);

	if (err)
		refuse_for_error(&answer.report.objection, err);
	else
		hook(&process, order, &answer);
	if (answer.done)
		g_array_append_val(injected, process);
	else
		close_hooked(&process);
	send(STDIN_FILENO, &answer, sizeof(answer), MSG_NOSIGNAL);
}

int injector_main(void)
{
	static const int ignored[] = { SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGTSTP };
	g_autoptr(GArray) injected = new_list();
	struct injector_order order;

	prctl(PR_SET_NAME, INJECTOR_NAME);
	/* Whoever ends the collector with these ends this process too, once its work is done. */
	for (size_t i = 0; i < G_N_ELEMENTS(ignored); i++)
		signal(ignored[i], SIG_IGN);
	signal(SIGCHLD, SIG_DFL);
	signals_raise_file_limit();
	while (recv(STDIN_FILENO, &order, sizeof(order), 0) == sizeof(order))
		obey(&order, injected);
	/* The locks go first, so that of two injectors that leave together one finds no other. */
	for (guint i = 0; i < injected->len; i++)
		set_lock(&g_array_index(injected, struct hooked_process, i), LOCK_IN_USE, F_UNLCK);
	for (guint i = 0; i < injected->len; i++)
		leave(&g_array_index(injected, struct hooked_process, i));
	return 0;
}
