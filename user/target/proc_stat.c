#include "target/proc_stat.h"

#include <errno.h>
#include <fcntl.h>
#include <glib.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/text.h"

/* Field numbers of proc(5), and the kernel's PF_FORKNOEXEC and PF_KTHREAD. */
enum { STATE = 3, PPID = 4, SESSION = 6, FLAGS = 9, CHILD_FAULTS = 11 };
enum { THREADS = 20, START = 22, START_STACK = 28, EXIT_CODE = 52 };
enum { FLAG_FORKED_NO_EXEC = 0x40, FLAG_KERNEL_THREAD = 0x200000 };

int proc_stat_parse(const char *text, struct proc_stat *stat)
{
	/* A name may hold spaces and parentheses; nothing after it does. */
	const char *open = strchr(text, '('), *close = strrchr(text, ')');
	uint64_t fields[EXIT_CODE + 1] = { 0 };

	if (!open || !close || close < open || strnlen(close, 4) < 4)
		return -EPROTO;

	const char *at = close + 3;

	for (int i = STATE + 1; i <= EXIT_CODE; i++) {
		char *end;

		fields[i] = strtoull(at, &end, 10);
		if (end == at)
			return -EPROTO;
		at = end;
	}
	text_copy(stat->comm, sizeof(stat->comm), open + 1, close - open - 1);
	stat->ppid = (pid_t)fields[PPID];
	stat->session = (pid_t)fields[SESSION];
	stat->kernel_thread = fields[FLAGS] & FLAG_KERNEL_THREAD;
	stat->forked = fields[FLAGS] & FLAG_FORKED_NO_EXEC;
	stat->stopped = close[2] == 'T' || close[2] == 't';
	stat->reaped_children = fields[CHILD_FAULTS] > 0;
	stat->leader_exited = close[2] == 'Z' || close[2] == 'X';
	stat->zombie = stat->leader_exited && fields[THREADS] <= 1;
	stat->wait_status = (int)fields[EXIT_CODE];
	stat->start_ticks = fields[START];
	stat->start_stack = fields[START_STACK];
	return 0;
}

int proc_stat_read(pid_t pid, struct proc_stat *stat)
{
	char text[1536];

	snprintf(text, sizeof(text), "/proc/%d/stat", pid);

	int fd = open(text, O_RDONLY | O_CLOEXEC);

	if (fd < 0)
		return errno == ENOENT ? -ESRCH : -errno;

	ssize_t length = read(fd, text, sizeof(text) - 1);

	close(fd);
	if (length <= 0)
		return -ESRCH;
	text[length] = '\0';
	return proc_stat_parse(text, stat);
}

figure proc_next_number(const char **at, const char *label)
{
	const char *line = strstr(*at, label);
	char *end;

	if (!line)
		return FIGURE_ABSENT;

	long long number = strtoll(line + strlen(label), &end, 10);

	*at = end;
	return number >= 0 && number < INT64_MAX / 1024 ? number : FIGURE_ABSENT;
}

figure proc_next_bytes(const char **at, const char *label)
{
	figure kib = proc_next_number(at, label);

	return figure_known(kib) ? kib * 1024 : FIGURE_ABSENT;
}

figure proc_field_bytes(const char *text, const char *label)
{
	return proc_next_bytes(&text, label);
}
