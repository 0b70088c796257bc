#include "sources/proc.h"

#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include "base/text.h"
#include "target/proc_stat.h"
#include "target/target.h"

/* A vfork child leaves its parent's address space alive at its exec, which comes soon or never. */
enum { VFORK_READINGS = 8 };

/* How many readings of the host share one look at the name and the high-water mark. */
enum { BRIEF_READINGS = 8 };

bool proc_parse_status(const char *text, struct process *process)
{
	static const char name_label[] = "Name:\t";
	struct reading *now = &process->now;
	const char *at = text;
	bool is_leader = proc_next_number(&at, "\nPid:") == process->pid;
	figure ppid = proc_next_number(&at, "\nPPid:");
	figure locked_bytes = proc_field_bytes(text, "\nVmLck:");
	figure peak_bytes = proc_next_bytes(&at, "\nVmHWM:");

	if (!g_str_has_prefix(text, name_label) || !figure_known(ppid) || !figure_known(peak_bytes))
		return false;

	const char *name = text + strlen(name_label);
	size_t length = strcspn(name, "\n");

	/* Another thread, which stands in for a first one that has exited, has a name of its own.
	 */
	if (is_leader &&
	    (strlen(process->comm) != length || strncmp(process->comm, name, length) != 0)) {
		g_autofree char *escaped = g_strndup(name, length);
		g_autofree char *raw =
			g_strcompress(g_str_has_suffix(escaped, "\\") ? "?" : escaped);

		text_copy(process->comm, sizeof(process->comm), raw, -1);
	}
	if (!process->ppid)
		process->ppid = (pid_t)ppid;
	process->locked_bytes = locked_bytes;
	/* The kernel records its mark only now and then, so a later reading can be lower. */
	now->peak_rss_bytes = MAX(now->peak_rss_bytes, peak_bytes);
	now->rss_bytes = proc_next_bytes(&at, "\nVmRSS:");
	now->rss_anon_bytes = proc_next_bytes(&at, "\nRssAnon:");
	now->rss_file_bytes = proc_next_bytes(&at, "\nRssFile:");
	now->rss_shmem_bytes = proc_next_bytes(&at, "\nRssShmem:");
	now->page_table_bytes = proc_next_bytes(&at, "\nVmPTE:");
	now->swap_bytes = proc_next_bytes(&at, "\nVmSwap:");
	now->threads = proc_next_number(&at, "\nThreads:");
	return true;
}

static bool is_forked(const struct process *process)
{
	struct proc_stat stat;

	return proc_stat_read(process->pid, &stat) == 0 && stat.forked;
}

/*
 * A one-byte read of pagemap takes no lock and fails with EINVAL while its address space lives,
 * and returns 0 once an exec or the exit has dropped it.
 */
static bool address_space_is_gone(const struct proc *proc)
{
	char byte;

	return proc->image_fd >= 0 && pread(proc->image_fd, &byte, 1, 0) == 0;
}

static bool image_is_gone(struct proc *proc, const struct process *process)
{
	if (proc->forked && proc->readings++ < VFORK_READINGS && !is_forked(process))
		return true;
	return proc->outdated || address_space_is_gone(proc);
}

static bool read_text(int fd, char *text, size_t bytes)
{
	ssize_t length = pread(fd, text, bytes - 1, 0);

	text[MAX(length, 0)] = '\0';
	return strstr(text, "\nVmRSS:") != NULL;
}

static void proc_open(struct proc *proc, struct process *process)
{
	struct proc_stat stat = { 0 };

	if (proc_stat_read(process->pid, &stat) == 0 && stat.leader_exited && !stat.zombie)
		g_strlcpy(process->comm, stat.comm, sizeof(process->comm));
	*proc = (struct proc){ .open = true,
			       .forked = stat.forked,
			       .statm_fd = -1,
			       .status_fd = target_open_proc(process->target, "status"),
			       .image_fd = target_open_proc(process->target, "pagemap") };
}

