/* descriptors: open descriptors of one kind and name, and the memory they hold. A plain value. */
#ifndef ACCOUNTD_MODEL_DESCRIPTORS_H
#define ACCOUNTD_MODEL_DESCRIPTORS_H

#include "model/figure.h"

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

/* As JSON and recordings spell enum descriptor_kind; the list ends with NULL. */
extern const char *const descriptor_kinds[];

static inline bool descriptor_is_file(enum descriptor_kind kind)
{
	return kind <= DESCRIPTOR_DELETED;
}

#endif
