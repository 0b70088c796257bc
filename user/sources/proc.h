/* proc: the readings that /proc gives of any process, and how it ended. For the loop's thread. */
#ifndef ACCOUNTD_PROC_H
#define ACCOUNTD_PROC_H

#include "model/process.h"

/* The open files of one image. A zeroed one is closed. */
struct proc {
	bool open;
	int status_fd;
	int statm_fd; /* only for a process of the host */
	unsigned brief_readings;
	int image_fd;  /* bound to the address space that it was opened on */
	bool forked;   /* it had not called exec when last asked */
	bool outdated; /* set by its owner, if it was opened on the image after the one that is
			  meant */
	unsigned readings;
};

enum proc_outcome {
	PROC_READ,
	PROC_EXECED, /* nothing was read: close it, and read again for the new image */
	PROC_SILENT, /* it is ending, or is a kernel thread */
};

/* Fills the name, the parent and the RSS figures. */
enum proc_outcome proc_read(struct proc *proc, struct process *process);
void proc_close(struct proc *proc);

/* Fills the same from the text of /proc/PID/status; false if that has no RSS. */
bool proc_parse_status(const char *text, struct process *process);

/* The wait status of a target that has ended and is not our child; negative if it is not known. */
int proc_wait_status(const struct target *target);

#endif
