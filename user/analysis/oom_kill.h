/* oom_kill: the finding for a kill. That of a watched process is rule_oom_kill(). */
#ifndef ACCOUNTD_ANALYSIS_OOM_KILL_H
#define ACCOUNTD_ANALYSIS_OOM_KILL_H

#include "model/charge.h"

/* For a kill that a cgroup counted, and that no watched process is known to have died of. */
void oom_kill_of_stranger(GArray *findings, const struct oom_kill *kill);

#endif
