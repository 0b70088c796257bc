/* script_hint: says how to get the names of the Java, JavaScript or Python behind a large site. */
#ifndef ACCOUNTD_SOURCES_SITES_SCRIPT_HINT_H
#define ACCOUNTD_SOURCES_SITES_SCRIPT_HINT_H

#include "model/process.h"

/* Gives or withdraws a note, from the process's present sites. */
void script_hint_update(struct process *process);

#endif
