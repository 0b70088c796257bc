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

#define diag_error(...) diag_print("accountd: ", __VA_ARGS__)
#define diag_warning(...) diag_print("accountd: warning: ", __VA_ARGS__)
#define diag_hint(...) diag_print("  hint: ", __VA_ARGS__) /* what to do about the last message */
#define diag_verbose(...) diag_print(NULL, __VA_ARGS__)	   /* printed only under --verbose */

__attribute__((format(printf, 2, 3))) void diag_print(const char *prefix, const char *format, ...);
void diag_set_verbose(bool verbose);

/*
 * Between these two, messages go through an outqueue, so that a stuck stderr holds up nobody. The
 * second gives stderr a moment to take the rest. It does nothing unless the first was called.
 */
void diag_start_queueing(void);
void diag_stop_queueing(void);

#endif
