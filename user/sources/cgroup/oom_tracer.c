#include "sources/cgroup/oom_tracer.h"

#include <errno.h>
#include <malloc.h>
#include <sys/stat.h>

#include "base/clock.h"
#include "oom.skel.h"

#define FIRST_PID_NAMESPACE 0xEFFFFFFCU /* the kernel's fixed inode for it */

static struct oom_bpf *skeleton;

const char *oom_tracer_start(void)
{
	struct stat namespace;

	if (skeleton)
		return NULL;
	if (stat("/proc/self/ns/pid", &namespace) != 0 || namespace.st_ino != FIRST_PID_NAMESPACE)
		return "it needs the host's pid namespace";

	libbpf_print_fn_t print = libbpf_set_print(NULL);

	skeleton = oom_bpf__open_and_load();

	int err = skeleton ? oom_bpf__attach(skeleton) : -errno;

	libbpf_set_print(print);
	malloc_trim(0); /* libbpf has read the kernel's types, which take megabytes */
	if (!err)
		return NULL;
	oom_bpf__destroy(skeleton);
	skeleton = NULL;
	return err == -EPERM || err == -EACCES
		       ? "it needs root, or CAP_BPF and CAP_PERFMON"
		       : "it needs a kernel with CONFIG_BPF_EVENTS and CONFIG_DEBUG_INFO_BTF";
}

bool oom_tracer_runs(void)
{
	return skeleton != NULL;
}

bool oom_tracer_saw(pid_t pid, double after_s)
{
	uint64_t marked_ns;

	return skeleton &&
	       bpf_map__lookup_elem(skeleton->maps.victims, &pid, sizeof(pid), &marked_ns,
				    sizeof(marked_ns), 0) == 0 &&
	       clock_from_monotonic_ns(marked_ns) > after_s;
}
