/*
 * set_id: keeps the first injection away from a process whose threads call setuid() or its kin.
 *
 * In glibc, three threads can wait for each other for ever:
 *
 *   dlopen()          holds the lock on thread-local storage, and wants the list of threads;
 *   setuid()          holds that list, and waits for a thread that is on it to start;
 *   pthread_create()  has put that thread there, and wants the lock on thread-local storage.
 *
 * The list's lock is not recursive, so the routine cannot take it first, as it does the others.
 */
#ifndef ACCOUNTD_INJECT_SET_ID_H
#define ACCOUNTD_INJECT_SET_ID_H

#include "inject/linkage.h"
#include "inject/threads.h"

/* Returns false if loading is unsafe. Ask before any thread is stopped, since a stop wakes it. */
bool set_id_check(const struct target *target, const struct linkage *linkage,
		  const struct thread_list *threads, struct objection *objection);

#endif
