#include "model/reading.h"

#define FIELD(member, help) FIGURE_FIELD(struct reading, member, help)

const struct figure_field reading_fields[] = {
	FIELD(balance_bytes, "Requested bytes outstanding; in light mode an estimate, within "
			     "balance_error_bytes."),
	FIELD(balance_error_bytes, "How far the balance may be off: what threads moved during the "
				   "reading, or in light mode a 95% bound."),
	FIELD(peak_balance_bytes, "Highest balance, to within 64 KiB a thread."),
	FIELD(allocator_bytes,
	      "Bytes that the allocator holds in use: rounded sizes, thread caches included."),
	FIELD(allocs, "Successful allocations."),
	FIELD(frees, "Blocks freed."),
	FIELD(allocated_bytes, "Bytes requested in all."),
	FIELD(allocs_per_s, "Allocations a second since the reading before."),
	FIELD(allocated_bytes_per_s, "Bytes requested a second since the reading before."),
	FIELD(rss_bytes, "Resident set size."),
	FIELD(rss_anon_bytes, "Resident anonymous memory."),
	FIELD(rss_file_bytes, "Resident pages of mapped files."),
	FIELD(rss_shmem_bytes, "Resident shared memory."),
	FIELD(peak_rss_bytes, "The kernel's high-water mark of RSS."),
	FIELD(reserved_bytes, "Bytes reserved in all pools."),
	FIELD(unreserved_bytes, "Balance minus reserved."),
	FIELD(gap_bytes, "RSS minus balance."),
	FIELD(growth_bytes_per_s,
	      "Present slope of the floor of the shim's balance, or else of allocator_bytes."),
	FIELD(cgroup_limit_bytes, "The tightest memory limit of the process's cgroups."),
	FIELD(cgroup_charged_bytes, "The charge of the cgroup whose limit leaves the least room."),
	FIELD(pss_bytes,
	      "Proportional set size: RSS with each shared page divided among its users."),
	FIELD(pss_error_bytes, "How far pss_bytes may be off, where sharing was sampled."),
	FIELD(private_bytes, "Resident memory that no other process maps."),
	FIELD(threads, "Live threads."),
	FIELD(swap_bytes, "Private memory in swap."),
	FIELD(page_table_bytes, "The kernel's page tables for the process."),
	FIELD(open_file_bytes, "Memory of open memfd and tmpfs files that is not in RSS."),
	FIELD(socket_bytes, "Memory queued in open sockets."),
	{ NULL, 0, NULL },
};

const struct figure_field *const outside_rss_fields =
	&reading_fields[G_N_ELEMENTS(reading_fields) - 5];
