/* answer: what is wrong with a process and what to do, which every view puts above its figures. */
#ifndef ACCOUNTD_TERMINAL_ANSWER_H
#define ACCOUNTD_TERMINAL_ANSWER_H

#include "model/process.h"

/* How much a view has room for. The verdict is never left out. */
enum answer_size {
	ANSWER_BRIEF,	/* the verdict's first sentence, and the causes of the other findings */
	ANSWER_COMPACT, /* the verdict and its remedy, and the first sentences of a few others */
	ANSWER_WHOLE,	/* every finding with its remedy */
};

/* Borrowed from a process or a group. */
struct answer {
	const struct verdict *verdict;
	const GArray *findings;
	bool ended;
};

static inline struct answer answer_of(const struct process *process)
{
	return (struct answer){ &process->verdict, process->findings, process_is_dead(process) };
}

void answer_append(GString *out, struct answer answer, enum answer_size size, int columns);

/* What limits the figures. */
void answer_append_warnings(GString *out, const struct process *process, int columns);

/* One finding after a label of nine columns, and its remedy. */
void answer_append_finding(GString *out, const char *label, const struct finding *finding,
			   int columns);

/* "redis (pid 12): retention. " and the verdict's first sentence. Free it with g_free(). */
char *answer_headline(const struct process *process);

/* The one word for the process's problem, or NULL if it has none. Static. */
const char *answer_problem(const struct process *process);

static inline bool answer_is_problem(const struct process *process)
{
	return answer_problem(process) != NULL;
}

#endif
