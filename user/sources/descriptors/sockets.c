#include "sources/descriptors/sockets.h"

#include <errno.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <sched.h>
#include <stdio.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/xattr.h>
#include <unistd.h>

#include <linux/inet_diag.h>
#include <linux/rtnetlink.h>
#include <linux/sock_diag.h>
#include <linux/unix_diag.h>

enum { REPLY_BYTES = 32768 };

/* The kernel lists all the sockets of one protocol at a time. */
static const struct protocol {
	const char *name; /* as the attribute system.sockprotoname has it */
	enum descriptor_kind kind;
	uint8_t family, number;
} protocols[] = {
	{ "UNIX", DESCRIPTOR_UNIX, AF_UNIX, 0 },
	{ "TCP", DESCRIPTOR_TCP, AF_INET, IPPROTO_TCP },
	{ "TCPv6", DESCRIPTOR_TCP, AF_INET6, IPPROTO_TCP },
	{ "UDP", DESCRIPTOR_UDP, AF_INET, IPPROTO_UDP },
	{ "UDPv6", DESCRIPTOR_UDP, AF_INET6, IPPROTO_UDP },
};

enum queue { UNREAD, UNSENT, QUEUES };

struct socket_set {
	GHashTable *inodes;
	bool uses[G_N_ELEMENTS(protocols)];
	struct descriptor_group queues[DESCRIPTOR_UDP + 1][QUEUES];
};

struct socket_set *socket_set_new(void)
{
	struct socket_set *set = g_new0(struct socket_set, 1);

	set->inodes = g_hash_table_new(NULL, NULL);
	return set;
}

void socket_set_free(struct socket_set *set)
{
	g_hash_table_unref(set->inodes);
	g_free(set);
}

void socket_set_add(struct socket_set *set, uint32_t inode, int folder, const char *entry)
{
	char path[64], name[32] = "";

	g_snprintf(path, sizeof(path), "/proc/self/fd/%d/%s", folder, entry);
	if (getxattr(path, "system.sockprotoname", name, sizeof(name) - 1) < 0)
		return;
	if (g_str_equal(name, "UNIX-STREAM"))
		name[strlen("UNIX")] = '\0';
	for (size_t i = 0; i < G_N_ELEMENTS(protocols); i++)
		set->uses[i] |= g_str_equal(name, protocols[i].name);
	g_hash_table_add(set->inodes, GUINT_TO_POINTER(inode));
}

static bool owns(const struct socket_set *set, uint32_t inode)
{
	return g_hash_table_contains(set->inodes, GUINT_TO_POINTER(inode));
}

static void add_queue(struct socket_set *set, enum descriptor_kind kind, enum queue queue,
		      int64_t bytes)
{
	set->queues[kind][queue].count += bytes > 0;
	set->queues[kind][queue].bytes += bytes;
}

/* Copies what there is of one attribute, among those that follow a header of this size. */
static void copy_attribute(const struct nlmsghdr *message, size_t header_bytes, int type,
			   void *value, size_t bytes)
{
	const struct rtattr *attribute =
		(const void *)((const char *)message + NLMSG_SPACE(header_bytes));

	for (int left = (int)NLMSG_PAYLOAD(message, header_bytes); RTA_OK(attribute, left);
	     attribute = RTA_NEXT(attribute, left)) {
		if (attribute->rta_type == type)
			memcpy(value, RTA_DATA(attribute), MIN(bytes, RTA_PAYLOAD(attribute)));
	}
}

/* What waits in a Unix socket is charged to the socket that wrote it, for as long as that is open.
 */
static void add_unix(struct socket_set *set, const struct nlmsghdr *message)
{
	const struct unix_diag_msg *socket = NLMSG_DATA(message);
	uint32_t memory[SK_MEMINFO_VARS] = { 0 }, peer = 0;
	struct unix_diag_rqlen lengths = { 0 };

	copy_attribute(message, sizeof(*socket), UNIX_DIAG_MEMINFO, memory, sizeof(memory));
	copy_attribute(message, sizeof(*socket), UNIX_DIAG_PEER, &peer, sizeof(peer));
	copy_attribute(message, sizeof(*socket), UNIX_DIAG_RQLEN, &lengths, sizeof(lengths));
	if (owns(set, peer))
		add_queue(set, DESCRIPTOR_UNIX, UNREAD, memory[SK_MEMINFO_WMEM_ALLOC]);
	else if (owns(set, socket->udiag_ino))
		add_queue(set, DESCRIPTOR_UNIX, UNSENT, memory[SK_MEMINFO_WMEM_ALLOC]);
	if (!peer && socket->udiag_state == TCP_ESTABLISHED && socket->udiag_type != SOCK_DGRAM &&
	    owns(set, socket->udiag_ino))
		add_queue(set, DESCRIPTOR_UNIX, UNREAD, lengths.udiag_rqueue);
}

