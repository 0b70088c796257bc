/* oom: notes each process that the OOM killer marks as its victim, and when. */
#include <linux/bpf.h>

#include <bpf/bpf_core_read.h>
#include <bpf/bpf_helpers.h>

char LICENSE[] SEC("license") = "Dual MIT/GPL";

/* libbpf ignores the suffix, and finds the field in the running kernel. */
struct task_struct___victim {
	int tgid;
} __attribute__((preserve_access_index));

/* A pid of the first namespace, to CLOCK_MONOTONIC in nanoseconds. */
struct {
	__uint(type, BPF_MAP_TYPE_LRU_HASH);
	__uint(max_entries, 1024);
	__type(key, __u32);
	__type(value, __u64);
} victims SEC(".maps");

SEC("raw_tracepoint/mark_victim")
int on_victim(struct bpf_raw_tracepoint_args *context)
{
	/* Newer kernels pass the task, and older ones its thread id. */
	__u64 victim = context->args[0], now_ns = bpf_ktime_get_ns();
	__u32 pid =
		victim >> 32 ? BPF_CORE_READ((struct task_struct___victim *)victim, tgid) : victim;

	bpf_map_update_elem(&victims, &pid, &now_ns, BPF_ANY);
	return 0;
}
