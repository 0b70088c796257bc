/* jit_hint: says which flags would name the Java or JavaScript behind a large site. */
#ifndef ACCOUNTD_SOURCES_SITES_JIT_HINT_H
#define ACCOUNTD_SOURCES_SITES_JIT_HINT_H

#include "model/process.h"

/* Gives or withdraws a note, from the process's present sites. */
void jit_hint_update(struct process *process);

#endif
