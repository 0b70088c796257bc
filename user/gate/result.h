/* result: what the gate found, ready to be written out. Its text is clean. For one thread. */
#ifndef ACCOUNTD_GATE_RESULT_H
#define ACCOUNTD_GATE_RESULT_H

#include "base/diag.h"
#include "model/sites.h"

struct gate_finding {
	const char *check; /* static: its option, such as "--max-live" */
	enum status status;
	char *text;
	char *remedy;		/* or NULL */
	struct sites *culprits; /* the stacks to blame, worst first; or NULL */
	GPtrArray *charges;	/* for each culprit, a phrase: "grew by 39 KiB" */
	int64_t whole_stacks;	/* the result's */
};

struct gate_result {
	char *command;
	double elapsed_s;
	int64_t whole_stacks; /* how many of each finding's culprits show every frame */
	GPtrArray *findings;  /* struct gate_finding */
	GPtrArray *notes;     /* sentences */
	GArray *html_runs;    /* of gate/html_report.h; or NULL */
	bool overrides_quiet; /* a note says that something asked for was not done */
};

struct gate_result *gate_result_new(char *const argv[]);
void gate_result_free(struct gate_result *result);

/* Adds a finding, which belongs to the result. */
__attribute__((format(printf, 4, 5))) struct gate_finding *
gate_result_add(struct gate_result *result, const char *check, enum status status,
		const char *format, ...);

/* Appends a sentence to its remedy. */
__attribute__((format(printf, 2, 3))) void gate_finding_advise(struct gate_finding *finding,
							       const char *format, ...);

/* A note that it already has is not repeated. */
__attribute__((format(printf, 2, 3))) void gate_result_note(struct gate_result *result,
							    const char *format, ...);

/* The gravest: a failed command, then a failed check, then what could not be measured. */
enum status gate_result_status(const struct gate_result *result);

#endif
