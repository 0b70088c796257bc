#include "inject/waits.h"

#include <glib.h>
#include <linux/futex.h>
#include <sched.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "target/proc_stat.h"

/* What a contended lock of libc's holds. Its waits for conditions and threads expect other values.
 */
enum { LOCK_CONTENDED = 2 };

static enum wait_kind classify_futex(const uint64_t arguments[6])
{
	int operation = (int)arguments[1] & FUTEX_CMD_MASK;
	bool is_lock = operation == FUTEX_WAIT && (int)arguments[2] == LOCK_CONTENDED;

	return (operation == FUTEX_WAIT || operation == FUTEX_WAIT_BITSET) && !is_lock
		       ? WAIT_RESUMES
		       : WAIT_UNSUITABLE;
}

enum wait_kind wait_classify(long number, const uint64_t arguments[6])
{
	switch (number) {
#ifdef SYS_poll /* newer processors have only the newer forms */
	case SYS_poll:
	case SYS_select:
	case SYS_pause:
#endif
	case SYS_ppoll:
	case SYS_pselect6:
	case SYS_nanosleep:
	case SYS_clock_nanosleep:
	case SYS_restart_syscall:
	case SYS_rt_sigsuspend:
	case SYS_wait4:
	case SYS_waitid:
	case SYS_msgrcv:
	case SYS_semop:
	case SYS_mq_timedreceive:
		return WAIT_RESUMES;
	case SYS_futex:
		return classify_futex(arguments);
#ifdef SYS_poll
	case SYS_epoll_wait:
#endif
	case SYS_epoll_pwait:
		return (int)arguments[3] < 0 ? WAIT_RESUMES : WAIT_MILLISECONDS;
	case SYS_epoll_pwait2:
	case SYS_semtimedop:
		return arguments[3] ? WAIT_STARTS_AGAIN : WAIT_RESUMES;
	case SYS_rt_sigtimedwait:
		return arguments[2] ? WAIT_STARTS_AGAIN : WAIT_RESUMES;
	case SYS_read:
	case SYS_readv:
	case SYS_accept:
	case SYS_accept4:
		return WAIT_FOR_INPUT;
	case SYS_recvfrom:
		return arguments[3] & MSG_WAITALL ? WAIT_TRANSFER : WAIT_FOR_INPUT;
	case SYS_recvmsg:
		return arguments[2] & MSG_WAITALL ? WAIT_TRANSFER : WAIT_FOR_INPUT;
	case SYS_write:
	case SYS_writev:
	case SYS_sendto:
	case SYS_sendmsg:
	case SYS_sendmmsg:
	case SYS_recvmmsg:
	case SYS_sendfile:
	case SYS_splice:
	case SYS_io_uring_enter:
		return WAIT_TRANSFER;
	default:
		return number < 0 ? WAIT_NONE : WAIT_UNSUITABLE;
	}
}

char *wait_read_proc(pid_t tid, const char *name)
{
	g_autofree char *path = g_strdup_printf("/proc/%d/task/%d/%s", tid, tid, name);
	char *text;

	return g_file_get_contents(path, &text, NULL, NULL) ? text : g_strdup("");
}

struct wait_call wait_read_call(pid_t tid)
{
	g_autofree char *text = wait_read_proc(tid, "syscall");
	char *at;
	struct wait_call call = { .number = strtol(text, &at, 10),
				  .is_running = g_str_has_prefix(text, "running") };

	if (at == text)
		call.number = -1;
	for (size_t i = 0; call.number >= 0 && i < G_N_ELEMENTS(call.arguments); i++)
		call.arguments[i] = strtoull(at, &at, 16);
	call.stack_pointer = strtoull(at, &at, 16);
	call.pc = strtoull(at, &at, 16);
	return call;
}

enum wait_kind wait_look(pid_t tid)
{
	struct wait_call call = wait_read_call(tid);

	/* It has ended, or it waits outside any call, as for a page. */
	if (call.number < 0 && !call.is_running)
		return WAIT_UNSUITABLE;
	return wait_classify(call.number, call.arguments);
}

int64_t wait_count(pid_t tid)
{
	g_autofree char *status = wait_read_proc(tid, "status");
	const char *at = status;
	figure count = proc_next_number(&at, "\nvoluntary_ctxt_switches:");

	return figure_known(count) ? count : -1;
}

/* When the thread last ran, by the scheduler's clock of the processor that it ran on. */
static double last_run_s(pid_t tid)
{
	g_autofree char *text = wait_read_proc(tid, "sched");
	const char *line = strstr(text, "\nse.exec_start");
	const char *colon = line ? strchr(line, ':') : NULL;

	return colon ? g_ascii_strtod(colon + 1, NULL) / 1e3 : -1;
}

static int last_processor(pid_t tid)
{
	enum { FIELD = 39 - 2 }; /* counted from the one after the name */
	g_autofree char *text = wait_read_proc(tid, "stat");
	const char *name_end = strrchr(text, ')');
	g_auto(GStrv) fields = g_strsplit(name_end ? name_end : "", " ", -1);

	return g_strv_length(fields) > FIELD ? (int)strtol(fields[FIELD], NULL, 10) : -1;
}

/* Each processor's clock leaves out the time stolen from it, so we must read the same one. */
double wait_elapsed_s(pid_t tid)
{
	int processor = last_processor(tid);
	cpu_set_t allowed, theirs;

	CPU_ZERO(&theirs);
	CPU_SET(MAX(processor, 0), &theirs);
	if (processor < 0 || sched_getaffinity(0, sizeof(allowed), &allowed) != 0 ||
	    sched_setaffinity(0, sizeof(theirs), &theirs) != 0)
		return -1;
	sched_yield(); /* which brings our own entry up to date */

	double now_s = last_run_s(gettid()), then_s = last_run_s(tid);

	sched_setaffinity(0, sizeof(allowed), &allowed);
	return now_s > 0 && then_s > 0 ? MAX(now_s - then_s, 0) : -1;
}
