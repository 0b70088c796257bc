#include "analysis/runtime_words.h"

#include <string.h>

#include "elf/names.h"

static const double NOTABLE_SHARE = 0.15;

static const struct native_words {
	const char *runtime, *subject;
	const char *remedy, *suspects; /* the latter is for when no call site is known */
} native_words[] = {
	{ "jvm", "Native memory (malloc, outside the Java heap)",
	  " -Xmx does not limit it, and a heap dump does not show it.",
	  " -Xmx does not limit it. Look for JNI code, or for Inflaters, streams and direct "
	  "buffers "
	  "that are never closed." },
	{ "cpython", "The malloc heap (extensions' memory, and objects over 512 bytes)", "", "" },
	{ "go", "Native memory (cgo's malloc, outside the Go heap)",
	  " Go's heap profile does not show it, and GOMEMLIMIT does not limit it.", NULL },
	{ "node", "Native memory (malloc, outside the JavaScript heap)",
	  " --max-old-space-size does not limit it.",
	  " Buffers and addons hold such memory, and --max-old-space-size does not limit it." },
	{ NULL, "The heap", "", "" },
};

/* Native memory that a runtime takes on behalf of objects, by a function in the site's stack. */
static const struct native_use {
	const char *runtime, *function, *subject, *remedy;
} native_uses[] = {
	{ "jvm", "Unsafe_AllocateMemory", "Native memory (direct buffers, or Unsafe's blocks)",
	  "If 'jcmd PID GC.run' frees them, they only await a collection: lower "
	  "-XX:MaxDirectMemorySize, which is -Xmx by default. Otherwise they are kept or never "
	  "released, and a heap dump shows who keeps DirectByteBuffers. NIO keeps some for each "
	  "thread, unless -Djdk.nio.maxCachedBufferSize limits them." },
	{ "jvm", "java.util.zip.", "Native memory (zlib's, for Inflaters and Deflaters)",
	  "Call end() on each Inflater and Deflater, and close each GZIP or Zip stream. -Xmx does "
	  "not limit it. A heap dump shows who keeps them, though not what they hold." },
	{ "jvm", "ClassLoader.defineClass", "Native memory (the JVM's records of loaded classes)",
	  REMEDY_FOR_CLASSES },
	{ "node", "CompressionStream", "Native memory (zlib's or Brotli's, for streams)",
	  "End or close each compression stream, and limit how many are open at once, as for a "
	  "WebSocket's permessage-deflate. --max-old-space-size does not limit it." },
	{ "node", "BackingStore", "Native memory (Buffers and ArrayBuffers)",
	  "Find what keeps them: compare two heap snapshots (node --heapsnapshot-signal=SIGUSR2). "
	  "--max-old-space-size does not limit them, and no allocator setting helps." },
};

static const struct native_use *use_at(const struct process *process, const struct site *site)
{
	for (guint at = 0; site && at < site->frames->len; at++) {
		const struct frame *frame = &g_array_index(site->frames, struct frame, at);

		/* Further out is whoever called the program's own code. */
		if (frame_is_script(frame) || frame_is_unnamed(frame))
			break;
		for (size_t i = 0; frame->function && i < G_N_ELEMENTS(native_uses); i++) {
			if (g_str_equal(native_uses[i].runtime, process->runtime.name) &&
			    strstr(frame->function, native_uses[i].function))
				return &native_uses[i];
		}
	}
	return NULL;
}

static const struct native_words *words_of(const struct process *process)
{
	const struct native_words *words = native_words;

	while (words->runtime && !g_str_equal(words->runtime, process->runtime.name))
		words++;
	return words;
}

const char *words_native_heap(const struct process *process, const struct site *site)
{
	if (use_at(process, site))
		return use_at(process, site)->subject;
	/* Where no arena of pymalloc was found, small objects may be malloc's too. */
	if (g_str_equal(process->runtime.name, "cpython") && process->runtime.reason[0])
		return "The heap";
	return words_of(process)->subject;
}

struct phrase words_native_use(const struct process *process, const struct site *site)
{
	const char *subject = words_native_heap(process, site);

	return g_str_has_prefix(subject, "Native") ? phrase_of("n%s in use", subject + 1)
						   : phrase_of("heap in use");
}

const char *words_native_remedy(const struct process *process, const struct site *site)
{
	const struct native_words *words = words_of(process);

	return site || !words->suspects ? words->remedy : words->suspects;
}

/* The script's frame that led to a site, unless native code with a source of its own is nearer. */
static const struct frame *script_in_charge(const struct site *site)
{
	if (!site->frames->len)
		return NULL;

	const struct frame *caller = &g_array_index(site->frames, struct frame, site_caller(site));
	const struct frame *call = site_outer_call(site) ?: caller;

	return frame_is_script(call) && (frame_is_script(caller) || !caller->line) ? call : NULL;
}

bool words_lack_python(const struct process *process, const struct site *site)
{
	return g_str_equal(process->runtime.name, "cpython") && !process->segment &&
	       site->frames->len &&
	       !g_array_index(site->frames, struct frame, site_caller(site)).line;
}

struct phrase words_site_remedy(const struct process *process, const struct site *site)
{
	const struct frame *script = script_in_charge(site);
	g_autofree char *title = script ? frame_title(script) : site_title(site);

