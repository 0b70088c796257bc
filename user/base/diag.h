/*
 * diag: messages on stderr, and the exit statuses. Safe from any thread.
 *
 * Control characters in a message are replaced, so it may quote a target's text.
 */
#ifndef ACCOUNTD_DIAG_H
#define ACCOUNTD_DIAG_H

#include <stdbool.h>

enum status {
	STATUS_OK = 0,
	STATUS_CHECK_FAILED = 1,
	STATUS_USAGE = 2,
	STATUS_UNMEASURED = 3,
	STATUS_COMMAND_FAILED = 4,
};

__attribute__((format(printf, 1, 2))) void diag_error(const char *format, ...);
__attribute__((format(printf, 1, 2))) void diag_warning(const char *format, ...);
/* What to do about the message before it. */
__attribute__((format(printf, 1, 2))) void diag_hint(const char *format, ...);
/* Printed only under --verbose. */
__attribute__((format(printf, 1, 2))) void diag_verbose(const char *format, ...);
void diag_set_verbose(bool verbose);

#endif
