/* What the kernel offers, and what the collector is allowed. */
#include <linux/capability.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/utsname.h>
#include <unistd.h>

#include "commands/doctor.h"
#include "sources/probes/kernel.h"
#include "sources/probes/returns.h"

static const struct privilege {
	const char *topic;
	const char *name;
	int capability;
	bool admin_suffices;
	const char *purpose;
} privileges[] = {
	{ "bpf", "CAP_BPF", CAP_BPF, true, "to load probes" },
	{ "perfmon", "CAP_PERFMON", CAP_PERFMON, true, "to attach probes" },
	{ "ptrace", "CAP_SYS_PTRACE", CAP_SYS_PTRACE, false, "to read other users' processes" },
	{ "files", "CAP_DAC_READ_SEARCH", CAP_DAC_READ_SEARCH, false,
	  "to read other users' libraries and page maps" },
	{ "map_files", "CAP_CHECKPOINT_RESTORE", CAP_CHECKPOINT_RESTORE, true,
	  "to open deleted libraries, and to keep a segment after its process ends" },
	{ "nice", "CAP_SYS_NICE", CAP_SYS_NICE, false, "to detach probes on time on a busy host" },
};

static bool examine_privilege(const struct privilege *privilege)
{
	bool held = kernel_has_capability(privilege->capability) ||
		    (privilege->admin_suffices && kernel_has_capability(CAP_SYS_ADMIN));

	doctor_say(held ? DOCTOR_OK : DOCTOR_NO, privilege->topic, "%s, %s", privilege->name,
		   privilege->purpose);
	return held;
}

static void examine_yama(void)
{
	g_autofree char *text = NULL;

	if (!g_file_get_contents("/proc/sys/kernel/yama/ptrace_scope", &text, NULL, NULL))
		return;

	long scope = strtol(text, NULL, 10);

	if (scope == 0 || (scope < 3 && kernel_has_capability(CAP_SYS_PTRACE))) {
		doctor_say(DOCTOR_OK, "yama", "ptrace_scope is %ld, which lets --pid read memory",
			   scope);
		return;
	}
	doctor_say(DOCTOR_LIMITED, "yama", "ptrace_scope is %ld, so --pid cannot read memory",
		   scope);
	doctor_advise(scope < 3 ? "run as root, or start the program under 'accountd run'"
				: "start the program under 'accountd run'");
}

static void examine_feature(const char *topic, const char *path, const char *purpose,
			    const char *option)
{
	if (access(path, F_OK) == 0) {
		doctor_say(DOCTOR_OK, topic, "%s", purpose);
		return;
	}

	g_autofree char *remedy =
		g_strdup_printf("mount /sys, or use a kernel built with %s", option);

	doctor_say(DOCTOR_NO, topic, "%s: %s is missing", purpose, path);
	doctor_advise(remedy);
}

static void examine_probes(void)
{
	const struct kernel *kernel = kernel_get();

	if (kernel->error) {
		g_autofree char *remedy = kernel_explain(kernel->error);

		doctor_say(DOCTOR_NO, "probes",
			   "there is no audit, and no balance without the shim; all else works");
		doctor_advise(remedy);
		return;
	}
	doctor_say(DOCTOR_OK, "probes",
		   "a hit is charged %.1f us, or %.1f us where it is single-stepped",
		   kernel->costs.emulated_s * 1e6, kernel->costs.stepped_s * 1e6);
	if (kernel->links == LINKS_MULTI) {
		doctor_say(DOCTOR_OK, "links", "uprobe_multi detaches probes in milliseconds");
	} else {
		g_autofree char *remedy = g_strconcat(
			kernel->slow_remedy, ", or accept the cost with --max-overhead none", NULL);

		doctor_say(DOCTOR_LIMITED, "links",
			   "%s, so probes take seconds to detach, and by default only quiet "
			   "processes are audited. One that turns busy during a window is slowed "
			   "for 0.1 s or more, which --audit off avoids",
			   kernel->why_slow);
		doctor_advise(remedy);
	}
	if (!returns_meet_seccomp()) {
		doctor_say(DOCTOR_OK, "returns", "return probes are safe under seccomp");
	} else {
		doctor_say(
			DOCTOR_LIMITED, "returns",
			"a return probe can kill a process under seccomp, so one that has a filter "
			"gets no balance without the shim, and one that is about to install a "
			"filter is at risk");
		doctor_advise("use Linux 6.12.14, 6.13.3 or later");
	}
}

void doctor_examine_host(void)
{
	struct utsname name;
	bool lacks_privilege = false;

	uname(&name);
	printf("Host: Linux %s on %s\n", name.release, name.machine);
	examine_feature("uprobes", LINKS_UPROBE_DEVICE, "the kernel can probe programs",
			"CONFIG_UPROBE_EVENTS");
	examine_feature("btf", KERNEL_BTF_PATH, "the kernel describes its own types",
			"CONFIG_DEBUG_INFO_BTF");
	for (size_t i = 0; i < G_N_ELEMENTS(privileges); i++)
		lacks_privilege |= !examine_privilege(&privileges[i]);
	if (lacks_privilege)
		doctor_advise("run as root, or grant what you need of these; 'accountd run' and "
			      "'accountd gate' need none");
	examine_yama();
	examine_probes();
}
