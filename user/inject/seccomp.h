/* seccomp: whether a thread's filters let it load and run the shim. */
#ifndef ACCOUNTD_INJECT_SECCOMP_H
#define ACCOUNTD_INJECT_SECCOMP_H

#include <linux/filter.h>
#include <stddef.h>
#include <sys/types.h>

#include "inject/objection.h"

/* In rising order of harm. */
enum seccomp_outcome { SECCOMP_ALLOWS, SECCOMP_MAY_FAIL, SECCOMP_MAY_KILL };

/* The worst that a filter can do to a system call, whatever its arguments. */
enum seccomp_outcome seccomp_judge(const struct sock_filter *filter, size_t length, long number);

/* Reads and judges every filter of a thread that the caller has stopped. */
bool seccomp_check(pid_t tid, struct objection *objection);

#endif
