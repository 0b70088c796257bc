#include "base/diag.h"

#include <glib.h>
#include <stdio.h>
#include <unistd.h>

#include "base/outqueue.h"
#include "base/text.h"

enum { BACKLOG_BYTES = 1 << 20 };

static bool is_verbose; /* set before any thread starts */

static GMutex lock; /* over the two that follow */
static struct outqueue *queue;
static unsigned long dropped;

void diag_print(const char *prefix, const char *format, ...)
{
	va_list args;

	va_start(args, format);
	g_autofree char *raw = g_strdup_vprintf(format, args);
	va_end(args);

	if (!prefix && !is_verbose)
		return;

	g_autofree char *clean = text_clean(g_strchomp(raw), -1);
	g_autofree char *line = g_strconcat(prefix ? prefix : "accountd: ", clean, "\n", NULL);
	g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&lock);

	if (queue)
		dropped += !outqueue_write(queue, line);
	else
		fputs(line, stderr);
}

void diag_start_queueing(void)
{
	g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&lock);

	if (!queue)
		queue = outqueue_new(STDERR_FILENO, BACKLOG_BYTES);
}

void diag_stop_queueing(void)
{
	g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&lock);

	if (!queue)
		return;
	if (dropped) {
		g_autofree char *line = g_strdup_printf("accountd: warning: %lu messages were "
							"dropped, as stderr was not read in time\n",
							dropped);

		outqueue_set_limit(queue, SIZE_MAX);
		outqueue_write(queue, line);
	}
	dropped = 0;
	outqueue_close(g_steal_pointer(&queue), OUTQUEUE_GRACE_S, NULL);
}

void diag_set_verbose(bool verbose)
{
	is_verbose = verbose;
}
