/*
 * judge: the checks that look at one process at a time. It keeps only the process that fares worst
 * in each, so a tree may have any number. For the loop's thread.
 */
#ifndef ACCOUNTD_GATE_EVALUATOR_H
#define ACCOUNTD_GATE_EVALUATOR_H

#include "gate/result.h"
#include "gate/statistics.h"

struct judge;

struct judge *judge_new(const struct checks *checks);
void judge_free(struct judge *judge);

/* For a subject that has ended. */
void judge_consider(struct judge *judge, struct subject *subject);

/* Adds a finding for each check. */
void judge_rule(const struct judge *judge, struct ruling *ruling);

#endif
