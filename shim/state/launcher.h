/*
 * launcher: the shim's side of handoff.h.
 *
 * With no launcher nothing is sent, which counts as success. Sending touches only the stack and
 * never waits, so it is safe in a signal handler and in a vfork child. A failure sets errno, unless
 * the process is confined and nothing was tried.
 */
#ifndef ACCOUNTD_LAUNCHER_H
#define ACCOUNTD_LAUNCHER_H

#include "base/compiler.h"
#include "handoff.h"

/* Takes the value of HANDOFF_ENV. NULL or nonsense means that there is no launcher. */
void launcher_configure(const char *setting);
bool launcher_present(void);

/* Sends the segment, or with a negative descriptor the reason why there is none. */
bool launcher_send_segment(int fd, int err);

bool launcher_send(enum handoff_kind kind, int value, const char *name, unsigned lacks);

#endif
