#include "gate/result.h"

#include "base/text.h"

static void free_finding(void *data)
{
	struct gate_finding *finding = data;

	g_free(finding->text);
	g_free(finding->remedy);
	sites_unref(finding->culprits);
	g_ptr_array_unref(finding->charges);
	g_free(finding);
}

struct gate_result *gate_result_new(char *const argv[])
{
	struct gate_result *result = g_new0(struct gate_result, 1);
	g_autofree char *command = g_strjoinv(" ", (char **)argv);

	result->command = text_clean(command, -1);
	result->findings = g_ptr_array_new_with_free_func(free_finding);
	result->notes = g_ptr_array_new_with_free_func(g_free);
	return result;
}

void gate_result_free(struct gate_result *result)
{
	g_free(result->command);
	g_ptr_array_unref(result->findings);
	g_ptr_array_unref(result->notes);
	g_clear_pointer(&result->html_runs, g_array_unref);
	g_free(result);
}

__attribute__((format(printf, 1, 0))) static char *format_clean(const char *format, va_list args)
{
	g_autofree char *raw = g_strdup_vprintf(format, args);

	return text_clean(raw, -1);
}

struct gate_finding *gate_result_add(struct gate_result *result, const char *check,
				     enum status status, const char *format, ...)
{
	struct gate_finding *finding = g_new0(struct gate_finding, 1);
	va_list args;

	va_start(args, format);
	finding->text = format_clean(format, args);
	va_end(args);
	finding->check = check;
	finding->whole_stacks = result->whole_stacks;
	finding->status = status;
	finding->charges = g_ptr_array_new_with_free_func(g_free);
	g_ptr_array_add(result->findings, finding);
	return finding;
}

void gate_finding_advise(struct gate_finding *finding, const char *format, ...)
{
	g_autofree char *before = finding->remedy;
	va_list args;

	va_start(args, format);
	g_autofree char *sentence = format_clean(format, args);
	va_end(args);

	finding->remedy = g_strconcat(before ?: "", before ? " " : "", sentence, NULL);
}

void gate_result_note(struct gate_result *result, const char *format, ...)
{
	va_list args;

	va_start(args, format);
	g_autofree char *note = format_clean(format, args);
	va_end(args);

	if (!g_ptr_array_find_with_equal_func(result->notes, note, g_str_equal, NULL))
		g_ptr_array_add(result->notes, g_steal_pointer(&note));
}

enum status gate_result_status(const struct gate_result *result)
{
	static const int gravity[] = {
		[STATUS_UNMEASURED] = 1,
		[STATUS_CHECK_FAILED] = 2,
		[STATUS_COMMAND_FAILED] = 3,
	};
	enum status gravest = STATUS_OK;

	for (unsigned i = 0; i < result->findings->len; i++) {
		const struct gate_finding *finding = result->findings->pdata[i];

		if (gravity[finding->status] > gravity[gravest])
			gravest = finding->status;
	}
	return gravest;
}
