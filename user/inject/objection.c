#include "inject/objection.h"

#include <errno.h>
#include <glib.h>
#include <string.h>

bool refuse(struct objection *objection, const char *remedy, const char *format, ...)
{
	va_list arguments;

	va_start(arguments, format);
	g_vsnprintf(objection->reason, sizeof(objection->reason), format, arguments);
	va_end(arguments);
	g_strlcpy(objection->remedy, remedy ? remedy : "", sizeof(objection->remedy));
	return false;
}

bool refuse_for_error(struct objection *objection, int err)
{
	if (err == -ESRCH)
		return refuse(objection, NULL, "it has ended");
	if (err == -EPERM || err == -EACCES)
		return refuse(objection, "run accountd as root, or give it CAP_SYS_PTRACE",
			      "accountd may not trace it");
	return refuse(objection, NULL, "%s", strerror(-err));
}
