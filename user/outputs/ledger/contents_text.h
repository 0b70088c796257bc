/* contents_text: a process's runtime and what its heaps hold, for the terminal. */
#ifndef ACCOUNTD_OUTPUTS_LEDGER_CONTENTS_TEXT_H
#define ACCOUNTD_OUTPUTS_LEDGER_CONTENTS_TEXT_H

#include "model/process.h"

/* Appends nothing if there is no runtime, and nothing large in the heaps. */
void contents_text_append(GString *out, const struct process *process, int columns);

#endif
