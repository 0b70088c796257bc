/* descriptors: open descriptors of one kind and name, and the memory they hold. A plain value. */
#ifndef ACCOUNTD_MODEL_DESCRIPTORS_H
#define ACCOUNTD_MODEL_DESCRIPTORS_H

#include "model/series.h"

enum descriptor_kind {
	/* These count in open_file_bytes. */
	DESCRIPTOR_MEMFD,
	DESCRIPTOR_TMPFS,   /* a file that has a name, so closing it frees nothing */
	DESCRIPTOR_DELETED, /* a tmpfs file that has none */
	/* These count in socket_bytes. */
	DESCRIPTOR_UNIX,
	DESCRIPTOR_TCP,
	DESCRIPTOR_UDP,
};

struct descriptor_group {
	enum descriptor_kind kind;
	/*
	 * A memfd's name or a path, with `*` for the part in which the files differ. For sockets,
	 * the queue: DESCRIPTORS_UNREAD or DESCRIPTORS_UNSENT.
	 */
	char name[160];
	int64_t count; /* of descriptors; for a queue, only those in which it is not empty */
	int64_t bytes;
};

#define DESCRIPTORS_UNREAD "unread" /* it has arrived, and this process has not read it */
#define DESCRIPTORS_UNSENT "unsent" /* this process wrote it, and the peer has not taken it */

/* Memory that a process causes, but that cannot be measured as its own. */
struct side_effects {
	struct series objects; /* how many descriptors of pipes, epoll sets and the like it has */
	char object_kind[32];  /* of most of them, such as "pipe" or "inotify" */
	struct series written; /* all that it has written, less what went to a disk */
	struct series tmpfs;   /* the bytes in the named files of every tmpfs that it sees */
	char tmpfs_place[160]; /* the largest file or folder of those that changed lately */
};

/* As JSON and recordings spell enum descriptor_kind; the list ends with NULL. */
extern const char *const descriptor_kinds[];

static inline bool descriptor_is_file(enum descriptor_kind kind)
{
	return kind <= DESCRIPTOR_DELETED;
}

#endif
