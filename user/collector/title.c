#include "collector/title.h"

#include <unistd.h>

#include "base/text.h"
#include "target/target.h"

enum { MAX_CMDLINE_BYTES = 1024 };

struct title_job {
	struct target *target;
	unsigned image;
	char *title;
};

char *title_read(const struct target *target)
{
	char raw[MAX_CMDLINE_BYTES];
	int fd = target_open_proc(target, "cmdline");

	if (fd < 0)
		return NULL;

	ssize_t length = read(fd, raw, sizeof(raw)), kept = 0;

	close(fd);
	/* A title that a program wrote over its arguments is padded with NULs. */
	for (ssize_t i = 0; i < length; i++) {
		if (raw[i] || (kept && raw[kept - 1] != ' '))
			raw[kept++] = raw[i] ? raw[i] : ' ';
	}
	return kept ? g_strchomp(text_clean(raw, kept)) : NULL;
}

static void work(void *data, const struct job *job)
{
	struct title_job *run = data;

	(void)job;
	run->title = title_read(run->target);
	g_clear_pointer(&run->target, target_unref);
}

static void destroy(void *data)
{
	struct title_job *run = data;

	target_unref(run->target);
	g_free(run->title);
	g_free(run);
}

void title_ask(struct periodic *reader, const struct process *process)
{
	static const struct periodic_kind kind = { QUEUE_TITLES, sizeof(struct title_job), work,
						   destroy };

	periodic_start(reader, &kind, JOB_NOW,
		       &(struct title_job){ target_ref(process->target), process->image, NULL });
}

void title_collect(struct periodic *reader, struct process *process)
{
	struct title_job *run = periodic_collect(reader);

	if (run && run->image == process->image && !process->cmdline)
		process->cmdline = g_steal_pointer(&run->title);
}