	if (use_at(process, site))
		return phrase_of("%s", use_at(process, site)->remedy);
	if (g_str_equal(process->runtime.name, "jvm") && site_is_runtimes(site))
		return phrase_of(
			"That is the JVM's own code. If it goes on after warm-up, start it with "
			"-XX:NativeMemoryTracking=summary and compare two 'jcmd PID "
			"VM.native_memory'.");
	if (g_str_has_prefix(title, NAMES_CALL_FROM_GO))
		return phrase_of("Go code takes it from malloc itself: give each C.CString, "
				 "C.CBytes and C.malloc its C.free. Go's frames are not read, and "
				 "its heap profile does not show this memory.");
	if (g_str_equal(process->runtime.name, "cpython") && script)
		return phrase_of("Find what keeps the objects that %s makes, or a view or a part "
				 "of each, and close any that can be closed. If nothing keeps "
				 "them, the native code leaks. No trim or allocator setting helps.",
				 title);
	return phrase_of("%s", "");
}

/* Three digits, since a sample gives no more. */
static int64_t rounded_count(const struct content *content)
{
	int64_t unit = 1;

	while (content->error_bytes && content->blocks / unit >= 1000)
		unit *= 10;
	return (content->blocks + unit / 2) / unit * unit;
}

/* A look that the heap has since outgrown is given with its age. */
static struct phrase phrase_content(const struct process *process, const struct content *content,
				    double bytes_per_s)
{
	if (!content)
		return phrase_of("%s", "");

	double age_s = process->now.time_s - content->time_s;
	struct phrase bytes = phrase_of("%s", units_bytes(content->bytes).text);

	if (content->error_bytes)
		bytes = phrase_of("%s (+/- %s)", bytes.text,
				  units_bytes(content->error_bytes).text);

	/* The balance is of bytes asked for, so a part of the heap can seem larger than all of it.
	 */
	if (plan_judges_balance(&process->plan) && g_str_equal(content->heap, CONTENT_MALLOC) &&
	    content->bytes > process->now.balance_bytes)
		bytes = phrase_of("%s, with rounding,", bytes.text);

	struct phrase lead = look_is_outdated(age_s, bytes_per_s, content->bytes)
				     ? phrase_of(" At a look %s earlier, %s was",
						 units_seconds(age_s).text, bytes.text)
				     : phrase_of(" %s is", bytes.text);

	if (!content->type[0] && content->blocks == 1)
		return phrase_of("%s one block.", lead.text);
	if (!content->type[0])
		return phrase_of("%s %s of %s%s.", lead.text,
				 phrase_count(rounded_count(content), "block").text,
				 content->block_bytes > 1024 ? "about " : "",
				 units_bytes(content->block_bytes).text);
	return phrase_of("%s %s %s object%s.", lead.text, units_count(rounded_count(content)).text,
			 content->type, content->blocks == 1 ? "" : "s");
}

/* A type says more than a size, and a program's own class more than Python's str or dict. */
static double interest_of(const struct content *content)
{
	if (!content->type[0])
		return 1;
	return g_ascii_islower(content->type[0]) && !strpbrk(content->type, ".:") ? 2 : 8;
}

static const struct content *largest_content(const struct process *process, const char *heap,
					     int64_t bytes)
{
	const struct content *best = NULL;

	for (guint i = 0; i < process->contents->len; i++) {
		const struct content *content =
			&g_array_index(process->contents, struct content, i);

		if (g_str_equal(content->heap, heap) &&
		    (double)content->bytes >= NOTABLE_SHARE * (double)bytes &&
		    (!best || interest_of(content) > interest_of(best)))
			best = content;
	}
	return best;
}

/*
 * Until its trend is known there is only its gain since the first look. That is a warm-up's or a
 * step's if it began long before the growth, or is far larger.
 */
static double rate_during(const struct content *content, struct growth growth)
{
	if (figure_known(content->growth_bytes_per_s))
		return (double)content->growth_bytes_per_s;
	if (content->growth_bytes <= 0 || content->growth_bytes / 3 > growth.bytes ||
	    content->growth_span_s > 1.5 * growth.span_s)
		return 0;
	return (double)content->growth_bytes / content->growth_span_s;
}

struct phrase words_grown_content(const struct process *process, const char *heap,
				  struct growth growth)
{
	const struct content *best = NULL;
	double best_score = 0;

	for (guint i = 0; i < process->contents->len; i++) {
		const struct content *content =
			&g_array_index(process->contents, struct content, i);
		double rate = rate_during(content, growth);

		if (!g_str_equal(content->heap, heap) ||
		    rate < NOTABLE_SHARE / 2 * growth.bytes_per_s)
			continue;
		if (rate * interest_of(content) > best_score) {
			best_score = rate * interest_of(content);
			best = content;
		}
	}
	/* Until there has been a second look, what fills the heap is the best hint. */
	if (process->contents->len &&
	    !g_array_index(process->contents, struct content, 0).growth_span_s)
		best = largest_content(process, heap, growth.bytes);
	return phrase_content(process, best, growth.bytes_per_s);
}

struct phrase words_largest_content(const struct process *process, const char *heap, int64_t bytes)
{
	const struct content *content = largest_content(process, heap, bytes);

	/* Blocks that are mostly untouched are no account of what is resident. */
	return phrase_content(process, content && content->bytes / 2 <= bytes ? content : NULL, 0);
}
