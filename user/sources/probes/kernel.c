#include "sources/probes/kernel.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/capability.h>
#include <math.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/utsname.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/diag.h"
#include "sources/probes/keeper.h"
#include "sources/probes/window.h"

enum { TIMED_BATCHES = 5, CALLS_PER_BATCH = 40 };

/* In a real program the caches are colder than in this loop, and the programs do more. */
static const double COST_MARGIN = 1.25;

bool kernel_has_capability(int capability)
{
	struct __user_cap_header_struct header = { .version = _LINUX_CAPABILITY_VERSION_3 };
	struct __user_cap_data_struct sets[_LINUX_CAPABILITY_U32S_3];

	return syscall(SYS_capget, &header, sets) == 0 &&
	       sets[CAP_TO_INDEX(capability)].effective & CAP_TO_MASK(capability);
}

bool kernel_permits_probes(void)
{
	return kernel_has_capability(CAP_SYS_ADMIN) ||
	       (kernel_has_capability(CAP_BPF) && kernel_has_capability(CAP_PERFMON));
}

char *kernel_explain_errno(int error)
{
	if (error == -ECHILD)
		return g_strdup(
			KEEPER_NAME
			", the process that holds the probes, was killed or could not be started");
	if (error == -ENOMEM || error == -EMFILE)
		return g_strdup_printf(
			"probes could not be set up (%s): raise the collector's limits",
			g_strerror(-error));
	return g_strdup_printf(
		"probes failed (%s), and the cause is not known%s: --verbose shows "
		"the kernel's own words",
		g_strerror(-error),
		prctl(PR_GET_SECCOMP) > 0
			? ", though accountd runs under a seccomp filter, which may forbid them"
			: "");
}

static bool file_has(const char *path, const char *text)
{
	g_autofree char *contents = NULL;

	return g_file_get_contents(path, &contents, NULL, NULL) && strstr(contents, text);
}

static bool is_in_user_namespace(void)
{
	return access("/proc/self/uid_map", R_OK) == 0 &&
	       !file_has("/proc/self/uid_map", "4294967295");
}

char *kernel_explain(int error)
{
	bool refused = error == -EPERM || error == -EACCES;
	struct utsname name;

	uname(&name);
	if (!kernel_permits_probes())
		return g_strdup(
			"probes need privilege: run as root, or with CAP_BPF and CAP_PERFMON");
	if (strverscmp(name.release, "5.15") < 0)
		return g_strdup_printf("this is Linux %s, and probes need 5.15 or later",
				       name.release);
	if (file_has("/sys/kernel/security/lockdown", "[confidentiality]"))
		return g_strdup(
			"the kernel is in lockdown (confidentiality), which forbids these probes: "
			"boot with lockdown=integrity or none");
	if (refused && is_in_user_namespace())
		return g_strdup(
			"accountd runs in a user namespace, whose capabilities do not count for "
			"probes: run it in the host's");
	if (access(KERNEL_BTF_PATH, F_OK))
		return g_strdup(KERNEL_BTF_PATH " is missing: mount /sys, or use a kernel built "
						"with CONFIG_DEBUG_INFO_BTF");
	if (access(LINKS_UPROBE_DEVICE, F_OK))
		return g_strdup(LINKS_UPROBE_DEVICE
				" is missing: use a kernel built with CONFIG_UPROBE_EVENTS");
	if (error == -EACCES && !kernel_has_capability(CAP_SYS_ADMIN))
		return g_strdup("perf events were refused: give accountd CAP_SYS_ADMIN");
	if (error == -ENODATA)
		return g_strdup(
			"a trial probe was attached but missed calls, and the cause is not known");
	return kernel_explain_errno(error);
}

/* Not through /proc/self/exe, which in the portable archive is the launcher. */
static int open_samples(GArray *points)
{
	const uintptr_t samples[] = { (uintptr_t)code_emulated_sample,
				      (uintptr_t)code_stepped_sample };
	g_autoptr(GArray) maps = NULL;
	struct target *self = NULL;
	int error = target_open(getpid(), &self);

	error = error ? error : target_read_maps(self, &maps);

	const struct mapping *code = error ? NULL : target_find_mapping(maps, samples[0]);
	int fd = code ? target_open_mapping(self, code) : error;

	for (size_t i = 0; code && i < G_N_ELEMENTS(samples); i++) {
		struct point point = { .offset = samples[i] - code->start + code->offset };

		g_array_append_val(points, point);
	}
	target_unref(self);
	return fd;
}

/* The least of several batches, which leaves out the first hit's page faults. */
static double time_hit(void (*sample)(void))
{
	double least_s = INFINITY;

	for (int batch = 0; batch < TIMED_BATCHES; batch++) {
		double start_s = clock_thread_cpu_s();

		for (int call = 0; call < CALLS_PER_BATCH; call++)
			sample();
		least_s = MIN(least_s, clock_thread_cpu_s() - start_s);
	}
	return COST_MARGIN * least_s / CALLS_PER_BATCH;
}

static void time_hits(void *costs)
{
	*(struct hit_costs *)costs =
		(struct hit_costs){ time_hit(code_emulated_sample), time_hit(code_stepped_sample) };
}

static int try_links(enum link_kind kind, struct hit_costs *costs)
{
	g_autoptr(GArray) points = g_array_new(false, false, sizeof(struct point));
	int fd = open_samples(points);

	if (fd < 0)
		return fd;

	int64_t hits = -EINTR;

	while (hits == -EINTR)
		hits = window_count_own_hits(kind, fd, points, time_hits, costs);
	close(fd);
	if (hits < 0)
		return hits;
	return hits == 2 * TIMED_BATCHES * CALLS_PER_BATCH ? 0 : -ENODATA;
}

/* It runs on a second thread, to reject the uprobe_multi before Linux 6.10 that missed those. */
static void *examine(void *data)
{
	struct kernel *kernel = data;
	bool forced = g_strcmp0(g_getenv("ACCOUNTD_PROBE_LINKS"), "perf") == 0;

	kernel->links = LINKS_MULTI;
	if (forced || try_links(LINKS_MULTI, &kernel->costs)) {
		kernel->links = LINKS_PERF;
		kernel->why_slow = forced ? "ACCOUNTD_PROBE_LINKS turns uprobe_multi off"
					  : "uprobe_multi (Linux 6.10) does not work here";
		kernel->slow_remedy =
			forced ? "unset ACCOUNTD_PROBE_LINKS" : "use a kernel where it works";
		kernel->error = try_links(LINKS_PERF, &kernel->costs);
	}
	return NULL;
}

const struct kernel *kernel_get(void)
{
	static struct kernel kernel;
	static gsize examined;
	struct utsname name;

	if (!g_once_init_enter(&examined))
		return &kernel;
	if (kernel_permits_probes())
		g_thread_join(g_thread_new("calibrate", examine, &kernel));
	else
		kernel.error = -EPERM;
	uname(&name);
	kernel.links_outlive_first_thread = strverscmp(name.release, "6.12") >= 0;
	if (!kernel.error)
		diag_verbose("a probe's hit costs %.0f ns, or %.0f ns if it is single-stepped",
			     kernel.costs.emulated_s * 1e9, kernel.costs.stepped_s * 1e9);
	g_once_init_leave(&examined, 1);
	return &kernel;
}
