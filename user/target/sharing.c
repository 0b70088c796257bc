/*
 * smaps_rollup gives the kernel's own figures, but it holds the target's mmap lock for some 15 ms
 * for each GiB of a mapping, and the target's mmap() and brk() wait. So a large process is read
 * through its pagemap, a few MiB at a time. That says exactly which pages are private. How many
 * processes map each of the others is sampled from /proc/kpagecount, which only root may read.
 */
#include "target/sharing.h"

#include <errno.h>
#include <fcntl.h>
#include <math.h>
#include <unistd.h>

#include "target/memory.h"
#include "target/proc_stat.h"

enum { LARGE_BYTES = 512 << 20, BATCH_PAGES = 1024, MEAN_PAGES_PER_SAMPLE = 64 };

#define ENTRY_PRESENT (1ULL << 63)
#define ENTRY_EXCLUSIVE (1ULL << 56)
#define ENTRY_FRAME ((1ULL << 55) - 1)

/* The pages of one kind. A sample's share is 1 over the number of processes that map it. */
struct page_shares {
	int pagemap, kpagecount;
	GRand *random;
	int until_sample;
	int64_t private_pages, shared_pages, samples;
	double share_sum;
};

static void sample_share(struct page_shares *shares, uint64_t frame)
{
	uint64_t mappers;

	/* Random gaps, so that no regular pattern of pages can line up with the samples. */
	shares->until_sample = g_rand_int_range(shares->random, 1, 2 * MEAN_PAGES_PER_SAMPLE);
	if (frame && pread(shares->kpagecount, &mappers, sizeof(mappers),
			   (off_t)(frame * sizeof(mappers))) == sizeof(mappers)) {
		shares->samples++;
		shares->share_sum += 1 / (double)MAX(mappers, 1);
	}
}

static void count_run(void *context, uint64_t start, uint64_t end)
{
	struct page_shares *shares = context;
	uint64_t entries[BATCH_PAGES];

	for (uint64_t page = start >> page_shift; page < end >> page_shift; page += BATCH_PAGES) {
		size_t count = MIN(BATCH_PAGES, (end >> page_shift) - page);
		ssize_t got = pread(shares->pagemap, entries, count * sizeof(*entries),
				    (off_t)(page * sizeof(*entries)));

		for (ssize_t i = 0; i < got / (ssize_t)sizeof(*entries); i++) {
			if (!(entries[i] & ENTRY_PRESENT))
				continue;
			if (entries[i] & ENTRY_EXCLUSIVE) {
				shares->private_pages++;
				continue;
			}
			shares->shared_pages++;
			if (--shares->until_sample <= 0)
				sample_share(shares, entries[i] & ENTRY_FRAME);
		}
	}
}

/*
 * A shared page's share lies between 0 and 1/2. So n samples give their mean to within 1/(2 sqrt n)
 * at two standard errors; with none, 1/2 is taken, and may be too high by all of it.
 */
static void add_kind(struct memory *memory, enum page_kind kind, struct page_shares shares,
		     struct sharing *sharing)
{
	const GArray *maps = memory_maps(memory);

	for (guint i = 0; i < maps->len; i++) {
		const struct mapping *mapping = &g_array_index(maps, struct mapping, i);

		memory_scan(memory, mapping->start, mapping->end, kind, count_run, &shares);
	}

	double shared_bytes = (double)(shares.shared_pages << page_shift);
	double share = shares.samples ? shares.share_sum / (double)shares.samples : 0.5;
	int64_t private_bytes = shares.private_pages << page_shift;

	sharing->rss_bytes += private_bytes + (int64_t)shared_bytes;
	sharing->private_bytes += private_bytes;
	sharing->pss_bytes += private_bytes + llround(shared_bytes * share);
	sharing->pss_error_bytes +=
		llround(shared_bytes / 2 / sqrt((double)MAX(shares.samples, 1)));
}

int sharing_estimate(const struct target *target, const struct job *job, struct sharing *sharing)
{
	struct page_shares shares = { .pagemap = target_open_proc(target, "pagemap") };
	struct memory *memory;

	if (shares.pagemap < 0)
		return shares.pagemap;

	int err = memory_open(target, job, &memory);

	if (!err) {
		shares.kpagecount = open("/proc/kpagecount", O_RDONLY | O_CLOEXEC);
		shares.random = g_rand_new_with_seed(1);
		*sharing = (struct sharing){ .time_s = sharing->time_s };
		add_kind(memory, PAGES_ANONYMOUS, shares, sharing);
		sharing->anon_bytes = sharing->rss_bytes;
		sharing->pss_anon_bytes = sharing->pss_bytes;
		add_kind(memory, PAGES_BACKED, shares, sharing);
		err = memory_check(memory);
		memory_close(memory);
		g_rand_free(shares.random);
		if (shares.kpagecount >= 0)
			close(shares.kpagecount);
	}
	close(shares.pagemap);
	return err;
}

int sharing_read(const struct target *target, const struct job *job, struct sharing *sharing)
{
	g_autofree char *status = NULL, *text = NULL;
	int err = target_read_proc(target, "status", &status);

	if (err)
		return err;
	if (proc_field_bytes(status, "\nVmRSS:") > LARGE_BYTES)
		return sharing_estimate(target, job, sharing);
	if ((err = target_read_proc(target, "smaps_rollup", &text)))
		return err;
	sharing->rss_bytes = proc_field_bytes(text, "\nRss:");
	sharing->pss_bytes = proc_field_bytes(text, "\nPss:");
	sharing->pss_error_bytes = 0;
	sharing->private_bytes = figure_or_zero(proc_field_bytes(text, "\nPrivate_Clean:")) +
				 figure_or_zero(proc_field_bytes(text, "\nPrivate_Dirty:"));
	sharing->anon_bytes = proc_field_bytes(text, "\nAnonymous:");
	sharing->pss_anon_bytes = proc_field_bytes(text, "\nPss_Anon:");
	return figure_known(sharing->pss_anon_bytes) ? 0 : -ESRCH;
}
