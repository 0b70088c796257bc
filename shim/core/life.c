#include "core/life.h"

#include <errno.h>
#include <pthread.h>
#include <string.h>
#include <sys/auxv.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/hash_table.h"
#include "base/libc.h"
#include "core/api.h"
#include "core/light.h"
#include "sites/modules.h"
#include "sites/sampler.h"
#include "state/launcher.h"
#include "state/publish.h"
#include "state/reclaim.h"
#include "state/thread.h"
#include "table/table.h"

enum { DEFAULT_SAMPLE_BYTES = 512 << 10, DEFAULT_GIANT_BYTES = 1 << 30 };

/* No cell can hold this size, so a giant block always takes the slow path. */
enum { MIN_GIANT_BYTES = 64 << 10 };
_Static_assert((int)MIN_GIANT_BYTES > COARSE_MAX_BYTES, "the largest that a cell holds");

enum life_phase { PHASE_COLD, PHASE_STARTING, PHASE_RUNNING, PHASE_OFF };

static enum life_phase phase;
static pid_t owner_pid;
static struct inject_request injected = { .sample_bytes = -1,
					  .min_size_bytes = -1,
					  .giant_bytes = -1 };

const char *life_getenv(const char *name)
{
	size_t length = strlen(name);
	char **variables = environ;

	/* A running program may be changing its environment, which was not meant for the shim. */
	if (injected.command)
		return NULL;

	/* The kernel leaves argc, argv, NULL and the environment where the stack began. */
	if (!variables && &__libc_stack_end && phase == PHASE_STARTING &&
	    settings.flags & FORMAT_PRELOADED)
		variables = (char **)__libc_stack_end + 1 + *(long *)__libc_stack_end + 1;
	for (; variables && *variables && !getauxval(AT_SECURE); variables++) {
		if (strncmp(*variables, name, length) == 0 && (*variables)[length] == '=')
			return *variables + length + 1;
	}
	return NULL;
}

static uint64_t read_setting(const char *name, int64_t requested, uint64_t fallback)
{
	const char *text = life_getenv(name);

	if (requested >= 0)
		return clamp_bytes(requested);
	if (!text || !*text || text[strspn(text, "0123456789")])
		return fallback;
	return clamp_bytes(libc_strtoull(text, NULL, 10));
}

/* A confined child has a private segment, whose pids nobody reads. */
static pid_t ask_pid(long call)
{
	return kernel_confined() ? 0 : (pid_t)syscall(call);
}

/* The random bytes of the exec distinguish images; the pid and time distinguish their children. */
static uint64_t new_segment_id(void)
{
	uint64_t halves[2], id;

	memcpy(halves, (const void *)getauxval(AT_RANDOM), sizeof(halves));
	/* These bytes are libc's stack and pointer guards, so only 32 bits of a hash are used. */
	id = (uint32_t)hash_mix(halves[0] ^ hash_mix(halves[1]));
	return hash_mix(hash_mix(id << 32 | owner_pid) ^ kernel_now_ns()) | 1;
}

static void fill_segment(struct format_head *head)
{
	struct format_header *header = &head->header;

	header->version =
		settings.light || injected.command ? FORMAT_VERSION_LIGHT : FORMAT_VERSION;
	header->flags = settings.flags;
	header->python = settings.python;
	header->id = new_segment_id();
	header->opened_ns = kernel_now_ns();
	header->hooked_ns = settings.hooked_ns;
	header->pid = owner_pid;
	header->ppid = ask_pid(SYS_getppid);
	header->inherited_bytes = threads_inherit(head);
	header->sample_bytes = (int64_t)settings.sample_bytes;
	header->min_size_bytes = (int64_t)settings.min_size_bytes;
	header->giant_bytes = (int64_t)settings.giant_bytes;
	header->calls_tls_offset = (char *)&self.calls - (char *)__builtin_thread_pointer();
	header->next_malloc = settings.next_malloc;
	header->owner_address = (uintptr_t)&directory.owner;
	/* Light mode's table is empty, but its root lists the shim's own memory. */
	header->table_address = (uintptr_t)&table_root;
	header->table_version =
		settings.form == LAYOUT_FLAT ? LAYOUT_VERSION : LAYOUT_FIRST_VERSION;
	if (settings.light)
		light_fill_segment();
	header->peak_balance_bytes = header->inherited_bytes;
	api_fill_segment(head);
	modules_fill_segment();
	sampler_fill_segment();
	store_release(&header->magic, FORMAT_MAGIC);
}

