/* ruling: what the gate found, ready to be written out. Its text is clean. For one thread. */
#ifndef ACCOUNTD_GATE_RESULT_H
#define ACCOUNTD_GATE_RESULT_H

#include "base/diag.h"
#include "model/sites.h"

struct finding {
	const char *check; /* static: its option, such as "--max-live" */
	enum status status;
	char *text;
	char *remedy;		/* or NULL */
	struct sites *culprits; /* the stacks to blame, worst first; or NULL */
	GPtrArray *charges;	/* for each culprit, a phrase: "grew by 39 KiB" */
};

struct ruling {
	char *command;
	double elapsed_s;
	GPtrArray *findings; /* struct finding */
	GPtrArray *notes;    /* sentences */
};

struct ruling *ruling_new(char *const argv[]);
void ruling_free(struct ruling *ruling);

/* Adds a finding, which belongs to the ruling. */
__attribute__((format(printf, 4, 5))) struct finding *
ruling_add(struct ruling *ruling, const char *check, enum status status, const char *format, ...);

/* A note that it already has is not repeated. */
__attribute__((format(printf, 2, 3))) void ruling_note(struct ruling *ruling, const char *format,
						       ...);

/* The gravest: a failed command, then a failed check, then what could not be measured. */
enum status ruling_status(const struct ruling *ruling);

#endif
