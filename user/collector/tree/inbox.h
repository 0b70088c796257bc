/* inbox: the launcher's end of shim/handoff.h. Any process can write to it. For the loop's thread.
 */
#ifndef ACCOUNTD_INBOX_H
#define ACCOUNTD_INBOX_H

#include <sys/types.h>

#include "shim/handoff.h"

struct inbox;

/* Takes over segment_fd, which is negative if none came. The message bore the right token. */
typedef void inbox_handler(void *context, pid_t sender, const struct handoff_message *message,
			   int segment_fd);

/* Returns NULL after reporting why. */
struct inbox *inbox_open(inbox_handler *handler, void *context);
void inbox_close(struct inbox *inbox);

/* The value of HANDOFF_ENV. */
const char *inbox_address(const struct inbox *inbox);

/* Readable when there is something to drain. */
int inbox_fd(const struct inbox *inbox);

/* Handles every message that was sent before the call, those of one thread in order. */
void inbox_drain(struct inbox *inbox);

#endif
