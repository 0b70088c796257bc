/* proc_stat: the parts of /proc/PID/stat that place a process in its tree. Safe from any thread. */
#ifndef ACCOUNTD_TARGET_PROC_STAT_H
#define ACCOUNTD_TARGET_PROC_STAT_H

#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

#include "model/figure.h"

struct proc_stat {
	char comm[64]; /* cleaned */
	pid_t ppid;
	pid_t session;
	bool kernel_thread;
	bool stopped;	      /* by a signal or a debugger */
	bool forked;	      /* it has not called exec since its fork */
	bool leader_exited;   /* the first thread has; others may still run */
	bool zombie;	      /* every thread has */
	int wait_status;      /* of a zombie */
	bool reaped_children; /* it has waited for at least one */
	uint64_t start_ticks;
	uint64_t start_stack; /* an address that a fork keeps; 0 without the right to read it */
};

/* Both return 0 or a negative errno. */
int proc_stat_read(pid_t pid, struct proc_stat *stat);
int proc_stat_parse(const char *text, struct proc_stat *stat);

/* The value after the first label in a text such as "\nRss:  12 kB". */
figure proc_field_bytes(const char *text, const char *label);

/* The same, and a plain number, for labels in the kernel's order: each moves *at past its value. */
figure proc_next_bytes(const char **at, const char *label);
figure proc_next_number(const char **at, const char *label);

#endif
