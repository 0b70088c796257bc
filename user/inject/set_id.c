#include "inject/set_id.h"

enum {
	QUIET_S = 10,
	SET_ID_SIGNAL = 33,
	FIRST_EXPOSED_MINOR = 34, /* and older ones with Red Hat's patches, which keep the symbol */
};

static bool has_set_ids(const struct target *target, const struct linkage *linkage)
{
	uint64_t command = 1;

	if (!linkage->set_id_command)
		return linkage->glibc_minor >= FIRST_EXPOSED_MINOR;
	target_read(target, linkage->set_id_command, &command, sizeof(command));
	return command;
}

/*
 * Each call wakes every thread with a signal, so one long sleep shows that there was none. That is
 * how a server looks that dropped its privileges once. The kernel's own threads block the signal.
 */
static bool has_been_quiet(const struct thread_list *threads)
{
	for (guint i = 0; i < threads->candidates->len; i++) {
		const struct candidate *thread =
			&g_array_index(threads->candidates, struct candidate, i);

		if (thread->wait < WAIT_NONE &&
		    !(thread->blocked_signals >> (SET_ID_SIGNAL - 1) & 1) &&
		    wait_elapsed_s(thread->tid) >= QUIET_S)
			return true;
	}
	return false;
}

bool set_id_check(const struct target *target, const struct linkage *linkage,
		  const struct thread_list *threads, struct objection *objection)
{
	if (linkage->shim_serve || threads->candidates->len == 1 || !has_set_ids(target, linkage) ||
	    has_been_quiet(threads))
		return true;
	return refuse(objection, REMEDY_RESTART,
		      "its threads may have called setuid() or its kin in the last %d s, and glibc "
		      "can deadlock if they do so while a library is loaded",
		      QUIET_S);
}
