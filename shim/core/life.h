/*
 * life: starts the shim, and starts it again in a forked child.
 *
 * Nothing may touch the segment or a slot until life_ready() has said so.
 */
#ifndef ACCOUNTD_LIFE_H
#define ACCOUNTD_LIFE_H

#include "inject.h"
#include "state/settings.h"
#include "table/directory.h"

/*
 * The preloaded and the linked shim each define these two. The first may change the settings, or
 * return false to keep the shim off.
 */
bool life_before_start(void);
void life_after_start(void);

bool life_wake(void);

/* As life_ready(). A first start takes its settings from the request, and leaves the shim paused.
 */
bool life_start_injected(const struct inject_request *request);

/* The value of a variable, also before libc has set `environ`; NULL if it is not set. */
const char *life_getenv(const char *name);

/* Whether the environment asks for light mode. Unlike settings.light, it is known before the start.
 */
bool life_wants_light(void);

/* Whether this process has opened its segment. */
static inline bool life_running(void)
{
	return load_acquire(&directory.owner);
}

/* False while the shim is starting, and for good if it could not. It leaves errno alone. */
static inline bool life_ready(void)
{
	return likely(life_running()) || life_wake();
}

#endif
