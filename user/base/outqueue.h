/*
 * outqueue: writes to a descriptor on a thread of its own, so that the caller never waits for a
 * reader, a stopped terminal or a disk. Safe from any thread.
 *
 * O_NONBLOCK would not do: a launched program shares the flag of an inherited descriptor, and a
 * regular file ignores it. Queues for the same file share one thread, so their texts stay whole and
 * in order.
 */
#ifndef ACCOUNTD_OUTQUEUE_H
#define ACCOUNTD_OUTQUEUE_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* How long a reader gets, at the end, to take what is left of a stream. */
#define OUTQUEUE_GRACE_S 2.0

struct outqueue;

/* The queue closes the descriptor, unless it is stdout or stderr. */
struct outqueue *outqueue_new(int fd, size_t limit_bytes);

/*
 * Creates or opens a file, which keeps its old content until the first write. A FIFO need not have
 * a reader yet. Returns NULL with errno set.
 */
struct outqueue *outqueue_open(const char *path, size_t limit_bytes);

/* Copies the text. If more than the limit is waiting, it drops and counts it, and returns false. */
bool outqueue_write(struct outqueue *queue, const char *text);
void outqueue_set_limit(struct outqueue *queue, size_t limit_bytes);

/* Whether everything has been written. */
bool outqueue_is_idle(struct outqueue *queue);

/* The negative errno of the first write that failed, or 0. Nothing is written after it. */
int outqueue_error(struct outqueue *queue);

/*
 * Waits for what is left, and frees the queue. After patience_s, which may be INFINITY, it gives up
 * on a reader that is not taking it; a regular file is always waited for. Returns the queue's
 * error, and unless that is NULL sets *dropped to the number of texts that were dropped.
 */
int outqueue_close(struct outqueue *queue, double patience_s, int64_t *dropped);

#endif
