#include "gate/result.h"

#include "base/text.h"

static void free_finding(void *data)
{
	struct finding *finding = data;

	g_free(finding->text);
	g_free(finding->remedy);
	sites_unref(finding->culprits);
	g_ptr_array_unref(finding->charges);
	g_free(finding);
}

struct ruling *ruling_new(char *const argv[])
{
	struct ruling *ruling = g_new0(struct ruling, 1);
	g_autofree char *command = g_strjoinv(" ", (char **)argv);

	ruling->command = text_clean(command, -1);
	ruling->findings = g_ptr_array_new_with_free_func(free_finding);
	ruling->notes = g_ptr_array_new_with_free_func(g_free);
	return ruling;
}

void ruling_free(struct ruling *ruling)
{
	g_free(ruling->command);
	g_ptr_array_unref(ruling->findings);
	g_ptr_array_unref(ruling->notes);
	g_free(ruling);
}

__attribute__((format(printf, 1, 0))) static char *format_clean(const char *format, va_list args)
{
	g_autofree char *raw = g_strdup_vprintf(format, args);

	return text_clean(raw, -1);
}

struct finding *ruling_add(struct ruling *ruling, const char *check, enum status status,
			   const char *format, ...)
{
	struct finding *finding = g_new0(struct finding, 1);
	va_list args;

	va_start(args, format);
	finding->text = format_clean(format, args);
	va_end(args);
	finding->check = check;
	finding->status = status;
	finding->charges = g_ptr_array_new_with_free_func(g_free);
	g_ptr_array_add(ruling->findings, finding);
	return finding;
}

void ruling_note(struct ruling *ruling, const char *format, ...)
{
	va_list args;

	va_start(args, format);
	g_autofree char *note = format_clean(format, args);
	va_end(args);

	if (!g_ptr_array_find_with_equal_func(ruling->notes, note, g_str_equal, NULL))
		g_ptr_array_add(ruling->notes, g_steal_pointer(&note));
}

enum status ruling_status(const struct ruling *ruling)
{
	static const int gravity[] = {
		[STATUS_UNMEASURED] = 1,
		[STATUS_CHECK_FAILED] = 2,
		[STATUS_COMMAND_FAILED] = 3,
	};
	enum status gravest = STATUS_OK;

	for (unsigned i = 0; i < ruling->findings->len; i++) {
		const struct finding *finding = ruling->findings->pdata[i];

		if (gravity[finding->status] > gravity[gravest])
			gravest = finding->status;
	}
	return gravest;
}
