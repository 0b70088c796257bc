/*
 * exec_log: the kernel's record of each exec in one process and its descendants, however it was
 * made. It is a perf event that counts nothing, and that children inherit. For the loop's thread.
 */
#ifndef ACCOUNTD_EXEC_LOG_H
#define ACCOUNTD_EXEC_LOG_H

#include <glib.h>
#include <stdbool.h>
#include <sys/types.h>

struct exec_log;

struct logged_exec {
	double time_s;
	pid_t pid;
	pid_t ppid;    /* 0 if not known */
	char comm[64]; /* cleaned */
};

/* NULL if the kernel refuses, or it would cost too much. on_filling asks for a read. */
struct exec_log *exec_log_open(pid_t pid, void (*on_filling)(void *context), void *context);
void exec_log_close(struct exec_log *log);

/* Appends each new struct logged_exec, oldest first. Returns false if some may have been lost. */
bool exec_log_read(struct exec_log *log, GArray *execs);

#endif
