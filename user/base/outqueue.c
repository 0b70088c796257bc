#include "base/outqueue.h"

#include <errno.h>
#include <fcntl.h>
#include <glib.h>
#include <poll.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/clock.h"

enum { RECHECK_US = 50 * 1000 };

/* Each text that waits holds a reference, so a queue that was given up on outlives its owner. */
struct outqueue {
	char *key;	 /* the file's device and inode */
	char *fifo_path; /* of a FIFO that had no reader; the thread opens it */
	bool truncates;	 /* before the first write; only the thread changes it */

	/* Under the lock. */
	int fd; /* -1 until the FIFO is open */
	size_t limit_bytes;
	size_t waiting_bytes;
	int64_t waiting;
	int64_t dropped;
	int err;
	bool abandoned;
};

struct queued_text {
	struct outqueue *queue;
	char *text;
};

static GMutex lock;
static GCond written;
static GHashTable *threads; /* a file's key to its GThreadPool of one thread; under the lock */

static void clear(void *data)
{
	struct outqueue *queue = data;

	if (queue->fd > STDERR_FILENO)
		close(queue->fd);
	g_free(queue->fifo_path);
	g_free(queue->key);
}

static int write_whole(int fd, const char *text)
{
	for (size_t left = strlen(text); left;) {
		ssize_t bytes = write(fd, text, left);

		if (bytes >= 0) {
			text += bytes;
			left -= bytes;
		} else if (errno == EAGAIN) {
			poll(&(struct pollfd){ .fd = fd, .events = POLLOUT }, 1, -1);
		} else if (errno != EINTR) {
			return -errno;
		}
	}
	return 0;
}

/* Called with the lock, which it lets go of while it may wait. */
static int deliver(struct outqueue *queue, const char *text)
{
	int fd = queue->fd, err;

	g_mutex_unlock(&lock);
	if (fd < 0)
		fd = (int)TEMP_FAILURE_RETRY(open(queue->fifo_path, O_WRONLY | O_CLOEXEC));
	if (fd < 0 || (queue->truncates && ftruncate(fd, 0) != 0))
		err = -errno;
	else
		err = write_whole(fd, text);
	queue->truncates = false;
	g_mutex_lock(&lock);
	queue->fd = fd;
	return err;
}

static void write_next(void *data, void *unused)
{
	struct queued_text *next = data;
	struct outqueue *queue = next->queue;

	(void)unused;
	g_mutex_lock(&lock);
	if (!queue->err && !queue->abandoned)
		queue->err = deliver(queue, next->text);
	queue->waiting_bytes -= strlen(next->text);
	queue->waiting--;
	g_cond_broadcast(&written);
	g_mutex_unlock(&lock);
	g_atomic_rc_box_release_full(queue, clear);
	g_free(next->text);
	g_free(next);
}

static struct outqueue *make(int fd, const struct stat *file, size_t limit_bytes)
{
	struct outqueue *queue = g_atomic_rc_box_new0(struct outqueue);

	queue->key = g_strdup_printf("%ju:%ju", (uintmax_t)file->st_dev, (uintmax_t)file->st_ino);
	queue->fd = fd;
	queue->limit_bytes = limit_bytes;
	return queue;
}

struct outqueue *outqueue_new(int fd, size_t limit_bytes)
{
	struct stat file = { 0 };

	fstat(fd, &file); /* a bad descriptor fails at its first write */
	return make(fd, &file, limit_bytes);
}

struct outqueue *outqueue_open(const char *path, size_t limit_bytes)
{
	int fd =
		open(path, O_WRONLY | O_CREAT | O_APPEND | O_NONBLOCK | O_NOCTTY | O_CLOEXEC, 0666);
	struct stat file = { 0 };

	if (fd >= 0)
		fstat(fd, &file);
	else if (errno != ENXIO || stat(path, &file) != 0 || !S_ISFIFO(file.st_mode))
		return NULL;

	struct outqueue *queue = make(fd, &file, limit_bytes);

	queue->fifo_path = fd < 0 ? g_strdup(path) : NULL;
	/* /dev/stdout and its kin stand for a file that the shell may have opened to append. */
	queue->truncates = S_ISREG(file.st_mode) && !g_str_has_prefix(path, "/dev/std") &&
			   !g_str_has_prefix(path, "/dev/fd/");
	return queue;
}

static GThreadPool *thread_for(const char *key)
{
	if (!threads)
		threads = g_hash_table_new(g_str_hash, g_str_equal);
	if (!g_hash_table_contains(threads, key))
		g_hash_table_insert(threads, g_strdup(key),
				    g_thread_pool_new(write_next, NULL, 1, TRUE, NULL));
	return g_hash_table_lookup(threads, key);
}

bool outqueue_write(struct outqueue *queue, const char *text)
{
	g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&lock);

	if (queue->waiting_bytes > queue->limit_bytes) {
		queue->dropped++;
		return false;
	}

	struct queued_text next = { g_atomic_rc_box_acquire(queue), g_strdup(text) };

	queue->waiting_bytes += strlen(text);
	queue->waiting++;
	g_thread_pool_push(thread_for(queue->key), g_memdup2(&next, sizeof(next)), NULL);
	return true;
}

void outqueue_set_limit(struct outqueue *queue, size_t limit_bytes)
{
	g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&lock);

	queue->limit_bytes = limit_bytes;
}

bool outqueue_is_idle(struct outqueue *queue)
{
	g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&lock);

	return !queue->waiting;
}

int outqueue_error(struct outqueue *queue)
{
	g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&lock);

	return queue->err;
}

/* This tells a reader that is stuck from a thread of ours that is merely slow to be scheduled. */
static bool has_room(const struct outqueue *queue)
{
	return poll(&(struct pollfd){ .fd = queue->fd, .events = POLLOUT }, 1, 0) != 0;
}

int outqueue_close(struct outqueue *queue, double patience_s, int64_t *dropped)
{
	double deadline_s = clock_now_s() + patience_s;

	g_mutex_lock(&lock);
	while (queue->waiting && (clock_now_s() < deadline_s || has_room(queue)))
		g_cond_wait_until(&written, &lock, g_get_monotonic_time() + RECHECK_US);
	queue->abandoned = true;
	if (dropped)
		*dropped = queue->dropped + queue->waiting;
	/* Some file systems report a failed write only now. */
	if (!queue->waiting && queue->fd > STDERR_FILENO) {
		if (close(queue->fd) != 0 && !queue->err)
			queue->err = -errno;
		queue->fd = -1;
	}

	int err = queue->err;

	g_mutex_unlock(&lock);
	g_atomic_rc_box_release_full(queue, clear);
	return err;
}
