/*
 * refusal: why the kernel will not show a process. One errno has many causes, so each that is named
 * was looked for and seen.
 */
#ifndef ACCOUNTD_TARGET_REFUSAL_H
#define ACCOUNTD_TARGET_REFUSAL_H

#include <stdbool.h>
#include <sys/types.h>

/* Whether any process can be watched here. If not, it reports the error. */
bool refusal_check_host(void);

/* Reports why a process could not be opened, -ENODATA being a kernel thread. Returns err. */
int refusal_report(pid_t pid, int err);

/* For a process whose memory may not be read: what to do, as a sentence with no final stop. */
const char *refusal_explain_memory(void);

#endif
