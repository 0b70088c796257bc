/* objection: why the shim was not injected, in words for the user. A plain value. */
#ifndef ACCOUNTD_INJECT_OBJECTION_H
#define ACCOUNTD_INJECT_OBJECTION_H

#include <stdbool.h>

struct objection {
	char reason[400]; /* it may quote the target */
	char remedy[200]; /* or empty */
};

#define REMEDY_RESTART "restart it under 'accountd run', or watch it without --inject"

/* Fills the objection, and returns false. The remedy may be NULL. */
__attribute__((format(printf, 3, 4))) bool refuse(struct objection *objection, const char *remedy,
						  const char *format, ...);

/* The same for a negative errno from reading or tracing the target. */
bool refuse_for_error(struct objection *objection, int err);

#endif
