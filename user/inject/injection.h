/*
 * injection: the collector's side of --inject. It has an injector (injector.h) do the work, waits
 * for it and reports what happened. For the main thread, before and after the loop.
 */
#ifndef ACCOUNTD_INJECT_INJECTION_H
#define ACCOUNTD_INJECT_INJECTION_H

#include <sys/types.h>

#include "model/settings.h"

struct injection;

/* Returns NULL after reporting why the injector could not be started. */
struct injection *injection_open(const char *shim_path, const struct settings *settings);

/* Returns whether the process has a shim now. A refusal is an error if required, else a warning. */
bool injection_add(struct injection *injection, pid_t pid, bool required);

/* Waits until the hooks are out, and warns of any that stay. NULL is fine. */
void injection_close(struct injection *injection);

#endif
