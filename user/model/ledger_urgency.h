/*
 * ledger_urgency: when a ledger is so far from its process that the next should not wait for its
 * queue's pace. Such ledgers are paid from an allowance that all processes share, and the queue
 * rests for them afterwards, so the average cost is kept. For the loop's thread.
 */
#ifndef ACCOUNTD_MODEL_LEDGER_URGENCY_H
#define ACCOUNTD_MODEL_LEDGER_URGENCY_H

#include "model/process.h"

/* `marked` says that the user has set a mark since the last ledger was asked for. */
bool ledger_is_urgent(const struct process *process, bool marked);

/* Charges the allowance for a ledger that went ahead of the pace. */
void ledger_urgency_spend(double cpu_s);

#endif
