/*
 * ledger_history: what a process's earlier ledgers held, from which a new one learns which of its
 * regions and files grow. For the loop's thread.
 */
#ifndef ACCOUNTD_MODEL_LEDGER_HISTORY_H
#define ACCOUNTD_MODEL_LEDGER_HISTORY_H

#include "model/ledger.h"

/* All zero is an empty one. */
struct ledger_history {
	GHashTable *regions; /* by kind and name */
	unsigned ledgers;
	int64_t largest_block_bytes;
	int64_t largest_block_growths;
};

/* Fills in the ledger's figures of growth, and cuts its lists to what is large or growing. */
void ledger_history_add(struct ledger_history *history, struct ledger *ledger);

void ledger_history_clear(struct ledger_history *history);

#endif
