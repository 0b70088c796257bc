/* The parsers of /proc, whose names a target chooses, and of a pool command's output. */
#include "sources/pool_commands.h"
#include "sources/proc.h"
#include "target/proc_stat.h"
#include "target/target.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	g_autofree char *text = g_strndup((const char *)data, size);
	struct process *process = process_new(1, ROLE_HOST);
	struct proc_stat stat;
	struct mapping mapping;
	int64_t bytes;

	if (proc_parse_status(text, process))
		g_assert(g_utf8_validate(process->comm, -1, NULL));
	if (proc_stat_parse(text, &stat) == 0)
		g_assert(g_utf8_validate(stat.comm, -1, NULL));
	if (pool_parse_output(text, &bytes))
		g_assert(bytes >= 0);
	if (target_parse_mapping(text, &mapping))
		g_assert(mapping.start < mapping.end);
	process_unref(process);
	return 0;
}
