#include "agent/runtimes/cache/cookie.h"

#include "agent/files/memory.h"
#include "tally/base/units.h"

#define COOKIES_PER_READ (MEMORY_MAX_RANGES / MAX_COOKIE_WORDS)

struct cookie cookie_new(void)
{
	return (struct cookie){ .read_ns = tally_monotonic_ns() };
}

void cookie_add(struct cookie *cookie, uint64_t address, uint64_t value, uint8_t size)
{
	g_assert(cookie->n_words < MAX_COOKIE_WORDS && size <= sizeof(value));
	cookie->words[cookie->n_words].address = address;
	cookie->words[cookie->n_words].value = value;
	cookie->words[cookie->n_words++].size = size;
}

bool cookie_is_due(const struct cookie *cookie, int64_t sample_ns)
{
	return !cookie->is_stale && sample_ns > cookie->read_ns;
}

void cookie_add_if_due(struct cookie *cookie, int64_t sample_ns, GPtrArray *due)
{
	if (!cookie_is_due(cookie, sample_ns))
		return;
	cookie->read_ns = sample_ns;
	g_ptr_array_add(due, cookie);
}

static void check_some(pid_t pid, struct cookie *const *cookies, size_t count)
{
	struct memory_range ranges[MEMORY_MAX_RANGES];
	uint64_t values[MEMORY_MAX_RANGES] = { 0 };
	int64_t now_ns = tally_monotonic_ns();
	size_t n_ranges = 0, next = 0;
	bool answered = false;

	for (size_t i = 0; i < count; i++)
		for (unsigned j = 0; j < cookies[i]->n_words; j++, n_ranges++)
			ranges[n_ranges] = (struct memory_range){ cookies[i]->words[j].address,
								  cookies[i]->words[j].size,
								  &values[n_ranges] };
	memory_read_ranges(pid, ranges, n_ranges);
	for (size_t i = 0; i < n_ranges; i++)
		answered |= ranges[i].was_read;
	for (size_t i = 0; answered && i < count; i++) {
		struct cookie *cookie = cookies[i];

		for (unsigned j = 0; j < cookie->n_words; j++, next++)
			cookie->is_stale |= values[next] != cookie->words[j].value;
		cookie->read_ns = now_ns;
	}
}

void cookies_check(pid_t pid, struct cookie *const *cookies, size_t count)
{
	for (size_t first = 0; first < count; first += COOKIES_PER_READ)
		check_some(pid, cookies + first, MIN(count - first, COOKIES_PER_READ));
}
