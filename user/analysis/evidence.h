/* evidence: what the rules are given to judge one process by. */
#ifndef ACCOUNTD_ANALYSIS_EVIDENCE_H
#define ACCOUNTD_ANALYSIS_EVIDENCE_H

#include "model/process.h"

struct evidence {
	const struct process *process;
};

#endif
