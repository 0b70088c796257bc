/*
 * injection: the collector's side of --inject. It has an injector (injector.h) do the work, waits
 * for it and reports what happened. For the main thread; only second tries go on in the loop.
 */
#ifndef ACCOUNTD_INJECT_INJECTION_H
#define ACCOUNTD_INJECT_INJECTION_H

#include <glib.h>
#include <sys/types.h>

#include "model/settings.h"

struct injection;

/* Returns NULL after reporting why the injector could not be started. */
struct injection *injection_open(const char *shim_path, const struct settings *settings);

/* Returns whether the process has a shim now. A refusal is an error. */
bool injection_add(struct injection *injection, pid_t pid);

/*
 * The last call before the loop, with an array of pid_t. A refusal is a warning. One that is not
 * at a safe point at once is tried again while the loop runs, so that it holds up no reading.
 */
void injection_add_descendants(struct injection *injection, const GArray *pids);

/* Waits until the hooks are out, and warns of any that stay. NULL is fine. */
void injection_close(struct injection *injection);

#endif
