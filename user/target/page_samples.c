#include "target/page_samples.h"

#include <fcntl.h>
#include <linux/kernel-page-flags.h>
#include <string.h>
#include <unistd.h>

#include "target/ranges.h"

enum { HUGE_SAMPLES = 400, HUGE_BYTES_PER_SAMPLE = 64 * 1024, LAZY_SAMPLES = 2048 };

/* Takes one page at random from each run of `stride` pages, so no regular layout can fool it. */
struct sampler {
	GArray *addresses;
	GRand *random;
	uint64_t stride, limit;
	uint64_t seen, next; /* counts of pages */
};

static void choose_next(struct sampler *sampler)
{
	sampler->next = sampler->addresses->len * sampler->stride +
			g_rand_int(sampler->random) % sampler->stride;
}

static void sample_run(void *context, uint64_t start, uint64_t end)
{
	struct sampler *sampler = context;
	uint64_t pages = (end - start) >> page_shift;

	for (; sampler->next < sampler->seen + pages && sampler->addresses->len < sampler->limit;
	     choose_next(sampler)) {
		uint64_t address = start + ((sampler->next - sampler->seen) << page_shift);

		g_array_append_val(sampler->addresses, address);
	}
	sampler->seen += pages;
}

/* The addresses of about so many pages of a kind. The same pages give the same choice each time. */
static GArray *choose_pages(struct memory *memory, enum page_kind kind, int64_t total_bytes,
			    uint64_t count)
{
	const GArray *maps = memory_maps(memory);
	g_autoptr(GRand) random = g_rand_new_with_seed(1);
	struct sampler sampler = { g_array_new(FALSE, FALSE, sizeof(uint64_t)), random,
				   MAX(1, ((uint64_t)total_bytes >> page_shift) / count),
				   .limit = 2 * count };

	choose_next(&sampler);
	for (size_t i = 0; i < maps->len; i++) {
		const struct mapping *mapping = &g_array_index(maps, struct mapping, i);

		if (mapping_is_anonymous(mapping))
			memory_scan(memory, mapping->start, mapping->end, kind, sample_run,
				    &sampler);
	}
	return sampler.addresses;
}

void page_samples_add_huge_waste(struct memory *memory, const GArray *blocks, struct ledger *ledger)
{
	static const char zeros[MIN_PAGE_BYTES];
	g_autoptr(GArray) pages = NULL;
	int64_t read = 0, empty = 0, empty_in_blocks = 0;
	char page[MIN_PAGE_BYTES];

	if (ledger->huge_page_bytes == 0)
		ledger->huge_waste_bytes = ledger->huge_waste_live_bytes = 0;
	if (ledger->huge_page_bytes < HUGE_BYTES_PER_SAMPLE)
		return;
	pages = choose_pages(memory, PAGES_HUGE, ledger->huge_page_bytes,
			     MIN(HUGE_SAMPLES, ledger->huge_page_bytes / HUGE_BYTES_PER_SAMPLE));
	for (size_t i = 0; i < pages->len; i++) {
		uint64_t address = g_array_index(pages, uint64_t, i);

		if (!memory_read(memory, address, page, sizeof(page)))
			continue;
		read++;
		if (memcmp(page, zeros, sizeof(page)) == 0) {
			empty++;
			empty_in_blocks += address_ranges_contain(blocks, address);
		}
	}
	if (!read)
		return;
	ledger->huge_waste_bytes = ledger->huge_page_bytes / read * empty;
	ledger->huge_waste_live_bytes =
		MIN(ledger->huge_page_bytes / read * empty_in_blocks, ledger->live_bytes);
}

static uint64_t read_entry(int fd, uint64_t index)
{
	uint64_t entry;

	return pread(fd, &entry, sizeof(entry), (off_t)(index * sizeof(entry))) == sizeof(entry)
		       ? entry
		       : 0;
}

/* MADV_FREE makes an anonymous page one that needs no swap. */
static bool none_is_lazy(const GArray *pages, int pagemap, int page_flags)
{
	const uint64_t frame_mask = (1ULL << 55) - 1;
	size_t sound = 0;

	for (size_t i = 0; i < pages->len; i++) {
		uint64_t page = g_array_index(pages, uint64_t, i) >> page_shift;
		uint64_t frame = read_entry(pagemap, page) & frame_mask;
		uint64_t flags = frame ? read_entry(page_flags, frame) : 0;

		if (flags >> KPF_ANON & 1 && !(flags >> KPF_SWAPBACKED & 1))
			return false;
		sound += flags >> KPF_ANON & 1;
	}
	return sound >= pages->len * 3 / 4 && sound;
}

bool page_samples_rule_out_lazy(const struct target *target, int64_t anonymous_bytes)
{
	int page_flags = open("/proc/kpageflags", O_RDONLY | O_CLOEXEC);
	int pagemap = target_open_proc(target, "pagemap");
	struct memory *memory = NULL;
	bool ruled_out = false;

	if (page_flags >= 0 && pagemap >= 0 && !memory_open(target, NULL, &memory)) {
		g_autoptr(GArray) pages =
			choose_pages(memory, PAGES_ANONYMOUS, anonymous_bytes, LAZY_SAMPLES);

		ruled_out = none_is_lazy(pages, pagemap, page_flags);
	}
	memory_close(memory);
	if (page_flags >= 0)
		close(page_flags);
	if (pagemap >= 0)
		close(pagemap);
	return ruled_out;
}
