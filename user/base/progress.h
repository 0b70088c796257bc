/* progress: a bar on stderr for long work, drawn only on a terminal and after half a second. */
#ifndef ACCOUNTD_PROGRESS_H
#define ACCOUNTD_PROGRESS_H

#include <stdbool.h>
#include <stdint.h>

struct progress {
	const char *label;
	int64_t total; /* 0 if not known, and then nothing is drawn */
	int64_t due_us;
	unsigned calls;
	bool drawn;
};

struct progress progress_start(const char *label, int64_t total);

/* Cheap enough to call for every row. */
void progress_update(struct progress *progress, int64_t done);
void progress_end(struct progress *progress);

#endif
