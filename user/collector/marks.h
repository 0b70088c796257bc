/*
 * marks: carries `accountd mark` to the collectors that watch a process.
 *
 * A collector listens under the pid of each process that it was given, and under its own if it
 * launched one. A sender tries the pid and then its ancestors. The names are abstract, so the two
 * must share a network namespace.
 */
#ifndef ACCOUNTD_MARKS_H
#define ACCOUNTD_MARKS_H

#include <stdbool.h>
#include <sys/types.h>

enum { MARKS_LABEL_BYTES = 63 };

struct marks;

/* Returns false if it does not watch that process. The sender waits until it has returned. */
typedef bool marks_handler(void *context, pid_t pid, const char *label);

/* Returns NULL if no name can be had. The handler is called from the loop. */
struct marks *marks_listen(pid_t pid, marks_handler *handler, void *context);
void marks_close(struct marks *marks);

/* Returns 0, or -ESRCH if nobody watches it, -EPERM, or -ETIMEDOUT. */
int marks_send(pid_t pid, const char *label);

#endif
