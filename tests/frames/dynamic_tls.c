/* As much of a libpython3.15.so as the reader needs to ask it for a thread's state. */
#include <stddef.h>

const unsigned long Py_Version = 0x030f00f0;
const size_t PyCode_Type[] = { [4] = 208 }; /* its basic size */
__thread void *thread_state;

void *PyGILState_GetThisThreadState(void)
{
	return thread_state;
}

int Py_IsFinalizing(void)
{
	return 0;
}

void _PyEval_EvalFrameDefault(void)
{
}
