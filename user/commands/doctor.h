/* doctor: the two halves of `accountd doctor`, and the lines that they print on stdout. */
#ifndef ACCOUNTD_DOCTOR_H
#define ACCOUNTD_DOCTOR_H

#include <sys/types.h>

enum doctor_verdict {
	DOCTOR_OK,
	DOCTOR_LIMITED, /* it works, less well */
	DOCTOR_NO,
};

/* The text is cleaned, so it may include names that a target chose. */
__attribute__((format(printf, 3, 4))) void doctor_say(enum doctor_verdict verdict,
						      const char *topic, const char *format, ...);

/* What to do about the line before. */
void doctor_advise(const char *remedy);

void doctor_examine_host(void);

/* Returns 0, or a negative errno if the process's files cannot be listed. It reports why. */
int doctor_examine_process(pid_t pid);

#endif