static bool open_segment(void)
{
	owner_pid = ask_pid(SYS_getpid);
	if (!publish_open(fill_segment))
		return false;
	store_release(&directory.owner, published->id);
	return true;
}

/* _Fork() and clone() skip this handler. Their children open a segment at their first call. */
static void after_fork(void)
{
	/* The kernel has wiped the word already, but an emulator may not have. */
	if (owner_pid != ask_pid(SYS_getpid))
		directory.owner = 0;
	life_ready();
}

bool life_wants_light(void)
{
	const char *mode = life_getenv(HANDOFF_ENV_MODE);

	return injected.light || (mode && strcmp(mode, "light") == 0);
}

/* The estimate needs samples even where no stacks are wanted. */
static bool choose_mode(void)
{
	bool sparse = !settings.sample_bytes || settings.sample_bytes > DEFAULT_SAMPLE_BYTES;

	settings.estimate_bytes = sparse ? DEFAULT_SAMPLE_BYTES : settings.sample_bytes;
	if (!life_wants_light())
		return true;
	settings.light = filter_start();
	/* With no form, no thread is ever armed for the side table's fast paths. */
	table_root.heap.form = 0;
	return settings.light;
}

static bool python_wants_mimalloc(void)
{
	const char *choice = life_getenv("PYTHONMALLOC");

	return choice && strncmp(choice, "mimalloc", strlen("mimalloc")) == 0;
}

static bool start(void)
{
	if (!life_before_start()) {
		life_after_start();
		return false;
	}
	settings.sample_bytes =
		read_setting(HANDOFF_ENV_SAMPLE, injected.sample_bytes, DEFAULT_SAMPLE_BYTES);
	if (settings.sample_bytes && settings.flags & FORMAT_PRELOADED && !injected.command)
		settings.flags |= FORMAT_MAPPINGS;
	if (python_wants_mimalloc())
		settings.flags |= FORMAT_PYTHON_MIMALLOC;
	settings.min_size_bytes = read_setting(HANDOFF_ENV_MIN_SIZE, injected.min_size_bytes, 0);
	settings.giant_bytes =
		read_setting(HANDOFF_ENV_GIANT, injected.giant_bytes, DEFAULT_GIANT_BYTES);
	if (!settings.giant_bytes)
		settings.giant_bytes = clamp_bytes(SIZE_MAX);
	if (settings.giant_bytes < MIN_GIANT_BYTES)
		settings.giant_bytes = MIN_GIANT_BYTES;
	if (!injected.command || ask_pid(SYS_gettid) == ask_pid(SYS_getpid))
		settings.first_thread = (uintptr_t)__builtin_thread_pointer();
	launcher_configure(life_getenv(HANDOFF_ENV));
	table_root.heap.form = settings.form;
	table_root.noted.form = LAYOUT_PLANES;
	kernel_list_own_in(table_root.own);
	kernel_list_own(&table_root, sizeof(table_root));
	directory_start();
	if (!injected.command)
		kernel_prepare_fence();

	bool started = choose_mode() && threads_start();

	if (started) {
		/* An injected shim leaves no handler behind: a child starts at its first sample. */
		if (!injected.command)
			pthread_atfork(NULL, NULL, after_fork);
		started = open_segment();
	} else {
		launcher_send_segment(-1, errno);
	}
	life_after_start();
	return started;
}

static bool restart_in_child(void)
{
	settings.flags |= FORMAT_FORKED;
	if (!open_segment())
		return false;
	reclaim_after_fork();
	return true;
}

OUTLINED bool life_wake(void)
{
	enum life_phase found = load_acquire(&phase);
	int saved = errno;

	if (found == PHASE_STARTING || found == PHASE_OFF || !change(&phase, found, PHASE_STARTING))
		return false;

	bool ready = found == PHASE_COLD ? start() : life_running() || restart_in_child();

	store_release(&phase, ready ? PHASE_RUNNING : PHASE_OFF);
	errno = saved;
	return ready;
}

bool life_start_injected(const struct inject_request *request)
{
	if (phase == PHASE_COLD) {
		injected = *request;
		settings.flags = FORMAT_INJECTED;
		settings.paused = true;
	}
	return life_ready();
}

/* The kernel forgets the peak RSS when the process ends, before a collector could read it. */
__attribute__((destructor)) static void at_exit(void)
{
	int saved = errno;

	if (life_running() && !settings.paused)
		store_relaxed(&published->exit_peak_rss_bytes, kernel_peak_rss_bytes());
	/* A plug-in that links the shim may be unloaded. */
	if (!(settings.flags & FORMAT_PRELOADED))
		threads_stop();
	errno = saved;
}
