/* sockets: the memory in the queues of a process's sockets, from the kernel's sock_diag. */
#ifndef ACCOUNTD_SOURCES_DESCRIPTORS_SOCKETS_H
#define ACCOUNTD_SOURCES_DESCRIPTORS_SOCKETS_H

#include "model/descriptors.h"
#include "target/target.h"

struct socket_set;

struct socket_set *socket_set_new(void);
void socket_set_free(struct socket_set *set);

/* Adds the socket that an entry of the open folder /proc/PID/fd stands for. */
void socket_set_add(struct socket_set *set, uint32_t inode, int folder, const char *entry);

/*
 * Appends a struct descriptor_group for each kind of queue that holds something, and sets the sum.
 * On an error, which is a negative errno, the sum is absent.
 */
int socket_set_measure(struct socket_set *set, const struct target *target, GArray *groups,
		       figure *bytes);

#endif
