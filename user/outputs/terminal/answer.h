/* answer: what is wrong with a process and what to do, which every view puts above its figures. */
#ifndef ACCOUNTD_TERMINAL_ANSWER_H
#define ACCOUNTD_TERMINAL_ANSWER_H

#include "model/process.h"

/* The verdict, which is never left out, the other findings, and then what limits the figures. */
void answer_append(GString *out, const struct process *process, int columns);

/* For a small live view: the verdict alone, and only if it names a problem. */
void answer_append_brief(GString *out, const struct process *process, int columns);

void answer_append_warnings(GString *out, const struct process *process, int columns);

static inline bool answer_is_problem(const struct process *process)
{
	return process->verdict.kind != VERDICT_UNKNOWN && process->verdict.kind != VERDICT_STEADY;
}

#endif
