/*
 * handoff: what a process under `accountd run` tells its launcher.
 *
 * HANDOFF_ENV holds "TOKEN:PATH": 16 hex digits, then the launcher's SOCK_SEQPACKET socket ('@'
 * opens an abstract name). For each message the shim connects without blocking, sends once with
 * MSG_NOSIGNAL and closes. The launcher takes the sender's pid from SO_PEERCRED.
 */
#ifndef ACCOUNTD_HANDOFF_H
#define ACCOUNTD_HANDOFF_H

#include <errno.h>
#include <stdint.h>

#define HANDOFF_ENV "ACCOUNTD_RUN"

/* Settings, each a decimal count of bytes. They also work with no launcher. */
#define HANDOFF_ENV_SAMPLE "ACCOUNTD_SAMPLE"
#define HANDOFF_ENV_MIN_SIZE "ACCOUNTD_MIN_SIZE"
#define HANDOFF_ENV_GIANT "ACCOUNTD_GIANT"

/* "light" selects light mode, and anything else exact mode. */
#define HANDOFF_ENV_MODE "ACCOUNTD_MODE"

enum { HANDOFF_VERSION = 1 };

enum handoff_kind {
	HANDOFF_SEGMENT = 1, /* the sender's segment comes with it, as SCM_RIGHTS */
	HANDOFF_NO_SEGMENT,  /* it has no segment to send; value is the errno */
	HANDOFF_EXEC, /* it is about to exec name; without a segment next, that is unmeasured */
	HANDOFF_EXEC_FAILED, /* it goes on as it was */
	HANDOFF_SPAWNED,     /* it starts name with posix_spawn; value is 0 before, its pid after */
};

/* What the environment of a new program lacks. */
enum handoff_lack { HANDOFF_LACKS_PRELOAD = 1, HANDOFF_LACKS_LAUNCHER = 2 };

/* Two errnos of HANDOFF_NO_SEGMENT say that a sanitizer, or valgrind, has taken malloc over. */
enum { HANDOFF_SANITIZED = ENOTSUP, HANDOFF_INTERCEPTED = EXDEV };

struct handoff_message {
	uint64_t token;
	uint32_t version;
	uint32_t kind;
	int32_t value;
	int32_t sender_pid; /* in its own pid namespace, as is a child's pid in value */
	char name[100];	    /* the sender's comm, or the end of the program's path */
	uint32_t lacks;	    /* enum handoff_lack */
};
_Static_assert(sizeof(struct handoff_message) == 128, "wire format");

#endif
