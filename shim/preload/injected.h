/* injected: what the rest of the preloaded shim needs to know of being injected. */
#ifndef ACCOUNTD_INJECTED_H
#define ACCOUNTD_INJECTED_H

#include "base/compiler.h"

/* Whether the collector loaded this library. If so, only the collector's request may start it. */
bool injected_by_name(void);

/* Asks for the hooks that take the place of the exports: prctl() and syscall() too, or not. */
void injected_hook_exports(bool with_system_calls);

#endif