/*
 * statm costs a fifth of status, and tells as much of RSS while its sum of file and shared pages
 * stands still.
 */
static bool read_briefly(struct proc *proc, struct process *process)
{
	struct reading *now = &process->now;
	char text[160], *at;

	if (process->plan.attention != ATTENTION_GLANCE || !figure_known(now->rss_shmem_bytes) ||
	    (++proc->brief_readings + process->pid) % BRIEF_READINGS == 0)
		return false;
	if (proc->statm_fd == -1)
		proc->statm_fd = target_open_proc(process->target, "statm");

	ssize_t length = pread(proc->statm_fd, text, sizeof(text) - 1, 0);

	text[MAX(length, 0)] = '\0';

	bool mapped = strtoll(text, &at, 10) > 0;
	figure rss_bytes = strtoll(at, &at, 10) * getpagesize();
	figure backed_bytes = strtoll(at, NULL, 10) * getpagesize();

	if (!mapped || backed_bytes != now->rss_file_bytes + now->rss_shmem_bytes)
		return false;
	now->rss_bytes = rss_bytes;
	now->rss_anon_bytes = rss_bytes - backed_bytes;
	now->peak_rss_bytes = MAX(now->peak_rss_bytes, rss_bytes);
	return true;
}

enum proc_outcome proc_read(struct proc *proc, struct process *process)
{
	char text[16384]; /* the list of groups comes before the figures, and can be long */

	if (!proc->open)
		proc_open(proc, process);

	bool gone = image_is_gone(proc, process);

	if (!gone && read_briefly(proc, process))
		return PROC_READ;
	if (!read_text(proc->status_fd, text, sizeof(text))) {
		/* The thread that served as the process may have exited ahead of the others. */
		if (proc->status_fd >= 0)
			close(proc->status_fd);
		proc->status_fd = target_open_proc(process->target, "status");
		if (!read_text(proc->status_fd, text, sizeof(text)))
			return PROC_SILENT;
	}
	if (gone)
		return PROC_EXECED;
	/* An exec since the check above would have put the next image's name in the text. */
	if (process->plan.attention != ATTENTION_GLANCE && address_space_is_gone(proc))
		return PROC_SILENT;
	return proc_parse_status(text, process) ? PROC_READ : PROC_SILENT;
}

void proc_close(struct proc *proc)
{
	if (proc->open && proc->status_fd >= 0)
		close(proc->status_fd);
	if (proc->open && proc->statm_fd >= 0)
		close(proc->statm_fd);
	if (proc->open && proc->image_fd >= 0)
		close(proc->image_fd);
	*proc = (struct proc){ 0 };
}

/* The first version of struct pidfd_info (Linux 6.15), which Debian's headers lack. */
struct pidfd_exit_info {
	uint64_t mask;
	uint32_t unused[13];
	int32_t wait_status;
};
_Static_assert(sizeof(struct pidfd_exit_info) == 64, "kernel ABI");

enum { PIDFD_MASK_EXIT = 1 << 3 };

int proc_wait_status(const struct target *target)
{
	struct pidfd_exit_info info = { .mask = PIDFD_MASK_EXIT };
	struct proc_stat stat;

	/* A zombie shows its status in /proc until it is reaped, and on its pidfd from then on. */
	if (proc_stat_read(target_pid(target), &stat) == 0 && stat.zombie && stat.wait_status)
		return stat.wait_status;
	if (ioctl(target_pidfd(target), _IOWR(0xFF, 11, struct pidfd_exit_info), &info) == 0 &&
	    (info.mask & PIDFD_MASK_EXIT))
		return info.wait_status;

	/* /proc also shows 0 to a reader who may not know; only root is sure to be told. */
	bool succeeded =
		geteuid() == 0 && proc_stat_read(target_pid(target), &stat) == 0 && stat.zombie;

	return succeeded ? stat.wait_status : -1;
}
