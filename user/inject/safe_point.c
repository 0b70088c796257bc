#include "inject/safe_point.h"

/* clone() and start_thread(), or __libc_start_main() and its helper. More mean exit or teardown. */
enum { MAX_STARTING_FRAMES = 2 };

static enum code_owner owner_of(const struct linkage *linkage, const struct unwinder_frame *frame)
{
	return linkage_owner(linkage, unwinder_frame_address(frame));
}

static const char *check_frame(const struct linkage *linkage, const struct unwinder_frame *frame)
{
	static const char *const places[] = { [OWNER_SET_ID] = "changing its user or group",
					      [OWNER_LOADER] = "in the dynamic loader",
					      [OWNER_ALLOCATOR] = "in the allocator",
					      [OWNER_SHIM] = "in the allocator" };

	if (frame->is_signal)
		return "in a signal handler";
	if (!frame->has_table)
		return "in code that has no unwind tables";
	return places[owner_of(linkage, frame)];
}

const char *safe_point_check(const struct linkage *linkage, const struct unwinder_frame *frames,
			     size_t depth, bool is_waiting)
{
	size_t first = 0, end = depth;

	for (size_t i = 0; i < depth; i++) {
		if (check_frame(linkage, &frames[i]))
			return check_frame(linkage, &frames[i]);
	}
	if (!depth || !frames[depth - 1].is_root)
		return "on a stack that cannot be unwound to its root";
	/* The first thread's root is the executable's _start. */
	if (owner_of(linkage, &frames[end - 1]) != OWNER_LIBC)
		end--;

	size_t root = end;

	while (end > 0 && owner_of(linkage, &frames[end - 1]) == OWNER_LIBC)
		end--;
	while (is_waiting && first < end && owner_of(linkage, &frames[first]) == OWNER_LIBC)
		first++;
	/* With no frame of libc at its root, this is a coroutine or a thread that libc never saw.
	 */
	if (root == end)
		return "on a stack that the C library did not start";
	if (first == end || root - end > MAX_STARTING_FRAMES)
		return "starting or ending";
	for (size_t i = first; i < end; i++) {
		if (owner_of(linkage, &frames[i]) == OWNER_LIBC)
			return i == first ? "in the C library" : "in a callback from the C library";
	}
	return NULL;
}