static void add_inet(struct socket_set *set, enum descriptor_kind kind,
		     const struct nlmsghdr *message)
{
	const struct inet_diag_msg *socket = NLMSG_DATA(message);
	uint32_t memory[SK_MEMINFO_VARS] = { 0 };

	if (!owns(set, socket->idiag_inode))
		return;
	copy_attribute(message, sizeof(*socket), INET_DIAG_SKMEMINFO, memory, sizeof(memory));
	add_queue(set, kind, UNREAD, memory[SK_MEMINFO_RMEM_ALLOC]);
	add_queue(set, kind, UNSENT,
		  memory[kind == DESCRIPTOR_TCP ? SK_MEMINFO_WMEM_QUEUED : SK_MEMINFO_WMEM_ALLOC]);
}

static int ask_for_list(int diag, const struct protocol *protocol)
{
	/* A host can have very many connections in these states, which hold no data. */
	const uint32_t states = ~(1U << TCP_TIME_WAIT | 1U << TCP_SYN_RECV);
	struct {
		struct nlmsghdr header;
		union {
			struct inet_diag_req_v2 inet;
			struct unix_diag_req local;
		};
	} request = {
		{ sizeof(request), SOCK_DIAG_BY_FAMILY, .nlmsg_flags = NLM_F_REQUEST | NLM_F_DUMP },
		.inet = { protocol->family, protocol->number, 1 << (INET_DIAG_SKMEMINFO - 1),
			  .idiag_states = states },
	};

	if (protocol->family == AF_UNIX)
		request.local =
			(struct unix_diag_req){ AF_UNIX, .udiag_states = states,
						.udiag_show = UDIAG_SHOW_PEER | UDIAG_SHOW_RQLEN |
							      UDIAG_SHOW_MEMINFO };
	return send(diag, &request, sizeof(request), 0) < 0 ? -errno : 0;
}

static int add_protocol(struct socket_set *set, int diag, const struct protocol *protocol)
{
	struct nlmsghdr reply[REPLY_BYTES / sizeof(struct nlmsghdr)];
	int err = ask_for_list(diag, protocol);

	while (!err) {
		ssize_t left = recv(diag, reply, sizeof(reply), 0);

		if (left <= 0)
			return left ? -errno : -EIO;
		for (const struct nlmsghdr *message = reply; NLMSG_OK(message, left);
		     message = NLMSG_NEXT(message, left)) {
			/* Both begin with 0 or a negative errno. */
			if (message->nlmsg_type == NLMSG_DONE || message->nlmsg_type == NLMSG_ERROR)
				return *(const int *)NLMSG_DATA(message);
			if (protocol->family == AF_UNIX)
				add_unix(set, message);
			else
				add_inet(set, protocol->kind, message);
		}
	}
	return err;
}

static int open_diag_here(void)
{
	int diag = socket(AF_NETLINK, SOCK_RAW | SOCK_CLOEXEC, NETLINK_SOCK_DIAG);

	return diag < 0 ? -errno : diag;
}

static void *open_diag_in(void *network)
{
	return GINT_TO_POINTER(setns(GPOINTER_TO_INT(network), CLONE_NEWNET) ? -errno
									     : open_diag_here());
}

/* It lists the network in which it was made. A thread of its own enters the target's, and ends. */
static int open_diag(const struct target *target)
{
	int network = target_open_proc(target, "ns/net"), diag;
	struct stat theirs, ours;

	if (network < 0)
		return network == -ENOENT ? open_diag_here() : network;
	if (!fstat(network, &theirs) && !stat("/proc/thread-self/ns/net", &ours) &&
	    theirs.st_ino == ours.st_ino)
		diag = open_diag_here();
	else
		diag = GPOINTER_TO_INT(g_thread_join(
			g_thread_new("accountd-net", open_diag_in, GINT_TO_POINTER(network))));
	close(network);
	return diag;
}

static int add_protocols(struct socket_set *set, const struct target *target)
{
	int diag = open_diag(target), err = 0;

	if (diag < 0)
		return diag;
	for (size_t i = 0; !err && i < G_N_ELEMENTS(protocols); i++)
		err = set->uses[i] ? add_protocol(set, diag, &protocols[i]) : 0;
	close(diag);
	return err;
}

int socket_set_measure(struct socket_set *set, const struct target *target, GArray *groups,
		       figure *bytes)
{
	static const char *const names[QUEUES] = { DESCRIPTORS_UNREAD, DESCRIPTORS_UNSENT };
	int err = g_hash_table_size(set->inodes) ? add_protocols(set, target) : 0;

	*bytes = err ? FIGURE_ABSENT : 0;
	for (int kind = DESCRIPTOR_UNIX; !err && kind <= DESCRIPTOR_UDP; kind++) {
		for (int queue = 0; queue < QUEUES; queue++) {
			struct descriptor_group *group = &set->queues[kind][queue];

			group->kind = kind;
			g_strlcpy(group->name, names[queue], sizeof(group->name));
			*bytes += group->bytes;
			if (group->bytes)
				g_array_append_vals(groups, group, 1);
		}
	}
	return err;
}
